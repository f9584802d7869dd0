"""The feature map of a formula that is a finite sum Σ Cᵢⱼ fᵢ(x) fⱼ(z), such as any polynomial.

If C = R Rᵀ, the features are f(x)ᵀR.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from kernelnb.engine.compiler.program import PAIR, Z
from kernelnb.engine.symbols import (
    AtX,
    AtZ,
    Coordinate,
    Dot,
    OnDiagonal,
    SquaredDistance,
)
from kernelnb.kernels.algebra import MAX_DEGREE
from kernelnb.kernels.feature_maps.forms import form, rows_needed
from kernelnb.kernels.matrices import at_unit_diagonal, check_gram, mercer_features
from kernelnb.kernels.trace import Trace

MAX_TERMS, MAX_FUNCTIONS = 20_000, 2000
_NOT_FINITE = (
    "it is not a finite sum of products f(x) g(z). Nystroem approximates any kernel's map."
)


class NoFeatureMap(Exception):
    """The message completes "No feature map was found for the kernel: "."""


def factorise(
    expression: sympy.Expr, trace: Trace, views: Mapping[int, Any]
) -> tuple[list[sympy.Expr], np.ndarray]:
    """The functions f, each of the row x, and the matrix R."""
    expansion = _Expansion(trace, views)
    polynomial = sympy.expand(expansion.write(expression, (AtX, AtZ))[0])
    entries: dict[tuple[sympy.Expr, sympy.Expr], float] = {}
    for monomial, coefficient in polynomial.as_coefficients_dict().items():
        powers = sympy.Mul.make_args(monomial)
        left = sympy.Mul(*(p for p in powers if p.as_base_exp()[0] not in expansion.mirrors))
        entries[left, (monomial / left).xreplace(expansion.mirrors)] = float(coefficient)
    functions = sorted({f for pair in entries for f in pair}, key=sympy.default_sort_key)
    _affordable(len(functions), MAX_FUNCTIONS, "features")
    positions = {function: n for n, function in enumerate(functions)}
    matrix = np.zeros((len(functions), len(functions)))
    for (left, right), value in entries.items():
        matrix[positions[left], positions[right]] = value
    return [function.xreplace(expansion.meanings) for function in functions], _root(matrix)


def _root(matrix: np.ndarray) -> np.ndarray:
    balanced, scale = at_unit_diagonal(matrix)
    if not (verdict := check_gram(balanced)):
        raise NoFeatureMap(
            f"the matrix of its coefficients is {verdict.cause}. "
            "verify.prove can tell whether it is a valid kernel at all."
        )
    return scale[:, None] * mercer_features(balanced)


class _Expansion:
    """Writes an expression as a polynomial in symbols, whose `meanings` are functions of one row.

    `mirrors` takes each symbol of z to that of x. Nothing but polynomials reaches SymPy, whose own
    evaluation of other functions can stall.
    """

    def __init__(self, trace: Trace, views: Mapping[int, Any]) -> None:
        self.trace, self.views = trace, views
        self.meanings: dict[sympy.Symbol, sympy.Expr] = {}
        self.mirrors: dict[sympy.Symbol, sympy.Symbol] = {}
        self._numbers: dict[str, int] = {}
        self.write = functools.cache(self._write)  # rules repeat their operands

    def symbol(self, at: Any, function: sympy.Expr, swapped: bool = False) -> sympy.Symbol:
        number = self._numbers.setdefault(form(function, swapped), len(self._numbers))
        of_x, of_z = (sympy.Symbol(f"{row}{number:05}") for row in "xz")
        self.meanings.setdefault(of_x, AtX(function))
        self.mirrors[of_z] = of_x
        return of_x if at is AtX else of_z

    def _write(self, expression: sympy.Expr, rows: tuple[Any, Any]) -> tuple[sympy.Expr, int]:
        """The expression at these two rows, and a bound on the terms that it expands to."""
        needs, arguments = rows_needed(expression), expression.args
        if expression.is_Rational:
            return expression, 1
        if expression.is_Add or expression.is_Mul:
            parts, sizes = zip(*(self.write(part, rows) for part in arguments), strict=True)
            size = sum(sizes) if expression.is_Add else math.prod(sizes)
            return expression.func(*parts), _affordable(size)
        if not needs:
            number = sympy.Rational(repr(self.trace.constant(expression)))
            is_divisor = expression.is_Pow and arguments[1] == -1 and number
            return 1 / self.write(arguments[0], rows)[0] if is_divisor else number, 1
        if isinstance(expression, OnDiagonal):
            return self.write(arguments[0], (rows["xz".index(expression.row)],) * 2)
        if isinstance(expression, Dot | SquaredDistance):
            return self.sum_over_columns(expression, rows)
        if expression.is_Pow and not rows_needed(arguments[1]):
            degree = self.trace.constant(arguments[1])
            if 0 <= degree <= MAX_DEGREE and degree % 1 == 0:
                base, size = self.write(arguments[0], rows)
                return base ** int(degree), _affordable(math.comb(int(degree) + size - 1, size - 1))
        if needs != PAIR or rows[0] is rows[1]:
            return self.symbol(rows[needs == Z], expression, swapped=needs == Z), 1
        if isinstance(expression, sympy.cos | sympy.sin | sympy.cosh | sympy.sinh):
            return self.add_angles(expression), 2
        raise NoFeatureMap(_NOT_FINITE)

    def add_angles(self, wave: sympy.Expr) -> sympy.Expr:
        """cos(f(x) ± g(z)) and its relatives, by their addition theorems."""
        angle = sympy.expand(self.write(wave.args[0], (AtX, AtZ))[0])
        of_x, of_z = angle.as_independent(*self.mirrors, as_Add=True)
        if of_z.free_symbols - self.mirrors.keys():
            raise NoFeatureMap(_NOT_FINITE)
        is_circular = isinstance(wave, sympy.cos | sympy.sin)
        even, odd = (sympy.cos, sympy.sin) if is_circular else (sympy.cosh, sympy.sinh)
        values = []
        for at, part in ((AtX, of_x), (AtZ, of_z.xreplace(self.mirrors))):
            sign = -1 if part.could_extract_minus_sign() else 1
            meaning = (sign * part).xreplace(self.meanings)
            c, s = (self.symbol(at, function(meaning, evaluate=False)) for function in (even, odd))
            values += [c, sign * s]
        cx, sx, cz, sz = values
        if isinstance(wave, odd):
            return sx * cz + cx * sz
        return cx * cz + (-1 if is_circular else 1) * sx * sz

    def sum_over_columns(self, leaf: sympy.Expr, rows: tuple[Any, Any]) -> tuple[sympy.Expr, int]:
        view, terms = int(leaf.args[0]), []
        weights, width = self.views[view].weights, self.views[view].shape[1]
        size = _affordable(width * (1 if isinstance(leaf, Dot) else 3))
        for i in range(width):
            a, b = (self.symbol(at, Coordinate(view, i)) for at in rows)
            weight = 1 if weights is None else sympy.Rational(repr(float(weights[i])))
            terms.append(weight * (a * b if isinstance(leaf, Dot) else (a - b) ** 2))
        return sympy.Add(*terms), size


def _affordable(size: int, limit: int = MAX_TERMS, things: str = "terms") -> int:
    if size > limit:
        raise NoFeatureMap(
            f"the closure rules do not build it, and written out it may have over {limit:,} "
            f"{things}. Nystroem approximates any kernel's map."
        )
    return size
