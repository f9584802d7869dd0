"""Newton's method on an approximate Hessian, which L-BFGS corrects between refreshes."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from kernelnb.linalg.cg import IterativeSolution, Operator, report_error
from kernelnb.progress import Report

_MEMORY, _LINE_SEARCH_STEPS = 30, 40
# Rounding has won after this many iterations that lower neither the objective nor the error.
# Below the error `_ACCEPTABLE` that takes fewer, and it counts as convergence.
_PATIENCE, _LATE_PATIENCE, _ACCEPTABLE = 50, 15, 1e-5
# The Hessian counts as stale once the objective has fallen by this fraction.
_STALE_DROP, _SHARED_STALE_DROP = 0.003, 0.03
# Below this fraction of the first value, as on separable data, errors are measured against it.
_NEGLIGIBLE = 1e-3
# Of points whose objectives agree to this fraction, the one of least error is the best.
_SLACK = 1e-5


class Objective(Protocol):
    """A convex function. A point may have more rows than a gradient, for values that it carries
    along linearly: only its leading rows pair with the gradient."""

    refresh_cost: float
    """What `inverse_hessian` costs, in iterations."""

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]: ...

    def inverse_hessian(self, x: np.ndarray) -> Operator: ...


class Rough(NamedTuple):
    """The objective starts out approximate, and good down to `error`; `sharpen` makes it exact."""

    error: float
    sharpen: Callable[[], None]


def _pair(gradient: np.ndarray, step: np.ndarray) -> float:
    return float(np.vdot(gradient, step[: len(gradient)]))


class _Corrections:
    """L-BFGS in matrix form (Byrd, Nocedal and Schnabel). It keeps each change of the Newton step,
    so that an iteration applies the inverse Hessian once. The newest pair replaces the oldest."""

    def __init__(self, x: np.ndarray, gradient: np.ndarray) -> None:
        self.steps, self.newton_changes = np.empty((2, _MEMORY, x.size))
        self.changes, self.curvatures = np.empty((_MEMORY, gradient.size)), np.empty(_MEMORY)
        # The inverse of the table of each step times the changes that are no older than it.
        self.inverse = np.zeros((_MEMORY, _MEMORY))
        self.clear()

    def clear(self) -> None:
        self.count, self.scale = 0, 1.0

    def _coefficients(self, gradient: np.ndarray) -> np.ndarray:
        held = slice(self.count)
        return self.inverse[held, held] @ (self.steps[held, : gradient.size] @ gradient.ravel())

    def add(self, step: np.ndarray, change: np.ndarray, newton_change: np.ndarray) -> None:
        curvature, expected = _pair(change, step), _pair(change, newton_change)
        if curvature > 0 and expected > 0:
            new, self.count = self.count % _MEMORY, self.count + 1
            self.steps[new], self.changes[new] = step.ravel(), change.ravel()
            self.newton_changes[new], self.curvatures[new] = newton_change.ravel(), curvature
            self.inverse[new] = self.inverse[:, new] = 0.0
            self.inverse[: self.count, new] = self._coefficients(change) / -curvature
            self.inverse[new, new], self.scale = 1 / curvature, curvature / expected

    def apply(self, gradient: np.ndarray, newton: np.ndarray) -> np.ndarray:
        held, coefficients = slice(self.count), self._coefficients(gradient)
        direction = self.scale * (newton.ravel() - coefficients @ self.newton_changes[held])
        misses = (
            self.curvatures[held] * coefficients - self.changes[held] @ direction[: gradient.size]
        )
        direction += misses @ self.inverse[held, held] @ self.steps[held]
        return direction.reshape(newton.shape)


def _search(
    objective: Objective, x: np.ndarray, value: float, direction: np.ndarray, slope: float
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A step that lowers the objective, with the value and gradient at its end."""
    length = 1.0
    for _ in range(_LINE_SEARCH_STEPS):
        new_value, gradient = objective.evaluate(x + length * direction)
        new_slope = _pair(gradient, direction)
        # Near the end rounding hides the fall in value, but the slope still tells.
        is_level = new_slope <= (-0.9 * slope if new_value <= value * (1 + 1e-6) else 0.0)
        if new_value <= value + 1e-4 * length * slope or is_level:
            return length * direction, new_value, gradient
        length *= np.clip(np.nan_to_num(slope / (slope - new_slope)), 0.1, 0.5)
    return None


def _is_nearly_done(errors: list[float], tol: float, iterations: float) -> bool:
    """Whether the rate of the last two iterations would reach `tol` in so many more."""
    if len(errors) < 3 or not errors[-1] < errors[-3]:
        return False
    return errors[-1] * (errors[-1] / errors[-3]) ** (iterations / 2) < tol


def minimise(
    objective: Objective,
    x: np.ndarray,
    tol: float,
    max_iter: int,
    report: Report,
    rough: Rough | None = None,
    true_value: Callable[[np.ndarray, float], float] = lambda x, value: value,
) -> IterativeSolution:
    """Stops when the squared Newton decrement is `tol`² of the objective, which is positive.

    Past the optimum, the corrections can learn to fit the rounding in a point's carried values.
    `true_value` gives a point's true objective, and the result is the best point by that measure.
    """
    value, gradient = objective.evaluate(x)
    age, value_at_refresh, least = np.inf, np.inf, _NEGLIGIBLE * value
    lowest_value, lowest_error, last_gain = np.inf, np.inf, 0
    corrections, newton = _Corrections(x, gradient), gradient
    errors: list[float] = []
    best, best_value, best_error = x, np.inf, np.inf

    def propose() -> tuple[np.ndarray, float, float]:
        direction = -corrections.apply(gradient, newton)
        slope = _pair(gradient, direction)
        return direction, slope, np.sqrt(abs(slope) / max(value, least))

    for iteration in range(max_iter + 1):
        drop = 1 - value / value_at_refresh
        if x.shape[1] == 1:
            wait = objective.refresh_cost * (1 if drop > _STALE_DROP else 4)
        else:  # outputs share one Hessian, so the corrections that a refresh loses are worth more
            wait = objective.refresh_cost if drop > _SHARED_STALE_DROP else 4 * _MEMORY
        # A refresh would at best halve the iterations that are left.
        if age >= wait and not _is_nearly_done(errors, tol, 2 * objective.refresh_cost):
            inverse = objective.inverse_hessian(x)
            corrections.clear()
            errors.clear()
            newton, age, value_at_refresh = inverse(gradient), 0, value
        direction, slope, error = propose()
        errors.append(error)
        report_error(report, error, tol)
        is_ending = iteration >= min(max_iter, last_gain + 3)
        if rough and (error <= max(rough.error, tol) or is_ending):
            rough.sharpen()
            rough = None
            value, gradient = objective.evaluate(x)
            newton, lowest_value, lowest_error = inverse(gradient), np.inf, np.inf
            best_value = np.inf
            direction, slope, error = propose()
        if value < (1 - 1e-6) * lowest_value or error < 0.9 * lowest_error:
            lowest_value, lowest_error = min(value, lowest_value), min(error, lowest_error)
            last_gain = iteration
        actual = true_value(x, value)
        slack = _SLACK * max(actual, least)
        if actual < best_value - slack or (actual <= best_value + slack and error <= best_error):
            best, best_value, best_error = x, actual, error
        patience = _LATE_PATIENCE if error <= _ACCEPTABLE else _PATIENCE
        if error <= tol or iteration >= min(max_iter, last_gain + patience):
            break
        if slope < 0 and (found := _search(objective, x, value, direction, slope)):
            step, value, new_gradient = found
            new_newton = inverse(new_gradient)
            corrections.add(step, new_gradient - gradient, new_newton - newton)
            x, gradient, newton, age = x + step, new_gradient, new_newton, age + 1
        elif rough:
            rough = rough._replace(error=np.inf)
        elif age:
            age, errors = np.inf, []
        else:
            break
    converged = best_error <= max(tol, _ACCEPTABLE * (iteration < max_iter))
    return IterativeSolution(best, iteration, bool(converged))
