"""Landmark features for tests in linear time, and sums of them over the rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.given import as_given
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.exceptions import IndefiniteKernelError
from kernelnb.inference import centring
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.rkhs import RKHSFunction, stack
from kernelnb.kernels.small_distances import AsDistance, central_row
from kernelnb.kernels.surrogates import AboutRow
from kernelnb.linalg import triangular

_ROWS_PER_TASK, _ROWS_AT_ONCE = 4096, 1 << 15


class Features:
    """Coordinates in the span of up to `rank` landmarks, measured from near their mean.

    The landmarks come from a uniform sample in random order, so they favour no labelling.
    """

    def __init__(
        self, kernel: Kernel, source: RowSource, rank: int, random: np.random.Generator
    ) -> None:
        if kernel._is_pairwise:
            raise ValueError("rank= needs a kernel and its rows, and not a precomputed matrix.")
        sample = source.take(random.choice(source.size, min(source.size, 2 * rank + 1024), False))
        self.kernel, training, chosen = kernel, Training(RowSource(sample), None), None
        if (row := central_row(kernel, source, sample)) is not None:
            # A part of the kernel whose distances are only rounding can make these indefinite.
            with contextlib.suppress(IndefiniteKernelError):
                chosen = LandmarkFeatures(AboutRow(AsDistance(kernel), row), training, rank, random)
        self.row = row if chosen else None
        chosen = chosen or LandmarkFeatures(kernel, training, rank, random)
        self.anchors, self.lower, self.width = chosen.anchors, chosen.lower, len(chosen.rows) + 1
        self.is_costly = self.anchors.gram(sample[:1]).is_costly
        self.origin = np.zeros(self.width - 1)
        self.origin = self(sample)[:, :-1].mean(axis=0)

    def __call__(self, data: Data) -> np.ndarray:
        """The coordinates of clean rows, and their squared norm as a last column."""
        values = self.anchors.gram(data).block()
        triangular.solve_lower(self.lower, values.T)
        values -= self.origin
        return np.column_stack([values, np.einsum("ij,ij->i", values, values)])

    def centred_on(self, source: RowSource) -> Features:
        """Measure from the exact mean. `scatter` becomes the sum of the squared norms."""
        sums = source.partitions().total(_column_sums, self)
        self.origin = self.origin + sums[:-1] / source.size
        self.scatter = float(sums[-1] - sums[:-1] @ sums[:-1] / source.size)
        return self

    def mean_difference(self, weights: np.ndarray, source: RowSource, first: int) -> RKHSFunction:
        """Between the `first` rows and the others, from its weights on the coordinates."""
        triangular.solve_lower(self.lower, column := weights[:, None].copy(), transposed=True)
        points, shares = self.anchors.points, column[:, 0]
        if self.row is None:
            return RKHSFunction(self.kernel, as_given(points), shares)
        shares = np.append(shares, -shares.sum())
        function = centring.contrast(self.kernel, stack(points, self.row), shares)
        # Coordinates about a row say nothing of the value there.
        values = centring.values_at(self.kernel, source, self.row)
        at_row = np.concatenate(
            [values(part) for part in threads.spans(source.size, _ROWS_AT_ONCE)]
        )
        return centring.lifted(function, self.row, at_row[:first].mean() - at_row[first:].mean())


def total(
    function: Callable[[slice], np.ndarray], tasks: Sequence[slice], features: Sequence[Features]
) -> np.ndarray:
    """The sum of results that may be large, so few are held. A costly kernel gets tasks in turn."""
    is_costly, result = any(each.is_costly for each in features), np.zeros(())
    with threads.serial_blas():
        for batch in threads.spans(len(tasks), 1 if is_costly else 2 * threads.thread_count()):
            for term in threads.run(function, tasks[batch]):
                result = result + term
    return result


def _column_sums(source: RowSource, _: Any, features: Features) -> np.ndarray:
    parts = threads.spans(source.size, _ROWS_PER_TASK)
    return total(lambda part: features(source.take(part)).sum(axis=0), parts, [features])
