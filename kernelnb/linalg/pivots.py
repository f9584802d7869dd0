"""The small steps of a round of pivoted Cholesky. In NumPy they would outlast its products."""

import numpy as np

from kernelnb.engine.jit import compiled

# A candidate must keep this fraction of its residual, given the others of its round.
_NOVELTY = 0.2
# Always taking the most novel would favour outliers over the order that candidates come in.
_NEAR_BEST = 0.7


@compiled
def _draw(scores: np.ndarray, uniforms: np.ndarray, is_drawn: np.ndarray, out: np.ndarray) -> int:
    last = count = 0
    for i in range(1, len(scores)):
        last = i if scores[i] > 0 else last
        scores[i] += scores[i - 1]
    for uniform in uniforms:
        low, high = 0, last
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if scores[middle] > uniform * scores[last] else (middle + 1, high)
            )
        if not is_drawn[low]:
            is_drawn[low], out[count] = True, low
            count += 1
    return count


def draw(scores: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Distinct rows: one for each number in [0, 1), in proportion to `scores`, which it uses up."""
    rows = np.empty(len(uniforms), np.int64)
    return rows[: _draw(scores, uniforms, np.zeros(len(scores), bool), rows)]


@compiled
def _add_gains(
    left: np.ndarray,
    candidates: np.ndarray,
    test_rows: np.ndarray,
    weights: np.ndarray,
    residual: np.ndarray,
    out: np.ndarray,
) -> None:
    for j in range(len(test_rows)):
        for i in range(len(candidates)):
            if candidates[i] != test_rows[j]:
                out[i] += weights[test_rows[j]] * left[j, i] * left[j, i]
    for i in range(len(candidates)):
        out[i] /= residual[candidates[i]]


def gains(
    left: np.ndarray,
    candidates: np.ndarray,
    test_rows: np.ndarray,
    weights: np.ndarray,
    residual: np.ndarray,
) -> np.ndarray:
    """What each candidate would explain of the other test rows, given their residual block."""
    _add_gains(left, candidates, test_rows, weights, residual, out := np.zeros(len(candidates)))
    return out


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
        pivot, enough = 0, max(_NEAR_BEST * best, _NOVELTY)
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
