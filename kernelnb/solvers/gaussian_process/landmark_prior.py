"""Laplace's approximation on landmarks, for the prior Q + D.

The diagonal D restores each row's own variance, white noise included: the fully independent
training conditional. So the prior is K itself once the landmarks span the rows.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernelnb.linalg import blas, panels
from kernelnb.solvers.gaussian_process import inducing, laplace
from kernelnb.solvers.gaussian_process.inducing import Block, Family, Rows, sandwiched, solved

# A factorisation costs as much as one solve for every so many landmarks.
_LANDMARKS_PER_SOLVE = 128


class LandmarkPrior:
    """The rows are in this process, which holds a few numbers for each."""

    starts_ready = False

    def __init__(self, rows: Rows) -> None:
        self.rows, self.lower = rows, inducing.landmark_factor(rows)
        self.patience = len(self.lower) // _LANDMARKS_PER_SOLVE
        self.independent = np.empty(int(rows.size))  # D

    def factorise(self, curvature: np.ndarray) -> float:
        def moments_of(block: Block) -> np.ndarray:
            values, (signal, noise) = inducing.features(block, self.lower), block.variances()
            left = np.maximum(signal - inducing.explained(block, values), 0) + noise
            self.independent[block.rows], own = left, curvature[block.rows]
            values *= np.sqrt(own / (1 + own * left))[:, None]
            blas.add_square(moments := np.zeros_like(self.lower), values.T)
            return moments

        self.curvature, self.moments = curvature, inducing.full(self.rows.total(moments_of))
        self.inner = inducing.precision_factor(self.moments)
        self.damping = 1 / (1 + curvature * self.independent)
        return float(2 * np.log(self.inner.diagonal()).sum() - np.log(self.damping).sum())

    def _project(self, b: np.ndarray) -> np.ndarray:
        """Vᵀ b."""
        return solved(self.lower, self.rows.total(lambda block: b[block.rows] @ block.values()))

    def _weights(self, b: np.ndarray) -> np.ndarray:
        """Vᵀ a for the a of `solve`, without the cancellation of that sum."""
        half = solved(self.inner, self._project(self.damping * b))
        return solved(self.inner, half, transposed=True)

    def solve(self, b: np.ndarray) -> np.ndarray:
        coefficients, latent = solved(self.lower, self._weights(b), True), self.independent * b
        latent += self.rows.each(lambda block: block.values() @ coefficients)
        latent *= self.damping
        return np.array([b - self.curvature * latent, latent])

    def _mode_weights(self, mode: laplace.Mode) -> np.ndarray:
        return self._weights(mode.coefficients + self.curvature * mode.latent)

    def predictor(self, mode: laplace.Mode) -> tuple[np.ndarray, np.ndarray]:
        variances = self.rows.each(lambda block: np.add(*block.variances()))
        laplace.check_rounding(mode, variances, inducing.jitter(len(self.lower)))
        coefficients = solved(self.lower, self._mode_weights(mode), transposed=True)
        if self.rows.explicit:  # no one factor holds such a posterior, so this is that of I + S
            return self.inner, coefficients
        return inducing.equivalent_factor(self.lower, self.moments), coefficients

    def gradient(self, mode: laplace.Mode) -> np.ndarray:
        """The diagonal of the derivative by the prior goes to k(x, x), and the rest to Q."""
        rank, a, damped = len(self.lower), mode.coefficients, self.curvature * self.damping
        spread = self.rows.each(
            lambda block: inducing.spreads(inducing.features(block, self.lower), self.inner)
        )
        leverages = damped * (self.independent + self.damping * spread)
        u = self.solve(pull := laplace.pull_on_mode(mode, leverages))[0]
        diagonal = a * (a / 2 + u) - damped * (1 - damped * spread) / 2
        weights = self._mode_weights(mode)
        outer = np.array([weights + self._weights(pull), weights])
        covariance = sandwiched(self.inner, np.eye(rank), transposed=True)

        def of_block(block: Block) -> np.ndarray:
            values, rows = inducing.features(block, self.lower), block.rows
            slopes = values @ covariance
            slopes *= -damped[rows, None]
            slopes[:, block.explicit :] -= 2 * diagonal[rows, None] * values[:, block.explicit :]
            panels.add_product(slopes, np.column_stack([a[rows], u[rows]]), outer)
            moments = values.T @ slopes
            blas.solve_lower(self.lower, slopes.T, transposed=True)
            return np.append(moments, block.gradient(slopes, diagonal[rows], diagonal[rows]))

        moments, own = np.split(self.rows.total(of_block), [rank**2])
        moments = moments.reshape(rank, rank)
        by_landmarks = sandwiched(self.lower, (moments + moments.T) / -4, transposed=True)
        return own + self.rows.landmark_gradient(by_landmarks)


class LandmarkEvidence(laplace.Evidence):
    def __init__(
        self,
        family: Family,
        signs: np.ndarray,
        latent: np.ndarray | None,
        max_iter: int,
        matched: Callable[[], np.ndarray | None] = lambda: None,
    ) -> None:
        super().__init__(signs, latent, max_iter)
        self._family, self._matched = family, matched

    def _prior_at(self, theta: np.ndarray) -> LandmarkPrior:
        self._prior = LandmarkPrior(self._family(theta))
        return self._prior

    def _gradient(self) -> np.ndarray:
        return self._prior.gradient(self._mode)

    def matched_start(self) -> np.ndarray | None:
        return self._matched()
