"""The features of any of the training rows, computed where the rows are, as they are asked for."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.operators.caching import cached_landmark_rows
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.operators.wrappers import FLOPS_PER_CYCLE, FLOPS_PER_READ
from kernelnb.linalg import dense, triangular
from kernelnb.linalg.whitening import Whitening
from kernelnb.solvers.landmarks.passes import RowBlock, moments, weighted_sum
from kernelnb.solvers.svm.feature_rows import FeatureRows, Table

_MOST_ROWS, _MOST_ENTRIES = 1 << 15, 1 << 22
# So few values are whitened once and for all: for one problem, and for many.
_WHITENED_VALUES, _SHARED_VALUES = 1 << 18, 1 << 23
# A value that takes no more cycles than this is computed again as soon as it is read from memory.
_CHEAP_VALUE = 20

Values = Callable[[Data], Gram]


class _Nothing:
    __array_ufunc__ = None  # so that an array leaves the sum to this class

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __add__


def _blocks(
    source: RowSource, values: Values, height: int, rows: np.ndarray, factors: np.ndarray
) -> Iterator[RowBlock]:
    for part in threads.spans(len(rows), height):
        own = rows[part]
        is_run = own[-1] - own[0] == len(own) - 1
        gram = values(source.take(slice(own[0], own[-1] + 1) if is_run else own))
        yield RowBlock(gram, own, factors[part], source.start + own[0])


def _total(function: Callable[[RowBlock], Any], blocks: Iterator[RowBlock]) -> Any:
    """Lists are joined. Without any blocks, it is a value that adds nothing to either kind."""
    results = map(function, blocks)
    return functools.reduce(operator.iadd, results, next(results, _Nothing()))


def _on_partition(source: RowSource, columns: tuple[np.ndarray, ...], job: Any) -> Any:
    """The one column is 0 for the rows that are not wanted."""
    (function, values, height), rows = job, np.flatnonzero(columns[0])
    return _total(function, _blocks(source, values, height, rows, columns[0][rows]))


def _product(block: RowBlock, coefficients: np.ndarray) -> list[np.ndarray]:
    return [block.gram.fused().matvec(coefficients)]


def _reverse_product(block: RowBlock) -> np.ndarray:
    return block.gram.fused().matvec(block.weights)


def _matrix(block: RowBlock) -> list[np.ndarray]:
    return [block.gram.block()]


class StreamedRows:
    """`FeatureRows` with the features L⁻¹ v, for the `values` v of a row and the triangle `lower`.

    Without a triangle, the features are the values. `reverse` gives their transpose, whose
    products need not store any.
    """

    def __init__(
        self,
        source: RowSource,
        values: Values,
        lower: np.ndarray | None,
        reverse: Values | None = None,
    ) -> None:
        self.reverse = reverse
        self.source, self.values, self.lower = source, values, lower
        self.whitening = None if lower is None else Whitening(lower)
        self.sample = values(source.take(slice(64)))
        self.rows, self.size, self.width = np.arange(source.size), source.size, self.sample.shape[1]
        self.flops_per_value = FLOPS_PER_CYCLE * self.sample.cost + FLOPS_PER_READ
        columns = source.shape[1] if len(source.shape) == 2 else 1
        held = max(columns, self.width) if lower is None else columns
        self.height = min(_MOST_ROWS, 256 + _MOST_ENTRIES // held)
        self._cached: np.ndarray | None = None
        # A costly kernel uses all threads itself, or is a user's callable.
        self.suits_threads = source.is_local and not self.sample.is_costly

    def _total(
        self,
        function: Callable[[RowBlock], Any],
        rows: np.ndarray,
        factors: Any = 1.0,
        values: Values | None = None,
    ) -> Any:
        values = values or self.values
        factors = np.broadcast_to(factors, len(rows))
        if self._cached is not None:
            height = 256 + _MOST_ENTRIES // self.width
            return _total(
                function, _blocks(RowSource(self._cached), MatrixGram, height, rows, factors)
            )
        if self.source.is_local:
            blocks = _blocks(self.source, values, self.height, self.rows[rows], factors)
            return _total(function, blocks)
        partitions = self.source.partitions(np.bincount(self.rows[rows], factors, self.source.size))
        return partitions.total(_on_partition, (function, values, self.height))

    def _whitened(self, values: np.ndarray) -> np.ndarray:
        """In place."""
        if (lower := self.lower) is not None:
            parts = threads.spans(len(values), 128)
            threads.run(lambda part: triangular.solve_lower(lower, values[part].T), parts)
        return values

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """What multiplies the values, in the function with these weights."""
        result = weights.copy()
        if self.lower is not None:
            triangular.solve_lower(self.lower, result.reshape(self.width, -1), transposed=True)
        return result

    def _values_of(self, rows: np.ndarray) -> np.ndarray:
        first, *others = blocks = self._total(_matrix, rows)
        return np.concatenate(blocks) if others else first

    def _may_hold(self, count: int) -> bool:
        return cached_landmark_rows(self.sample, count) == count

    def for_many_problems(self) -> FeatureRows:
        """All features in memory, if there is room for them."""
        has_room = self.size * self.width <= _SHARED_VALUES or self._may_hold(self.size)
        return Table(self.take(np.arange(self.size))) if has_room else self

    def subset(self, rows: np.ndarray) -> FeatureRows:
        if len(rows) * self.width <= _WHITENED_VALUES:
            return Table(self.take(rows))
        if len(rows) == self.size and self._cached is not None:
            return self
        chosen = copy.copy(self)
        chosen.rows, chosen.size, chosen._cached = self.rows[rows], len(rows), None
        if self.sample.cost > _CHEAP_VALUE and self._may_hold(len(rows)):
            chosen._cached = self._values_of(rows)
        return chosen

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._whitened(self._values_of(rows))

    def times(self, weights: np.ndarray) -> np.ndarray:
        coefficients = self.coefficients(weights)
        if self._cached is not None:
            return dense.product(self._cached, coefficients)
        product = functools.partial(_product, coefficients=coefficients)
        return np.concatenate(self._total(product, np.arange(self.size)))

    def sums(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        if self.reverse and self._cached is None and self.sample.cost <= _CHEAP_VALUE:
            total = self._total(_reverse_product, rows, factors, self.reverse)
        else:
            total = self._total(weighted_sum, rows, factors)
        return self._whitened(total[None])[0]

    def moments(self, rows: np.ndarray, factors: np.ndarray, merged: int, raw: bool) -> np.ndarray:
        lower = None if raw else self.lower
        function = functools.partial(moments, rank=self.width, lower=lower, merged=merged)
        return self._total(function, rows, factors)
