"""Leave-one-out residuals of ridge regression, for many α from one reduction of the matrix.

They need the diagonal of (A + α)⁻¹, where A = √W K √W. An eigendecomposition would give it, but
spends half its time outside matrix products and cannot be interrupted. Reducing A only as far as
Q T Qᵀ with a block tridiagonal T is all matrix products, and T + α is then cheap to factorise.
A small matrix is still quicker by its eigendecomposition.
"""

import contextlib

import numpy as np
from scipy.linalg import lapack

from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.linalg import blas, dense, panels, triangular
from kernelnb.progress import Report
from kernelnb.solvers.ridge import tuning
from kernelnb.solvers.ridge.singular import spectrum, weighted_matrix

# The reduction's part of the progress bar.
_REDUCTION_FRACTION = 0.45


def _reflect_both_sides(matrix: np.ndarray, v: np.ndarray, t: np.ndarray) -> None:
    """A ← Hᵀ A H for H = I - V T Vᵀ, on the bands of the lower triangle."""
    bands, vt = threads.spans(len(matrix), tuning.COLUMNS_PER_TASK), v @ t
    image = np.zeros(v.shape)

    def multiply(band: slice) -> None:
        panels.add_product(image[band], matrix[band, : band.start], vt[: band.start])
        own = np.tril(matrix[band, band])
        panels.add_product(image[band], own + np.tril(own, -1).T, vt[band])
        panels.add_product(image[band], matrix[band.stop :, band].T, vt[band.stop :])

    threads.run(multiply, bands)
    image -= v @ (0.5 * (vt.T @ image))
    left, right = np.hstack([v, image]), np.hstack([image, v])
    threads.run(
        lambda band: panels.add_product(
            matrix[band, : band.stop], left[band], right[: band.stop].T, -1
        ),
        bands[::-1],
    )


class _BlockTridiagonal:
    """A = Q T Qᵀ. T has the blocks `diagonal`, and `below` to the left of each."""

    def __init__(self, matrix: np.ndarray, report: Report) -> None:
        self.size, self.blocks = len(matrix), threads.spans(len(matrix), tuning.BLOCK)
        self.diagonal, self.below = [], [np.zeros((self.blocks[0].stop, 0))]
        self.reflectors: list[tuple[np.ndarray, np.ndarray]] = []
        for block in self.blocks:
            self.diagonal.append(np.tril(matrix[block, block]))
            if count := min(tuning.BLOCK, self.size - block.stop):
                packed, t, _ = lapack.dgeqrt(count, matrix[block.stop :, block])
                v = np.tril(packed[:, :count], -1) + np.eye(len(packed), count)
                self.below.append(np.triu(packed[:count]))
                self.reflectors.append((v, np.triu(t)))
                _reflect_both_sides(matrix[block.stop :, block.stop :], *self.reflectors[-1])
            report(_REDUCTION_FRACTION * (1 - (1 - block.stop / self.size) ** 3))

    def form_basis(self, out: np.ndarray) -> np.ndarray:
        """Qᵀ, written over a square matrix."""
        # Merged in fours, the reflectors make products that are deep enough to run at full speed.
        merged = []
        for group in threads.spans(len(self.reflectors), 4):
            v, t = self.reflectors[group.start]
            for next_v, next_t in self.reflectors[group][1:]:
                next_v = np.pad(next_v, [(len(v) - len(next_v), 0), (0, 0)])
                corner = -t @ (v.T @ next_v) @ next_t
                v, t = np.hstack([v, next_v]), np.block([[t, corner], [0 * corner.T, next_t]])
            merged.append((v, t))
        self.reflectors = []

        def form(band: slice) -> None:
            out[band] = np.eye(band.stop - band.start, self.size, band.start)
            for v, t in reversed(merged):
                threads.checkpoint()
                if (start := self.size - len(v)) < band.stop:
                    rows = out[max(start, band.start) : band.stop, start:]
                    panels.add_product(rows, rows @ v @ t.T, v.T, -1.0)

        threads.run(form, threads.spans(self.size, tuning.COLUMNS_PER_TASK)[::-1])
        return out

    def steps(self, alpha: float) -> list[np.ndarray]:
        """With T + α = L Lᵀ, block k of L⁻¹ z is step k times [block k - 1 of L⁻¹ z; z's own]."""
        steps, inverse = [], np.zeros((0, 0))
        for diagonal, below in zip(self.diagonal, self.below, strict=True):
            coupling, own = below @ inverse.T, diagonal + alpha * np.eye(len(diagonal))
            blas.add_square(own, coupling, -1.0)
            blas.factorise(own)
            triangular.solve_lower(own, inverse := np.eye(len(own)))
            steps.append(np.hstack([-inverse @ coupling, inverse]))
        return steps

    def substitute(self, steps: list[np.ndarray], z: np.ndarray) -> np.ndarray:
        """L⁻¹ z."""
        out = np.array(z, order="C")
        for block, step in zip(self.blocks, steps, strict=True):
            out[block] = step @ out[block.stop - step.shape[1] : block.stop]
        return out


def _by_reduction(
    gram: Gram, b: np.ndarray, weights: np.ndarray, alphas: np.ndarray, report: Report
) -> tuple[np.ndarray, np.ndarray]:
    matrix = weighted_matrix(gram, weights, 2, "Leave-one-out")
    reduction = _BlockTridiagonal(matrix, report)
    all_steps = [reduction.steps(alpha) for alpha in alphas]
    basis = reduction.form_basis(matrix)
    rotated = dense.product(basis, b)
    diagonals, solutions = np.empty((len(alphas), len(b))), np.empty((len(alphas), *b.shape))
    for number, steps in enumerate(all_steps):
        halfway = reduction.substitute(steps, rotated)

        def invert(part: slice, number: int = number, halfway: np.ndarray = halfway) -> None:
            whitened = reduction.substitute(all_steps[number], basis[:, part])
            diagonals[number, part] = np.einsum("ij,ij->j", whitened, whitened)
            solutions[number, part] = whitened.T @ halfway

        threads.run(invert, threads.spans(len(b), tuning.COLUMNS_PER_TASK))
        report(0.75 + 0.25 * (number + 1) / len(alphas))
    return diagonals, solutions


def _by_cholesky(
    gram: Gram, b: np.ndarray, weights: np.ndarray, alphas: np.ndarray, report: Report
) -> tuple[np.ndarray, np.ndarray]:
    """A factorisation for each α. Unlike a rotation, it spreads no large row over the others."""
    matrix = weighted_matrix(gram, weights, 3, "Leave-one-out")
    diagonals, solutions = np.empty((len(alphas), len(b))), np.empty((len(alphas), *b.shape))
    for number, alpha in enumerate(alphas):
        lower = matrix.copy()
        np.einsum("ii->i", lower)[:] += alpha
        solutions[number] = dense.Cholesky.of(lower).solve(b)

        def invert(part: slice, lower: np.ndarray = lower) -> np.ndarray:
            columns = np.eye(len(b) - part.start, part.stop - part.start)
            triangular.solve_lower(lower[part.start :, part.start :], columns)
            return np.einsum("ij,ij->j", columns, columns)

        parts = threads.spans(len(b), tuning.COLUMNS_PER_TASK)
        diagonals[number] = np.concatenate(threads.run(invert, parts))
        report((number + 1) / len(alphas))
    return diagonals, solutions


def _by_spectrum(
    gram: Gram, b: np.ndarray, weights: np.ndarray, alphas: np.ndarray, drops_noise: bool
) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = spectrum(gram, weights)
    if drops_noise:  # α is too small to swamp the eigenvalues that are only rounding
        values[np.abs(values) < len(b) * np.finfo(float).eps * np.abs(values).max()] = 0.0
    inverses, coordinates = 1 / (values + alphas[:, None]), vectors.T @ b
    solutions = [vectors @ (inverse[:, None] * coordinates) for inverse in inverses]
    return inverses @ np.square(vectors).T, np.array(solutions)


def leave_one_out(
    gram: Gram,
    y: np.ndarray,
    weights: np.ndarray,
    alphas: np.ndarray,
    fit_intercept: bool,
    report: Report,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each α: the held-out residuals, and the coefficients and intercepts on all rows.

    Weights are positive. A row of weight above 1 stands for copies, and only one is held out.
    """
    roots = np.sqrt(weights)[:, None]
    means = np.average(y, 0, weights) if fit_intercept else np.zeros(y.shape[1])
    b = roots * np.hstack([y - means, np.ones((len(y), 1))])
    found, roundings = None, np.finfo(float).eps * weights * np.abs(gram.diag())
    of_all, of_typical = roundings.sum(), len(y) * np.median(roundings)
    is_resolved = alphas.min() > 100 * of_all
    with contextlib.suppress(np.linalg.LinAlgError), threads.serial_blas():
        if of_all > max(100 * of_typical, 1e-6 * alphas.min()):
            found = _by_cholesky(gram, b, weights, alphas, report)
        elif is_resolved and len(y) > tuning.most_rows_for_eigh(len(alphas)):
            found = _by_reduction(gram, b, weights, alphas, report)
        elif is_resolved:  # on one thread, so that the bits do not depend on their number
            found = _by_spectrum(gram, b, weights, alphas, drops_noise=False)
    diagonals, solutions = found or _by_spectrum(gram, b, weights, alphas, not is_resolved)
    x, of_ones = solutions[:, :, :-1], solutions[:, :, -1:]
    diagonals, shifts = diagonals[:, :, None], np.zeros((len(alphas), 1, y.shape[1]))
    if fit_intercept:
        totals = roots.T @ of_ones
        shifts = roots.T @ x / totals
        x, diagonals = x - of_ones * shifts, diagonals - of_ones**2 / totals
    held_out, penalties = 1 / np.maximum(weights, 1.0)[:, None], alphas[:, None, None]
    residuals = penalties * x / roots / (1 - held_out + held_out * penalties * diagonals)
    return residuals, roots * x, means + shifts[:, 0]
