"""Logistic regression on landmarks."""

import math

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg.cg import Operator
from kernelnb.solvers.landmarks.problem import LandmarkProblem
from kernelnb.solvers.logistic.log_loss import LogLoss, first_intercepts
from kernelnb.solvers.logistic.quasi_newton import Rough, minimise
from kernelnb.solvers.results import Fit, Settings

# Rows of the Hessian's sketch for each landmark.
_SKETCH_ROWS_PER_LANDMARK = 3
# If a pass spends less on kernel values, float32 saves too little.
_MANY_CYCLES = 2e7
# From this rank on, the first Newton steps are taken on a third of the landmarks. With two classes
# the Hessian is more of the work, so that pays sooner.
_COARSE_FROM, _BINARY_COARSE_FROM, _COARSE_TOL = 800, 400, 0.4


class _OnLandmarks:
    def __init__(self, problem: LandmarkProblem, penalty: float) -> None:
        self.problem, self.penalty, self.loss = problem, penalty, LogLoss()
        self.whiten = bool(problem.noise > 0.4 * penalty)
        self.merged = max(
            1, min(round(problem.rows.size / (_SKETCH_ROWS_PER_LANDMARK * problem.rank)), 64)
        )
        # float32 values err by some 20 times the root of float64's epsilon, on which `noise` rests.
        floor = 20 * math.sqrt(problem.noise / (problem.weight * penalty))
        problem.is_rough = (
            floor < 0.03 and problem.rows.size * problem.rank * problem.cost > _MANY_CYCLES
        )
        flops = problem.rank * (2 if self.whiten else 1) / self.merged
        self.refresh_cost = 1 + flops / problem.flops_per_value * (2 if problem.is_rough else 1)
        self.rough = Rough(max(floor / 4, 1e-4), self._sharpen) if problem.is_rough else None

    def _sharpen(self) -> None:
        self.problem.is_rough = False

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        return self.problem.evaluate(self.loss, x, self.penalty)

    def inverse_hessian(self, x: np.ndarray) -> Operator:
        hessian = self.problem.hessian(self.loss, x, self.whiten, self.merged)
        by_class = None
        if x.shape[1] > 1 and x[:-1].any():
            by_class = self.problem.class_hessians(self.loss.class_curvatures, x, self.whiten)
        return self.problem.inverse(hessian, self.whiten, self.penalty, by_class)


@threads.serial_blas()
def solve_landmark_logistic(
    problem: LandmarkProblem,
    class_totals: np.ndarray,
    penalty: float,
    settings: Settings,
    is_start: bool = False,
) -> Fit:
    """The model on landmarks, for the penalty 1/C and the given weight of each class.

    A fit that `is_start` only gives a finer one its first point.
    """
    intercepts = first_intercepts(class_totals, problem.fit_intercept)
    x = np.vstack([np.zeros((problem.rank, len(intercepts))), intercepts])
    is_binary = len(intercepts) == 1
    if problem.rank >= (_BINARY_COARSE_FROM if is_binary and not is_start else _COARSE_FROM):
        coarse, loose = problem.on_first(problem.rank // 3), settings._replace(tol=_COARSE_TOL)
        start = solve_landmark_logistic(coarse, class_totals, penalty, loose, is_start=True)
        x[: coarse.rank], x[-1] = start.coefficients, start.intercepts
    objective = _OnLandmarks(problem, penalty)
    rough = None if is_start else objective.rough  # a start may stay in float32
    x, iterations, converged = minimise(
        objective, x, settings.tol, settings.max_iter, settings.report, rough
    )
    return Fit(x[:-1], x[-1], iterations, converged)
