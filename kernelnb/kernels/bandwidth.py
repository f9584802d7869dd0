"""The numbers that "scale" and "median" stand for, on the training rows that each part reads."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelnb.data.forms import Data, Reads, as_items, as_matrix
from kernelnb.data.series import encode_series
from kernelnb.data.sources import RowSource
from kernelnb.engine.symbols import ChiSquared, Dot, L1Distance, SquaredDistance
from kernelnb.kernels.algebra import FeatureDistance, Gaussian
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.hyperparameters import unshared
from kernelnb.kernels.parameters import UnresolvedError, is_rule
from kernelnb.kernels.series import GlobalAlignment
from kernelnb.kernels.trace import Node, Trace
from kernelnb.kernels.vector import Chi2, Laplacian, Periodic
from kernelnb.kernels.views import Circle, View, evaluate

# Beyond this many rows, so many are drawn. On any data, the rank of their median among all pairs
# has a variance of at most 1 / (2 rows), by Hoeffding's bound: a deviation of 1.6 percentiles.
_MOST_ROWS = 2000


def scale_gamma(width: int, variance: float) -> float:
    """scikit-learn's rule, from the number of columns and the variance of all their entries."""
    if not np.isfinite(variance):
        raise ValueError("The variance of X overflows, so gamma='scale' has no value. Scale X.")
    return float(1 / (width * variance)) if variance else 1.0


def with_numbers(kernel: Kernel, source: RowSource, weights: np.ndarray | None) -> Kernel:
    """The kernel with a number for each rule. It is not changed itself."""
    if not any(is_rule(*each) for part, _ in kernel.parts() for each in vars(part).items()):
        return kernel
    # One object may serve two parts, on columns that call for different numbers.
    kernel, rows = unshared(kernel), _Rows(source, weights, kernel.reads is Reads.VECTORS)
    while True:  # each tracing stops at the next rule, and inner parts come first
        try:
            kernel.trace()
        except UnresolvedError as found:
            setattr(found.part, found.name, _number(found.part, found.name, found.view, rows))
        else:
            return kernel


def _number(part: Any, name: str, view: View, rows: _Rows) -> float:
    is_median = getattr(part, name) == "median"
    if isinstance(part, GlobalAlignment):
        return _of_series(view, *rows.sample)
    if isinstance(part, Periodic):
        view = (*view, Circle(np.asarray(part.checked()["period"])))
    if is_median and isinstance(part, Chi2):
        return 1 / rows.median(_statistic(ChiSquared, view))
    if is_median and isinstance(part, Laplacian):
        if part.norm == "l1":
            return 1 / rows.median(_statistic(L1Distance, view))
        return 1 / rows.median(_statistic(SquaredDistance, view), root=True)
    if isinstance(part, Gaussian):
        gamma = _in_feature_space(part.kernel, view, rows, is_median)
    elif is_median:
        gamma = 0.5 / rows.median(_statistic(SquaredDistance, view), root=True) ** 2
    else:
        gamma = rows.scale(view)
    # The length scale of the Gaussian that has this gamma.
    return gamma if name == "gamma" else math.sqrt(0.5 / gamma)


def _of_series(view: View, data: Data, weights: np.ndarray) -> float:
    """Cuturi's rule: the median distance between points, times the root of the median length."""
    points, starts, _ = encode_series(as_items(evaluate(view, data, {})))
    # With the largest value near 2⁵⁰⁰, no square overflows, and one far below it is not yet 0.
    lengths, shift = np.diff(starts), 500 - int(np.frexp(np.abs(points).max())[1])
    rows = _Rows(RowSource(np.ldexp(points, shift)), weights.repeat(lengths), are_vectors=True)
    distance = rows.median(_statistic(SquaredDistance, ()), root=True, default=0)
    return float((np.ldexp(distance, -shift) or 1) * math.sqrt(_weighted_median(lengths, weights)))


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = values.argsort()
    totals = weights[order].cumsum()
    middle = totals.searchsorted(totals[-1] / 2 * np.array([1 - 1e-10, 1 + 1e-10]))
    return float(values[order[middle]].mean())


def _in_feature_space(kernel: Kernel, view: View, rows: _Rows, is_median: bool) -> float:
    distance = _Measure(lambda trace: FeatureDistance(kernel)._node(trace, view))
    if is_median:
        return 0.5 / rows.median(distance) ** 2
    trace = _Measure(lambda trace: kernel._node(trace, view)).trace()
    if isinstance(trace.expression, Dot):  # its features are columns, and the result is an RBF
        return rows.scale(trace.views[int(trace.expression.args[0])])
    data, weights = rows.sample
    shares = weights / weights.sum()
    return scale_gamma(1, shares @ np.square(distance._gram_of(data).square()) @ shares / 2)


class _Measure(Kernel):
    """Not a kernel: it borrows the engine for a distance on a view."""

    reads = Reads.MIXED

    def __init__(self, node: Callable[[Trace], Node]) -> None:
        self.node = node

    def _node(self, trace: Trace, view: View) -> Node:
        return self.node(trace)


def _statistic(leaf: Any, view: View) -> _Measure:
    return _Measure(lambda trace: Node(leaf, (trace.view(view),)))


def _drawn(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their weights. Draws follow the running total, so a weight equals repeats."""
    rows = np.flatnonzero(weights)
    if len(rows) <= _MOST_ROWS:
        return rows, weights[rows]
    totals = weights[rows].cumsum()
    draws = np.random.default_rng(0).random(_MOST_ROWS) * totals[-1]
    places, counts = np.unique(totals.searchsorted(draws), return_counts=True)
    return rows[places], counts


class _Rows:
    def __init__(self, source: RowSource, weights: np.ndarray | None, are_vectors: bool) -> None:
        self.source, self.given_weights, self.are_vectors = source, weights, are_vectors
        self.weights = np.ones(source.size) if weights is None else weights

    def scale(self, view: View) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            if not view and self.are_vectors:  # to the last digit, what a named kernel gets
                return scale_gamma(self.source.shape[1], self.source.variance(self.given_weights))
            parts = self.source.partitions(self.weights).each(_block_moments, view)
            widths, totals, means, variances = np.concatenate(parts).T
            offsets = means - np.average(means, weights=totals)
            offsets[np.abs(offsets) <= 1e-14 * np.abs(means)] = 0  # the rounding of a constant
            return scale_gamma(widths[0], np.average(variances + offsets**2, weights=totals))

    @functools.cached_property
    def sample(self) -> tuple[Data, np.ndarray]:
        """Rows and their weights."""
        rows, weights = _drawn(self.weights)
        return self.source.take(rows), weights / weights.max()

    def _sample_beside(self, common: int, measure: _Measure) -> tuple[Data, np.ndarray]:
        """One row for all that equal `common`, and draws from the others, which may be rare."""
        bind = measure._binder()
        one = bind(self.source.take(np.array([common])))
        gaps = [measure._gram(one, bind(block)).block()[0] for _, block in self.source.blocks()]
        differs = np.concatenate(gaps) > 0
        rows, weights = _drawn(self.weights * differs)
        if len(rows):
            weights = weights * (self.weights[differs].sum() / weights.sum())
        weights = np.append(weights, self.weights[~differs].sum())
        return self.source.take(np.append(rows, common)), weights / weights.max()

    def median(self, measure: _Measure, root: bool = False, default: float = 1.0) -> float:
        """Over the pairs of rows that differ, each counted by its weights, if there are any."""
        data, weights = self.sample
        matrix = measure._gram_of(data).square()
        if np.count_nonzero(self.weights) > _MOST_ROWS:
            equals = np.einsum("ij,j->i", matrix == 0, weights)
            if equals.max() > weights.sum() / 2:  # then too few of the sample's pairs may differ
                common = _drawn(self.weights)[0][equals.argmax()]
                data, weights = self._sample_beside(common, measure)
                matrix = measure._gram_of(data).square()
        is_counted = np.tril(matrix > 0, -1)
        values = np.sqrt(matrix[is_counted]) if root else matrix[is_counted]
        if not len(values):
            return default
        if weights.min() == 1:
            return float(np.median(values))
        return _weighted_median(values, np.outer(weights, weights)[is_counted])


def _block_moments(source: RowSource, columns: tuple[np.ndarray, ...], view: View) -> np.ndarray:
    """For each block, through a view: its width and weight, and its entries' mean and variance."""
    found = []
    for part, block in source.blocks():
        if (weights := columns[0][part]).any():
            matrix = as_matrix(evaluate(view, block, {}))
            mean = np.average(matrix.mean(axis=1, dtype=np.float64), weights=weights)
            variance = RowSource(matrix).variance(weights)
            found.append((matrix.shape[1], weights.sum(), mean, variance))
    return np.array(found).reshape(-1, 4)
