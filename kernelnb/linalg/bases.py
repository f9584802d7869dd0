"""An orthonormal basis for rows of explicit features whose scales differ widely.

Their kernel matrix squares that range, and rounds the small features away. Householder QR with
sorted features and pivoted rows does not (Cox and Higham, 1998).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from kernelnb.linalg import dense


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
    scaled /= np.nanmedian(np.where(scaled != 0, np.abs(scaled), np.nan), axis=0)
    scaled /= np.maximum(np.abs(scaled).max(axis=1, keepdims=True), np.finfo(float).tiny)
    return int(dense.interruptible(np.linalg.matrix_rank, scaled))


def pivoted_basis(features: np.ndarray, count: int, rank: int) -> Basis:
    """From the `count` rows that add most to the span, of which `rank` are independent."""
    order = np.argsort(-np.abs(features).max(axis=0), kind="stable")
    q, r, pivots = dense.interruptible(
        lambda: linalg.qr(features.T[order], mode="economic", pivoting=True)
    )
    vectors, coefficients = np.zeros((len(order), count)), np.zeros((count, count))
    vectors[order, : min(count, q.shape[1])] = q[:, :count]
    rank = int(np.count_nonzero(r.diagonal()[: min(rank, count)]))
    coefficients[:rank, :rank] = linalg.solve_triangular(r[:rank, :rank], np.eye(rank)).T
    return Basis(pivots[:count], vectors, coefficients)
