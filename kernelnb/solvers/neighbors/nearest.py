"""Each row's nearest columns in feature space, found block by block.

‖φ(x) - φ(z)‖² = k(x, x) + k(z, z) - 2 k(x, z), and the first term plays no part in the ranking.
"""

from collections.abc import Callable

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.wrappers import results_of
from kernelnb.engine.simd.lanes import Lanes, fma
from kernelnb.engine.simd.types import Memory, strip_lanes, traced
from kernelnb.solvers.neighbors import tuning


@traced
def _any_below(values: Memory, at: Lanes, offsets: Memory, column: Lanes, bound: Lanes) -> Lanes:
    keys = fma(values.load(at, values.strip), -2, offsets.load(column, values.strip))
    return (keys < bound).any()


@subroutine
def _is_after(key: float, column: int, other_key: float, other_column: int) -> bool:
    return (key > other_key) | ((key == other_key) & (column > other_column))


@subroutine
def _replace_farthest(keys: np.ndarray, columns: np.ndarray, key: float, column: int) -> None:
    """Sift a new entry down a heap that has the farthest at its root."""
    place = 0
    while 2 * place + 1 < len(keys):
        left, right = 2 * place + 1, min(2 * place + 2, len(keys) - 1)
        child = right if _is_after(keys[right], columns[right], keys[left], columns[left]) else left
        if not _is_after(keys[child], columns[child], key, column):
            break
        keys[place], columns[place] = keys[child], columns[child]
        place = child
    keys[place], columns[place] = key, column


@compiled
def _scan(
    block: np.ndarray, offsets: np.ndarray, first: int, keys: np.ndarray, columns: np.ndarray
) -> None:
    """Few strips hold anything nearer than the heap's root, and the rest cost one comparison."""
    lanes, width = strip_lanes(block), len(offsets)
    for row in range(len(block)):
        for start in range(0, width, lanes):
            stop = min(start + lanes, width)
            if stop - start == lanes and not _any_below(
                block, row * width + start, offsets, start, keys[row, 0]
            ):
                continue
            for column in range(start, stop):
                key = offsets[column] - 2 * block[row, column]
                if key < keys[row, 0]:
                    _replace_farthest(keys[row], columns[row], key, first + column)


def nearest(
    gram: Gram, offsets: np.ndarray, count: int, report: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` least values of `offsets[j] - 2 K[i, j]`, in order, and their columns.

    Ties go to the earlier column. `report` is told how many rows are done.
    """
    height, width = gram.shape
    require_memory(
        16 * height * count,
        f"A table of {count:,} neighbours for {height:,} rows",
        "Ask for fewer neighbours, or for fewer rows at a time.",
    )
    keys, columns = np.full((height, count), np.inf), np.zeros((height, count), np.int64)
    offsets = np.array(offsets, np.float64)

    def search(band: slice) -> int:
        for part in threads.spans(width, tuning.BLOCK_VALUES // (band.stop - band.start)):
            _scan(gram.block(band, part), offsets[part], part.start, keys[band], columns[band])
        order = np.lexsort((columns[band], keys[band]))
        for table in (keys, columns):
            table[band] = np.take_along_axis(table[band], order, 1)
        return band.stop

    for done in results_of(gram, search, threads.even_spans(height, tuning.BAND)):
        report(done)
    return keys, columns
