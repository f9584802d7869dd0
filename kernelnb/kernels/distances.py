"""Squared distances in feature space, as expressions that do not cancel.

k(x, x) + k(z, z) - 2 k(x, z) loses its digits when rows are near each other or far from the origin.
The rules here follow the closure rules instead, down to statistics of direct differences.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import sympy

from kernelnb.engine.nodes import as_matern
from kernelnb.engine.symbols import (
    AtX,
    AtZ,
    Discrete,
    DivideOrZero,
    Dot,
    L1Distance,
    Leaf,
    MinimumSum,
    OnDiagonal,
    PairStatistic,
    SquaredDistance,
    add,
    multiply,
    power,
)
from kernelnb.kernels.feature_maps.forms import rows_needed
from kernelnb.kernels.near_rows import restated
from kernelnb.kernels.quotients import without_overflow
from kernelnb.kernels.terms import log1p, minus
from kernelnb.kernels.views import Encoding

if TYPE_CHECKING:
    from kernelnb.kernels.trace import Trace

_ZERO, _ONE, _HALF = sympy.S.Zero, sympy.S.One, sympy.S.Half
# Below this argument, so many terms of a Matérn kernel's series are exact in float64.
_SERIES_RANGE, _SERIES_TERMS = sympy.Rational(1, 4), 14
# Above this share of k(x, x) + k(z, z), a squared distance may be taken by its definition.
_SOUND_SHARE = sympy.Rational(1, 1024)


def _exp(argument: Any) -> sympy.Expr:
    return sympy.exp(argument, evaluate=False)


def _is_positive(value: Any) -> sympy.Expr:
    """1 or 0."""
    excess = add(value, sympy.Abs(value, evaluate=False))
    return DivideOrZero(excess, excess)


def is_distance(k: Any) -> bool:
    return isinstance(k, PairStatistic) and k.statistic.is_distance


def _is_zero_on_diagonal(k: Any) -> bool:
    if k.is_Mul or k.is_Add:
        return (any if k.is_Mul else all)(map(_is_zero_on_diagonal, k.args))
    return is_distance(k) or (k.is_Pow and k.exp == _HALF and is_distance(k.base))


def is_decay(k: Any) -> bool:
    """Whether k is the exponential of a sum of scaled distances."""
    return isinstance(k, sympy.exp) and _is_zero_on_diagonal(k.args[0])


def summands(k: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """The terms of a sum that are not constant, each as its constant factors and the rest."""
    if not rows_needed(k):
        return []
    if k.is_Add:
        return [term for part in k.args for term in summands(part)]
    if k.is_Pow and k.exp == 1:
        return summands(k.base)
    if k.is_Mul and len(varying := [part for part in k.args if rows_needed(part)]) == 1:
        constants = tuple(part for part in k.args if not rows_needed(part))
        return [(constants + factors, term) for factors, term in summands(varying[0])]
    return [((), k)]


def _by_definition(k: Any) -> sympy.Expr:
    return add(add(AtX(k), AtZ(k)), multiply(-2, k))


def squared_distance(k: Any) -> sympy.Expr:
    """‖φ(x) - φ(z)‖² term by term, in forms that the prover and the feature maps can follow."""

    def of_term(term: Any) -> sympy.Expr:
        return SquaredDistance(*term.args) if isinstance(term, Dot) else _by_definition(term)

    return add(*(multiply(*factors, of_term(term)) for factors, term in summands(k)))


@functools.lru_cache(maxsize=4096)
def without_cancellation(k: Any) -> sympy.Expr:
    """The same function for the engine, with each squared distance in it taken by the rules."""
    if (inner := _measured_kernel(k)) is not None:
        distance = Rules((), completes=False).distance(inner)
        return distance if _restated(inner) == inner else _restated(distance)
    return _restated_node(rebuilt(k, tuple(map(without_cancellation, k.args))))


@functools.lru_cache(maxsize=4096)
def _restated(k: Any) -> sympy.Expr:
    return _restated_node(rebuilt(k, tuple(map(_restated, k.args))))


def _restated_node(k: Any) -> sympy.Expr:
    return restated(without_overflow(k), functools.partial(_chord, Rules((), completes=False)))


def _measured_kernel(k: Any) -> Any:
    """The kernel whose squared distance k is by definition, or None."""
    if not (k.is_Add and len(k.args) == 2 and k.args[1].is_Mul):
        return None
    return inner if k == _by_definition(inner := k.args[1].args[-1]) else None


def cosine(k: Any) -> sympy.Expr:
    """k / √(k(x, x) k(z, z)). An exponential is normalised in its exponent, before it overflows."""
    if isinstance(k, sympy.exp) or (k.is_Pow and k.args[0].is_Integer and k.args[0] > 0):
        *base, exponent = k.args
        shifted = add(exponent, multiply(-_HALF, AtX(exponent)), multiply(-_HALF, AtZ(exponent)))
        return k.func(*base, shifted, evaluate=False)
    return multiply(multiply(AtX(_inverse_norm(k)), k), AtZ(_inverse_norm(k)))


def _inverse_norm(k: Any) -> sympy.Expr:
    return DivideOrZero(1, power(k, _HALF))


def _normalised_kernel(k: Any) -> Any:
    """The kernel whose cosine k is, or None."""
    match k.args if k.is_Mul else ():
        case (sympy.Mul(args=(AtX(), inner)), AtZ()) if k == cosine(inner):
            return inner
    return None


def _tanimoto_dot(k: Any) -> Any:
    if not (isinstance(k, DivideOrZero) and isinstance(dot := k.args[0], Dot | MinimumSum)):
        return None
    return dot if k.args[1] == AtX(dot) + AtZ(dot) - dot else None


def matern_distance(k: Any) -> Any:
    """2 - 2 p(s) exp(-s), by its series where s is small. None if k is not of that form."""
    match k.args if k.is_Mul else ():
        case (sympy.Add(args=(1, s, *square)), sympy.exp() as decay) if is_decay(decay):
            third = sympy.Rational(1, 3)
            if decay != _exp(multiply(-1, s)) or square not in ([], [multiply(third, power(s, 2))]):
                return None
        case _:
            return None
    is_large = _is_positive(minus(s, _SERIES_RANGE))
    small, series = multiply(s, minus(1, is_large)), _ZERO
    for n in range(_SERIES_TERMS, 1, -1):
        derivative = (-1) ** n * (1 - n + len(square) * third * n * (n - 1))
        series = multiply(small, add(series, -sympy.S(derivative) / math.factorial(n)))
    return multiply(2, add(multiply(small, series), multiply(is_large, minus(1, k))))


def _as_exponential(k: Any) -> tuple[sympy.Expr, sympy.Expr] | None:
    """c and a such that k = exp(2 c a), if k is an exponential."""
    if isinstance(k, sympy.exp):
        return _HALF, k.args[0]
    if k.is_Pow and k.base.is_Integer and k.base > 0:
        return multiply(_HALF, sympy.log(k.base, evaluate=False)), k.exp
    return None


def rebuilt(k: Any, parts: tuple[Any, ...]) -> sympy.Expr:
    return k if parts == k.args else k.func(*parts, evaluate=False)


def whole_exponent(k: Any) -> int:
    """n if k is an n-th power for a whole n, and otherwise 0."""
    return int(k.exp) if k.is_Pow and k.exp.is_Integer and k.exp > 0 else 0


class Rules(NamedTuple):
    """The rules for one kernel's views.

    `normalised` lists the views of string kernels that take cosines. If `completes`, a normalised
    part has k(x, x) = 1 even for a row without features, which makes that row orthogonal to all
    others instead of near them all.
    """

    normalised: tuple[int, ...]
    completes: bool

    @classmethod
    def of(cls, trace: Trace, completes: bool) -> Rules:
        ends = ((number, view[-1]) for number, view in enumerate(trace.views) if view)
        normalised = (
            number for number, end in ends if isinstance(end, Encoding) and end.normalises
        )
        return cls(tuple(normalised), completes)

    def is_completed(self, k: Any) -> bool:
        if isinstance(k, Discrete):
            return self.completes and k.args[0] in self.normalised
        return self.completes and (_normalised_kernel(k), _tanimoto_dot(k)) != (None, None)

    def is_steady(self, k: Any) -> bool:
        """Whether k(x, x) is the same for all rows."""
        return not rows_needed(self.diagonal(k))

    def diagonal(self, k: Any) -> sympy.Expr:
        """k(x, x), to stand inside `AtX` or `AtZ`."""
        return _diagonal(self, k)

    def at(self, row: type[OnDiagonal], k: Any) -> sympy.Expr:
        return self.diagonal(k) if self.is_steady(k) else row(self.diagonal(k))

    def value(self, k: Any) -> sympy.Expr:
        """k(x, z), with these rules applied to the diagonals and distances inside it."""
        return _value(self, k)

    def distance(self, k: Any) -> sympy.Expr:
        """‖φ(x) - φ(z)‖²."""
        return _distance(self, k)

    def exponent(self, k: Any) -> Any:
        """e such that k(x, z) = k(x, x) exp(-e), if k is a steady exponential. Otherwise None."""
        if (parts := _as_exponential(k)) is None:
            return None
        factor, argument = parts
        match argument.args if argument.is_Add else ():
            case (
                inner,
                sympy.Mul(args=(half, AtX() as own)),
                sympy.Mul(args=(same, AtZ() as other)),
            ):
                if half == same == -_HALF and own.args == other.args == (inner,):  # normalised
                    return multiply(factor, self.distance(inner))
        return multiply(factor, self.distance(argument)) if self.is_steady(argument) else None


@functools.lru_cache(maxsize=4096)
def _diagonal(rules: Rules, k: Any) -> sympy.Expr:
    if is_distance(k) or _measured_kernel(k) is not None:
        return _ZERO
    if isinstance(k, OnDiagonal):
        return rules.diagonal(k.args[0])
    if rules.is_completed(k):
        return _ONE
    if isinstance(k, Leaf) or not rows_needed(k):
        return k
    own = rebuilt(k, tuple(map(rules.diagonal, k.args)))
    return _ONE if rows_needed(own) and rules.exponent(k) is not None else own


@functools.lru_cache(maxsize=4096)
def _value(rules: Rules, k: Any) -> sympy.Expr:
    if isinstance(k, Leaf) or not rows_needed(k):
        return k
    if isinstance(k, OnDiagonal):
        return rules.at(type(k), k.args[0])
    if (inner := _measured_kernel(k)) is not None:
        return rules.distance(inner)
    return without_overflow(rebuilt(k, tuple(map(rules.value, k.args))))


@functools.lru_cache(maxsize=4096)
def _distance(rules: Rules, k: Any) -> sympy.Expr:
    if not rows_needed(rules.value(k)):
        return _ZERO
    if isinstance(k, Dot):
        return SquaredDistance(*k.args)
    if (inner := _measured_kernel(k)) is not None:
        return multiply(-2, rules.distance(inner))
    if (finite := without_overflow(k)) != k:
        return rules.distance(finite)
    if k.is_Add:
        return add(*map(rules.distance, k.args))
    if (exponent := rules.exponent(k)) is not None:
        return multiply(2, rules.diagonal(k), minus(1, _exp(multiply(-1, exponent))))
    if isinstance(k, sympy.log) and rules.is_steady(k):
        drop = multiply(-_HALF, rules.distance(k.args[0]), power(rules.diagonal(k.args[0]), -1))
        return multiply(-2, log1p(drop))
    if k.is_Pow and k.exp == -1 and rules.is_steady(k):
        return multiply(-1, rules.diagonal(k), rules.distance(k.base), rules.value(k))
    if whole_exponent(k):
        return _of_power(rules, k.base, whole_exponent(k))
    if (matern := matern_distance(k)) is not None:
        return matern
    if as_matern(k):
        return multiply(2, minus(1, k))  # which the engine takes from a table of its own
    if (dot := _tanimoto_dot(k)) is not None:
        return _of_tanimoto(rules, dot)
    inner = _normalised_kernel(k)
    if inner is not None and (chord := _of_cosine(rules, inner)) is not None:
        return chord
    if k.is_Mul and any(map(rules.is_steady, k.args)):
        steady, *others = sorted(k.args, key=lambda part: not rules.is_steady(part))
        rest, own = multiply(*others), rules.distance(steady)
        first = multiply(rules.diagonal(steady), rules.distance(rest))
        return first if own == 0 else add(first, multiply(rules.value(rest), own))
    own = add(rules.at(AtX, k), rules.at(AtZ, k))
    defined = add(own, multiply(-2, rules.value(k)))
    if (near := _of_near_rows(rules, k)) is None:
        return defined
    is_sound = _is_positive(minus(defined, multiply(_SOUND_SHARE, own)))
    return add(multiply(is_sound, defined), multiply(minus(1, is_sound), near))


def _of_near_rows(rules: Rules, k: Any) -> Any:
    """A form that holds where the definition cancels, and may cancel elsewhere. None if unknown."""
    if (parts := _as_exponential(k)) is not None:
        factor, argument = parts
        a, b = (_exp(multiply(factor, rules.at(row, argument))) for row in (AtX, AtZ))
        fall = minus(1, _exp(multiply(-1, factor, rules.distance(argument))))
        return add(power(minus(minus(1, a), minus(1, b)), 2), multiply(2, a, b, fall))
    if not k.is_Mul:
        return None
    for first in k.args:
        if isinstance(first, AtX) and (last := AtZ(*first.args)) in k.args:
            others = list(k.args)
            others.remove(first)
            others.remove(last)
            return _of_weighted(rules, first.args[0], multiply(*others))
    if any(rows_needed(part) != rows_needed(k) for part in k.args):
        return None
    return _of_product(rules, k.args[0], multiply(*k.args[1:]))


def _of_weighted(rules: Rules, weight: Any, k: Any) -> sympy.Expr:
    """For f(x) k(x, z) f(z)."""
    f, g = (rules.at(row, weight) for row in (AtX, AtZ))
    of_norms = minus(multiply(f, rules.at(AtX, k)), multiply(g, rules.at(AtZ, k)))
    return add(multiply(minus(f, g), of_norms), multiply(f, g, rules.distance(k)))


def _of_power(rules: Rules, base: Any, n: int) -> sympy.Expr:
    if n == 1:
        return rules.distance(base)
    return _of_product(rules, power(base, n // 2), power(base, n - n // 2))


def _of_product(rules: Rules, *factors: Any) -> sympy.Expr:
    """From writing each of two factors as (k(x, x) + k(z, z) - its distance) / 2."""
    (a1, b1, d1), (a2, b2, d2) = (
        (rules.at(AtX, k), rules.at(AtZ, k), rules.distance(k)) for k in factors
    )
    of_norms = multiply(minus(a1, b1), minus(a2, b2))
    return multiply(
        _HALF, add(of_norms, multiply(d1, minus(add(a2, b2), d2)), multiply(d2, add(a1, b1)))
    )


def _zero_rows(rules: Rules, k: Any) -> tuple[sympy.Expr, ...]:
    """For x and for z: 1 if the row has no features, and otherwise 0."""
    return tuple(rules.at(row, minus(1, DivideOrZero(k, k))) for row in (AtX, AtZ))


def _of_tanimoto(rules: Rules, dot: Dot | MinimumSum) -> sympy.Expr:
    distance = SquaredDistance if isinstance(dot, Dot) else L1Distance
    gap, zero_rows = distance(*dot.args), _zero_rows(rules, dot)
    completed = multiply(2, add(DivideOrZero(gap, add(gap, dot)), multiply(*zero_rows)))
    return completed if rules.completes else minus(completed, add(*zero_rows))


def _chord(rules: Rules, k: Any) -> Any:
    """The squared distance between k's features at unit length, or None."""
    if isinstance(k, Dot):
        return SquaredDistance(~int(k.args[0]))  # see `Trace.view_of`
    return _of_cosine(rules._replace(completes=False), k)


def _of_cosine(rules: Rules, k: Any) -> Any:
    """The squared distance of k's cosine. None unless k is built of linear and steady kernels."""
    if n := whole_exponent(k):
        return _of_power(rules, cosine(k.base), n)
    if rules.is_steady(k):
        return None
    if k.is_Mul and all(rows_needed(part) == rows_needed(k) for part in k.args):
        return _of_product(rules, cosine(k.args[0]), cosine(multiply(*k.args[1:])))
    terms = [term for _, term in summands(k) if not rules.is_steady(term)]
    if terms == [k] and not isinstance(k, Dot):
        return None
    chords = {term: _chord(rules, term) for term in terms}
    if None in chords.values():
        return None

    def share(part: Any) -> sympy.Expr:
        """Of the distance between the two unit vectors: a radial step, and one along a sphere."""
        if rules.is_steady(part):
            length, square, arc = _inverse_norm(k), rules.diagonal(part), rules.distance(part)
        elif part in chords:
            length, square, arc = multiply(power(part, _HALF), _inverse_norm(k)), _ONE, chords[part]
        elif part.is_Mul:
            return multiply(*(share(f) if rows_needed(f) else f for f in part.args))
        else:
            return add(*map(share, part.args if part.is_Add else [part.base]))
        a, b = (rules.at(row, length) for row in (AtX, AtZ))
        return add(multiply(square, power(minus(a, b), 2)), multiply(a, b, arc))

    chord = chords[k] if k in chords else share(k)
    return add(chord, *_zero_rows(rules, k)) if rules.completes else chord
