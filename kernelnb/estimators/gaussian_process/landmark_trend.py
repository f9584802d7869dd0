"""A large trend beside landmarks, which then stand for the rest of the kernel only.

The trend's features are rotated until they are nearly orthogonal over the rows. That leaves their
prior as it is, and sums of their squares then lose none of the small ones.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.estimators.gaussian_process import exact, trend
from kernelnb.estimators.gaussian_process.base import GaussianProcess
from kernelnb.estimators.gaussian_process.landmark_rows import LandmarkRows, Table
from kernelnb.estimators.gaussian_process.spaces import Space, compiled, space_of
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FiniteMap
from kernelnb.kernels.gradients.point import Point
from kernelnb.kernels.rkhs import Anchors
from kernelnb.linalg import dense
from kernelnb.linalg.graded import GradedQR
from kernelnb.linalg.inverse import whiten
from kernelnb.progress import Report
from kernelnb.solvers.gaussian_process import inducing
from kernelnb.solvers.gaussian_process.explicit_basis import through_features
from kernelnb.solvers.gaussian_process.posterior import row_tasks
from kernelnb.solvers.results import PrecisionError

# A trend of so many times the targets' variance is never tried as a part of the kernel.
_HOPELESS = 1e10
# The least share of its terms that a sum may be, for rounding not to show.
_LEAST_SHARE = 1e-12
# A fit holds about so many matrices of the landmarks.
_MATRICES = 20


def pivots_of(kernel: Kernel, source: RowSource) -> Data:
    """Clean rows that span the features of the kernel's trend best."""
    kept = source.take(slice(1))
    parts = trend.split(kernel, kept)
    assert parts is not None
    features = FiniteMap(parts.trend, kept)
    for part in row_tasks((source.size, features.width)):
        rows = exact.joined(kept, source.take(part))
        kept = rows[GradedQR(features(rows).T).pivots[: features.width]]
    return kept


def fit_either_way(
    model: GaussianProcess,
    table: Table,
    y: np.ndarray,
    report: Report | None,
    fit: Callable[[Report | None], None],
) -> None:
    """Call `fit`, with `table.pivots` set if float64 cannot hold the whole kernel.

    Without a report, `fit` keeps the kernel. `y` has the size of the latent values.
    """
    start, has_failed = model.kernel_, False

    def is_hopeless() -> bool:
        return trend.is_needed(compiled(model.kernel_), table.source, y, _HOPELESS)

    def is_possible() -> bool:
        if not trend.can_be_kept(compiled(start), first := table.source.take(slice(1))):
            return False
        if report is None or model.optimizer is None or not len((space := space_of(start)).theta):
            return True
        return trend.SplitSpace.of(space, first) is not None

    model._forget(*LandmarkTrend.KEYS)
    table.pivots = None
    if not (is_hopeless() and is_possible()):
        try:
            return fit(report)
        except (np.linalg.LinAlgError, PrecisionError):
            if not is_possible():
                raise
            model.kernel_, has_failed = start, True
    table.pivots = pivots_of(compiled(start), table.source)
    fit(report)
    if not (has_failed or is_hopeless()):  # the search has shrunk the trend
        fit_either_way(model, table, y, None, fit)
    return None


def _rotation(features: np.ndarray) -> np.ndarray:
    """From the features of the pivots. Raises PrecisionError if some differ only by rounding."""
    count, width = features.shape
    rotation = GradedQR(np.pad(features.T, ((0, 0), (0, max(width - count, 0))))).basis(width)
    sizes = np.maximum(np.abs(features @ rotation).max(axis=0), 1)
    if not (_LEAST_SHARE * (np.abs(features) @ np.abs(rotation)) < sizes).all():
        raise PrecisionError
    return rotation


class _Features(NamedTuple):
    """`gradient` takes rows, and the derivatives by their features before the rotation."""

    of: Callable[[Data], np.ndarray]
    rotation: np.ndarray
    gradient: Any = None


class _Block:
    def __init__(self, rest: Any, features: _Features) -> None:
        self._rest, self._features, self.explicit = rest, features, len(features.rotation)
        self.rows, self.columns, self.variances = rest.rows, rest.columns, rest.variances

    def values(self) -> np.ndarray:
        own = self._features.of(self._rest.data) @ self._features.rotation
        return np.hstack([own, self._rest.values()])

    def gradient(
        self, by_values: np.ndarray, by_signal: np.ndarray, by_noise: np.ndarray
    ) -> np.ndarray:
        own, rest = np.hsplit(by_values, [self.explicit])
        slope = self._features.gradient(self._rest.data, own @ self._features.rotation.T)
        return slope + self._rest.gradient(rest, by_signal, by_noise)


class TrendRows:
    """The solvers' `Rows`, with explicit features. `rest` is the other part of the kernel."""

    def __init__(
        self, table: Table, rest: Any, features: _Features, data: Data, numbers: np.ndarray
    ) -> None:
        if trend.is_white(rest.trace.kernel if isinstance(rest, Point) else rest):
            data, numbers = data[:1], numbers[:1]
        needed = 8.0 * _MATRICES * (len(numbers) + len(features.rotation)) ** 2
        job = f"A Gaussian process with a large trend, on {len(numbers):,} rows or landmarks,"
        require_memory(needed, job, "Set a lower rank, or scale large columns.")
        self._rest, self.features = LandmarkRows(table, rest, data, numbers), features
        self.size, self.explicit = self._rest.size, len(features.rotation)

    def total(self, function: Callable[[inducing.Block], np.ndarray]) -> np.ndarray:
        features = self.features
        return self._rest.total(lambda block: function(_Block(block, features)))

    def each(self, function: Callable[[inducing.Block], np.ndarray]) -> np.ndarray:
        features = self.features
        return self._rest.each(lambda block: function(_Block(block, features)))

    def landmark_matrix(self) -> np.ndarray:
        return self._rest.landmark_matrix()

    def landmark_gradient(self, by_values: np.ndarray) -> np.ndarray:
        return self._rest.landmark_gradient(by_values[self.explicit :, self.explicit :])


def rows_under(
    kernel: Kernel,
    table: Table,
    data: Data,
    numbers: np.ndarray,
    rotation: np.ndarray | None = None,
) -> inducing.Rows:
    """A trend is kept apart if the table has pivots, or a fitted model's `rotation` is given."""
    if table.pivots is None and rotation is None:
        return LandmarkRows(table, kernel, data, numbers)
    parts = trend.split(kernel, data)
    assert parts is not None
    features = FiniteMap(parts.trend, data[:1])
    if rotation is None:
        rotation = _rotation(features(table.pivots))
    return TrendRows(table, parts.rest, _Features(features, rotation), data, numbers)


def family(space: Space, table: Table, data: Data, numbers: np.ndarray) -> inducing.Family:
    """`rows_under` the kernel at each theta."""
    if table.pivots is None:
        return lambda theta: LandmarkRows(table, space.at(theta), data, numbers)
    if (parts := trend.SplitSpace.of(space, data)) is None:
        raise ValueError(
            "The kernel's large linear or polynomial term cannot be kept apart while these "
            "parameters move. Scale its columns, or fix the parts that are not compiled."
        )

    def rows_at(theta: np.ndarray) -> TrendRows:
        def gradient(rows: Data, by_features: np.ndarray) -> np.ndarray:
            features_at = functools.partial(parts.features_at, data=rows)
            return through_features(features_at, theta, parts.moving, by_features)

        of, (entries, chain) = functools.partial(parts.features_at, theta), parts.rest_at(theta)
        features = _Features(of, _rotation(of(table.pivots)), gradient)
        return TrendRows(table, Point(parts.rest.at(entries), chain), features, data, numbers)

    return rows_at


class LandmarkTrend(trend.Predictions):
    """The posterior of a fitted model, whose attributes `KEYS` hold it."""

    KEYS = "_rotation", "_prior_factor", "_precision_factor", "_basis_weights"

    def __init__(self, model: GaussianProcess) -> None:
        saved = [getattr(model, key) for key in self.KEYS]
        self._rotation, self._lower, self._inner, self._weights = saved
        data = model._anchors.points
        parts = trend.split(model._anchors.kernel, data)
        assert parts is not None
        self._features = FiniteMap(parts.trend, data[:1])
        self.rest = Anchors(parts.rest, data[: len(self._lower) - len(self._rotation)])

    @classmethod
    def keep(
        cls, model: GaussianProcess, rows: Any, lower: np.ndarray, inner: np.ndarray, c: np.ndarray
    ) -> None:
        """From the factors L and that of I + S, and the coefficients of the mean."""
        squares = np.square(inner[: rows.explicit])
        if not (squares.diagonal() > _LEAST_SHARE * squares.sum(axis=1)).all():
            raise PrecisionError
        values = rows.features.rotation, lower, inner, c.reshape(len(c), -1)
        for key, value in zip(cls.KEYS, values, strict=True):
            setattr(model, key, value)

    def means(self, data: Data) -> np.ndarray:
        own, rest = np.vsplit(self._weights, [len(self._rotation)])
        parts = row_tasks((data.shape[0], len(own)))
        means = [dense.product(self._rotated(data[part]), own) for part in parts]
        return np.concatenate(means) + self.rest.combine(data, rest)

    def _rotated(self, data: Data) -> np.ndarray:
        return dense.product(self._features(data), self._rotation)

    def _roots(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        values = np.hstack([self._rotated(data), self.rest.gram(data).block()])
        with threads.serial_blas():
            lost = whiten(self._lower, values)[:, len(self._rotation) :].copy()
            return lost, whiten(self._inner, values)
