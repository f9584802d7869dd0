"""Signs and domains of expressions over a whole space. False always means "not shown"."""

from __future__ import annotations

import functools
from typing import Any

import sympy

from kernelnb.engine.extrema import Max, Min
from kernelnb.verify.arithmetic import OPERATIONS, Inconclusive, Quotient, Symbols, Undefined
from kernelnb.verify.exact import Exact, intervals, misjudged_constant
from kernelnb.verify.problem import Problem
from kernelnb.verify.trusted import halfline
from kernelnb.verify.trusted.forms import factored, in_exponentials, tidy
from kernelnb.verify.trusted.space import Rejected, Space, require
from kernelnb.verify.trusted.spotcheck import differ, keeps_sign


def positive(space: Space, expression: Any) -> bool:
    return _has_sign(space, expression, True)


def nonnegative(space: Space, expression: Any) -> bool:
    return _has_sign(space, expression, False)


def _has_sign(space: Space, expression: Any, strict: bool) -> bool:
    """The expression must be defined everywhere."""
    key = expression, strict
    if key not in space.signs:
        space.signs[key] = False  # a rewriting that leads back here shows nothing
        is_shown = _find_sign(space, expression, strict)
        space.signs[key] = is_shown and keeps_sign(space.points, expression, strict)
    return space.signs[key]


def _find_sign(space: Space, e: Any, strict: bool) -> bool:
    ranges = {s: intervals.mpf([0 if s.is_nonnegative else "-inf", "inf"]) for s in e.free_symbols}
    if halfline.holds(e, strict, ranges):
        return True
    if misjudged_constant(e) is not None:
        return False
    if not ranges:
        return halfline.holds(sympy.expand(e), strict)
    if len(ranges) == 1 and (polynomial := _cleared(e)) is not None:
        (variable,) = ranges
        if halfline.is_positive(polynomial, variable, strict):
            return True
        if not (strict and variable.is_positive):  # otherwise it may just vanish at 0
            return False
    if (e.is_positive if strict else e.is_nonnegative) or _by_parts(space, e, strict):
        return True
    if e.is_Add and len(ranges) == 1:
        (variable,) = ranges
        if variable.is_nonnegative and halfline.is_positive(e, variable, strict):
            return True
    if e.is_Add and (_by_least_value(space, e, strict) or _by_squares(space, e, strict)):
        return True
    rewritings = (tidy, factored, lambda e: sympy.expand(space.without_dots(e)))
    if e.is_Add and not e.has(sympy.sin, sympy.cos):
        rewritings += (in_exponentials,)  # type: ignore[assignment]
    forms = (rewriting(e) for rewriting in rewritings)
    return any(_has_sign(space, form, strict) and is_defined(space, form) for form in forms)


def _cleared(e: Any) -> Any:
    """A polynomial with the sign of e, if e is a rational function over ℚ on the half-line."""
    (variable,) = e.free_symbols
    if not e.is_rational_function():
        return None
    top, bottom = (part.as_poly(variable) for part in sympy.together(e).as_numer_denom())
    product = top * bottom
    is_plain = variable.is_nonnegative and product.domain in (sympy.ZZ, sympy.QQ)
    return product.as_expr() if is_plain and product.degree() > 0 else None


def _by_parts(space: Space, e: Any, strict: bool) -> bool:
    if e.is_Add:
        return all(nonnegative(space, term) for term in e.args) and (
            not strict or any(positive(space, term) for term in e.args)
        )
    if e.is_Mul:
        flipped = [factor for factor in e.args if not _has_sign(space, factor, strict)]
        return len(flipped) % 2 == 0 and all(_has_sign(space, _minus(f), strict) for f in flipped)
    if e.is_Pow:
        return _has_sign(space, e.base, strict) or (
            e.exp.is_even and _has_sign(space, -e.base, strict)
        )
    if isinstance(e, sympy.log):
        return _has_sign(space, e.args[0] - 1, strict)
    if isinstance(e, Max):
        return any(_has_sign(space, part, strict) for part in e.args)
    inherits_sign = isinstance(e, Min | sympy.sinh | sympy.tanh | Quotient)
    return inherits_sign and all(_has_sign(space, part, strict) for part in e.args)


def _minus(factor: Any) -> Any:
    """The negative, with the sign moved inside an odd power."""
    return (-factor.base) ** factor.exp if factor.is_Pow and factor.exp.is_odd else -factor


def _by_least_value(space: Space, e: Any, strict: bool) -> bool:
    """Eliminate a variable: by Cauchy-Schwarz if it is linear, or at a parabola's vertex."""
    for variable in space.variables(e):
        if not e.is_polynomial(variable) or (polynomial := e.as_poly(variable)) is None:
            continue
        name, view, _, _ = space.meanings[variable]
        if polynomial.degree() == 1 and name == "Dot":
            bound = sympy.Mul(*space.norms(view))
            extremes = [e.xreplace({variable: end}) for end in (bound, -bound)]
        elif polynomial.degree() == 2 and polynomial.LC().is_number and polynomial.LC().is_positive:
            a, b, c = polynomial.all_coeffs()
            extremes = [c - b**2 / (4 * a)]
        else:
            continue
        return all(_has_sign(space, sympy.expand(each), strict) for each in extremes)
    return False


def _by_squares(space: Space, e: Any, strict: bool) -> bool:
    """a + b has the sign of a if a² exceeds b². Squaring clears square roots."""
    has_roots = any(
        p.exp.is_Rational and p.exp.q == 2 and p.free_symbols for p in e.atoms(sympy.Pow)
    )
    if len(e.args) != 2 or not has_roots:
        return False
    return any(
        nonnegative(space, a) and _has_sign(space, factored(a**2 - b**2), strict)
        for a, b in (e.args, e.args[::-1])
        if (a**2).is_rational_function() and (b**2).is_rational_function()
    )


def _power_exists(space: Space, base: Any, exponent: Any) -> bool:
    if exponent.is_Integer:
        return exponent >= 0 or positive(space, base) or positive(space, -base)
    return positive(space, base) or (positive(space, exponent) and nonnegative(space, base))


def is_defined(space: Space, e: Any) -> bool:
    """Whether the expression has a real value at every pair of points."""
    if e.is_Symbol or e.is_Rational or e is sympy.E:
        return True
    if type(e) not in OPERATIONS or not all(is_defined(space, part) for part in e.args):
        return False
    if e.is_Function and e.is_number and misjudged_constant(e) is not None:
        return False
    if e.is_Pow:
        return _power_exists(space, *e.args)
    return not isinstance(e, sympy.log) or positive(space, e.args[0])


def is_smooth(space: Space, e: Any) -> bool:
    roots = (power.base for power in e.atoms(sympy.Pow) if not power.exp.is_Integer)
    return (
        not e.has(sympy.Abs, Min, Max, Quotient)
        and is_defined(space, e)
        and all(positive(space, base) for base in roots)
    )


def translate(problem: Problem, space: Space) -> list[Any]:
    """Each operation's result in the space's variables, if all are defined everywhere.

    Each root, divisor and logarithm is checked before SymPy can simplify it away.
    """

    class Guarded(Symbols):
        @staticmethod
        def pow(base: Any, exponent: Any) -> Any:
            require(_power_exists(space, base, exponent), sympy.Pow(base, exponent, evaluate=False))
            return base**exponent

        @staticmethod
        def log(value: Any) -> Any:
            require(positive(space, value), sympy.log(value, evaluate=False))
            return sympy.log(value)

    results = problem.results(Guarded, space.value)
    for constant in map(misjudged_constant, results):
        require(constant is None, constant)
    for rows, point in zip(space.pairs, space.points, strict=True):
        try:
            values = problem.results(Exact, functools.partial(space.measure_at, rows))
        except Undefined:
            raise Rejected(results[-1]) from None
        except Inconclusive:
            continue
        require(not any(map(differ, values, map(point, results))), results[-1])
    return results
