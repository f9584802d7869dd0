"""The sign of a sum of terms c tⁿ exp(λt) on t ≥ 0. False always means "not shown"."""

from __future__ import annotations

import contextlib
import math
from fractions import Fraction
from typing import Any

import sympy

from kernelnb.verify.arithmetic import NoValue, evaluate
from kernelnb.verify.exact import Exact, box, ends, intervals

_MAX_CHAIN, _MAX_BOXES, _MAX_DEGREE = 40, 600, 300


def exponential_terms(f: Any, t: Any) -> list[tuple[Any, Any, Any]] | None:
    """f as triples (c, n, e) that stand for c tⁿ exp(e), if it has that form."""
    terms = []
    for term in sympy.Add.make_args(sympy.expand(f)):
        coefficient, rest = term.as_independent(t, as_Add=False)
        degree = exponent = sympy.S.Zero
        for factor in sympy.Mul.make_args(rest) if term.has(t) else ():
            if isinstance(factor, sympy.exp):
                exponent += factor.args[0]
            elif factor.as_base_exp()[0] == t and factor.as_base_exp()[1].is_Rational:
                degree += factor.as_base_exp()[1]
            else:
                return None
        terms.append((coefficient, degree, exponent))
    return terms


def holds(expression: Any, strict: bool, values: Any = ()) -> bool:
    """Whether interval arithmetic puts the expression above 0, or at least at 0."""
    with contextlib.suppress(NoValue):
        low, _ = ends(evaluate(expression, Exact, values))
        return bool(low > 0 if strict else low >= 0)
    return False


def is_positive(f: Any, t: Any, strict: bool) -> bool:
    terms = exponential_terms(f, t)
    if terms is None or any(degree < 0 for _, degree, _ in terms):
        return False
    powers = [n for _, n, _ in terms] + [e.as_coeff_exponent(t)[1] for _, _, e in terms]
    if not all(power.is_Rational for power in powers) or not any(powers):
        return False
    # t ** unit runs over the same half-line as t. SymPy's gcd_list can miss the denominators.
    unit = sympy.Rational(math.gcd(*(n.p for n in powers)), math.lcm(*(n.q for n in powers)))
    rates = [exponent.xreplace({t: t ** (1 / unit)}) / t for _, _, exponent in terms]
    if not all(rate.is_number and rate.is_real for rate in rates):
        return False
    if max(n for _, n, _ in terms) / unit > _MAX_DEGREE:
        return False
    pairs = zip(terms, rates, strict=True)
    f = sympy.Add(*(c * t ** (n / unit) * sympy.exp(rate * t) for (c, n, _), rate in pairs))
    if not any(rates) and all(c.is_Rational for c, _, _ in terms):
        return _by_sturm(sympy.Poly(f, t), strict)
    return _by_rolle(f, t, strict)


def _by_sturm(polynomial: Any, strict: bool) -> bool:
    if strict:
        return bool(polynomial.LC() > 0) and not polynomial.count_roots(0)
    crossings = [factor for factor, power in polynomial.sqf_list()[1] if power % 2]
    return bool(polynomial.LC() > 0) and all(
        factor.count_roots(0) == (factor.eval(0) == 0) for factor in crossings
    )


def _by_rolle(f: Any, t: Any, strict: bool) -> bool:
    """Each link of the chain is the derivative of the one before, times an exponential.

    So a link keeps its sign from a point on for as long as the next link is not negative.
    """
    chain: list[Any] = []
    while f != 0:
        terms = exponential_terms(f, t)
        if terms is None or len(chain) > _MAX_CHAIN:
            return False
        exponents = sorted((exponent for _, _, exponent in terms), key=lambda e: (e / t).evalf())
        chain.append(sympy.expand(f * sympy.exp(-exponents[-1])))
        f = sympy.expand(sympy.expand(f * sympy.exp(-exponents[0])).diff(t))

    def starts_well(n: int, point: Fraction) -> bool:
        return holds(chain[n].xreplace({t: sympy.Rational(point)}), strict and n == 0)

    def covers(low: Fraction, high: Fraction) -> bool:
        span = {t: intervals.mpf([box(low).a, box(high).b])}
        for n, link in enumerate(chain):
            if holds(link, strict and n == 0, span):
                return True
            if not starts_well(n, low):
                return False
        return True

    for end in (Fraction(n) for n in (0, *(4**power for power in range(10)))):
        if chain and all(starts_well(n, end) for n in range(len(chain))):
            break
    else:
        return False
    pending = [(Fraction(0), end)]
    for _ in range(_MAX_BOXES):
        low, high = pending.pop()
        if not covers(low, high):
            if not starts_well(0, low):
                return False
            pending += [(low, (low + high) / 2), ((low + high) / 2, high)]
        if not pending:
            return True
    return False
