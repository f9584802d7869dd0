"""Parts of a typed formula that cancel for near rows, restated in direct differences.

A root or an arc cosine turns such a rounding error of 1e-16 into one of 1e-8. The forms that are
recognised, in any order and with any common factor, are

    x·x - 2 x·z + z·z        f(x)² - 2 f(x) f(z) + f(z)²
    acos(c), asin(c)         1 - c, 1 - c², 1 - exp(t) and 1 - cos(t) under a root or a logarithm

where c is the cosine k(x, z) / √(k(x, x) k(z, z)) of a dot product, which may have an offset.
It may also have a constant added to both norms, or no norms where the rows are at unit length.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sympy

from kernelnb.engine.compiler.program import PAIR, X, Z
from kernelnb.engine.extrema import Max, Min
from kernelnb.engine.nodes import ColumnSum, Entry, IfLess, Precision
from kernelnb.engine.symbols import AtX, AtZ, Dot, SquaredDistance, add, multiply, power
from kernelnb.kernels.feature_maps.forms import rows_needed
from kernelnb.kernels.terms import (
    Monomial,
    absolute,
    constant_gap,
    monomial,
    monomials,
    reads_one_row,
)

_HALF = sympy.S.Half
# The squared distance between a kernel's features at unit length, or None if that is unknown.
Chord = Callable[[sympy.Expr], Any]
# 1 minus a function. Lowering knows how to take the first.
_FALLS: dict[type, Callable[[Any], sympy.Expr]] = {
    sympy.exp: lambda f: add(1, multiply(-1, f)),
    sympy.cos: lambda f: multiply(2, power(sympy.sin(multiply(_HALF, *f.args), evaluate=False), 2)),
}


class _Cosine(NamedTuple):
    """c to the `exponent`. The `chords` are 2 - 2c and 2 + 2c, where any `room` is above 0."""

    exponent: int
    chords: tuple[Any, Any]
    room: Any

    def fall(self) -> sympy.Expr:
        """1 minus the power."""
        return multiply(*(multiply(_HALF, each) for each in self.chords[: self.exponent]))

    def where_it_holds(self, new: Any, old: Any) -> sympy.Expr:
        return new if self.room is None else IfLess(0, self.room, new, old)


def _find(terms: list[Monomial], number: Any, key: frozenset[Any]) -> Monomial | None:
    return next((each for each in terms if each.number == number and each.key({}) == key), None)


def _others(terms: list[Monomial], *used: Monomial) -> list[sympy.Expr]:
    return [each.written for each in terms if not any(each is other for other in used)]


def _squares(term: Monomial) -> Iterator[tuple[Any, ...]]:
    """For a cross term: the factors that make it one, those of its squares, and the distance."""
    for factor in (factor for factor, exponent in term.powers.items() if exponent == 1):
        if isinstance(factor, Dot):
            yield [factor], {AtX(factor): 1}, {AtZ(factor): 1}, SquaredDistance(*factor.args)
        elif isinstance(factor, AtX) and term.powers.get(other := AtZ(*factor.args)) == 1:
            gap = add(factor, multiply(-1, other))
            yield [factor, other], {factor: 2}, {other: 2}, power(gap, 2)


def _with_distances(k: Any) -> sympy.Expr:
    terms = list(monomials(k))
    for term in terms:
        for crossed, of_x, of_z, distance in _squares(term):
            removed = dict.fromkeys(crossed, -1)
            keys = (
                term.key(removed | {f: n - (f in crossed) for f, n in square.items()})
                for square in (of_x, of_z)
            )
            first, second = (_find(terms, -term.number / 2, key) for key in keys)
            common = {f: n for f, n in term.powers.items() if f not in crossed}
            if first and second and all(n.is_Integer and n for n in common.values()):
                factors = (power(*each) for each in common.items())
                square = multiply(first.number, *factors, distance)
                return _with_distances(add(square, *_others(terms, term, first, second)))
    return k


def _linear_kernel(term: Monomial) -> tuple[Any, Any, dict[Any, Any]] | None:
    """The one factor k that reads both rows, its exponent, and what puts its norms in its place."""
    paired = [(k, n) for k, n in term.powers.items() if rows_needed(k) == PAIR]
    if len(paired) != 1:
        return None
    ((k, n),) = paired
    varying = [(f, m) for each in monomials(k) for f, m in each.powers.items() if rows_needed(f)]
    if not all(isinstance(f, Dot) and m == 1 for f, m in varying):
        return None
    return k, n, {k: -n, _at(AtX, k): n / 2, _at(AtZ, k): n / 2}


def _at(row: Any, k: Any) -> sympy.Expr:
    if isinstance(k, Dot):
        return row(k)
    return k.func(*(_at(row, part) for part in k.args), evaluate=False) if rows_needed(k) else k


def _chords(k: Any, chord: Chord) -> tuple[Any, Any] | None:
    """2 - 2c and 2 + 2c, for k's cosine c. With an offset, c stays clear of -1."""
    if (near := chord(k)) is None:
        return None
    if not isinstance(k, Dot):
        return near, Max(0, add(4, multiply(-1, near)), evaluate=False)
    entry = Entry(view := ~int(k.args[0]))  # see `Trace.view_of`
    return near, ColumnSum(view, power(add(AtX(entry), AtZ(entry)), 2))


def _with_sines(k: Any, chord: Chord, is_root: bool) -> sympy.Expr:
    """Only under a root can a c that is not an exact cosine be expected to reach 1."""
    if k.is_Mul or isinstance(k, Max):
        parts = tuple(_with_sines(part, chord, is_root) for part in k.args)
        return k if parts == k.args else k.func(*parts, evaluate=False)
    terms = list(monomials(k)) if k.is_Add else []
    for term in terms:
        for factor in (f for f, n in term.powers.items() if n == 1 and type(f) in _FALLS):
            if whole := _find(terms, -term.number, term.key({factor: -1})):
                fall = _FALLS[type(factor)](factor)
                return add(multiply(whole.written, fall), *_others(terms, term, whole))
        if (found := _linear_kernel(term)) is None or found[1] not in (1, 2):
            continue
        whole = _find(terms, -term.number, term.key(found[2]))
        if whole and (chords := _chords(found[0], chord)):
            fall = _Cosine(int(found[1]), chords, None).fall()
            undefined = multiply(0, term.written)  # still NaN for a row without a direction
            return add(multiply(whole.written, fall), undefined, *_others(terms, term, whole))
    if is_root and len(terms) == 2:
        one, other = sorted((each.written for each in terms), key=rows_needed)
        cosine = _cosine(monomial(multiply(-1, other, power(one, -1))), chord)
        if cosine is not None and cosine.room is not None and not rows_needed(one):
            return cosine.where_it_holds(multiply(one, cosine.fall()), k)
    return k


def _cosine(term: Monomial, chord: Chord) -> _Cosine | None:
    """The term as a cosine or the square of one, if it is."""
    if (found := _linear_kernel(term)) is None or found[1] not in (1, 2) or term.number < 0:
        return None
    k, n, normalised = found
    if (chords := _chords(k, chord)) is None:
        return None
    if term.number == 1 and not term.key(normalised):
        return _Cosine(int(n), chords, None)
    powers = {f: m / n for f, m in term.powers.items() if m}
    if term.number == 1 and isinstance(k, Dot) and powers == {k: 1}:
        room = add(Precision(k), multiply(-1, absolute(add(k, -1))))
        return _Cosine(int(n), chords, Min(AtX(room), AtZ(room), evaluate=False))
    norms = sorted(filter(reads_one_row, powers), key=rows_needed)
    factors = {f: m for f, m in powers.items() if f not in norms}
    number = term.number ** (1 / n)
    if not (number.is_Rational and all(m.is_Integer for m in factors.values())):
        return None
    scaled = multiply(number, *(f if m == 1 else power(f, m) for f, m in factors.items()))
    squares = [_at(row, scaled) for row in (AtX, AtZ)]
    if [(rows_needed(f), powers[f]) for f in norms] != [(X, -_HALF), (Z, -_HALF)]:
        return None
    gaps = [constant_gap(*each) for each in zip(norms, squares, strict=True)]
    if None in gaps:
        return None
    if not isinstance(k, Dot):  # with a negative offset, k's own cosine may lie below -1
        chords = chords[0], add(4, multiply(-1, chords[0]))
    signs = zip(norms, squares, (_at(AtX, k), _at(AtZ, k)), strict=True)
    room = Min(*(Min(*each, evaluate=False) for each in signs), evaluate=False)
    return _Cosine(int(n), _shortened(chords, squares, norms, gaps), room)


def _shortened(chords: Any, squares: list[Any], norms: list[Any], gaps: list[Any]) -> Any:
    """2 - 2c and 2 + 2c, once the rows' `squares` have grown by `gaps` to these `norms`."""
    kept = [multiply(a, power(b, -1)) for a, b in zip(squares, norms, strict=True)]
    lost = [multiply(gap, power(norm, -1)) for gap, norm in zip(gaps, norms, strict=True)]
    length = multiply(*(power(each, _HALF) for each in kept))
    short = multiply(2, add(lost[0], multiply(kept[0], lost[1])), power(add(1, length), -1))
    return tuple(add(short, multiply(length, each)) for each in chords)


def _unclipped(cosine: Any) -> Any:
    if isinstance(cosine, Min | Max) and len(cosine.args) == 2:
        edge = 1 if isinstance(cosine, Min) else -1
        if len(inner := [part for part in cosine.args if part != edge]) == 1:
            return _unclipped(inner[0])
    return cosine


def _with_angle(k: Any, chord: Chord) -> sympy.Expr:
    """An arc cosine or arc sine, whose argument may have been clipped to [-1, 1]."""
    value = _unclipped(k.args[0])
    if (cosine := _cosine(monomial(value), chord)) is None or cosine.exponent != 1:
        return k
    shorter = IfLess(value, 0, *cosine.chords[::-1])
    if cosine.room is not None and value != k.args[0]:  # a gap may be negative
        shorter = Max(0, shorter, evaluate=False)
    acute = multiply(2, sympy.asin(multiply(_HALF, power(shorter, _HALF)), evaluate=False))
    angle = IfLess(value, 0, add(sympy.pi, multiply(-1, acute)), acute)
    if isinstance(k, sympy.asin):
        rest = add(multiply(_HALF, sympy.pi), multiply(-1, angle))
        angle = IfLess(absolute(k.args[0]), _HALF, k, rest)
    return cosine.where_it_holds(angle, k)


def restated(k: Any, chord: Chord) -> sympy.Expr:
    """The same function, with the outermost node of k in a form that does not cancel."""
    if k.is_Add and rows_needed(k) == PAIR:
        return _with_distances(k)
    if isinstance(k, sympy.log) or (k.is_Pow and not k.exp.is_Integer):
        inner = _with_sines(k.args[0], chord, is_root=k.is_Pow and not k.exp.is_negative)
        return k if inner == k.args[0] else k.func(inner, *k.args[1:], evaluate=False)
    return _with_angle(k, chord) if isinstance(k, sympy.acos | sympy.asin) else k
