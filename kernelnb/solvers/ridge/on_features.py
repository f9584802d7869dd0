"""Ridge regression on explicit features, and its leave-one-out residuals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg.householder import Triangle
from kernelnb.linalg.scales import column_sizes
from kernelnb.progress import Report
from kernelnb.solvers.design import Design, LinearModel
from kernelnb.solvers.results import PrecisionError

# Fractions of the targets' sum of squares. The rounding in a model's values may add the first to
# its objective; above the second, the weights get more digits.
_MOST_EXCESS, _NEGLIGIBLE_EXCESS = 1e-3, 1e-12
# 1 - h cancels for a row whose leverage h is near 1. At most twice as many rows as columns pass.
_HIGH_LEVERAGE = 0.5
# Even α = 0 gets this square root, so that a penalty breaks ties towards the least norm.
_LEAST_ROOT = float(np.finfo(np.float64).tiny)


class FeatureFit(NamedTuple):
    """`coefficients` give the same functions as sums over the training rows."""

    model: LinearModel
    coefficients: np.ndarray
    values: np.ndarray


def _roots(design: Design, alpha: float) -> np.ndarray:
    """The square root of each column's penalty."""
    return design.is_penalised * max(np.sqrt(alpha), _LEAST_ROOT)


def _least_coefficients(design: Design, triangle: Triangle, x: np.ndarray) -> np.ndarray:
    """The row coefficients of least norm whose sum of feature vectors is x."""
    sizes = column_sizes(triangle.matrix)[:, None]
    inverse = np.linalg.pinv(triangle.matrix / sizes.T, 0.0) / sizes
    return design.weights[:, None] * design.times(
        inverse @ (inverse.T @ (x * design.is_penalised[:, None]))
    )


def _solve(design: Design, y: np.ndarray, alpha: float) -> FeatureFit:
    """The fit for one α, where each column of y has a largest entry near 1."""
    triangle, roots = design.triangle(y), _roots(design, alpha)
    factor = triangle.penalised(roots)
    model = design.model(x := factor.solution())
    total = design.weights @ np.square(y) + _LEAST_ROOT
    least = np.square(factor.residuals).sum(axis=0)

    def excess(x: np.ndarray, values: np.ndarray) -> float:
        objective = design.weights @ np.square(y - values) + np.square(roots * x.T).sum(axis=1)
        return np.max(np.abs(objective - least) / total)

    if not (error := excess(x, values := design.values(model))) <= _NEGLIGIBLE_EXCESS:
        model = model._replace(tail=np.zeros(model.weights.shape))
        step = design.triangle(y - design.values(model)).penalised(roots, -x).solution()
        change = design.model(step)
        model = LinearModel(model.weights, model.intercepts + change.intercepts, change.weights)
        error = excess(x + step, values := design.values(model))
    if not error <= _MOST_EXCESS:
        raise PrecisionError
    smallest = np.abs(triangle.upper.diagonal()).min(initial=np.inf) * triangle.scales.min()
    if np.sqrt(alpha) > 1e-7 * smallest:
        return FeatureFit(model, design.weights[:, None] * (y - values) / alpha, values)
    return FeatureFit(model, _least_coefficients(design, triangle, x), values)


@threads.serial_blas()
def solve_feature_ridge(design: Design, y: np.ndarray, alphas: np.ndarray | float) -> FeatureFit:
    """Fit each column of y, with one α for all or one for each."""
    design.check_huge_columns()
    means = np.average(y, 0, design.weights) * design.fit_intercept
    centred = np.where(design.weights[:, None] > 0, y - means, 0.0)
    sizes, alphas = column_sizes(centred), np.broadcast_to(alphas, means.shape)
    groups = [np.flatnonzero(alphas == alpha) for alpha in np.unique(alphas)]
    with np.errstate(over="ignore", invalid="ignore"):
        fits = [_solve(design, centred[:, own] / sizes[own], alphas[own[0]]) for own in groups]
    order = np.argsort(np.concatenate(groups))

    def joined(parts: list[np.ndarray]) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.concatenate(parts, axis=-1)[..., order] * sizes

    models, tail = [fit.model for fit in fits], None
    if any(model.tail is not None for model in models):
        tail = joined([0 * m.weights if m.tail is None else m.tail for m in models])
    intercepts = joined([model.intercepts for model in models]) + means
    return FeatureFit(
        LinearModel(joined([model.weights for model in models]), intercepts, tail),
        joined([fit.coefficients for fit in fits]),
        joined([fit.values for fit in fits]) + means,
    )


@threads.serial_blas()
def feature_leave_one_out(
    design: Design, y: np.ndarray, alphas: np.ndarray, report: Report
) -> np.ndarray:
    """For each α, the held-out residuals. Weights are positive.

    A row of weight above 1 stands for copies, and only one is held out.
    """
    weights, outputs = design.weights, y.shape[1]
    y = y - np.average(y, 0, weights) * design.fit_intercept
    triangle = design.triangle(y)
    with np.errstate(over="ignore", invalid="ignore"):
        weakest = triangle.penalised(_roots(design, alphas.min()))
        high = np.flatnonzero(~(weights * design.per_row(weakest.leverages) < _HIGH_LEVERAGE))
    if len(high):
        # Regressing a row's indicator leaves a residual whose square is 1 - h, and whose product
        # with y's residual is that row's own. Neither cancels.
        indicators = np.zeros((len(y), len(high)))
        indicators[high, np.arange(len(high))] = weights[high] ** -0.5
        triangle = design.triangle(np.hstack([y, indicators]))
    held_out, results = 1 / np.maximum(weights, 1.0), []
    for number, alpha in enumerate(alphas):
        factor = triangle.penalised(_roots(design, alpha))
        residuals = y - design.times(factor.solution()[:, :outputs])
        with np.errstate(over="ignore", invalid="ignore"):
            remainders = 1 - weights * design.per_row(factor.leverages)
        of_y, of_indicators = np.hsplit(factor.residuals, [outputs])
        residuals[high] = of_indicators.T @ of_y / np.sqrt(weights[high, None])
        remainders[high] = np.square(of_indicators).sum(axis=0)
        results.append(residuals / (1 - held_out + held_out * remainders)[:, None])
        report((number + 1) / len(alphas))
    return np.array(results)
