"""Laplace's approximation on the whole kernel matrix, in the memory of two."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelnb.engine import threads
from kernelnb.exceptions import KernelOverflowError
from kernelnb.linalg import dense, panels
from kernelnb.linalg.inverse import invert_in_place
from kernelnb.solvers.gaussian_process import laplace, posterior, tuning
from kernelnb.solvers.gaussian_process.inducing import EPSILON
from kernelnb.solvers.gaussian_process.likelihood import Family, thinned

# A factorisation costs as much as one solve for every so many rows. With no factor yet, a solve is
# only a product.
_ROWS_PER_SOLVE, _ROWS_PER_PRODUCT = 128, 40
# Steps without a factor are worth trying if the mean row of K adds up to less than this.
_MILD = 200


class MatrixPrior:
    """The factor is that of K + W⁻¹, as in regression with the noise W⁻¹. It goes in `room`."""

    def __init__(self, matrix: np.ndarray, room: np.ndarray | None = None) -> None:
        self.matrix, self.lower = matrix, np.empty_like(matrix) if room is None else room
        self.curvature: np.ndarray | None = None

    @property
    def patience(self) -> int:
        return len(self.matrix) // (
            _ROWS_PER_PRODUCT if self.curvature is None else _ROWS_PER_SOLVE
        )

    @property
    def starts_ready(self) -> bool:
        rows = self.matrix[:: 1 + len(self.matrix) // 32]
        return len(self.matrix) > 2 * _ROWS_PER_SOLVE and np.abs(rows).sum() < _MILD * len(rows)

    def factorise(self, curvature: np.ndarray) -> float:
        def copy(part: slice) -> None:
            self.lower[part, : part.stop] = self.matrix[part, : part.stop]

        threads.run(copy, dense.bands_of(len(curvature))[::-1])
        self.curvature = curvature
        posterior.factorise(self.lower, 1 / curvature)
        return float(np.log(np.square(self.lower.diagonal()) * curvature).sum())

    def solve(self, b: np.ndarray) -> np.ndarray:
        if self.curvature is not None:
            b = posterior.solve(self.lower, (b / self.curvature)[:, None])[:, 0]
        return np.array([b, dense.product(self.matrix, b)])

    def predictor(self, mode: laplace.Mode) -> tuple[np.ndarray, np.ndarray]:
        laplace.check_rounding(mode, self.matrix.diagonal(), EPSILON)
        return posterior.clear_upper(self.lower), mode.coefficients


class MatrixEvidence(laplace.Evidence):
    """Of the `rows` of a family, or of all."""

    def __init__(
        self,
        family: Family,
        parameters: int,
        signs: np.ndarray,
        latent: np.ndarray | None,
        max_iter: int,
        matched: Callable[[], np.ndarray | None] = lambda: None,
        rows: np.ndarray | None = None,
    ) -> None:
        super().__init__(signs, latent, max_iter)
        self._family, self._parameters, self._rows = family, parameters, rows
        self._matched, self.is_cheap = matched, len(signs) < tuning.FEWEST_ROWS_TO_THIN
        self._covariance_at = family(rows)
        self._room: tuple[Any, Any] = None, None
        if parameters <= tuning.MOST_NEWTON_COLUMNS:
            self.tolerance = tuning.negligible_gain(len(signs))

    def _prior_at(self, theta: np.ndarray) -> MatrixPrior:
        self._covariance = self._covariance_at(theta)
        prior = MatrixPrior(self._covariance.matrix(self._room[0]), self._room[1])
        self._room = prior.matrix, prior.lower
        return prior

    def _gradient(self) -> np.ndarray:
        mode, inverse = self._mode, self._room[1]
        a, curvature = mode.coefficients, laplace.curvature_at(mode.latent)
        invert_in_place(inverse)
        pull = laplace.pull_on_mode(mode, 1 - inverse.diagonal() / curvature)
        sides = self._sides = np.array([a, a / 2 + dense.product(inverse, pull / curvature)])

        def subtract(part: slice) -> None:
            panels.add_product(inverse[part], sides.T[part], sides[[1, 0]], -1.0)

        threads.run(subtract, dense.bands_of(len(a)))
        return -self._covariance.contract(inverse) / 2

    @threads.serial_blas()
    def information(self) -> np.ndarray:
        """The average information of the regression that the mode solves."""
        try:
            products = self._covariance.products(self._mode.coefficients[:, None])[:, 0]
        except KernelOverflowError:
            return np.zeros((self._parameters, self._parameters))
        # The matrix now holds the inverse less the outer products of the two sides.
        result = products.T @ dense.product(self._room[1], products)
        result += 2 * np.outer(*(self._sides @ products))
        return (result + result.T) / 4

    def matched_start(self) -> np.ndarray | None:
        return self._matched()

    def cheaper(self) -> MatrixEvidence | None:
        if self.tolerance is None or (chosen := thinned(len(self._signs))) is None:
            return None
        rows = chosen if self._rows is None else self._rows[chosen]
        signs = self._signs[chosen]
        return MatrixEvidence(
            self._family, self._parameters, signs, None, self._max_iter, self._matched, rows
        )
