"""QR for a matrix whose rows differ in size by many orders of magnitude.

With sorted rows and pivoted columns, Householder's method disturbs each row only in its own last
digits (Powell and Reid, 1969; Cox and Higham, 1998).
"""

import functools

import numpy as np
from scipy.linalg import blas, lapack

from kernelnb.linalg import dense


def _workspace(columns: int) -> int:
    """Enough for LAPACK's blocked algorithms, whose blocks have at most 64 columns."""
    return 66 * (columns + 65)


class GradedQR:
    """matrix = Q [R; 0], where Q is square. The columns `pivots` of R are the upper `triangle`."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
        qr = functools.partial(lapack.dgeqp3, lwork=_workspace(matrix.shape[1]), overwrite_a=True)
        packed, pivots, self.tau, _, _ = dense.factorise(qr, matrix[self.order])
        self.pivots, self.reflectors = pivots - 1, packed[:, : len(self.tau)]
        self.triangle = np.asfortranarray(np.triu(packed[: len(self.tau)]))

    @property
    def factor(self) -> np.ndarray:
        """R."""
        return self.triangle[:, np.argsort(self.pivots)]

    def basis(self, count: int) -> np.ndarray:
        """The first `count` columns of Q, for no more than R has rows."""
        form = functools.partial(lapack.dorgqr, tau=self.tau[:count], lwork=_workspace(count))
        return dense.factorise(form, self.reflectors[:, :count])[0][np.argsort(self.order)]

    def _apply(self, transposed: str, b: np.ndarray) -> np.ndarray:
        if not b.size:
            return b
        columns = b.reshape(len(b), -1)
        room = 1 if b.ndim == 1 else _workspace(b.shape[1])  # blocks do not pay for one vector
        result = lapack.dormqr("L", transposed, self.reflectors, self.tau, columns, room)[0]
        return result.reshape(b.shape)

    def rotate(self, b: np.ndarray) -> np.ndarray:
        """Qᵀ b, for a vector or a matrix."""
        return self._apply("T", b[self.order])

    def rotate_back(self, vector: np.ndarray) -> np.ndarray:
        """Q vector, where missing entries are 0."""
        result = np.zeros(len(self.order))
        result[: len(vector)] = vector
        result[self.order] = self._apply("N", result)
        return result

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """R⁻¹ vector, if R is square."""
        return blas.dtrsv(self.triangle, vector)[np.argsort(self.pivots)]

    def solve_transposed(self, vector: np.ndarray) -> np.ndarray:
        """R⁻ᵀ vector."""
        return blas.dtrsv(self.triangle, vector[self.pivots], trans=1)
