"""Logistic regression on explicit features, by Newton's method.

The unknowns are a column of coefficients for each contrast between classes. A step comes from the
Hessian while float64 can hold that, and otherwise from least squares on the Hessian's square root.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from scipy import linalg, special
from scipy.linalg import lapack

from kernelnb.engine import threads
from kernelnb.linalg.householder import Reduction
from kernelnb.solvers.design import Design, LinearModel
from kernelnb.solvers.logistic import tuning
from kernelnb.solvers.logistic.log_loss import LogLoss, first_intercepts, with_reference
from kernelnb.solvers.results import Fit, PrecisionError, Settings

# Beyond this condition number, a step from the Hessian has too few right digits.
_MOST_CONDITION = 1e12
# A badly misclassified row gets at least this curvature, which bounds its least-squares target.
_LEAST_PROBABILITY = 1e-12
# Newton's estimate of the gain is trusted once no log-probability falls by more than this.
_TRUSTED_FALL = 0.5
# By this fraction, the objective that the saved weights give may exceed the solver's.
_MOST_EXCESS = 1e-3
# A descent that rounding stops has converged if it expects no more than this fraction.
_STALLED_GAIN = 1e-5
# An objective is measured against at least this much for each unit of weight, and its gain is lost
# in rounding below this fraction of it.
_LEAST_VALUE, _LEAST_GAIN = 1e-12, 1e-14
# A large row's curvature hides the way down until p x size² falls to this, for its other classes.
_HIDING_CURVATURE = 1e-3
# Relative to an ordinary row: the size of a large one, and the most that float64 resolves.
_LARGE_ROW, _LARGEST_RESOLVED = 1e3, 1e11


def _contrasts(classes: int) -> np.ndarray:
    """Each class's score per unit of each unknown. Many classes' scores sum to 0."""
    return np.array([[0.0], [1.0]]) if classes == 2 else linalg.helmert(classes).T


def _products_of_pairs(
    rows: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Σ w pₖ pₗ a aᵀ for different classes k and l. The axes are class, column, class, column."""
    shape = probabilities.shape[1], rows.shape[1]
    if shape[0] == 2:  # one pair, for a quarter of the work
        block = rows * np.sqrt(weights * probabilities.prod(axis=1))[:, None]
        return np.einsum("kl,ij->kilj", 1 - np.eye(2), block.T @ block)
    total = np.zeros((shape[0] * shape[1],) * 2)
    for part in threads.spans(len(rows), 64 + tuning.VALUES_AT_ONCE // len(total)):
        factors = probabilities[part] * np.sqrt(weights[part, None])
        block = (factors[:, :, None] * rows[part, None, :]).reshape(-1, len(total))
        total += block.T @ block
    return total.reshape(*shape, *shape)


def _transposed_product(rows: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return rows.T @ slopes


def _reduce_roots(
    rows: np.ndarray,
    probabilities: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
) -> Reduction:
    """A row's Hessian is Σ pₖ (eₖ - p)(eₖ - p)ᵀ ⊗ a aᵀ, and its gradient -(e_y - p) ⊗ a."""
    classes = probabilities.shape[1]
    contrasts, parts = _contrasts(classes), []
    for k in range(classes):
        directions = probabilities @ (contrasts[k] - contrasts)
        floored = np.where(y == k, np.maximum(probabilities[:, k], _LEAST_PROBABILITY), 1.0)
        targets = (y == k) * np.sqrt(weights / floored)
        directions *= np.sqrt(weights * np.where(y == k, floored, probabilities[:, k]))[:, None]
        block = (directions[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
        parts.append(Reduction.of(np.hstack([block, targets[:, None]]), scales))
    return sum(parts[1:], parts[0])


class _NewtonStep(NamedTuple):
    """The changes to the unknowns, the scores and the log-probabilities, to first order.

    `decrement` is twice the gain that Newton's quadratic model expects.
    """

    x: np.ndarray
    scores: np.ndarray
    log_probabilities: np.ndarray
    decrement: float


class _Objective:
    def __init__(self, design: Design, y: np.ndarray, classes: int, penalty: float) -> None:
        self.design, self.y, self.contrasts = design, y, _contrasts(classes)
        # From the unknowns to the scores that a model reports: one for two classes, or one each.
        self.to_scores = np.eye(1) if classes == 2 else self.contrasts.T
        self.penalties = penalty * design.is_penalised[:, None]

    def evaluate(self, x: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective, and the loss's derivative by each score."""
        loss, slopes = LogLoss().gradient(scores, self.y, self.design.weights)
        return loss + np.vdot(x, self.penalties * x) / 2, slopes

    def step_by_hessian(
        self, x: np.ndarray, probabilities: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray | None:
        """None if the Hessian is too ill-conditioned."""
        design, classes = self.design, np.arange(len(self.contrasts))
        blocks = -design.total(_products_of_pairs, probabilities, design.weights)
        # Each class's own block is minus the sum of the others. Unlike p - p², that cannot cancel.
        blocks[classes, :, classes] = 0
        blocks[classes, :, classes] = -blocks.sum(axis=2)
        hessian = np.einsum(
            "ka,kilj,lb->aibj", self.contrasts, blocks, self.contrasts, optimize=True
        )
        hessian = hessian.reshape(x.size, x.size) + np.diag(
            np.tile(self.penalties[:, 0], x.shape[1])
        )
        scales = hessian.diagonal() ** -0.5
        hessian *= np.outer(scales, scales)
        upper, failed = lapack.dpotrf(hessian)
        norm = np.abs(hessian).sum(axis=0).max()
        if failed or not np.isfinite(norm) or lapack.dpocon(upper, norm)[0] * _MOST_CONDITION < 1:
            return None
        gradient = design.total(_transposed_product, slopes) @ self.to_scores.T + self.penalties * x
        step = scales * lapack.dpotrs(upper, -scales * gradient.T.ravel())[0]
        return step.reshape(x.shape[::-1]).T

    def step_by_least_squares(self, x: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        design, count = self.design, x.shape[1]
        reduce = functools.partial(_reduce_roots, scales=np.tile(design.scales, count))
        triangle = design.total(reduce, probabilities, self.y, design.weights).triangle()
        roots = np.tile(np.sqrt(self.penalties[:, 0]), count)
        step = triangle.penalised(roots, -x.T.reshape(-1, 1)).solution()
        return step.reshape(x.shape[::-1]).T

    def newton_step(
        self, x: np.ndarray, probabilities: np.ndarray, slopes: np.ndarray
    ) -> _NewtonStep:
        step, weights = self.step_by_hessian(x, probabilities, slopes), self.design.weights
        if step is None:
            step = self.step_by_least_squares(x, probabilities)
        change = self.design.times(step @ self.to_scores) * (weights > 0)[:, None]
        by_class = with_reference(change)
        log_changes = by_class - np.einsum("ik,ik->i", probabilities, by_class)[:, None]
        of_loss = np.einsum("i,ik,ik->", weights, probabilities * log_changes, log_changes)
        return _NewtonStep(
            step, change, log_changes, of_loss + np.vdot(step, self.penalties * step)
        )

    def step_length(self, x: np.ndarray, scores: np.ndarray, newton: _NewtonStep) -> float:
        """Near the minimum along the step, by bisection on the slope, which starts at `-decrement`.

        Stopping well short would leave a large row with no curvature to hold it on its side.
        """
        step, change, _, decrement = newton
        short, long, length = 0.0, np.inf, 1.0
        for _ in range(tuning.BISECTION_STEPS):
            _, slopes = self.evaluate(x, scores + length * change)
            slope = np.vdot(slopes, change) + np.vdot(step, self.penalties * (x + length * step))
            if abs(slope) <= decrement / 4:
                return length
            short, long = (length, long) if slope < 0 else (short, length)
            length = min(2 * length, (short + long) / 2)
        return short


def _is_trusted(step: _NewtonStep, probabilities: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the decrement tells what is left to gain, with no large row hiding more."""
    sizes = sizes[:, None]
    is_hiding = (probabilities * sizes**2 > _HIDING_CURVATURE) & (sizes > _LARGE_ROW)
    return step.log_probabilities[is_hiding].min(initial=0.0) > -_TRUSTED_FALL


def _minimise(
    design: Design, y: np.ndarray, penalty: float, sizes: np.ndarray, settings: Settings
) -> tuple[LinearModel, Fit]:
    """Newton's method from the best constant. `sizes` are the rows', relative to a usual one."""
    totals = np.bincount(y, design.weights)
    objective = _Objective(design, y, len(totals), penalty)
    to_scores, least_value = objective.to_scores, _LEAST_VALUE * totals.sum()
    x = np.zeros((len(design.scales), len(to_scores)))
    x[~design.is_penalised] = to_scores @ first_intercepts(totals, design.fit_intercept)
    scores = design.times(x @ to_scores)
    value, slopes = objective.evaluate(x, scores)

    converged, iterations, stalls = False, 0, 0
    while iterations < settings.max_iter and not converged:
        iterations += 1
        probabilities = special.softmax(with_reference(scores), axis=1)
        step = objective.newton_step(x, probabilities, slopes)
        is_flat = step.decrement <= 2 * max(settings.tol**2, _LEAST_GAIN) * value
        converged = is_flat and _is_trusted(step, probabilities, sizes)

        is_small = is_flat and step.log_probabilities.max() < _TRUSTED_FALL
        length = 1.0 if is_small else objective.step_length(x, scores, step)
        x, scores, last_value = x + length * step.x, scores + length * step.scores, value
        value, slopes = objective.evaluate(x, scores)

        if length == 0 or (value >= last_value and not is_flat):
            stalls += 1
        if stalls > tuning.MOST_STALLS:  # rounding in the features has ended the descent
            converged = step.decrement <= _STALLED_GAIN * (value + least_value)
            if not converged:
                raise PrecisionError
        settings.report(iterations / (iterations + 5), iteration=iterations)

    model = design.model(x @ to_scores)
    as_predicted, _ = objective.evaluate(x, design.values(model))
    if not abs(as_predicted - value) <= _MOST_EXCESS * (value + least_value):
        raise PrecisionError
    return model, Fit(-slopes / penalty, model.intercepts, iterations, bool(converged))


@threads.serial_blas()
@np.errstate(all="ignore")
def solve_feature_logistic(
    design: Design, y: np.ndarray, penalty: float, settings: Settings
) -> tuple[LinearModel, Fit]:
    """The model for the penalty 1/C, and the same as a sum over rows. No class is empty."""
    design.check_huge_columns()
    sizes = design.row_sizes()
    try:
        return _minimise(design, y, penalty, sizes, settings)
    except PrecisionError:
        if sizes.max() <= _LARGEST_RESOLVED:
            raise
    # Float64 cannot place so large a row's score near 0, but usually only its side matters.
    # A shrunken row keeps its side, and the final check is on the rows as they are.
    shrunken = design.with_rows_at_most(_LARGEST_RESOLVED)
    return _minimise(shrunken, y, penalty, np.minimum(sizes, _LARGEST_RESOLVED), settings)
