"""The steps of a regression with `rank` that join the kernel and the data to the solver."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kernelnb.caller import warn
from kernelnb.data.forms import Data
from kernelnb.data.partitioned import is_dask
from kernelnb.data.sources import DaskSource, RowSource
from kernelnb.estimators.gaussian_process import landmark_search, landmark_trend, trend
from kernelnb.estimators.gaussian_process.landmark_rows import Table
from kernelnb.estimators.gaussian_process.landmark_search import (
    LandmarkSearch,
    Objectives,
    explaining,
    training_family,
    training_rows,
)
from kernelnb.estimators.gaussian_process.landmark_trend import LandmarkTrend
from kernelnb.estimators.gaussian_process.spaces import Space
from kernelnb.progress import Report
from kernelnb.solvers.gaussian_process import inducing, variational
from kernelnb.solvers.gaussian_process.objective import Objective

if TYPE_CHECKING:
    from kernelnb.estimators.gaussian_process.regressor import GaussianProcessRegressor

# Errors whose squares are so many times the noise show that the model cannot hold.
_MOST_MISFIT = 100


def fit(
    model: GaussianProcessRegressor,
    source: RowSource,
    y: np.ndarray,
    noise: np.ndarray,
    report: Report | None,
) -> None:
    """`y` is normalised. Without a `report` there is no search, and the kernel stays as it is."""
    table = Table(source, (y.reshape(len(y), -1), noise))

    def on_some(space: Space, data: Data, rows: np.ndarray) -> Objective:
        space.widen(data, y[rows])
        return trend.likelihood(space, data, y[rows], noise[rows], table.pivots is not None)

    def attempt(report: Report | None) -> None:
        search = LandmarkSearch(model, table, table.columns[0], report)
        rows = search.run(Objectives(on_some, variational.LowerBound, uses_samples=True))
        lower = inducing.landmark_factor(rows)
        _condition(model, rows, lower, variational.whitened_sums(rows, lower), y.shape[1:])

    with explaining(model, source):
        landmark_trend.fit_either_way(model, table, y, report, attempt)


def open_more(model: GaussianProcessRegressor, X: Any) -> RowSource:
    """New rows, checked against the model's columns, but left where they lie."""
    if not is_dask(X):
        return model._open(X)
    model._read((source := DaskSource(X, model._reads)).take(slice(1)))
    return source


def _table(
    model: GaussianProcessRegressor, source: RowSource, y: np.ndarray, noise: np.ndarray
) -> Table:
    return Table(source, ((y - model._y_train_mean) / model._y_train_std, noise))


def attach(
    model: GaussianProcessRegressor, source: RowSource, y: np.ndarray, noise: np.ndarray
) -> None:
    def is_same() -> bool:
        sums = variational.whitened_sums(training_rows(model), lower := _lower(model))
        return variational.are_same(model._sums, sums, len(lower))

    landmark_search.attach(model, _table(model, source, y, noise), is_same)


def extend(
    model: GaussianProcessRegressor, source: RowSource, y: np.ndarray, noise: np.ndarray
) -> None:
    """Add rows. The landmarks and the normalisation stay as they are."""
    table, anchors = _table(model, source, y, noise), model._anchors
    if anchors.kernel._is_pairwise:
        raise ValueError("A precomputed matrix holds no values among new rows. Pass the kernel.")
    landmarks, lower = (anchors.points, model.landmark_indices_), _lower(model)
    rows = landmark_trend.rows_under(anchors.kernel, table, *landmarks, model._rotation)
    with explaining(model, source):
        sums = model._sums + variational.whitened_sums(rows, lower)
        _condition(model, rows, lower, sums, () if rows.explicit else model.alpha_.shape[1:])
    model._table = None


def _lower(model: GaussianProcessRegressor) -> np.ndarray:
    return vars(model)["_landmark_factor" if model._rotation is None else "_prior_factor"]


def _condition(
    model: GaussianProcessRegressor,
    rows: inducing.Rows,
    lower: np.ndarray,
    sums: np.ndarray,
    outputs: tuple[int, ...],
) -> None:
    posterior = variational.Posterior(lower, sums, rows.explicit)
    posterior.check_rounding()
    model._sums, model.log_marginal_likelihood_value_ = sums, posterior.evidence
    model.trace_error_ = posterior.trace_error
    if rows.explicit:
        LandmarkTrend.keep(model, rows, lower, posterior.inner, posterior.coefficients)
        model._forget("L_", "alpha_")
    else:
        model._landmark_factor = lower
        model.L_ = inducing.equivalent_factor(lower, posterior.moments)
        model.alpha_ = posterior.coefficients.reshape(-1, *outputs)
    if posterior.misfit > _MOST_MISFIT:
        warn(
            f"On {len(model._anchors):,} landmarks, the squared errors are {posterior.misfit:.3g} "
            "times the noise, so the spreads are far too small. Add White to the kernel to learn "
            "the noise, or raise alpha or rank.",
            ConvergenceWarning,
        )


def objective(model: GaussianProcessRegressor, space: Space) -> Objective:
    return variational.LowerBound(training_family(model, space))


def leave_one_out(model: GaussianProcessRegressor, noise: bool) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, on the scale of the normalised targets."""
    posterior = variational.Posterior(_lower(model), model._sums)
    return posterior.leave_one_out(training_rows(model), noise)
