"""Taking an unevaluated expression apart into terms and factors, to restate it for the engine."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import sympy

from kernelnb.engine.compiler.program import PAIR
from kernelnb.engine.symbols import add, multiply, power
from kernelnb.kernels.feature_maps.forms import form, rows_needed


def minus(a: Any, b: Any) -> sympy.Expr:
    return add(a, multiply(-1, b))


class Monomial(NamedTuple):
    """A rational `number` times the `powers` of some factors, which equal the term as `written`."""

    number: Any
    powers: dict[Any, Any]
    written: sympy.Expr

    def key(self, changes: dict[Any, Any]) -> frozenset[Any]:
        """What identifies the factors, once `changes` are added to their exponents."""
        total: dict[str, Any] = collections.defaultdict(int)
        for factor, exponent in (*self.powers.items(), *changes.items()):
            total[form(factor)] += exponent
        return frozenset(item for item in total.items() if item[1])


def monomial(k: Any) -> Monomial:
    powers: dict[Any, Any] = collections.defaultdict(int)
    number, pending = sympy.S.One, [(k, sympy.S.One)]
    while pending:
        part, exponent = pending.pop()
        if part.is_Rational and part and abs(exponent) == 1:
            number *= part**exponent
        elif part.is_Mul and (exponent.is_Integer or all(map(reads_one_row, part.args))):
            pending += [(factor, exponent) for factor in part.args]
        elif part.is_Pow and part.exp.is_Rational and exponent.is_Integer:
            pending.append((part.base, exponent * part.exp))
        else:
            powers[part] += exponent
    return Monomial(number, dict(powers), k)


def reads_one_row(k: Any) -> bool:
    return 0 < rows_needed(k) < PAIR


def monomials(k: Any, *scales: Any) -> Iterator[Monomial]:
    varying = [part for part in k.args if rows_needed(part)]
    if k.is_Add:
        for part in k.args:
            yield from monomials(part, *scales)
    elif k.is_Mul and len(varying) == 1 and (varying[0].is_Add or varying[0].is_Mul):
        yield from monomials(
            varying[0], *scales, *(part for part in k.args if not rows_needed(part))
        )
    else:
        yield monomial(multiply(*scales, k))


def constant_gap(larger: Any, smaller: Any) -> Any:
    """Their difference, if all terms that read a row cancel in it. Otherwise None."""
    terms, gap = list(monomials(minus(larger, smaller))), []
    for key in dict.fromkeys(each.key({}) for each in terms):
        alike = [each for each in terms if each.key({}) == key]
        if number := sum(each.number for each in alike):
            gap.append(multiply(number, *(power(*each) for each in alike[0].powers.items())))
    return None if any(map(rows_needed, gap)) else add(*gap)


def absolute(k: Any) -> sympy.Expr:
    return sympy.Abs(k, evaluate=False)


def log1p(u: Any) -> sympy.Expr:
    """The second term restores what 1 + u rounded away."""
    rounded = add(1, u)
    lost = minus(u, add(rounded, -1))
    positive = absolute(rounded)  # spares the engine's guard on its sign
    return add(sympy.log(positive, evaluate=False), multiply(lost, power(rounded, -1)))
