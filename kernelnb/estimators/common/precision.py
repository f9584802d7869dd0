"""Noticing that rounding has hidden a fit's answer.

A kernel value of 1e18 is known only to about 100. Whatever the other columns add to it is lost,
and no solver that starts from such values can recover it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.symbols import Dot
from kernelnb.estimators.common.targets import or_ones
from kernelnb.kernels.base import Kernel
from kernelnb.solvers.logistic.log_loss import LogLoss
from kernelnb.solvers.results import Fit, PrecisionError

_EPSILON = float(np.finfo(np.float64).eps)
# Rounding errors below this share of the penalty, or of an eigenvalue, change nothing that matters.
HARMLESS = 1e-6
# Under smaller kernel values, a penalty that rounding hides asks for interpolation, and gets it.
_LARGE_VALUE = 1e6
# With no better route, a fit is refused only if rounding moves its values by more than this share.
TOLERABLE = 1e-2


def rounding(diagonal: np.ndarray, weights: np.ndarray) -> float:
    """A bound on how far rounding moves the eigenvalues of a weighted kernel matrix."""
    return _EPSILON * float(weights @ np.abs(diagonal))


def is_large(diagonal: np.ndarray) -> bool:
    return bool(np.abs(diagonal).max() > _LARGE_VALUE)


def is_ill_conditioned(lower: np.ndarray, rank: int) -> bool:
    """Whether a pivoted Cholesky factor ran into rounding before it reached this rank."""
    largest = np.einsum("ij,ij->i", lower, lower).max()
    return len(lower) < rank or _EPSILON * largest > HARMLESS * lower.diagonal().min() ** 2


def _is_in_doubt(diagonal: np.ndarray, weights: Any, penalty: float, tolerance: float) -> bool:
    return is_large(diagonal) and rounding(diagonal, weights) > tolerance / 10 * penalty


def _noise(diagonal: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The rounding in Σ aᵢ k(x, xᵢ) on a typical row.

    Pass the coefficients that the optimality conditions imply: a solver that has lost part of the
    answer returns smaller ones.
    """
    diagonal = np.abs(diagonal)
    with np.errstate(over="ignore"):
        return _EPSILON * np.sqrt(np.median(diagonal) * (diagonal @ np.square(coefficients)))


def require(condition: Any) -> None:
    if not np.all(condition):
        raise PrecisionError


def check_ridge(
    gram: Gram, y: np.ndarray, weights: Any, alphas: Any, fit: Fit, tolerance: float
) -> None:
    """Raise if a fit on large kernel values errs by more than a share of the targets' spread."""
    diagonal, weights = gram.diag(), or_ones(weights, len(y))
    if not np.min(alphas) or not _is_in_doubt(diagonal, weights, np.min(alphas), tolerance):
        return
    residuals = y - gram.matvec(fit.coefficients) - fit.intercepts
    origin = np.average(y, 0, weights) * (fit.intercepts != 0)
    allowed = tolerance * np.sqrt(np.average(np.square(y - origin), 0, weights))
    require(_noise(diagonal, weights[:, None] * residuals / alphas) <= allowed)
    rows = np.flatnonzero(weights)
    missed = residuals[rows] - alphas * fit.coefficients[rows] / weights[rows, None]
    require(np.sqrt(np.average(np.square(missed), 0, weights[rows])) <= allowed)


def check_logistic(
    gram: Gram, y: np.ndarray, weights: Any, penalty: float, fit: Fit, tolerance: float
) -> None:
    """Raise if rounding in large kernel values moves the optimum's log-odds by more than that."""
    if _is_in_doubt(diagonal := gram.diag(), weights, penalty, tolerance):
        scores = gram.matvec(fit.coefficients) + fit.intercepts
        slopes = LogLoss().gradient(scores, y, weights)[1]
        require(fit.converged and (_noise(diagonal, slopes / penalty) <= tolerance).all())


def check_landmarks(lower: np.ndarray, rank: int, penalty_per_row: float) -> None:
    """Raise if landmarks with this Cholesky factor missed what the penalty would let through."""
    diagonal = np.einsum("ij,ij->i", lower, lower)
    typical = np.median(diagonal, keepdims=True)
    # The rounding in a huge landmark's product with an ordinary one.
    require(_EPSILON * np.sqrt(diagonal.max()) <= TOLERABLE * np.sqrt(typical))
    is_hidden = _EPSILON * typical[0] > TOLERABLE * (penalty_per_row or 1.0)
    if is_hidden and _EPSILON * typical[0] > HARMLESS and is_ill_conditioned(lower, rank):
        raise PrecisionError


def check_components(
    kernel: Kernel, diagonal: np.ndarray, eigenvalues: np.ndarray, floor: float
) -> None:
    """Raise if huge dot products, rather than a low rank, may be why an eigenvalue is near 0."""
    if _EPSILON * np.abs(diagonal).max() < HARMLESS:
        return
    if kernel.trace().expression.has(Dot):
        require(floor <= TOLERABLE * eigenvalues)
