"""The small steps of a round of pivoted Cholesky. In NumPy they would outlast its products."""

import numpy as np

from kernelnb.engine.jit import compiled

# A candidate must keep this share of its residual, given the others of its round.
_NOVELTY = 0.2
# Always taking the most novel would favour outliers over the order that candidates come in.
_NEAR_BEST = 0.7


@compiled
def _draw(shares: np.ndarray, chances: np.ndarray, is_drawn: np.ndarray, out: np.ndarray) -> int:
    last = count = 0
    for i in range(1, len(shares)):
        last = i if shares[i] > 0 else last
        shares[i] += shares[i - 1]
    for chance in chances:
        low, high = 0, last
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if shares[middle] > chance * shares[last] else (middle + 1, high)
            )
        if not is_drawn[low]:
            is_drawn[low], out[count] = True, low
            count += 1
    return count


def draw(shares: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Distinct rows: one for each chance in [0, 1), in proportion to `shares`, which it uses up."""
    rows = np.empty(len(chances), np.int64)
    return rows[: _draw(shares, chances, np.zeros(len(shares), bool), rows)]


@compiled
def _add_gains(
    left: np.ndarray,
    candidates: np.ndarray,
    judges: np.ndarray,
    weights: np.ndarray,
    residual: np.ndarray,
    out: np.ndarray,
) -> None:
    for j in range(len(judges)):
        for i in range(len(candidates)):
            if candidates[i] != judges[j]:
                out[i] += weights[judges[j]] * left[j, i] * left[j, i]
    for i in range(len(candidates)):
        out[i] /= residual[candidates[i]]


def gains(
    left: np.ndarray,
    candidates: np.ndarray,
    judges: np.ndarray,
    weights: np.ndarray,
    residual: np.ndarray,
) -> np.ndarray:
    """What each candidate would explain of the other judges. `left` is judges x candidates."""
    _add_gains(left, candidates, judges, weights, residual, out := np.zeros(len(candidates)))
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

    Each step takes the first row that keeps nearly as large a share of its diagonal entry as any.
    """
    most = min(most, len(block))
    order, lower = np.empty(most, np.int64), np.zeros((most, most))
    count = _factorise(
        block, block.diagonal() * allowed, order, np.zeros((most, len(block))), lower
    )
    return order[:count], lower[:count, :count]
