"""Training rows for a fit with `rank=`, which reads them in passes: here, or on Dask's workers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelnb.data import partitioned
from kernelnb.data.dask_data import DaskData
from kernelnb.data.forms import Data, Reads, read
from kernelnb.engine import threads
from kernelnb.engine.operators.caching import cached_landmark_rows
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.estimators.common import landmarks
from kernelnb.estimators.common.base import KernelEstimator, Training
from kernelnb.estimators.common.targets import or_ones, read_weights
from kernelnb.kernels import resolve
from kernelnb.kernels.rkhs import Anchors
from kernelnb.solvers.landmarks.passes import RowBlock, Rows

_ROWS_FOR_COST = 64


class LocalRows:
    """Rows in memory or in a memory map. `start` is their place among all training rows.

    Their kernel values are kept between passes, for up to `room` rows.
    """

    def __init__(
        self,
        anchors: Anchors,
        data: Data,
        y: np.ndarray,
        weights: np.ndarray,
        start: int = 0,
        room: int = 0,
    ) -> None:
        self.anchors, self.data, self.y, self.weights = anchors, data, y, weights
        self.size, self.start, self.room = data.shape[0], start, room
        self._kept: list[tuple[slice, Gram]] = []

    def _blocks(self) -> Iterator[tuple[slice, Gram]]:
        """The kept blocks come first, and their rows are not read again."""
        yield from self._kept
        keeps, first = True, self._kept[-1][0].stop if self._kept else 0
        for part, gram in landmarks.stream(self.anchors, self.data, first):
            size = gram.shape[0]
            if keeps := keeps and size <= self.room:
                self._kept.append((part, MatrixGram(gram.block())))
                self.room -= size
            yield self._kept[-1] if keeps else (part, gram)

    def total(self, function: Callable[[RowBlock], np.ndarray]) -> np.ndarray:
        total: Any = None
        with threads.serial_blas():
            for part, gram in self._blocks():
                term = function(
                    RowBlock(gram, self.y[part], self.weights[part], self.start + part.start)
                )
                total = term if total is None else operator.iadd(total, term)
        return total


def _total_of_partition(
    block: Any, start: int, columns: tuple[np.ndarray, np.ndarray], job: tuple[Anchors, Any]
) -> np.ndarray:
    anchors, function = job
    return LocalRows(anchors, read(block, anchors.kernel.reads), *columns, start).total(function)


class DaskRows:
    def __init__(
        self, anchors: Anchors, data: DaskData, y: np.ndarray, weights: np.ndarray
    ) -> None:
        self.anchors, self.size = anchors, data.shape[0]
        self.partitions = partitioned.Partitions(data.array, y, weights)

    def total(self, function: Callable[[RowBlock], np.ndarray]) -> np.ndarray:
        return self.partitions.total(_total_of_partition, (self.anchors, function))


def _sums(block: Any, start: int, columns: tuple[np.ndarray], origin: float) -> np.ndarray:
    """Weighted sums over rows of 1, the mean entry and the mean square, measured from `origin`."""
    data, (weights,) = read(block, Reads.VECTORS), columns
    if not weights.any():
        return np.zeros(3)
    shift = np.average(data.mean(axis=1, dtype=np.float64), weights=weights) - origin
    return weights.sum() * np.array([1, shift, resolve.variance(data, weights) + shift**2])


def _deviation(data: DaskData, weights: np.ndarray | None) -> float:
    """The standard deviation of all entries."""
    origin = float(data[[0 if weights is None else weights.argmax()]][0, 0])
    weights = or_ones(weights, data.shape[0])
    count, first, second = partitioned.Partitions(data.array, weights).total(_sums, origin)
    return np.sqrt(max(second / count - (first / count) ** 2, 0.0))


def start_fit(estimator: KernelEstimator, X: Any, sample_weight: Any) -> Training:
    """`_start_fit` that leaves X where it is. Weights are few numbers, and are gathered."""
    sample_weight = partitioned.gathered(sample_weight)
    if not partitioned.is_dask(X):
        return landmarks.start_fit_in_place(estimator, X, sample_weight)
    data = DaskData(X, resolve.reads_of(estimator.kernel))
    estimator._start_fit(data[:1])
    weights = read_weights(sample_weight, data.shape[0])
    if isinstance(estimator.kernel, str) and getattr(estimator, "gamma", None) == "scale":
        # gamma depends only on the width and variance of X, which these two rows share.
        stand_in = np.outer([-1, 1], np.full(data.shape[1], _deviation(data, weights)))
        estimator.kernel_ = resolve.resolve(estimator, stand_in, None)
    return Training(data, weights)


def rows_for(
    anchors: Anchors, data: Data, y: np.ndarray, weights: np.ndarray
) -> tuple[Rows, float]:
    """The rows, and the cycles that a pass over them spends computing each kernel value."""
    sample = anchors.gram(landmarks.rows_of(data, slice(_ROWS_FOR_COST)))
    if isinstance(data, DaskData):
        return DaskRows(anchors, data, y, weights), sample.cost
    room = cached_landmark_rows(sample, data.shape[0])
    rows = LocalRows(anchors, data, y, weights, room=room)
    return rows, 0.0 if room == data.shape[0] else sample.cost
