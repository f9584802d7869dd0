"""A process seen through its values at landmarks, which the literature calls inducing points.

With L Lᵀ their noise-free matrix, a row has the features v = L⁻¹ k(x). Of its prior variance they
explain ‖v‖². A posterior over the features' weights has the precision I + S, for S = Σ w v vᵀ.

A term of the kernel that is too large to add may be `explicit`: so many features of its own come
first in k(x) and in v. It has no part in the variances or the landmarks' matrix, as none is missed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import block_diag

from kernelnb.engine import threads
from kernelnb.engine.simd.mirror import mirror
from kernelnb.linalg import dense, triangular, tuning
from kernelnb.linalg.inverse import whiten

EPSILON = float(np.finfo(float).eps)
# A matrix that needs its diagonal raised by this fraction is indefinite, even in float32.
_MOST_JITTER = 1e-4


class Block(Protocol):
    """Some training rows. `rows` are their numbers, and `columns` their part of each column."""

    rows: slice
    explicit: int
    columns: tuple[np.ndarray, ...]

    def values(self) -> np.ndarray:
        """A new matrix of their kernel values against the landmarks."""

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """The two parts of k(x, x): the signal's, and the white noise."""

    def gradient(
        self, by_values: np.ndarray, by_signal: np.ndarray, by_noise: np.ndarray
    ) -> np.ndarray:
        """The gradient in the kernel's parameters, from the derivatives by those three."""


class Rows(Protocol):
    """All training rows under one kernel. They count as `size` rows."""

    size: float
    explicit: int

    def total(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """The sum of a function over blocks that hold each row once."""

    def each(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """The function's results, one after the other."""

    def landmark_matrix(self) -> np.ndarray:
        """A new matrix of the landmarks' kernel values, without white noise."""

    def landmark_gradient(self, by_values: np.ndarray) -> np.ndarray:
        """The gradient in the kernel's parameters, from the derivatives by that matrix."""


# From theta to the rows under that kernel.
Family = Callable[[np.ndarray], Rows]


class NoNoiseError(np.linalg.LinAlgError):
    """A regression on landmarks divides by each row's noise."""


def jitter(rank: int) -> float:
    """The fraction by which the landmarks' diagonal is raised: just above rounding, so that no
    row is explained by more than its variance. That leaves the rows' own model as it is."""
    return EPSILON * (4 + rank)


def landmark_factor(rows: Rows) -> np.ndarray:
    """L. Raises LinAlgError if the kernel is indefinite."""
    matrix = rows.landmark_matrix()
    diagonal = np.einsum("ii->i", matrix)
    diagonal *= 1 + jitter(len(matrix))
    try:
        lower = np.tril(dense.jittered_cholesky(matrix.copy))
    except ValueError:
        raise np.linalg.LinAlgError("The landmarks' matrix is not positive definite.") from None
    is_raised = np.einsum("ij,ij->i", lower, lower) > diagonal * (1 + _MOST_JITTER)
    if (is_raised & matrix.any(axis=1)).any():
        raise np.linalg.LinAlgError("The landmarks' matrix is not positive definite.")
    return block_diag(np.eye(rows.explicit), lower) if rows.explicit else lower


def solved(lower: np.ndarray, b: np.ndarray, transposed: bool = False) -> np.ndarray:
    """L⁻¹ b, or L⁻ᵀ b, for a vector or a matrix."""
    x = np.array(b, order="C").reshape(len(b), -1)
    threads.run(
        lambda part: triangular.solve_lower(lower, x[:, part], transposed),
        threads.spans(x.shape[1], tuning.OUTPUTS_PER_TASK),
    )
    return x.reshape(b.shape)


def sandwiched(lower: np.ndarray, symmetric: np.ndarray, transposed: bool = False) -> np.ndarray:
    """L⁻¹ A L⁻ᵀ, or L⁻ᵀ A L⁻¹."""
    return solved(lower, solved(lower, symmetric, transposed).T, transposed)


def features(block: Block, lower: np.ndarray) -> np.ndarray:
    """v for each row."""
    return whiten(lower, block.values())


def explained(block: Block, values: np.ndarray) -> np.ndarray:
    """The part of each row's signal that its features explain."""
    return np.einsum("ij,ij->i", values[:, block.explicit :], values[:, block.explicit :])


def spreads(values: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """vᵀ (I + S)⁻¹ v for each row of features, which are overwritten."""
    return np.einsum("ij,ij->i", whiten(inner, values), values)


def trace_error(rows: Rows) -> float:
    """The share of the signal's variance, over all rows, that the landmarks miss."""
    lower = landmark_factor(rows)

    def of_block(block: Block) -> np.ndarray:
        return np.sum([explained(block, features(block, lower)), block.variances()[0]], axis=1)

    return share_missed(*rows.total(of_block))


def share_missed(explained: float, trace: float) -> float:
    return float(np.clip(1 - explained / trace, 0, 1)) if trace > 0 else 0.0


def full(triangle: np.ndarray) -> np.ndarray:
    """A symmetric matrix from its lower triangle."""
    mirror(matrix := np.array(triangle, order="C"))
    return matrix


def precision_factor(moments: np.ndarray) -> np.ndarray:
    """The lower factor of I + S."""
    dense.Cholesky.of(matrix := moments + np.eye(len(moments)))
    return np.tril(matrix)


def equivalent_factor(lower: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The lower factor F for which the posterior variance is k(x, x) - ‖F⁻¹ k(x)‖².

    All rows together act as one observation at each landmark, with the correlated noise L S⁻¹ Lᵀ.
    So the model predicts as an exact one does. F Fᵀ is never formed, as it would lose digits.
    """
    root = solved(dense.jittered_cholesky(moments.copy), lower.T)
    upper = dense.factorise(lambda both: np.linalg.qr(both, "r"), np.vstack([root, lower.T]))
    return np.ascontiguousarray(upper.T * np.sign(upper.diagonal()))
