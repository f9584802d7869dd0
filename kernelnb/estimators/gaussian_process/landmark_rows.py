"""The training rows against the landmarks, in blocks that each thread or worker makes afresh."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.sources import Partitions, RowSource
from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.estimators.gaussian_process.exact import joined
from kernelnb.estimators.gaussian_process.spaces import CalledPoint
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.external import DIAGONAL_STEP
from kernelnb.kernels.gradients.point import Point
from kernelnb.kernels.noise import silenced
from kernelnb.solvers.gaussian_process import tuning
from kernelnb.solvers.gaussian_process.inducing import EPSILON, Block


class Table:
    """Rows, and columns with an entry for each. Each row stands for `multiplicity` rows."""

    # That of the rows, when a model was fitted on them.
    checksum: int | None = None
    # If a trend is kept as features, clean rows that span those.
    pivots: Data | None = None

    def __init__(
        self, source: RowSource, columns: tuple[np.ndarray, ...], multiplicity: float = 1.0
    ) -> None:
        self.source, self.columns, self.multiplicity = source, columns, multiplicity

    @functools.cached_property
    def partitions(self) -> Partitions:
        return self.source.partitions(*self.columns)

    def sample(self, count: int, random: np.random.Generator) -> Table:
        """Some of the rows, in this process, to stand for all."""
        rows = np.sort(random.choice(self.source.size, count, replace=False))
        columns = tuple(column[rows] for column in self.columns)
        some = Table(RowSource(self.source.take(rows)), columns, self.source.size / count)
        some.pivots = self.pivots
        return some


class _Landmarks:
    """Clean `data`, the training rows `numbers`, under a kernel that has no derivatives."""

    def __init__(self, kernel: Any, data: Data, numbers: np.ndarray) -> None:
        self.given, self.data, self.numbers = kernel, data, numbers

    def __reduce__(self) -> tuple[Any, ...]:
        """Bound rows point into this process's memory."""
        return type(self), (self.given, self.data, self.numbers)

    @property
    def kernel(self) -> Kernel:
        return self.given

    @functools.cached_property
    def bind(self) -> Callable[[Data], Any]:
        return self.kernel._binder()

    @functools.cached_property
    def own(self) -> Any:
        return self.bind(self.kernel._keep(self.data, np.arange(len(self.numbers)), self.numbers))

    def gram(self, rows: Any) -> Gram:
        return self.kernel._gram(rows, self.own)

    def variances(self, rows: Any, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.kernel._is_pairwise:
            return self.kernel._diagonal(rows, numbers), np.zeros(len(numbers))
        return _split(rows)

    def gradient(
        self, data: Data, rows: Any, weights: np.ndarray, diagonals: np.ndarray
    ) -> np.ndarray:
        """`diagonals` are the derivatives by k(x, x) with its noise, and by k(x, x) without."""
        raise NotImplementedError


class _CompiledLandmarks(_Landmarks):
    given: Point

    @functools.cached_property
    def bind(self) -> Callable[[Data], Any]:
        return self.given.bind

    @functools.cached_property
    def own(self) -> Any:
        return self.bind(self.data)

    def gram(self, rows: Any) -> Gram:
        return self.given.gram(rows, self.own)

    def variances(self, rows: Any, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _split(rows.bound)

    def gradient(
        self, data: Data, rows: Any, weights: np.ndarray, diagonals: np.ndarray
    ) -> np.ndarray:
        point, quiet = self.given, copy.copy(rows)
        total = point.contract(rows, self.own, weights)
        if not point.trace.has_noise:
            return total + point.contract_diagonal(rows, diagonals.sum(axis=0))
        quiet.bound = silenced(rows.bound)
        return total + sum(map(point.contract_diagonal, (rows, quiet), diagonals))


class _CalledLandmarks(_Landmarks):
    given: CalledPoint

    @property
    def kernel(self) -> Kernel:
        return self.given.kernel

    def gradient(
        self, data: Data, rows: Any, weights: np.ndarray, diagonals: np.ndarray
    ) -> np.ndarray:
        """Some rows, copies of them that share no noise, and the landmarks make one set."""

        def of_rows(part: slice) -> np.ndarray:
            top = np.hstack([*map(np.diag, diagonals[:, part]), weights[part]])
            square = np.pad(top, ((0, top.shape[1] - len(top)), (0, 0)))
            together = joined(joined(data[part], data[part]), self.data)
            return self.given.covariance(together).contract(square)

        height = max(len(self.numbers) // 2, DIAGONAL_STEP)
        return np.sum([of_rows(part) for part in threads.spans(len(weights), height)], axis=0)


def _split(bound: Any) -> tuple[np.ndarray, np.ndarray]:
    """A huge signal rounds the noise away, but such a row must not pass for one without noise."""
    whole = bound.diagonal()
    if (quiet := silenced(bound)) is bound:
        return whole, np.zeros_like(whole)
    return (signal := quiet.diagonal()), np.maximum(whole - signal, EPSILON * whole)


class _Block:
    explicit = 0

    def __init__(
        self, landmarks: _Landmarks, data: Data, rows: slice, columns: tuple[np.ndarray, ...]
    ) -> None:
        self.rows, self.columns = rows, columns
        self._landmarks, self.data, self._bound = landmarks, data, landmarks.bind(data)

    def values(self) -> np.ndarray:
        return self._landmarks.gram(self._bound).block()

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        return self._landmarks.variances(self._bound, np.arange(self.rows.start, self.rows.stop))

    def gradient(
        self, by_values: np.ndarray, by_signal: np.ndarray, by_noise: np.ndarray
    ) -> np.ndarray:
        diagonals = np.array([by_noise, by_signal - by_noise])
        return self._landmarks.gradient(self.data, self._bound, by_values, diagonals)


def _over_blocks(
    source: RowSource, columns: tuple[np.ndarray, ...], job: tuple[_Landmarks, Any]
) -> Any:
    """A function's results, added in order. Few are held at a time, as each may be a matrix."""
    landmarks, function = job

    def of_rows(part: slice) -> Any:
        rows = slice(source.start + part.start, source.start + part.stop)
        own = tuple(column[part] for column in columns)
        return function(_Block(landmarks, source.take(part), rows, own))

    parts, total = tuning.landmark_blocks(source.shape, len(landmarks.numbers)), None
    at_once = tuning.BLOCKS_PER_THREAD * threads.thread_count()
    # A costly kernel uses all threads itself, or is a user's callable.
    is_costly = landmarks.gram(landmarks.bind(source.take(slice(1)))).is_costly
    with threads.serial_blas():
        for batch in threads.spans(len(parts), 1 if is_costly else at_once):
            for term in threads.run(of_rows, parts[batch]):
                total = term if total is None else operator.iadd(total, term)
    return total


class LandmarkRows:
    """The solvers' `Rows`. The landmarks are the training rows `numbers`, whose `data` is clean.

    Only a point of a `Space` gives gradients.
    """

    explicit = 0

    def __init__(
        self, table: Table, kernel: Kernel | Point | CalledPoint, data: Data, numbers: np.ndarray
    ) -> None:
        kind = {Point: _CompiledLandmarks, CalledPoint: _CalledLandmarks}.get(
            type(kernel), _Landmarks
        )
        self._table, self._landmarks = table, kind(kernel, data, numbers)
        self.size = table.source.size * table.multiplicity

    def total(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        job = self._landmarks, function
        return self._table.partitions.total(_over_blocks, job) * self._table.multiplicity

    def each(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        job = self._landmarks, lambda block: [function(block)]
        parts = self._table.partitions.each(_over_blocks, job)
        return np.concatenate([result for part in parts for result in part])

    @functools.cached_property
    def _again(self) -> Any:
        """White noise is shared only within one set of rows, so the landmarks are bound as two."""
        return self._landmarks.bind(self._landmarks.data)

    def landmark_matrix(self) -> np.ndarray:
        return self._landmarks.gram(self._again).block()

    def landmark_gradient(self, by_values: np.ndarray) -> np.ndarray:
        landmarks, diagonals = self._landmarks, np.zeros((2, len(by_values)))
        return landmarks.gradient(landmarks.data, self._again, by_values, diagonals)
