"""Principal components of landmark features, from their scatter matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.linalg import triangular
from kernelnb.progress import Report
from kernelnb.solvers.eigen import full
from kernelnb.solvers.landmarks.passes import RowBlock, Rows, moments

# A scatter matrix adds up its rows in long runs, so it holds more rounding than a kernel matrix.
_SUMMING_LOSS = 32


class PrincipalAxes(NamedTuple):
    """Unit axes, as `coefficients` on the landmarks, and the rows' `means` along them.

    Eigenvalues below `floor` are rounding.
    """

    values: np.ndarray
    coefficients: np.ndarray
    means: np.ndarray
    floor: float

    def eigenpairs(self, projections: np.ndarray) -> tuple[full.Eigenpairs, np.ndarray]:
        """Given all rows' projections on the axes. Also the pairs' expansions on the landmarks."""
        roots, scores = np.sqrt(np.maximum(self.values, 0)), projections - self.means
        is_resolved = self.values > self.floor
        vectors = np.divide(scores, roots, out=np.zeros_like(scores), where=is_resolved)
        return full.Eigenpairs(self.values, vectors, self.means * roots), self.coefficients * roots


def principal_axes(rows: Rows, lower: np.ndarray, count: int, report: Report) -> PrincipalAxes:
    """In one pass over rows of weight 1. Axes beyond the number of landmarks are 0."""

    def of_block(block: RowBlock) -> np.ndarray:
        own = moments(block, len(lower), lower=lower)
        report(block.start + len(block.weights))
        return own

    sums = rows.total(of_block)
    mean = sums[-1, :-1] / rows.size
    values, axes = full.descending_eigh(sums[:-1, :-1] - rows.size * np.outer(mean, mean))
    spare = (0, max(count - len(lower), 0))
    values, axes = np.pad(values[:count], spare), np.pad(axes[:, :count], ((0, 0), spare))
    floor = _SUMMING_LOSS * full.rounding_level(sums.diagonal()[:-1], values)
    means, coefficients = mean @ axes, np.ascontiguousarray(axes)
    triangular.solve_lower(lower, coefficients, transposed=True)
    return PrincipalAxes(values, coefficients, means, floor)
