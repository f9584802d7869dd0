"""Rewritings that keep an expression's value, and the test of equality that is built on them."""

from __future__ import annotations

import functools
from typing import Any

import sympy
from sympy import Abs, cos, cosh, exp, sin, sinh, tanh

from kernelnb.engine.extrema import Extremum
from kernelnb.verify.trusted.space import Space
from kernelnb.verify.trusted.spotcheck import agree

WAVES = (sin, cos, sinh, cosh, tanh)
_MAX_ROOT_DEGREE = 6


@functools.lru_cache(maxsize=4096)
def tidy(expression: Any) -> Any:
    """Each function's argument and each root's base in one form, whatever its spelling."""
    if expression.is_Atom:
        return expression
    arguments = [tidy(argument) for argument in expression.args]
    if expression.is_Pow and not expression.exp.is_Integer:
        base, exponent = arguments
        if not exponent.is_number and base.is_positive:
            return exp(sympy.expand(exponent * sympy.log(base)))
        return factored(base) ** exponent
    if isinstance(expression, Abs | sympy.log):
        return expression.func(factored(arguments[0]))
    if isinstance(expression, (exp, *WAVES)):
        arguments = [sympy.expand(arguments[0])]
    return expression.func(*arguments)


def factored(expression: Any) -> Any:
    """`sympy.factor`, kept from reading a ** 2.1 or exp(2.1 a) as a polynomial of degree 21."""
    if expression.is_number:
        return expression
    masks: dict[Any, Any] = {}
    masked = {}
    for power in sympy.ordered(expression.atoms(sympy.Pow)):
        if power.exp.is_Rational and power.exp.q > 1 and abs(power.exp.p) > _MAX_ROOT_DEGREE:
            whole = int(power.exp)  # towards 0, so that no new divisor appears
            part = power.exp - whole
            masked[power] = power.base**whole * masks.setdefault(power.base**part, sympy.Dummy())
    for power in sympy.ordered(expression.atoms(sympy.Pow, exp) - masked.keys()):
        exponent = power.exp
        rates = (term.as_coeff_Mul()[0] for term in sympy.Add.make_args(sympy.expand_mul(exponent)))
        if not exponent.is_Rational and max(abs(c.p) for c in rates) > _MAX_ROOT_DEGREE:
            masked[power] = masks.setdefault(power, sympy.Dummy())
    result = sympy.factor(expression.xreplace(masked))
    return result.xreplace({mask: root for root, mask in masks.items()})


def without_signs(expression: Any) -> Any:
    """cos|u| is cos u, and likewise for other even functions."""

    def unsigned(wave: Any) -> Any:
        factors = sympy.Mul.make_args(sympy.factor_terms(wave.args[0]))
        return wave.func(sympy.Mul(*(f.args[0] if isinstance(f, Abs) else f for f in factors)))

    expression = expression.replace(lambda e: isinstance(e, cos | cosh), unsigned)
    return expression.replace(
        lambda e: e.is_Pow and e.exp.is_even and isinstance(e.base, WAVES),
        lambda e: unsigned(e.base) ** e.exp,
    )


def without_extrema(expression: Any) -> Any:
    def by_distance(extremum: Any) -> Any:
        a, b = extremum.args[0], extremum.func(*extremum.args[1:])
        return (a + b + extremum.sign * Abs(a - b)) / 2

    return expression.replace(lambda e: isinstance(e, Extremum), by_distance)


def in_exponentials(expression: Any) -> Any:
    return expression.rewrite(list(WAVES), exp)


def _vanishes(expression: Any) -> bool:
    if (expanded := sympy.expand(expression)) == 0:
        return True
    numerators = (sympy.together(each).as_numer_denom()[0] for each in (expression, expanded))
    return any(sympy.expand(numerator) == 0 for numerator in numerators)


def same(space: Space, a: Any, b: Any) -> bool:
    """True only if a and b are equal wherever both are defined."""
    return _cancels(space, a - b) and agree(space.points, a, b)


def _cancels(space: Space, difference: Any) -> bool:
    if difference == 0 or sympy.expand_mul(difference, deep=False) == 0:
        return True
    difference = without_signs(tidy(without_extrema(space.without_dots(difference))))
    if _vanishes(difference) or (difference.has(*WAVES) and _vanishes(in_exponentials(difference))):
        return True
    switches = difference.atoms(Abs)
    if len(switches) != 1:
        return False
    (switch,) = switches
    cases = (difference.xreplace({switch: sign * switch.args[0]}) for sign in (1, -1))
    return all(_vanishes(tidy(case)) for case in cases)
