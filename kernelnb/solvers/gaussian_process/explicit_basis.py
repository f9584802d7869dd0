"""A Gaussian process whose matrix is K = R + ΦΦᵀ, with features Φ that are far too large to add.

Rasmussen and Williams, section 2.7. With R = L Lᵀ, the weights of the features come from the QR
factors of L⁻¹Φ stacked on the identity, in which each feature keeps its own scale.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from kernelnb.exceptions import KernelOverflowError
from kernelnb.linalg import dense
from kernelnb.linalg.inverse import inverse_diagonal
from kernelnb.solvers.gaussian_process import likelihood, posterior
from kernelnb.solvers.gaussian_process.objective import Objective
from kernelnb.solvers.results import PrecisionError

# The least share of a feature that the others must leave unexplained, for rounding not to show.
_LEAST_SHARE = 1e-11
# The step in theta of a central difference of the features.
_STEP = 1e-5


def _solved(triangle: np.ndarray, b: np.ndarray, lower: bool, trans: int = 0) -> np.ndarray:
    return linalg.solve_triangular(triangle, b, trans, lower, check_finite=False)


def through_features(
    features_at: Callable[[np.ndarray], np.ndarray],
    theta: np.ndarray,
    moving: np.ndarray,
    by_features: np.ndarray,
) -> np.ndarray:
    """Σ `by_features` ∘ ∂Φ by theta. A difference gives each feature's ∂Φ to ten digits."""
    slope = np.zeros(len(theta))
    for entry in moving:
        step = _STEP * (np.arange(len(theta)) == entry)
        high, low = features_at(theta + step), features_at(theta - step)
        slope[entry] = np.vdot(by_features, high - low) / (2 * _STEP)
    return slope


class BasisPosterior(posterior.Posterior):
    """The mean is φᵀ `weights` + rᵀ `coefficients`, for a new row's features φ and values r of R.

    `matrix` is R without the `noise`, and becomes `lower`. Raises LinAlgError or PrecisionError.
    What is `explained` is R's alone.
    """

    def __init__(
        self, matrix: np.ndarray, noise: np.ndarray, features: np.ndarray, targets: np.ndarray
    ) -> None:
        self.lower = posterior.clear_upper(posterior.factorise(matrix, noise))
        size, width = features.shape
        stacked = np.vstack([_solved(self.lower, features, True), np.eye(width)])
        basis, self.upper = dense.factorise(np.linalg.qr, stacked)
        pivots, self.basis = np.abs(self.upper.diagonal()), basis[:size]
        if not (pivots > _LEAST_SHARE * np.abs(self.upper).max(axis=0)).all():
            raise PrecisionError
        whitened = _solved(self.lower, targets, True)
        self.weights = _solved(self.upper, explained := self.basis.T @ whitened, False)
        left = whitened - self.basis @ explained
        self.coefficients = _solved(self.lower, left, True, 1)
        volume = np.log(self.lower.diagonal()).sum() + np.log(pivots).sum()
        volume += size / 2 * math.log(2 * math.pi)
        fit = np.square(left).sum() + np.square(self.weights).sum()
        self.value = -fit / 2 - targets.shape[1] * volume

    def unexplained(self, features: np.ndarray, whitened: np.ndarray) -> np.ndarray:
        """Rows u whose products the weights add to the covariance. `whitened` has rows L⁻¹r."""
        return _solved(self.upper, features.T, False, 1).T - whitened @ self.basis

    def inverse_root(self) -> np.ndarray:
        """The B for which K⁻¹ = R⁻¹ - B Bᵀ."""
        return _solved(self.lower, self.basis, True, 1)

    def inverse_diagonal(self) -> np.ndarray:
        return inverse_diagonal(self.lower) - np.square(self.inverse_root()).sum(axis=1)

    def whole_factor(self, features: np.ndarray) -> np.ndarray:
        """K's own Cholesky factor, in time n² for each feature."""
        upper = linalg.lapack.dtpqrt(0, min(32, len(features)), self.lower.T, features.T)[0]
        upper *= np.sign(upper.diagonal())[:, None]
        return np.ascontiguousarray(upper.T)


class BasisLikelihood(Objective):
    """R and Φ are functions of theta, of which only the entries `moving` change Φ."""

    def __init__(
        self,
        covariance_at: Callable[[np.ndarray], likelihood.Covariance],
        features_at: Callable[[np.ndarray], np.ndarray],
        moving: np.ndarray,
        targets: np.ndarray,
        noise: np.ndarray,
        matched: Callable[[], np.ndarray],
    ) -> None:
        self._covariance_at, self._features_at, self._moving = covariance_at, features_at, moving
        self._targets, self._noise, self._matched = targets, noise, matched

    def value(self, theta: np.ndarray) -> float:
        try:
            self._theta, self._covariance = theta, self._covariance_at(theta)
            matrix, features = self._covariance.matrix(), self._features_at(theta)
            self._posterior = BasisPosterior(matrix, self._noise, features, self._targets)
        except (np.linalg.LinAlgError, KernelOverflowError, PrecisionError):
            return -np.inf
        return self._posterior.value if math.isfinite(self._posterior.value) else -np.inf

    def gradient(self) -> np.ndarray:
        """That of Φ is Σ (α wᵀ - K⁻¹Φ) ∘ ∂Φ."""
        found, outputs = self._posterior, self._targets.shape[1]
        root, a = found.inverse_root(), found.coefficients
        by_features = a @ found.weights.T - outputs * _solved(found.upper, root.T, False).T
        likelihood.invert_and_subtract(found.lower, np.hstack([a / math.sqrt(outputs), root]))
        try:
            slope = -outputs / 2 * self._covariance.contract(found.lower)
            slope += through_features(self._features_at, self._theta, self._moving, by_features)
        except KernelOverflowError:
            return np.array(np.nan)
        return slope

    def matched_start(self) -> np.ndarray:
        return self._matched()
