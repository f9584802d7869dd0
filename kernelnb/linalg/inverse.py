"""What follows from a square Cholesky factor: the inverse, and solves for many rows at once."""

from __future__ import annotations

import functools

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.jit import compiled
from kernelnb.engine.simd.mirror import mirror_flat
from kernelnb.linalg import blas, panels, triangular, tuning
from kernelnb.linalg.dense import bands_of


@compiled
def _mirror_columns(matrix: np.ndarray, size: int, left: int, right: int) -> None:
    mirror_flat(matrix, size, left, size, left, right)


def invert_in_place(matrix: np.ndarray) -> None:
    """Overwrite a contiguous matrix, whose lower triangle is L, with all of Z = (L Lᵀ)⁻¹.

    Takahashi's recurrence runs from the last block of columns to the first. With B = L₂₁ L₁₁⁻¹,
    Z₂₁ = -Z₂₂ B and Z₁₁ = (L₁₁ L₁₁ᵀ)⁻¹ - Bᵀ Z₂₁. That is LAPACK's count of flops, but nearly all
    in large products that are independent of each other.
    """
    size = len(matrix)

    def prepare(part: slice) -> None:
        triangular.solve_lower(matrix[part, part], matrix[part.stop :, part].T, transposed=True)
        blas.invert_factorised(matrix[part, part])

    def advance(part: slice, b: np.ndarray, rows: slice) -> np.ndarray:
        out = matrix[part.stop :, part][rows]
        out[:] = 0
        panels.add_product(out, matrix[part.stop :, part.stop :][rows], b, -1.0)
        panels.add_product(term := np.zeros((b.shape[1],) * 2), b[rows].T, out)
        return term

    with threads.serial_blas():
        threads.run(prepare, bands := bands_of(size))
        for part in reversed(bands):
            b = matrix[part.stop :, part].copy()
            tasks = _halves_or_less(len(b))
            for term in threads.run(functools.partial(advance, part, b), tasks):
                matrix[part, part] -= term
            _mirror_columns(matrix.reshape(-1), size, part.start, part.stop)


def _halves_or_less(size: int) -> list[slice]:
    """An even number of equal spans. Each task packs all of B, so they are few."""
    count = 2 * -(-size // (2 * tuning.MOST_ROWS_PER_INVERSE_TASK))
    return threads.spans(size, -(-size // count)) if size else []


def whiten(lower: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Overwrite each row r with L⁻¹ r, on the calling thread."""
    for part in threads.spans(len(lower), tuning.SOLVE_WIDTH):
        threads.checkpoint()
        before = slice(part.start)
        panels.add_product(rows[:, part], rows[:, before], lower[part, before].T, -1.0)
        triangular.solve_lower(lower[part, part], rows[:, part].T)
    return rows


def inverse_diagonal(lower: np.ndarray) -> np.ndarray:
    """The diagonal of (L Lᵀ)⁻¹, from a band of L⁻ᵀ at a time."""

    def of_band(part: slice) -> np.ndarray:
        rest = lower[part.start :, part.start :]
        rows = whiten(rest, np.eye(part.stop - part.start, len(rest)))
        return np.einsum("ij,ij->i", rows, rows)

    with threads.serial_blas():
        return np.concatenate(threads.run(of_band, bands_of(len(lower))))
