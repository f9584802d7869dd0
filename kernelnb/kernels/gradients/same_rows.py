"""The matrix of one set of rows at many values of the parameters, and its derivatives.

What no parameter changes is computed once. On few rows that is each column's term for each pair,
and NumPy runs the formula's steps on those, since setting up the tiles would take most of the time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.engine import statistics, symbols
from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.compiler.operations import OPERATIONS
from kernelnb.engine.compiler.program import PAIR, Program, X, computed
from kernelnb.engine.gradients.reverse import derivatives_of
from kernelnb.engine.memory import require_memory
from kernelnb.engine.nodes import Entry
from kernelnb.engine.operators.gram import Gram, require_finite
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.operators.tiled import gram_of
from kernelnb.kernels import views
from kernelnb.kernels.gradients.point import Point, Side
from kernelnb.kernels.gradients.traced import GradientTrace
from kernelnb.kernels.trace import program_of
from kernelnb.kernels.white import is_noise

Chain = Callable[[np.ndarray], np.ndarray]
# Beyond so many rows, or terms of distances, the tiles are quicker.
_MOST_ROWS, _MOST_TERMS = 160, 1 << 18
# Distances between larger entries may overflow, which only the tiles recover from.
_LARGEST_ENTRY = 1e150
_POWERS_OF_DIFFERENCES = statistics.SQUARED_DISTANCE, statistics.L1_DISTANCE


def same_rows(trace: GradientTrace, data: Data) -> Callable[[np.ndarray, Chain], Any]:
    """From the numbers of the trace's entries and a `Point`'s chain, to a `Covariance`."""
    first = trace.bind(data, np.float64)
    if _suits_arrays(trace, first):
        return functools.partial(_InArrays, _Pairs(trace, first))
    still = {n: rows for n, rows in first.views.items() if max(n, ~n) not in trace.step_entries}
    for leaf in trace.leaves:
        number = int(leaf.args[0])
        if isinstance(leaf, symbols.Discrete) and number in still and not is_noise(leaf, trace):
            still[number] = _Stored(still[number])

    def in_tiles(numbers: np.ndarray, chain: Chain) -> InTiles:
        moved = trace.at(numbers)
        return InTiles(Point(moved, chain), Side(moved, data, still))

    return in_tiles


class InTiles(NamedTuple):
    point: Point
    rows: Side

    def matrix(self, reuse: np.ndarray | None = None) -> np.ndarray:
        return self.point.gram(self.rows).square(reuse=reuse)

    def contract(self, weights: np.ndarray) -> np.ndarray:
        return self.point.contract(self.rows, None, weights, "lower")

    def products(self, v: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(v.T)
        return np.stack([self.point.products(self.rows, None, each) for each in columns], axis=1)


class _Stored:
    """`DiscreteRows` that meet only themselves, and whose values are too costly to repeat."""

    def __init__(self, rows: Any) -> None:
        self._diagonal = rows.diagonal()
        job = f"The stored matrix of a fixed part, on {len(self._diagonal):,} rows,"
        require_memory(16.0 * len(self._diagonal) ** 2, job, "Set rank, or use fewer rows.")
        self._gram = MatrixGram(rows.gram(rows).square(), symmetric=True)

    def diagonal(self) -> np.ndarray:
        return self._diagonal

    def gram(self, other: Any) -> Gram:
        return self._gram


def _suits_arrays(trace: GradientTrace, bound: Bound) -> bool:
    """Whether the rows are few, and all that moves in a view is the weights of a distance."""
    if bound.size > _MOST_ROWS or not trace.symmetric:
        return False
    terms = 0
    for leaf in {*trace.leaves, *trace.program.leaves}:
        number = int(leaf.args[0])
        if isinstance(leaf, Entry):  # a fold has a loop only in the tiles
            return False
        if getattr(leaf, "statistic", None) in _POWERS_OF_DIFFERENCES:
            matrix = bound.views[number].matrix
            if matrix.size and float(abs(matrix).max()) > _LARGEST_ENTRY:
                return False
        if steps := trace.step_entries.get(max(number, ~number)):
            first = trace.view_of(number)[min(steps)]
            is_weighted = isinstance(first, views.ColumnWeights)
            if not (is_weighted and leaf.statistic in _POWERS_OF_DIFFERENCES):
                return False
            terms += bound.size**2 * bound.views[number].shape[1]
    return terms <= _MOST_TERMS


class _Weighted(NamedTuple):
    """A distance's `terms` by column and pair, and the entries whose `exponent` weights them."""

    terms: np.ndarray
    entries: np.ndarray
    exponent: int


class _Pairs:
    """The leaves of the kernel's `program` and of its `derivatives`, at all pairs of the rows."""

    def __init__(self, trace: GradientTrace, bound: Bound) -> None:
        self.trace, self.bound, self.size = trace, bound, bound.size
        expression, request = trace.by_parameters
        self.program, self.rounding = trace.program, bound.rounding()
        self.derivatives = derivatives_of(expression, request._replace(noise=frozenset()), False)
        self.weighted: dict[Any, _Weighted] = {}
        self._still: dict[tuple[Any, int], np.ndarray] = {}
        for leaf in {*self.program.leaves, *self.derivatives.leaves}:
            if steps := trace.step_entries.get(number := int(leaf.args[0])):
                columns = bound.views[number].dense.T.astype(np.float64, order="C")
                terms = np.abs(columns[:, :, None] - columns[:, None]) ** leaf.statistic.power
                ((own,),) = (each.values() for each in steps.values())
                step: Any = trace.views[number][-1]
                terms = terms.reshape(len(columns), -1)
                self.weighted[leaf] = _Weighted(terms, np.resize(own, len(terms)), step.exponent)

    def still(self, leaf: Any, needs: int) -> np.ndarray:
        if (found := self._still.get((leaf, needs))) is None:
            found = self._still[leaf, needs] = self._computed(leaf, needs)
        return found

    def _computed(self, leaf: Any, needs: int) -> np.ndarray:
        if needs != PAIR:
            values = self.bound.leaf(leaf)
            return values[:, None] if needs == X else values
        alone = Bound(program_of(leaf), (), self.bound.views, self.size, np.float64)
        return gram_of(alone, alone).square()


class _InArrays:
    def __init__(self, pairs: _Pairs, numbers: np.ndarray, chain: Chain) -> None:
        self._pairs, self._numbers, self._chain = pairs, numbers, chain
        self._parameters = np.array(pairs.trace.values, np.float64)
        for symbol, entry in pairs.trace.symbol_entries.items():
            self._parameters[symbol] = numbers[entry]
        self._distances: dict[Any, np.ndarray] = {}

    def _leaf(self, leaf: Any, needs: int) -> np.ndarray:
        pairs = self._pairs
        if (own := pairs.weighted.get(leaf)) is None:
            return pairs.still(leaf, needs)
        if (found := self._distances.get(leaf)) is None:
            found = self._numbers[own.entries] ** own.exponent @ own.terms
            found = self._distances[leaf] = found.reshape(pairs.size, -1)
        return found

    def _run(self, program: Program, wanted: tuple[int, ...]) -> dict[int, Any]:
        values: dict[int, Any] = {}
        for n, operation, step in _plan(program, wanted):
            name, needs, inputs, payload = step
            if operation:
                values[n] = operation(*[values[i] for i in inputs])
            elif name == "leaf":
                values[n] = self._leaf(payload, needs)
            else:
                values[n] = computed(step, values, self._parameters, self._pairs.rounding)
        return values

    def matrix(self, reuse: np.ndarray | None = None) -> np.ndarray:
        size, program = self._pairs.size, self._pairs.program
        out = np.empty((size, size)) if reuse is None else reuse
        with np.errstate(all="ignore"):
            out[:] = self._run(program, (program.result,))[program.result]
        return require_finite(out)

    @functools.cached_property
    def _bodies(self) -> list[tuple[Any, Any, Any, np.ndarray | None]]:
        """For each output: its entries, their factors, its body, and any terms to multiply that."""
        found: list[tuple[Any, Any, Any, np.ndarray | None]] = []
        pairs, outputs = self._pairs, self._pairs.derivatives.outputs
        values = self._run(pairs.derivatives, tuple(n for o in outputs for n in (o.scale, o.body)))
        for output in outputs:
            scale, body = values[output.scale], values[output.body]
            if output.kind == "parameter":
                found.append((pairs.trace.symbol_entries[output.number], scale, body, None))
                continue
            terms, entries, exponent = pairs.weighted[output.leaf]
            factors = scale * exponent * self._numbers[entries] ** (exponent - 1.0)
            found.append((entries, factors, body, terms))
        return found

    def contract(self, weights: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(self._numbers))
        with np.errstate(all="ignore"):
            for entries, factors, body, terms in self._bodies:
                weighted = (weights * body).ravel()
                if terms is None:
                    sums[entries] += factors * weighted.sum()
                else:
                    np.add.at(sums, entries, factors * (terms @ weighted))
            return require_finite(self._chain(sums))

    def products(self, v: np.ndarray) -> np.ndarray:
        size = len(v)
        sums, spread = np.zeros((len(self._numbers), *v.shape)), np.empty((size, size))
        with np.errstate(all="ignore"):
            for entries, factors, body, terms in self._bodies:
                if terms is None:
                    spread[:] = body
                    sums[entries] += factors * (spread @ v)
                else:
                    each = terms.reshape(-1, size, size) * body
                    moved = factors[:, None] * (each.reshape(-1, size) @ v).reshape(len(terms), -1)
                    np.add.at(sums.reshape(len(sums), -1), entries, moved)
            return require_finite(self._chain(sums.transpose(1, 2, 0)))


@functools.lru_cache(maxsize=256)
def _plan(program: Program, wanted: tuple[int, ...]) -> list[tuple[int, Any, Any]]:
    """The steps that are needed, each with its number and any operation."""
    steps = ((n, program.steps[n]) for n in program.needed(wanted))
    return [(n, s.name in OPERATIONS and OPERATIONS[s.name].on_arrays, s) for n, s in steps]
