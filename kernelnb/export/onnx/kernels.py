"""A kernel's views and its program, run on a tensor of rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.engine import symbols
from kernelnb.engine.compiler.program import Program, computed
from kernelnb.engine.compiler.rounding import ROUNDING
from kernelnb.engine.compiler.steps import COLUMN, PAIR, X
from kernelnb.engine.monomials import next_degree
from kernelnb.engine.nodes import Entry
from kernelnb.export.onnx.graph import Tensor
from kernelnb.export.support import require_formula
from kernelnb.kernels import surrogates, views
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.basis_functions import GaussianBasis, MonomialBasis, SigmoidBasis
from kernelnb.kernels.matern import Matern
from kernelnb.kernels.matrices import times_root
from kernelnb.kernels.trace import needs_nonnegative
from kernelnb.kernels.white import is_noise

_TINY = np.finfo(np.float64).tiny
# One column's share of each pair statistic.
_TERMS: dict[type, Callable[[Any, Any], Any]] = {
    symbols.Dot: np.multiply,
    symbols.SquaredDistance: lambda x, z: np.square(x - z),
    symbols.L1Distance: lambda x, z: np.abs(x - z),
    symbols.ChiSquared: lambda x, z: (gap := x - z) * (gap / np.maximum(x + z, _TINY)),
    symbols.MinimumSum: np.minimum,
}


class BoundTensor:
    """A kernel's views of the input `rows`. `sample` is one such row, in clean form."""

    def __init__(self, kernel: Kernel, rows: Tensor, sample: Data) -> None:
        require_formula(kernel)
        self.trace, self.rows, self.sample = kernel.trace(), rows, sample
        self._views: dict[Hashable, tuple[Tensor, Data]] = {(): (rows, sample)}
        leaves = [*self.trace.leaves, *self.trace.program.leaves]
        self.views = {
            number: self._view(self.trace.view_of(number))[0]
            for number in (int(leaf.args[0]) for leaf in leaves if not is_noise(leaf, self.trace))
        }

    def _view(self, view: views.View) -> tuple[Tensor, Data]:
        """The view of the rows, and that of the sample, which tells its columns."""
        if (key := views.view_key(view)) not in self._views:
            (rows, sample), step = self._view(view[:-1]), view[-1]
            rows, sample = _transformed(step, rows, sample), step.apply(sample)
            rows.graph.reserve(sample.shape[1])
            self._views[key] = rows, sample
        return self._views[key]

    def gram(self, points: Data) -> Tensor:
        """The kernel's value at each row and each of some clean points."""
        bound, size = self.trace.bind(points, np.float64), points.shape[0]
        self.rows.graph.reserve(size)

        def leaf_value(leaf: Any, needs: int) -> Any:
            if is_noise(leaf, self.trace):
                return float(needs != PAIR)
            if needs & PAIR == X:
                return self._of_row(leaf)
            if needs > COLUMN:
                return self._entries(bound.views[int(leaf.args[0])])[None]
            if needs == PAIR:
                return self._of_pair(leaf, bound.views[int(leaf.args[0])])
            return bound.leaf(leaf)[None].astype(np.float64)

        values = self._run(
            self.trace.program, self.trace.program.result, leaf_value, bound.rounding()
        )
        # A formula need not read both rows.
        return self.rows.beside(values).apply("Expand", [1, size])

    def diagonal(self, program: Program) -> Tensor:
        """A program's value at (x, x) for each row, as a column."""

        def leaf_value(leaf: Any, _: int) -> Any:
            return 1.0 if is_noise(leaf, self.trace) else self._of_row(leaf)

        return self.rows.beside(self._run(program, program.diagonal, leaf_value))

    def _run(
        self,
        program: Program,
        result: int,
        leaf_value: Callable[[Any, int], Any],
        precision: float = 0.0,
    ) -> Any:
        values: dict[int, Any] = {}
        with np.errstate(all="ignore"):
            for n in program.needed([result]):
                name, needs, inputs, payload = step = program.steps[n]
                if name == "leaf":
                    values[n] = leaf_value(payload, needs)
                elif name == "precision":  # new rows are taken to be as exact as the model's
                    values[n] = precision or ROUNDING[np.dtype(np.float64)]
                elif name == "fold":
                    terms = values[inputs[0]]
                    values[n] = terms.sum(axis=1) if payload[1] == "add" else terms.prod(axis=1)
                elif name == "look_up" and isinstance(values[inputs[0]], Tensor):
                    gather = functools.partial(self.rows.graph.apply, "Gather")
                    values[n] = values[inputs[1]].at(values[inputs[0]], gather)
                else:  # the rows may have come in float32
                    rounding = ROUNDING[np.dtype(np.float32)]
                    values[n] = computed(step, values, self.trace.values, rounding)
        return values[result]

    def _read_by(self, leaf: Any) -> Any:
        """The leaf's view. A graph cannot raise, so a value outside the domain becomes NaN."""
        rows: Any = self.views[int(leaf.args[0])]
        return np.where(rows < 0, np.nan, rows) if needs_nonnegative(leaf) else rows

    def _of_row(self, leaf: Any) -> Tensor:
        rows = self._read_by(leaf)
        if isinstance(leaf, Entry):
            return rows[:, :, None]
        if isinstance(leaf, symbols.Coordinate):
            return rows.take([int(leaf.args[1])], axis=1)
        terms = np.abs(rows) if isinstance(leaf, symbols.L1Norm) else _term(leaf)(rows, rows)
        return terms.sum(axis=1, keepdims=True)

    def _entries(self, points: Any) -> np.ndarray:
        """As [column][point], to meet each entry of each row."""
        self.rows.graph.require_room(8 * points.shape[0] * points.shape[1])
        self.rows.graph.reserve(points.shape[0] * points.shape[1])
        return points.dense.T.astype(np.float64)

    def _of_pair(self, leaf: Any, points: Any) -> Tensor:
        rows, (size, width) = self._read_by(leaf), points.shape
        rows.graph.require_room(8 * size * width)
        columns = points.dense.T.astype(np.float64)
        if isinstance(leaf, symbols.Dot):
            return rows @ columns
        # Distances come from differences, since |x|² + |z|² - 2 x·z cancels far from the origin.
        rows.graph.reserve(size * width)
        weights = np.ones(width) if points.weights is None else points.weights
        return (weights[None] @ _term(leaf)(rows[:, :, None], columns)).reshape(-1, size)


def _term(leaf: Any) -> Callable[[Any, Any], Any]:
    if type(leaf) not in _TERMS:
        raise ValueError(f"the statistic {type(leaf).__name__} has no ONNX form.")
    return _TERMS[type(leaf)]


def _transformed(step: views.Step, rows: Any, sample: Data) -> Any:
    """`step.apply` for a tensor of rows like the sample."""
    width = sample.shape[1]
    match step:
        case views.Select():
            return rows.take(step.positions(width, getattr(sample, "names", None)), axis=1)
        case views.ColumnWeights():
            return rows
        case views.MatrixRoot():
            return rows @ times_root(np.eye(width), step.value)
        case views.Circle():
            half = np.pi * np.fmod(rows, step.value) / step.value
            return np.hstack([-2 * np.square(np.sin(half)), np.sin(2 * half)])
        case views.UnitRows():
            norms = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
            return rows / np.where(norms == 0, np.inf, norms)
        case surrogates._Shift():
            return rows - step.value
        case views.Mapped():
            return _basis_values(step, rows, width)
    raise ValueError(f"the step {type(step).__name__} has no ONNX form.")


def _basis_values(step: views.Mapped, rows: Any, width: int) -> Any:
    basis = step.value
    if type(basis) not in (MonomialBasis, GaussianBasis, SigmoidBasis):
        raise ValueError(
            f"its kernel calls the Python function {step.name}. Write it as a Formula, or "
            "transform the rows beforehand."
        )
    given = basis.checked()
    if isinstance(basis, MonomialBasis):
        return monomials(np.hstack([np.ones((1, 1)), rows]), width + 1, given["degree"], False)
    centers, scale = given["centers"], given["scale"]
    if isinstance(basis, GaussianBasis):
        return BoundTensor(Matern(scale, nu=np.inf), rows, centers[:1]).gram(centers)
    return (1 / (1 + np.exp((centers - rows[:, None, :]) / scale))).reshape(-1, centers.size)


def monomials(base: Any, width: int, degree: int, multinomial: bool) -> Any:
    """`blocks.monomials`, rounded alike: weights fitted to huge features rely on every digit."""
    if width == 1:
        return base**degree
    layer, repeats = base.beside(np.ones((1, 1))), np.zeros(1)
    for reached in range(1, degree + 1):
        # On positions and on ones, the engine's routine tells what it multiplies.
        variables, earlier = np.ones((2, width)), np.ones((2, len(repeats)))
        variables[0], earlier[1] = np.arange(width), np.arange(len(repeats))
        (first, rest), repeats = next_degree(variables, earlier, repeats, reached, weighs=False)
        scaled = base * np.sqrt(reached) if multinomial else base
        layer = scaled.take(first, axis=1) * layer.take(rest, axis=1)
        layer = layer * (1 / np.sqrt(repeats)) if multinomial else layer
    return layer
