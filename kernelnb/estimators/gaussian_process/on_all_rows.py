"""The regressor without landmarks: its fit, further rows, and leaving rows out."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.estimators.gaussian_process import exact, predictions, trend
from kernelnb.estimators.gaussian_process.spaces import Space, compiled, space_of
from kernelnb.kernels.rkhs import Anchors
from kernelnb.linalg.inverse import inverse_diagonal
from kernelnb.progress import Report
from kernelnb.solvers.gaussian_process import posterior
from kernelnb.solvers.gaussian_process.likelihood import Likelihood
from kernelnb.solvers.gaussian_process.objective import Objective
from kernelnb.solvers.results import PrecisionError

if TYPE_CHECKING:
    from kernelnb.estimators.gaussian_process.regressor import GaussianProcessRegressor


def fit(
    model: GaussianProcessRegressor, data: Data, y: np.ndarray, noise: np.ndarray, report: Report
) -> None:
    """`y` is normalised."""
    exact.require_room(len(y))
    kernel, lower, is_stuck = compiled(model.kernel_), None, False
    model._require_valid(kernel, data)
    if model.optimizer is not None and len((space := space_of(model.kernel_)).theta):
        space.widen(data, y)
        goal = trend.likelihood(space, data, y, noise, trend.is_needed(kernel, RowSource(data), y))
        with threads.serial_blas():  # once, since it would outlast a small step's algebra
            best = model._search(space, goal, report)
        if not (is_stuck := best.value == -np.inf):
            model.kernel_ = space.given_at(best.theta)
            model._require_valid(kernel := compiled(model.kernel_), data)
        lower = goal.factor(best.theta) if isinstance(goal, Likelihood) else None
        del goal  # with any matrices of its own
    model._anchors, model._noise = model._keep(copy.deepcopy(kernel), data), noise
    with exact.explaining(model, kernel, data):
        if not (is_apart := trend.is_needed(kernel, RowSource(data), y)):
            try:
                if lower is None:
                    lower = posterior.factorise(kernel._gram_of(data).square(), noise, report)
                _condition(model, posterior.clear_upper(lower), y)
            except (np.linalg.LinAlgError, PrecisionError):
                # Features that outnumber the rows may still hide all but a few directions.
                if not (is_apart := trend.can_be_kept(kernel, data)):
                    raise
        if is_apart:
            _condition_with_trend(model, y)
    if is_stuck:
        raise ValueError(
            f"The likelihood or its gradient is not finite under {model.kernel_!r}, so the "
            "search cannot start. Scale the data, set normalize_y, or start elsewhere."
        )


def extend(
    model: GaussianProcessRegressor, new: Data, points: Data, y: np.ndarray, noise: np.ndarray
) -> None:
    """Add the `new` rows with their `noise`. The `points` and `y` are those of all the rows."""
    earlier, kernel = model._anchors, model._anchors.kernel
    model._anchors, model._noise = Anchors(kernel, points), np.append(model._noise, noise)
    if model.rank is not None:
        model.landmark_indices_ = np.arange(len(y))
    with exact.explaining(model, kernel, points):
        if model._has_trend or trend.is_needed(kernel, RowSource(points), y):
            _condition_with_trend(model, y)
        else:
            cross, own = earlier.gram(new).block(), predictions.prior_covariance(kernel, new)
            _condition(model, posterior.extend(model.L_, cross, own, noise), y)


def _condition(model: GaussianProcessRegressor, lower: np.ndarray, y: np.ndarray) -> None:
    coefficients, value = posterior.condition(lower, y.reshape(len(y), -1))
    model.L_, model.y_train_, model.alpha_ = lower, y, coefficients.reshape(y.shape)
    model.log_marginal_likelihood_value_ = value


def _condition_with_trend(model: GaussianProcessRegressor, y: np.ndarray) -> None:
    exact.require_room(len(y), matrices=3)
    model.y_train_, model._has_trend, model._trend_cache = y, True, None
    found, features = model._trend().posterior, model._trend().features(model._anchors.points)
    model.L_, model.alpha_ = found.whole_factor(features), found.coefficients.reshape(y.shape)
    model.log_marginal_likelihood_value_ = found.value


def objective(model: GaussianProcessRegressor, space: Space) -> Objective:
    return trend.likelihood(
        space, model._anchors.points, model.y_train_, model._noise, model._has_trend
    )


def leave_one_out(model: GaussianProcessRegressor, noise: bool) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, on the scale of the normalised targets."""
    kernel, points = model._anchors.kernel, model._anchors.points
    if model._has_trend:
        apart = model._trend()
        kernel, variances = apart.rest.kernel, 1 / apart.posterior.inverse_diagonal()
    else:
        variances = 1 / inverse_diagonal(model.L_)
    size = len(variances)
    means = model.y_train_.reshape(size, -1) - model.alpha_.reshape(size, -1) * variances[:, None]
    variances -= model._noise
    if not noise and kernel.trace().has_noise:
        variances -= kernel._squared_norms(points)
        variances += predictions.prior_variances(kernel, points, noise=False)
    return means, np.maximum(variances, 0)
