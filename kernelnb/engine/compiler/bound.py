"""Data bound to a program: what is computed once per row."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from kernelnb.engine import symbols
from kernelnb.engine.compiler.program import Program
from kernelnb.engine.compiler.rounding import ROUNDING
from kernelnb.engine.nodes import Entry
from kernelnb.engine.operators.gram import Gram, require_finite
from kernelnb.engine.tiles.vectors import Vectors

# Within this range, float32 holds a fourth power, and the square of a last digit.
_FLOAT32_RANGE = 2.0**30


class DiscreteRows(Protocol):
    """Strings or sets, encoded for one statistic that computes its own blocks."""

    def diagonal(self) -> np.ndarray:
        """The statistic of each row with itself, in float64."""

    def gram(self, other: Any) -> Gram:
        """The statistic between these rows and `other`, which may be these rows."""


class Bound:
    """`views` holds `Vectors` or `DiscreteRows` for each view that the program reads."""

    def __init__(
        self,
        program: Program,
        parameters: Sequence[float],
        views: dict[int, Any],
        size: int,
        dtype: Any,
    ) -> None:
        self.program, self.parameters, self.views = program, parameters, views
        self.size, self.dtype = size, np.dtype(dtype)

    def in_float64(self) -> Bound:
        return Bound(self.program, self.parameters, self.views, self.size, np.float64)

    def outranges_float32(self, other: Bound) -> bool:
        """Whether float32 may fail to hold a square on the way to a value that it can hold."""
        sizes = list(self.parameters)
        for view in dict.fromkeys([*self.views.values(), *other.views.values()]):
            if isinstance(view, Vectors) and view.matrix.size:
                sizes.append(max(view.matrix.max(), -view.matrix.min()))
                sizes.extend(() if view.weights is None else view.weights)
        return any(size and not 1 / _FLOAT32_RANGE < abs(size) < _FLOAT32_RANGE for size in sizes)

    def leaf(self, leaf: Any) -> np.ndarray:
        """Its value at (x, x), for each row."""
        view = self.views[int(leaf.args[0])]
        if isinstance(leaf, symbols.Discrete):
            return view.diagonal()
        if isinstance(leaf, Entry):
            return view.entries()
        if isinstance(leaf, symbols.Coordinate):
            return view.column(int(leaf.args[1]))
        return view.totals(1 if isinstance(leaf, symbols.L1Norm) else leaf.statistic.power)

    def evaluate(self, steps: Sequence[int]) -> list[Any]:
        """The values of steps that need one row or none."""
        return self.program.evaluate(steps, self.parameters, self.leaf, self._fold, self.rounding())

    def _fold(self, view: int, operation: str, terms: np.ndarray) -> np.ndarray:
        return self.views[view].fold(getattr(np, operation), terms)

    def rounding(self) -> float:
        """That of float32 if any rows came in it, for no wider type restores their digits."""
        if not self.program.reads_rounding:
            return 0.0
        matrices = (view.matrix for view in self.views.values() if isinstance(view, Vectors))
        is_coarse = self.dtype == np.float32 or any(m.dtype == np.float32 for m in matrices)
        return ROUNDING[np.dtype(np.float32 if is_coarse else np.float64)]

    @functools.cached_property
    def values(self) -> dict[int, Any]:
        """The program's constants, tables and per-row sources, by step."""
        wanted = self.program.prepared
        return dict(zip(wanted, self.evaluate(wanted), strict=True))

    def diagonal(self) -> np.ndarray:
        (values,) = self.evaluate([self.program.diagonal])
        return require_finite(np.broadcast_to(values, self.size).astype(np.float64))
