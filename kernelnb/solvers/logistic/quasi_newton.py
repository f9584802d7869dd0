"""Newton's method on an approximate Hessian, which L-BFGS corrects between refreshes."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from kernelnb.linalg.cg import IterativeSolution, Operator, report_error
from kernelnb.progress import Report
from kernelnb.solvers.logistic import tuning

# If rounding stops the descent at an error below this, that counts as convergence.
_ACCEPTABLE = 1e-5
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


class Float32Start(NamedTuple):
    """The objective on float32 values, to descend on first. It is good down to `error`."""

    objective: Objective
    error: float


def _pair(gradient: np.ndarray, step: np.ndarray) -> float:
    return float(np.vdot(gradient, step[: len(gradient)]))


class _Corrections:
    """L-BFGS in matrix form (Byrd, Nocedal and Schnabel). It holds each change of the Newton step,
    so that an iteration applies the inverse Hessian once. The newest pair replaces the oldest."""

    def __init__(self, x: np.ndarray, gradient: np.ndarray) -> None:
        self.steps, self.newton_changes = np.empty((2, tuning.MEMORY, x.size))
        self.changes, self.curvatures = (
            np.empty((tuning.MEMORY, gradient.size)),
            np.empty(tuning.MEMORY),
        )
        # The inverse of the table of each step times the changes that are no older than it.
        self.inverse = np.zeros((tuning.MEMORY, tuning.MEMORY))
        self.clear()

    def clear(self) -> None:
        self.count, self.scale = 0, 1.0

    def _coefficients(self, gradient: np.ndarray) -> np.ndarray:
        held = slice(self.count)
        return self.inverse[held, held] @ (self.steps[held, : gradient.size] @ gradient.ravel())

    def add(self, step: np.ndarray, change: np.ndarray, newton_change: np.ndarray) -> None:
        curvature, expected = _pair(change, step), _pair(change, newton_change)
        if curvature > 0 and expected > 0:
            new, self.count = self.count % tuning.MEMORY, self.count + 1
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
    """A step that meets Armijo's condition, with the value and gradient at its end."""
    length = 1.0
    for _ in range(tuning.LINE_SEARCH_STEPS):
        new_value, gradient = objective.evaluate(x + length * direction)
        new_slope = _pair(gradient, direction)
        # Near the end rounding hides the fall in value, but the slope still tells.
        is_level = new_slope <= (-0.9 * slope if new_value <= value * (1 + 1e-6) else 0.0)
        if new_value <= value + 1e-4 * length * slope or is_level:
            return length * direction, new_value, gradient
        length *= np.clip(np.nan_to_num(slope / (slope - new_slope)), 0.1, 0.5)
    return None


class _Descent:
    """The current point, and the quasi-Newton `direction` there.

    `slope` is the objective's along that direction, and `error` the relative Newton decrement.
    """

    def __init__(self, objective: Objective, x: np.ndarray) -> None:
        self.objective, self.x = objective, x
        self.value, self.gradient = objective.evaluate(x)
        self.negligible_value = _NEGLIGIBLE * self.value
        self.corrections = _Corrections(x, self.gradient)
        self.refresh()

    def refresh(self) -> None:
        """Compute the Hessian here, and forget what was learnt about the last one."""
        self.inverse = self.objective.inverse_hessian(self.x)
        self.newton = self.inverse(self.gradient)
        self.corrections.clear()
        self.age, self.value_at_refresh, self.is_blocked = 0, self.value, False
        self.errors: list[float] = []

    def needs_refresh(self, tol: float) -> bool:
        drop, cost = 1 - self.value / self.value_at_refresh, self.objective.refresh_cost
        if self.x.shape[1] == 1:
            wait = cost if drop > tuning.STALE_DROP else tuning.FRESH_WAIT * cost
        else:
            wait = cost if drop > tuning.SHARED_STALE_DROP else tuning.FRESH_WAIT * tuning.MEMORY
        # A refresh would at best halve the iterations that are left.
        return self.is_blocked or (self.age >= wait and not self._is_nearly_done(tol, 2 * cost))

    def _is_nearly_done(self, tol: float, iterations: float) -> bool:
        """Whether the rate of the last two iterations would reach `tol` in so many more."""
        errors = self.errors
        if len(errors) < 3 or not errors[-1] < errors[-3]:
            return False
        return errors[-1] * (errors[-1] / errors[-3]) ** (iterations / 2) < tol

    def aim(self) -> None:
        self.direction = -self.corrections.apply(self.gradient, self.newton)
        self.slope = _pair(self.gradient, self.direction)
        self.error = np.sqrt(abs(self.slope) / max(self.value, self.negligible_value))

    def switch_to(self, objective: Objective) -> None:
        """Go on with a more exact objective, and with the Hessian and corrections so far."""
        self.objective = objective
        self.value, self.gradient = objective.evaluate(self.x)
        self.newton = self.inverse(self.gradient)
        self.aim()

    def advance(self) -> bool:
        """Step along `direction`. False if no step lowers the objective."""
        found = self.slope < 0 and _search(
            self.objective, self.x, self.value, self.direction, self.slope
        )
        if not found:
            return False
        step, self.value, gradient = found
        newton = self.inverse(gradient)
        self.corrections.add(step, gradient - self.gradient, newton - self.newton)
        self.x, self.gradient, self.newton = self.x + step, gradient, newton
        self.age += 1
        return True


class _Record:
    """The best point so far, by its true value, and the last iteration that made progress."""

    def __init__(self, x: np.ndarray) -> None:
        self.x, self.value, self.error = x, np.inf, np.inf
        self.lowest_value, self.lowest_error, self.last_gain = np.inf, np.inf, 0

    def add(self, iteration: int, at: _Descent, true_value: float) -> None:
        if (
            at.value < tuning.VALUE_PROGRESS * self.lowest_value
            or at.error < tuning.ERROR_PROGRESS * self.lowest_error
        ):
            self.lowest_value = min(at.value, self.lowest_value)
            self.lowest_error, self.last_gain = min(at.error, self.lowest_error), iteration
        slack = _SLACK * max(true_value, at.negligible_value)
        is_as_low = true_value <= self.value + slack
        if true_value < self.value - slack or (is_as_low and at.error <= self.error):
            self.x, self.value, self.error = at.x, true_value, at.error


def minimise(
    objective: Objective,
    x: np.ndarray,
    tol: float,
    max_iter: int,
    report: Report,
    float32: Float32Start | None = None,
    true_value: Callable[[np.ndarray, float], float] = lambda x, value: value,
) -> IterativeSolution:
    """Stops when the squared Newton decrement is `tol`² of the objective, which is positive.

    Past the optimum, the corrections can learn to fit the rounding in a point's carried values.
    `true_value` gives a point's objective without that, and the result is the best point by it.
    """
    descent, best = _Descent(float32.objective if float32 else objective, x), _Record(x)
    for iteration in range(max_iter + 1):
        if descent.needs_refresh(tol):
            descent.refresh()
        descent.aim()
        descent.errors.append(descent.error)
        report_error(report, descent.error, tol)
        deadline = min(max_iter, best.last_gain + tuning.FLOAT32_PATIENCE)
        if float32 and (descent.error <= max(float32.error, tol) or iteration >= deadline):
            descent.switch_to(objective)
            float32, best = None, _Record(descent.x)
        best.add(iteration, descent, true_value(descent.x, descent.value))
        patience = tuning.LATE_PATIENCE if descent.error <= _ACCEPTABLE else tuning.PATIENCE
        if descent.error <= tol or iteration >= min(max_iter, best.last_gain + patience):
            break
        if descent.advance():
            continue
        # No step helps. Try float64 values, then a fresh Hessian, and then give up.
        if float32:
            float32 = float32._replace(error=np.inf)
        elif descent.age:
            descent.is_blocked = True
        else:
            break
    converged = best.error <= tol or (iteration < max_iter and best.error <= _ACCEPTABLE)
    return IterativeSolution(best.x, iteration, bool(converged))
