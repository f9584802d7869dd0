"""Ridge systems that Cholesky cannot take: α is 0 or below rounding, or K is indefinite."""

import contextlib

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.gram import Gram
from kernelnb.linalg import dense, triangular
from kernelnb.linalg.pivoted_cholesky import PivotedCholesky
from kernelnb.progress import Report
from kernelnb.solvers.ridge import tuning


def weighted_matrix(gram: Gram, weights: np.ndarray, copies: float, job: str) -> np.ndarray:
    """√W K √W, for a job that needs the memory of so many copies."""
    require_memory(
        8 * copies * len(weights) ** 2,
        f"{job} on {len(weights):,} rows",
        "Use fewer rows, or KernelRidge with a valid kernel and an alpha above 0, or with rank=.",
    )
    matrix, roots = gram.square(), np.sqrt(weights)
    for band in dense.bands_of(len(matrix)):
        matrix[band] *= roots[band, None] * roots
    return matrix


def spectrum(gram: Gram, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of √W K √W."""
    job = "The eigendecomposition of a singular or indefinite kernel matrix"
    matrix = weighted_matrix(gram, weights, 5, job)
    with threads.serial_blas() if threads.thread_count() == 1 else contextlib.nullcontext():
        return dense.interruptible(np.linalg.eigh, matrix)


def _by_spectrum(
    gram: Gram, b: np.ndarray, weights: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = spectrum(gram, weights)
    roots, values = np.sqrt(weights)[:, None], values + alpha
    kept = np.abs(values) > max(len(b), 16) * np.finfo(float).eps * np.abs(values).max()
    vectors = vectors[:, kept]
    coordinates = vectors.T @ (roots * b)
    return roots * (vectors @ (coordinates / values[kept, None])), b - vectors @ coordinates / roots


def _by_pivots(
    gram: Gram, b: np.ndarray, weights: np.ndarray, alpha: float, report: Report
) -> tuple[np.ndarray, np.ndarray] | None:
    """Regression on rows that span all the others. None if K turns out to be indefinite."""
    random, size = np.random.default_rng(0), len(b)
    cholesky = PivotedCholesky(gram, random, weights)
    with np.errstate(all="ignore"):
        while cholesky.trace_error > 0:
            cholesky.extend(2 * cholesky.rank + 256, report=lambda r: report(r / size, rank=r))
        factor, probe = cholesky.factor, random.standard_normal(size)
        image = gram.matvec(probe)
        if not np.abs(image - factor @ (probe @ factor)).max() <= 1e-8 * np.abs(image).max():
            return None
    core = dense.jittered_cholesky(
        dense.add_gram(alpha * np.eye(cholesky.rank), factor, weights).copy
    )
    slopes, unreached = np.zeros((cholesky.rank, b.shape[1])), b
    for _ in range(3):  # the later rounds win back the digits that normal equations lose
        gradient = dense.transposed_product(factor, weights[:, None] * unreached) - alpha * slopes
        triangular.solve_lower(core, gradient)
        triangular.solve_lower(core, gradient, transposed=True)
        slopes += gradient
        unreached = b - dense.product(factor, slopes)
    triangular.solve_lower(cholesky.pivot_factor, slopes, transposed=True)
    x = np.zeros(b.shape)
    x[cholesky.pivots] = slopes
    return x, unreached


def solve_singular(
    gram: Gram, b: np.ndarray, weights: np.ndarray, alpha: float, report: Report
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients of the least-squares function of least norm, and the part of b out of reach."""
    if len(b) > tuning.MOST_ROWS_FOR_SINGULAR_EIGH:
        with threads.serial_blas():
            if found := _by_pivots(gram, b, weights, alpha, report):
                return found
    return _by_spectrum(gram, b, weights, alpha)
