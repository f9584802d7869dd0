"""Least squares that keeps the digits of small columns and of small rows.

Householder QR errs in each column by a few roundings of that column's norm, so a timestamp does
not harm its neighbours. A sentinel row inflates every norm, so rows are reduced in bands of like
size. The bands then meet in a `GradedQR`, which errs in each row by a few roundings of that row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from kernelnb.linalg import dense, tuning
from kernelnb.linalg.graded import GradedQR
from kernelnb.linalg.scales import column_sizes, typical_sizes

# Columns that a relative change of this size would make dependent count as dependent.
_RANK_TOLERANCE = 32 * np.finfo(np.float64).eps
# Scaled rows are independent if their products' least eigenvalue is this fraction of the largest.
_CLEARLY_INDEPENDENT = 1e-11
# Rows of one band differ in size by at most so many bits, which is what the smallest may lose.
_BITS_PER_BAND = 12


def row_space(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """G, of full column rank, and orthonormal columns Q with G Qᵀ equal to a wide matrix."""
    # Sparse rows leave many columns empty, and those stay out of the factorisations.
    used = np.flatnonzero(matrix.any(axis=0)) if matrix.any() else np.arange(1)
    qr, rank = GradedQR(matrix[:, used].T), max(_row_rank(matrix[:, used]), 1)
    basis = np.zeros((matrix.shape[1], rank))
    basis[used] = qr.basis(rank)
    return qr.factor[:rank].T, basis


def _row_rank(matrix: np.ndarray) -> int:
    """Clearly independent rows show it in their products, at a tenth of a pivoted QR's cost."""
    scaled = matrix / column_sizes(matrix)
    scaled /= column_sizes(scaled.T)[:, None]
    values = dense.factorise(lambda rows: np.linalg.eigvalsh(rows @ rows.T), scaled)
    if values[0] > _CLEARLY_INDEPENDENT * values[-1]:
        return len(matrix)
    return len(Reduction.of(matrix, typical_sizes(matrix)).triangle().upper)


class Triangle(NamedTuple):
    """Qᵀ [A, B] = [[R Pᵀ S, `targets`], [0, `residuals`]], for the column `scales` S.

    R is `upper`, and P puts the columns in the order of `pivots`.
    """

    upper: np.ndarray
    pivots: np.ndarray
    scales: np.ndarray
    targets: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, scales: np.ndarray) -> Triangle:
        """The columns of A come first in `rows`, one for each scale."""
        qr = GradedQR(rows[:, : len(scales)] / scales)
        right, count = qr.rotate(rows[:, len(scales) :]), len(qr.triangle)
        return cls(qr.triangle, qr.pivots, scales, right[:count], right[count:])

    @property
    def matrix(self) -> np.ndarray:
        """R Pᵀ S, which has the same products of columns as A."""
        return self.upper[:, np.argsort(self.pivots)] * self.scales

    @property
    def rank(self) -> int:
        """Right only if the columns were scaled to like norms, and the rows are of like size."""
        diagonal = np.abs(self.upper.diagonal())
        return int(np.count_nonzero(diagonal > _RANK_TOLERANCE * diagonal.max()))

    def truncated(self, rank: int) -> Triangle:
        residuals = np.vstack([self.targets[rank:], self.residuals])
        return Triangle(self.upper[:rank], self.pivots, self.scales, self.targets[:rank], residuals)

    def penalised(self, roots: np.ndarray, centre: np.ndarray | float = 0.0) -> Triangle:
        """With the term ‖roots (x - centre)‖², for one root for each column. The result is square.

        A root of 0 leaves its column free. Others are raised to where they only break ties.
        """
        diagonal = np.abs(self.upper.diagonal())
        least = 1e-12 * diagonal[diagonal > 0].min(initial=1.0) * self.scales.min()
        roots = np.where(roots > 0, np.maximum(roots, least), 0.0)
        wanted = np.broadcast_to(roots[:, None] * centre, (len(roots), self.targets.shape[1]))
        rows = np.block([[self.matrix, self.targets], [np.diag(roots), wanted]])
        result = Triangle.of(rows, self.scales)
        return result._replace(residuals=np.vstack([result.residuals, self.residuals]))

    def solution(self) -> np.ndarray:
        """The x that minimises ‖A x - B‖, if R is square."""
        x = linalg.solve_triangular(self.upper, self.targets, check_finite=False)
        return x[np.argsort(self.pivots)] / self.scales[:, None]

    def leverages(self, rows: np.ndarray) -> np.ndarray:
        """aᵀ (AᵀA)⁻¹ a for each row a, if R is square."""
        scaled = (rows / self.scales)[:, self.pivots].T
        whitened = linalg.solve_triangular(self.upper, scaled, trans="T", check_finite=False)
        return np.einsum("ij,ij->j", whitened, whitened)


def _shortened(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= rows.shape[1]:
        return rows
    return dense.factorise(lambda matrix: np.linalg.qr(matrix, "r"), rows)


class Reduction:
    """Few rows with the same products of columns as many rows [A, B]. `+` pools two of them."""

    def __init__(self, bands: dict[int, np.ndarray], scales: np.ndarray) -> None:
        self.bands, self.scales = bands, scales

    @classmethod
    def of(cls, rows: np.ndarray, scales: np.ndarray) -> Reduction:
        """`scales` are the sizes of A's columns in an ordinary row."""
        relative = np.abs(rows[:, : len(scales)] / scales)
        if relative.max() < 2.0**_BITS_PER_BAND:
            return cls({0: _shortened(rows)}, scales)
        bands = np.maximum(np.frexp(relative.max(axis=1))[1] - 1, 0) // _BITS_PER_BAND
        return cls({int(b): _shortened(rows[bands == b]) for b in np.unique(bands)}, scales)

    def __add__(self, other: Reduction) -> Reduction:
        bands = self.bands | other.bands
        for band in self.bands.keys() & other.bands.keys():
            rows = np.vstack([self.bands[band], other.bands[band]])
            bands[band] = (
                _shortened(rows) if len(rows) > tuning.STACK_HEIGHT * rows.shape[1] else rows
            )
        return Reduction(bands, self.scales)

    def triangle(self) -> Triangle:
        """One factor, without the rows that hold only rounding errors."""
        width = len(self.scales)
        parts = {band: _of_full_rank(_shortened(rows), width) for band, rows in self.bands.items()}
        if len(parts) == 1:
            return parts.popitem()[1]
        # Scaling rows keeps the rank, and shows it where a large band would hide a small one.
        alike = [np.ldexp(part.matrix, -_BITS_PER_BAND * band) for band, part in parts.items()]
        rank = len(_of_full_rank(np.vstack(alike), width).upper)
        rows = np.block([[part.matrix, part.targets] for part in parts.values()])
        whole = Triangle.of(rows, self.scales).truncated(rank)
        residuals = [whole.residuals, *(part.residuals for part in parts.values())]
        return whole._replace(residuals=np.vstack(residuals))


def _of_full_rank(rows: np.ndarray, width: int) -> Triangle:
    triangle = Triangle.of(rows, column_sizes(rows[:, :width]))
    return triangle.truncated(triangle.rank)
