"""Eigenpairs of the centred matrix H K H, with H = I - 11ᵀ/n, where it can be held in memory."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsymv
from scipy.linalg.lapack import dsyevr, spotrf
from scipy.sparse import linalg

from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.gram import Gram
from kernelnb.linalg import dense, panels
from kernelnb.solvers.eigen import tuning

# The angle between a returned vector and the true one, as its residual and gap estimate it.
ACCURACY = 2e-8
_EPSILON = float(np.finfo(np.float64).eps)
# Eigenvalues closer than this fraction of the largest may be one that ARPACK has half missed.
_LEAST_GAP = 1e-6


class Eigenpairs(NamedTuple):
    """Largest first. `means` holds the mean of K v for each vector v, and v sums to 0."""

    values: np.ndarray
    vectors: np.ndarray
    means: np.ndarray
    converged: bool = True


def descending_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(matrix) <= tuning.LARGEST_QUICK_EIGH:
        values, vectors = np.linalg.eigh(matrix)
    else:
        values, vectors = dense.interruptible(np.linalg.eigh, matrix)
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def _leading_eigh(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if tuning.ROWS_PER_PAIR * count <= len(matrix) <= tuning.LARGEST_QUICK_EIGH:
        with threads.serial_blas():
            values, vectors, found, _, failed = dsyevr(
                matrix.T, range="I", il=len(matrix) - count + 1
            )
        if found == count and not failed:  # it can come back short among equal eigenvalues
            return values[:count][::-1], vectors[:, ::-1]
    values, vectors = descending_eigh(matrix)
    return values[:count], vectors[:, :count]


def rounding_level(diagonal: np.ndarray, values: np.ndarray) -> float:
    """Eigenvalues and residuals below this are what centring leaves of rounding errors."""
    return 16 * _EPSILON * max(np.abs(diagonal).sum(), np.abs(values).max())


def signs(vectors: np.ndarray) -> np.ndarray:
    """The ±1 that makes each column's largest entry positive; the first, of those that tie."""
    sizes = np.abs(vectors)
    largest = (sizes >= (1 - 10 * ACCURACY) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(vectors[largest, np.arange(len(largest))] < 0, -1.0, 1.0)


def _centred(gram: Gram) -> tuple[np.ndarray, np.ndarray]:
    """H K H, and the means of K's columns."""
    size = gram.shape[0]
    require_memory(
        40 * size**2,
        f"The whole spectrum of {size:,} rows",
        "Ask for few components with eigen_solver='auto', or set rank=.",
    )
    matrix = gram.square()
    means = matrix.mean(axis=0)
    matrix -= means
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix, means


def _pairs(values: np.ndarray, vectors: np.ndarray, means: np.ndarray) -> Eigenpairs:
    vectors = vectors - vectors.mean(axis=0)
    return Eigenpairs(values.copy(), vectors, means @ vectors)


def dense_eigenpairs(gram: Gram, count: int) -> Eigenpairs:
    matrix, means = _centred(gram)
    return _pairs(*_leading_eigh(matrix, count), means)


def _is_below(matrix: np.ndarray, bound: float) -> bool:
    """Whether all eigenvalues are clearly below a positive bound.

    They are if I - matrix / bound is definite, by a margin that covers float32's rounding.
    """
    with np.errstate(all="ignore"):
        scaled = np.multiply(matrix, -1 / bound, out=np.empty(matrix.shape, np.float32))
        diagonal = np.einsum("ii->i", scaled)
        diagonal += 1 - len(matrix) * np.finfo(np.float32).eps * (1 + np.abs(diagonal).max())
    _, failed = spotrf(scaled.T, lower=True, clean=False, overwrite_a=True)
    return not failed and bool(np.isfinite(diagonal).all())


@threads.serial_blas()
def lanczos_eigenpairs(gram: Gram, count: int, random: np.random.Generator) -> Eigenpairs | None:
    """By ARPACK, which can miss a repeated eigenvalue. None unless it provably missed none."""
    matrix, means = _centred(gram)
    start = random.uniform(-1, 1, len(matrix))
    scale = max(np.abs(matrix @ start).max(), 1e-300)  # ARPACK's stopping test is partly absolute
    operator = linalg.LinearOperator(
        matrix.shape, lambda v: dsymv(1 / scale, matrix.T, v), dtype=float
    )
    try:
        values, vectors = linalg.eigsh(
            operator, count, which="LA", v0=start, maxiter=tuning.LANCZOS_RESTARTS, tol=1e-13
        )
    except linalg.ArpackError:
        return None
    values *= scale
    if not np.diff(values, prepend=0).min() > _LEAST_GAP * values[-1] > 0:
        return None
    panels.add_product(matrix, vectors * values, vectors.T, -1.0)
    if not _is_below(matrix, values[0] - _LEAST_GAP * values[-1]):
        return None
    return _pairs(values[::-1], vectors[:, ::-1], means)
