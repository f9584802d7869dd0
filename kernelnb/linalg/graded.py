"""QR for a tall matrix whose rows differ in size by many orders of magnitude.

With sorted rows and pivoted columns, Householder's method disturbs each row only in its own last
digits (Cox and Higham, 1998).
"""

import functools

import numpy as np
from scipy.linalg import blas, lapack

from kernelnb.linalg import dense


class GradedQR:
    """matrix = Q [R; 0], where Q is square and R a triangle with permuted columns."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.order, width = np.argsort(-np.abs(matrix).max(axis=1)), matrix.shape[1]
        factorise = functools.partial(lapack.dgeqp3, lwork=66 * (width + 1), overwrite_a=True)
        self.packed, pivots, self.tau, _, _ = dense.interruptible(factorise, matrix[self.order])
        self.pivots, self.triangle = pivots - 1, np.asfortranarray(np.triu(self.packed[:width]))

    @property
    def factor(self) -> np.ndarray:
        """R."""
        return self.triangle[:, np.argsort(self.pivots)]

    def _apply(self, transposed: str, vector: np.ndarray) -> np.ndarray:
        return lapack.dormqr("L", transposed, self.packed, self.tau, vector[:, None], 1)[0][:, 0]

    def rotate(self, vector: np.ndarray) -> np.ndarray:
        """Qᵀ vector."""
        return self._apply("T", vector[self.order])

    def rotate_back(self, vector: np.ndarray) -> np.ndarray:
        """Q vector, where missing entries are 0."""
        result = np.zeros(len(self.order))
        result[: len(vector)] = vector
        result[self.order] = self._apply("N", result)
        return result

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """R⁻¹ vector."""
        return blas.dtrsv(self.triangle, vector)[np.argsort(self.pivots)]

    def solve_transposed(self, vector: np.ndarray) -> np.ndarray:
        """R⁻ᵀ vector."""
        return blas.dtrsv(self.triangle, vector[self.pivots], trans=1)
