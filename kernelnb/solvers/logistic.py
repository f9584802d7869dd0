"""Logistic regression: minimise Σ wᵢ loss(yᵢ, f(xᵢ) + b) + ‖f‖² / 2C, exactly or on landmarks."""

import math

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.gram import Gram
from kernelnb.engine.memory import memory_limit
from kernelnb.solvers import dense, triangular
from kernelnb.solvers.conjugate import Operator
from kernelnb.solvers.hessians import InverseHessian, class_moments, leading_rank
from kernelnb.solvers.keeping import for_reuse
from kernelnb.solvers.landmark_problem import LandmarkProblem
from kernelnb.solvers.log_loss import LogLoss
from kernelnb.solvers.lowrank import PivotedCholesky
from kernelnb.solvers.operators import FLOPS_PER_READ, select
from kernelnb.solvers.quasi_newton import Rough, minimise
from kernelnb.solvers.ridge import Fit, Settings
from kernelnb.solvers.symmetric import SymmetricProduct

# Rows of the Hessian's sketch for each landmark.
_SKETCH_ROWS = 3
# If a pass spends less on kernel values, float32 saves too little.
_MANY_CYCLES = 2e7
# From this rank on, the first Newton steps are taken on a third of the landmarks. With two classes
# the Hessian is more of the work, and half this rank is enough.
_COARSE_FROM, _COARSE_TOL = 800, 0.4


def _first_intercepts(totals: np.ndarray, fit_intercept: bool) -> np.ndarray:
    """The best intercepts for f = 0, given each class's weight."""
    logs = np.log(totals) * fit_intercept
    return np.diff(logs) if len(logs) == 2 else logs - logs.mean()


class _Exact:
    """A point stacks f's values on the rows, the intercepts, and f's coefficients.

    A gradient is an expansion on the rows too, so it pairs with a point's values: the method runs
    in the RKHS, and only a Newton step needs a product with K. That step is exact on the span of
    some pivots, and follows the gradient outside it.
    """

    def __init__(
        self,
        gram: Gram,
        y: np.ndarray,
        weights: np.ndarray,
        penalty: float,
        outputs: int,
        fit_intercept: bool,
    ) -> None:
        self.y, self.weights, self.penalty, self.fit_intercept = y, weights, penalty, fit_intercept
        self.size, self.product, self.loss = len(y), SymmetricProduct(gram), LogLoss()
        flops = self.product.flops(outputs)
        # A refresh may cost a few products; small problems get the whole Hessian.
        rank = max(256, min(math.sqrt(3 * flops / self.size), memory_limit() / (32 * self.size)))
        self.cholesky = PivotedCholesky(gram, np.random.default_rng(0), weights).extend(int(rank))
        self.root, rank = self.cholesky.root, self.cholesky.rank
        flops += 2 * FLOPS_PER_READ * self.size * rank
        self.refresh_cost = max(1.0, 2 * self.size * rank**2 / flops)
        self.leading = leading_rank(rank, outputs, flops)

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        values, intercepts, coefficients = x[: self.size], x[self.size], x[self.size + 1 :]
        loss, slopes = self.loss.gradient(values + intercepts, self.y, self.weights)
        gradient = [slopes + self.penalty * coefficients, slopes.sum(axis=0) * self.fit_intercept]
        return loss + self.penalty * abs(np.vdot(values, coefficients)) / 2, np.vstack(gradient)

    def inverse_hessian(self, x: np.ndarray) -> Operator:
        factor, pivots, residual = (
            self.cholesky.factor,
            self.cholesky.pivots,
            self.cholesky.residual,
        )
        curvatures = self.loss.class_curvatures(x[: self.size] + x[self.size], self.weights)
        curvature, by_class = curvatures.mean(axis=1), None
        hessian = np.zeros((len(pivots) + 1, len(pivots) + 1))
        dense.add_gram(hessian[:-1, :-1], factor, curvature)
        hessian[-1] = np.append(curvature @ factor, curvature.sum())
        if x.shape[1] > 1 and x[self.size + 1 :].any():
            by_class = class_moments(factor[:, : self.leading], curvatures)
        inverse = InverseHessian(hessian, by_class, self.fit_intercept, self.penalty)
        unexplained = curvature * residual
        typical = unexplained @ unexplained / (unexplained.sum() or 1.0)
        # A longer step would leave coefficients so large that their rounding swamps the objective.
        floor = 1e-8 * hessian.diagonal()[:-1].sum()
        outside = 1 / (self.penalty + typical + floor) if residual.any() else 0.0

        def newton_step(gradient: np.ndarray) -> np.ndarray:
            inside = dense.transposed_product(factor, gradient[:-1])
            step = inverse(np.vstack([inside, gradient[-1]]))
            on_pivots, coefficients = step[:-1] - outside * inside, outside * gradient[:-1]
            triangular.solve_lower(self.root, on_pivots, transposed=True)
            coefficients[pivots] += on_pivots
            return np.vstack([self.product(coefficients), step[-1], coefficients])

        return newton_step


def solve_logistic(
    gram: Gram,
    y: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    fit_intercept: bool,
    settings: Settings,
) -> Fit:
    """The exact model, for the penalty 1/C. Every class has rows of positive weight."""
    rows = np.flatnonzero(weights)
    gram, y, size = for_reuse(select(gram, rows)), y[rows], len(rows)
    intercepts = _first_intercepts(np.bincount(y, weights[rows]), fit_intercept)
    x = np.zeros((2 * size + 1, len(intercepts)))
    x[size] = intercepts
    with threads.serial_blas():
        objective = _Exact(gram, y, weights[rows], penalty, len(intercepts), fit_intercept)
        x, iterations, converged = minimise(
            objective, x, settings.tol, settings.max_iter, settings.report
        )
    coefficients = np.zeros((len(weights), len(intercepts)))
    coefficients[rows] = x[size + 1 :]
    return Fit(coefficients, x[size], iterations, converged, objective.cholesky.is_definite)


class _OnLandmarks:
    def __init__(self, problem: LandmarkProblem, penalty: float) -> None:
        self.problem, self.penalty, self.loss = problem, penalty, LogLoss()
        self.whiten = bool(problem.noise > 0.4 * penalty)
        self.merged = max(1, min(round(problem.rows.size / (_SKETCH_ROWS * problem.rank)), 64))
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
    problem: LandmarkProblem, class_totals: np.ndarray, penalty: float, settings: Settings
) -> Fit:
    """The model on landmarks, for the penalty 1/C and the given weight of each class."""
    intercepts = _first_intercepts(class_totals, problem.fit_intercept)
    x = np.vstack([np.zeros((problem.rank, len(intercepts))), intercepts])
    is_start = settings.tol >= _COARSE_TOL
    if problem.rank * (1 if is_start or len(intercepts) > 1 else 2) >= _COARSE_FROM:
        coarse, loose = problem.on_first(problem.rank // 3), settings._replace(tol=_COARSE_TOL)
        start = solve_landmark_logistic(coarse, class_totals, penalty, loose)
        x[: coarse.rank], x[-1] = start.coefficients, start.intercepts
    objective = _OnLandmarks(problem, penalty)
    rough = None if is_start else objective.rough  # a start may stay in float32
    x, iterations, converged = minimise(
        objective, x, settings.tol, settings.max_iter, settings.report, rough
    )
    return Fit(x[:-1], x[-1], iterations, converged)
