"""CountSketch: rows added up in groups with random signs, whose Gram matrix estimates theirs.

Unlike a sample, that cannot miss a rare row. The rows that matter most have a group to themselves.
"""

import numpy as np

from kernelnb.engine.jit import compiled


def signs(size: int, seed: int) -> np.ndarray:
    return 2.0 * np.random.default_rng(seed).integers(2, size=size) - 1


@compiled
def _add_to_lightest(
    rows: np.ndarray,
    factors: np.ndarray,
    order: np.ndarray,
    heap: np.ndarray,
    loads: np.ndarray,
    out: np.ndarray,
) -> None:
    """`heap` holds the groups, lightest first, and `loads` their sums of squared factors."""
    for i in order:
        group, load, place = heap[0], loads[0] + factors[i] * factors[i], 0
        while 2 * place + 1 < len(heap):
            left, right = 2 * place + 1, min(2 * place + 2, len(heap) - 1)
            child = right if loads[right] < loads[left] else left
            if loads[child] > load:
                break
            heap[place], loads[place], place = heap[child], loads[child], child
        heap[place], loads[place] = group, load
        row, target, factor = rows[i], out[group], factors[i]
        for j in range(len(row)):
            target[j] += factor * row[j]
        target[len(row)] += factor


def add_rows(rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Add each of factors * [rows, 1], heaviest first, to the row of `out` that has had least."""
    heaviest_first, count = np.argsort(-np.abs(factors)), len(out)
    _add_to_lightest(rows, factors, heaviest_first, np.arange(count), np.zeros(count), out)
