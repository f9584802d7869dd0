"""When holding kernel values in memory beats computing them again."""

from kernelnb.engine.memory import memory_limit
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.operators.tiled import LinearGram

# To store a value and stream it back, and to pick one out of its row.
_CYCLES_TO_KEEP, _CYCLES_TO_GATHER = 15, 10
_LANDMARK_BYTES, _ROWS_PER_LANDMARK = 2**28, 32


def repays_keeping(gram: Gram, uses: float, gathers: bool = False) -> bool:
    """For work that would compute each value so many times. It `gathers` if it reads blocks."""
    if isinstance(gram, LinearGram | MatrixGram):  # their products need no values computed
        return False
    overhead = _CYCLES_TO_KEEP + gathers * uses * _CYCLES_TO_GATHER
    return gram.is_costly or (uses - 1) * gram.cost > overhead


def room_to_keep(gram: Gram) -> float:
    """In bytes, where the user has set no cache size."""
    return memory_limit() / (2 if gram.is_costly else 4)


def room_under_rank(gram: Gram) -> float:
    """In bytes, for rows against m landmarks. Memory must not grow with the rows, so it is of
    order m², and for a costly kernel a constant."""
    if gram.is_costly:
        return _LANDMARK_BYTES
    return min(_LANDMARK_BYTES, 8 * _ROWS_PER_LANDMARK * gram.shape[1] ** 2)


def for_reuse(gram: Gram, uses: float = 1.0) -> Gram:
    """A symmetric operator, held in memory if that pays. By default, only a costly one is."""
    if repays_keeping(gram, uses) and 8 * gram.shape[0] ** 2 <= room_to_keep(gram):
        return MatrixGram(gram.square(), symmetric=True)
    return gram
