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

from kernelnb.engine.program import PAIR, X, Z
from kernelnb.engine.symbols import (
    AtX,
    AtZ,
    Coordinate,
    Dot,
    Leaf,
    OnDiagonal,
    SquaredDistance,
)
from kernelnb.kernels.forms import rows_needed
from kernelnb.kernels.matrices import at_unit_diagonal, check_gram, mercer_features
from kernelnb.kernels.trace import Trace

MAX_TERMS, MAX_FUNCTIONS = 20_000, 2000
_WAVES = (sympy.sin, sympy.cos, sympy.sinh, sympy.cosh)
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
    written, _ = expansion.write(expression, (AtX, AtZ))
    entries: dict[tuple[sympy.Expr, sympy.Expr], float] = {}
    for term in sympy.Add.make_args(sympy.expand(written, trig=True)):
        parts: list[list[sympy.Expr]] = [[], [], [], []]
        for factor in sympy.Mul.make_args(term):
            parts[rows_needed(factor.xreplace(expansion.meanings))].append(factor)
        if parts[PAIR]:
            raise NoFeatureMap(_NOT_FINITE)
        pair = sympy.Mul(*parts[X]), sympy.Mul(*parts[Z]).xreplace(expansion.mirrors)
        entries[pair] = entries.get(pair, 0.0) + float(sympy.Mul(*parts[0]))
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
    """Writes an expression in plain symbols, whose `meanings` are values of one row."""

    def __init__(self, trace: Trace, views: Mapping[int, Any]) -> None:
        self.values, self.views = trace.exact_values(), views
        self.meanings: dict[sympy.Symbol, sympy.Expr] = {}
        self.mirrors: dict[sympy.Symbol, sympy.Symbol] = {}
        self.write = functools.cache(self._write)  # rules repeat their operands

    def symbol(self, at: Any, leaf: sympy.Expr) -> sympy.Symbol:
        of_x, of_z = (sympy.Symbol(f"{row} {leaf}", real=True) for row in "xz")
        self.meanings[of_x], self.meanings[of_z], self.mirrors[of_z] = AtX(leaf), AtZ(leaf), of_x
        return of_x if at is AtX else of_z

    def _write(self, expression: sympy.Expr, rows: tuple[Any, Any]) -> tuple[sympy.Expr, int]:
        """The expression at these two rows, and a bound on the terms that it expands to."""
        if expression.is_Atom:
            return self.values.get(expression, expression), 1
        if isinstance(expression, OnDiagonal):
            return self.write(expression.args[0], (rows["xz".index(expression.row)],) * 2)
        if isinstance(expression, Leaf):
            return self.leaf(expression, rows)
        parts, sizes = zip(*(self.write(part, rows) for part in expression.args), strict=True)
        if expression.is_Add or expression.is_Mul:
            size = sum(sizes) if expression.is_Add else math.prod(sizes)
        elif expression.is_Pow and parts[1].is_Rational:
            size = math.comb(min(int(abs(parts[1])), MAX_TERMS) + sizes[0] - 1, sizes[0] - 1)
        else:
            size = max(sizes)
        if rows[0] is not rows[1] and rows_needed(expression) == PAIR:
            is_power = expression.is_Pow and parts[1].is_Integer and parts[1] >= 0
            if isinstance(expression, _WAVES):
                size = 2 ** min(size, 64)
            elif not (expression.is_Add or expression.is_Mul or is_power):
                raise NoFeatureMap(_NOT_FINITE)
        return expression.func(*parts), _affordable(size)

    def leaf(self, leaf: sympy.Expr, rows: tuple[Any, Any]) -> tuple[sympy.Expr, int]:
        if not isinstance(leaf, Dot | SquaredDistance):
            if rows[0] is not rows[1]:
                raise NoFeatureMap(_NOT_FINITE)
            return self.symbol(rows[0], leaf), 1
        view, terms = int(leaf.args[0]), []
        weights, width = self.views[view].weights, self.views[view].shape[1]
        size = _affordable(width * (1 if isinstance(leaf, Dot) else 3))
        for i in range(width):
            a, b = (self.symbol(at, Coordinate(view, i)) for at in rows)
            weight = 1 if weights is None else sympy.Rational(weights[i])
            terms.append(weight * (a * b if isinstance(leaf, Dot) else (a - b) ** 2))
        return sympy.Add(*terms), size


def _affordable(size: int, limit: int = MAX_TERMS, things: str = "terms") -> int:
    if size > limit:
        raise NoFeatureMap(
            f"the closure rules do not build it, and written out it may have over {limit:,} "
            f"{things}. Nystroem approximates any kernel's map."
        )
    return size
