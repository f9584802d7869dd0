"""All training rows against the landmarks, for solvers that read them again and again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.operators.caching import cached_landmark_rows, for_landmark_reuse
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.kernels.rkhs import Anchors
from kernelnb.solvers.landmarks.passes import RowBlock

_ROWS_FOR_COST = 64
_MOST_ROWS_COPIED = 1 << 15


class _Blocks:
    """The operators of a source's blocks. Those in the first `cached_rows` hold their values."""

    def __init__(self, anchors: Anchors, cached_rows: int) -> None:
        self.anchors, self.cached_rows = anchors, cached_rows
        self._cached: list[tuple[slice, Gram]] = []

    def of(self, source: RowSource) -> Iterator[tuple[slice, Gram]]:
        yield from self._cached
        first = self._cached[-1][0].stop if self._cached else 0
        for part, gram in self.anchors.stream(source, first=first):
            if part.stop <= self.cached_rows:
                self._cached.append((part, gram := MatrixGram(gram.block())))
            yield part, gram


def _total(source: RowSource, columns: tuple[np.ndarray, ...], job: tuple[_Blocks, Any]) -> Any:
    (y, weights), (blocks, function) = columns, job
    total: Any = None
    with threads.serial_blas():
        for part, gram in blocks.of(source):
            term = function(RowBlock(gram, y[part], weights[part], source.start + part.start))
            total = term if total is None else operator.iadd(total, term)
    return total


class Passes:
    """Sums over the rows, wherever they are. A pass spends `cost` cycles on each kernel value."""

    def __init__(
        self,
        anchors: Anchors,
        source: RowSource,
        y: np.ndarray,
        weights: np.ndarray,
        repeated: bool,
    ) -> None:
        sample, self.size = anchors.gram(source.take(slice(_ROWS_FOR_COST))), source.size
        cached = cached_landmark_rows(sample, self.size) if repeated and source.is_local else 0
        self.cost = 0.0 if cached == self.size else sample.cost
        self._blocks, self._partitions = _Blocks(anchors, cached), source.partitions(y, weights)

    def total(self, function: Callable[[RowBlock], np.ndarray]) -> np.ndarray:
        return self._partitions.total(_total, (self._blocks, function))


class _BoundByBlock(Gram):
    def __init__(self, anchors: Anchors, source: RowSource) -> None:
        self.anchors, self.source, self.shape = anchors, source, (source.size, len(anchors))
        self.cost = anchors.gram(source.take(slice(256))).cost

    def diag(self) -> np.ndarray:
        raise TypeError("The two sides of this operator are different rows.")

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        self.anchors.gram(self.source.take(rows))._fill(np.arange(len(rows)), columns, out)


def _binding_copies(anchors: Anchors, data: Any) -> bool:
    if not isinstance(data, np.ndarray) or data.ndim != 2:
        return False
    is_clean = data.dtype == np.float64 and data.flags.c_contiguous
    return not is_clean or any(anchors.kernel.trace().views)


def whole_gram(anchors: Anchors, source: RowSource) -> Gram:
    """One operator for all rows of a local source. A long array is never copied whole."""
    if source.size > _MOST_ROWS_COPIED and _binding_copies(anchors, source.data):
        return for_landmark_reuse(_BoundByBlock(anchors, source))
    return for_landmark_reuse(anchors.gram(source.take(slice(None))))
