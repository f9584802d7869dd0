"""Ridge regression on landmarks."""

from __future__ import annotations

import contextlib

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg.cg import IterativeSolution, conjugate_gradients
from kernelnb.solvers.landmarks import tuning
from kernelnb.solvers.landmarks.problem import LandmarkProblem
from kernelnb.solvers.results import Fit, PrecisionError, Settings


class _Squares:
    """½ Σ w (score - y + shift)², or with no shift ½ Σ w score²."""

    def __init__(self, shift: np.ndarray | None = None) -> None:
        self.shift = shift

    def gradient(
        self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        errors = scores if self.shift is None else scores - (y - self.shift)
        slopes = weights[:, None] * errors
        return float(np.vdot(slopes, errors)) / 2, slopes

    def curvature(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights


def _iterate(
    problem: LandmarkProblem,
    hessian: np.ndarray,
    whitened: bool,
    alpha: float,
    b: np.ndarray,
    settings: Settings,
) -> IterativeSolution | None:
    """None if the iteration breaks down."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return conjugate_gradients(
            lambda v: problem.evaluate(_Squares(), v, alpha)[1],
            problem.inverse(hessian, whitened, alpha),
            b,
            settings.tol,
            settings.max_iter,
            settings.report,
        )
    return None


def _rows_to_merge(problem: LandmarkProblem, whiten: bool, tol: float) -> int:
    """How many rows to add up in each row of the Hessian's sketch, for the least total work.

    A sketch of s rows leaves √(m/s) of the error after a pass: fewer rows, more passes.
    """
    size, rank = problem.rows.size, problem.rank
    most = min(size // (tuning.RIDGE_SKETCH_ROWS_PER_LANDMARK * rank), tuning.MOST_MERGED)
    merged = np.arange(2, most + 1)
    passes = 2 * np.log(tol) / np.log(rank * merged / size)
    exact = rank * (2 if whiten else 1)
    flops = exact / merged + passes * problem.flops_per_value
    return int(merged[flops.argmin()]) if len(flops) and flops.min() < exact else 1


@threads.serial_blas()
def solve_landmark_ridge(
    problem: LandmarkProblem, means: np.ndarray, alphas: np.ndarray, settings: Settings
) -> Fit:
    """Conjugate gradients on the normal equations. `means` are y's, or 0 with no intercept."""
    x = np.zeros((problem.rank + 1, len(means)))
    whiten = bool(problem.noise > tuning.RIDGE_WHITENING_NOISE * alphas.min())
    merged = _rows_to_merge(problem, whiten, settings.tol)
    hessian = problem.hessian(_Squares(), x[:, :0], whiten, merged)
    b = -problem.evaluate(_Squares(means), x, 0.0)[1]
    sizes = np.abs(b).max(axis=0) + np.finfo(float).tiny
    iterations, converged = 0, True
    for alpha in np.unique(alphas):
        outputs = np.flatnonzero(alphas == alpha)
        right, penalty = b[:, outputs] / sizes[outputs], alpha
        while not (solution := _iterate(problem, hessian, whiten, penalty, right, settings)):
            if problem.is_swamped:
                raise PrecisionError
            # The equations are singular to rounding, and only a larger penalty can mend that.
            converged = converged and not penalty
            penalty = max(100 * penalty, problem.least_penalty)
            if not penalty < 1e20 * problem.least_penalty:
                raise ValueError("Products of kernel values overflow on this data. Scale the data.")
        x[:, outputs] = solution.x * sizes[outputs]
        iterations += solution.iterations
        converged &= solution.converged
    return Fit(x[:-1], x[-1] + means, iterations, converged)
