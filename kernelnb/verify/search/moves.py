"""The rules that an expression's outermost operation suggests."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy
from sympy import Add, Mul

from kernelnb.engine.extrema import Min
from kernelnb.verify.arithmetic import Quotient
from kernelnb.verify.search import shapes
from kernelnb.verify.trusted.forms import factored, tidy
from kernelnb.verify.trusted.rules import CND, PSD
from kernelnb.verify.trusted.signs import positive
from kernelnb.verify.trusted.space import S, Space, T

# A rule's name, its subgoals as pairs of a claim and an expression, and its data.
Move = tuple[Any, ...]


def kernel_moves(space: Space, e: Any) -> Iterator[Move]:
    if e.is_number:
        yield "constant", [], e
    elif e.is_Symbol:
        yield "inner product of features", [], e
    elif e.is_Add:
        yield "sum", [(PSD, term) for term in e.args]
    elif e.is_Mul:
        constant, x, z, both = shapes.by_rows(space, e.args, Mul)
        if x != 1:
            ratio = 1 if space.swapped(x) == z else factored(tidy(z / space.swapped(x)))
            if not space.rows(constant * ratio):
                yield "f(x) k f(z)", [(PSD, constant * ratio * both)], x
        yield "product", [(PSD, factor) for factor in e.args]
        if constant.is_negative and isinstance(both, sympy.log):
            yield "product", [(PSD, -constant), (PSD, -both)]
            yield "logarithmic series", [(PSD, 1 - both.args[0])]
    elif e.is_Pow:
        yield from _power_moves(space, *e.args)
    elif isinstance(e, sympy.exp | sympy.sinh | sympy.cosh):
        yield "power series", [(PSD, e.args[0])], e.func(S)
        if isinstance(e, sympy.exp):
            yield "Schoenberg", [(CND, -e.args[0])]
    elif isinstance(e, sympy.cos):
        if (f := shapes.half_of_difference(space, e.args[0])) is not None:
            yield "cosine of a difference", [], f
    elif isinstance(e, Min):
        yield from _power_moves(space, e, sympy.S.One)
    elif isinstance(e, sympy.log):
        yield "logarithmic series", [(PSD, 1 - 1 / e.args[0])]
    elif isinstance(e, Quotient):
        yield "quotient with 0/0 as 0", [(PSD, e.args[0]), (CND, e.args[1])]


def _power_moves(space: Space, base: Any, exponent: Any) -> Iterator[Move]:
    if exponent.is_Integer and exponent > 1:
        yield "power", [(PSD, base)], exponent
        if exponent.is_even:
            yield "power", [(PSD, -base)], exponent
    if isinstance(base, Min):
        f = Min(*(part for part in base.args if space.rows(part) != "z"))
        yield "minimum", [], f, exponent
    if exponent.is_number and exponent.is_negative:
        yield "negative power", [(CND, base)], exponent
    if not (exponent.is_Integer and exponent > 0) and positive(space, base):
        yield "Schoenberg", [(CND, -exponent * sympy.log(base))]


def distance_moves(space: Space, e: Any) -> Iterator[Move]:
    constant, x, z, both = shapes.by_rows(space, Add.make_args(e), Add)
    factor, rest = e.as_independent(*e.free_symbols, as_Add=False)
    if both == 0:
        yield "f(x) + f(z)", [], x + constant / 2
    elif e == T or e in space.distances(e):
        yield "distance", [], e
    elif e.is_Add:
        rows = [constant + x + z] if both != e else []
        yield "sum of distances", [(CND, term) for term in (*rows, *Add.make_args(both))]
    elif factor != 1 and factor.is_positive:
        yield "multiple", [(CND, rest)], factor
    elif factor.is_negative and rest.is_Add:
        yield "multiple", [(CND, -rest)], -factor
    elif isinstance(e, sympy.log):
        yield "logarithm", [(CND, e.args[0])]
        offset, wave = e.args[0].as_coeff_Add()
        scale, wave = wave.as_coeff_Mul()
        if isinstance(wave, sympy.cosh):
            yield "log cosh", [(CND, wave.args[0] ** 2)], offset, scale
    elif e.as_base_exp()[1].is_number:
        base, exponent = e.as_base_exp()
        if exponent == 2 and (f := shapes.half_of_difference(space, base)) is not None:
            yield "squared difference", [], f
        if exponent != 1 and exponent.is_positive:
            yield "fractional power", [(CND, base)], exponent
        if exponent != 2 and (base.is_Symbol or isinstance(base, sympy.Abs)) and base != T:
            yield "fractional power", [(CND, base**2)], exponent / 2
    yield "negated kernel", [(PSD, -e)]
