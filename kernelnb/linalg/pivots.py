"""The small steps of a round of pivoted Cholesky: drawing, ranking and thinning candidates."""

import numpy as np

from kernelnb.engine.jit import compiled
from kernelnb.linalg import tuning

# A candidate must keep this fraction of its residual, given the others of its round. That
# bounds the growth of rounding errors.
_NOVELTY = 0.2


def draw(scores: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """A row for each number in [0, 1), drawn in proportion to `scores`. Repeats are dropped."""
    ends = np.cumsum(scores)
    last = ends.searchsorted(ends[-1])  # rounding must not reach the rows of score 0 after it
    rows = np.minimum(ends.searchsorted(uniforms * ends[-1], "right"), last)
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def gains(
    left: np.ndarray,
    candidates: np.ndarray,
    test_rows: np.ndarray,
    weights: np.ndarray,
    residual: np.ndarray,
) -> np.ndarray:
    """What each candidate would explain of the other test rows, given their residual block."""
    left = np.where(test_rows[:, None] == candidates, 0.0, left)
    with np.errstate(all="ignore"):
        return np.einsum("j,ji,ji->i", weights[test_rows], left, left) / residual[candidates]


@compiled
def _factorise(
    block: np.ndarray, left: np.ndarray, order: np.ndarray, rows: np.ndarray, lower: np.ndarray
) -> int:
    for step in range(len(order)):
        best = 0.0
        for i in range(len(left)):
            if left[i] > 0 and left[i] / block[i, i] > best:
                best = left[i] / block[i, i]
        if best <= _NOVELTY:
            return step
        pivot, enough = 0, max(tuning.NEAR_BEST * best, _NOVELTY)
        while not (left[pivot] > 0 and left[pivot] / block[pivot, pivot] >= enough):
            pivot += 1
        row, root = rows[step], np.sqrt(left[pivot])
        for earlier in range(step):
            other = rows[earlier]
            lower[step, earlier] = factor = other[pivot]
            for i in range(len(row)):
                row[i] -= factor * other[i]
        for i in range(len(row)):
            row[i] = (row[i] + block[pivot, i]) / root
            left[i] -= row[i] * row[i]
        order[step], lower[step, step], left[pivot] = pivot, root, 0.0
    return len(order)


def most_novel(block: np.ndarray, allowed: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Allowed rows of a matrix that the others do not nearly explain, and their Cholesky factor.

    Each step takes the first row with nearly as large a fraction of its diagonal entry as any.
    """
    most = min(most, len(block))
    order, lower = np.empty(most, np.int64), np.zeros((most, most))
    count = _factorise(
        block, block.diagonal() * allowed, order, np.zeros((most, len(block))), lower
    )
    return order[:count], lower[:count, :count]
