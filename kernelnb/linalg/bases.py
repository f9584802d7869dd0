"""An orthonormal basis for rows of explicit features whose scales differ widely.

Their kernel matrix squares that range, and rounds the small features away. A `GradedQR` does not.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from kernelnb.linalg import dense
from kernelnb.linalg.graded import GradedQR
from kernelnb.linalg.scales import median_sizes


class Basis(NamedTuple):
    """`vectors` has a column for each pivot, and any beyond the number of features are 0. Vector i
    is Σⱼ `coefficients[i, j]` x (features of `pivots[j]`), as far as the rows span it."""

    pivots: np.ndarray
    vectors: np.ndarray
    coefficients: np.ndarray


def scaled_rank(features: np.ndarray) -> int:
    """The numerical rank, with each feature and then each row on its own scale."""
    scaled = features[:, features.any(axis=0)]
    if not scaled.size:
        return 0
    scaled /= median_sizes(scaled)
    scaled /= np.maximum(np.abs(scaled).max(axis=1, keepdims=True), np.finfo(float).tiny)
    return int(dense.interruptible(np.linalg.matrix_rank, scaled))


def pivoted_basis(features: np.ndarray, count: int, rank: int) -> Basis:
    """From the `count` rows that add most to the span, of which `rank` are independent."""
    qr, width = GradedQR(features.T), features.shape[1]
    r, spanned = qr.triangle, min(count, len(qr.triangle))
    vectors, coefficients = np.zeros((width, count)), np.zeros((count, count))
    vectors[:, :spanned] = qr.basis(spanned)
    rank = int(np.count_nonzero(r.diagonal()[: min(rank, count)]))
    coefficients[:rank, :rank] = linalg.solve_triangular(r[:rank, :rank], np.eye(rank)).T
    return Basis(qr.pivots[:count], vectors, coefficients)
