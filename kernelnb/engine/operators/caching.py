"""When holding kernel values in memory beats computing them again. Nothing else decides that."""

from kernelnb.engine.memory import memory_limit
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import CachedGram, MatrixGram
from kernelnb.engine.operators.memo import Memo
from kernelnb.engine.operators.row_cache import RowCache

# To store a value and stream it back, and to pick one out of its row.
_CYCLES_TO_CACHE, _CYCLES_TO_GATHER = 15, 10
# A solver makes many products, but beyond this many bytes it spends memory only on a large gain.
_ALWAYS_CACHED, _USES_COUNTED = 4e8, 2.7
_LANDMARK_BYTES, _ROWS_PER_LANDMARK = 2**28, 64
# The rest of an SVM's `cache_size` is for the blocks of its working sets.
_ROW_CACHE_FRACTION = 0.9


def _pays(gram: Gram, uses: float, gathers: bool = False) -> bool:
    """For work that would compute each value so many times. It `gathers` if it reads blocks."""
    if gram.is_linear or isinstance(gram, MatrixGram):  # their products need no values computed
        return False
    overhead = _CYCLES_TO_CACHE + gathers * uses * _CYCLES_TO_GATHER
    return gram.is_costly or (uses - 1) * gram.cost > overhead


def _budget(gram: Gram) -> float:
    """In bytes, where the user has set no cache size."""
    return memory_limit() / (2 if gram.is_costly else 4)


def for_reuse(gram: Gram, uses: float = 1.0) -> Gram:
    """A symmetric operator, held in memory if that pays. By default, only a costly one is."""
    if _pays(gram, uses) and 8 * gram.shape[0] ** 2 <= _budget(gram):
        return MatrixGram(gram.square(), symmetric=True)
    return gram


def caches_tiles(gram: Gram) -> bool:
    """Whether repeated products with a symmetric operator should hold its lower triangle."""
    size = 4.0 * gram.shape[0] ** 2
    return (size <= _ALWAYS_CACHED or _pays(gram, _USES_COUNTED)) and size <= _budget(gram)


def within_cache_size(gram: Gram, size: float, uses: float, gathers: bool) -> Gram:
    """A symmetric operator with up to `size` bytes of its values: all, some rows, or none."""
    if _pays(gram, uses, gathers) and 8 * gram.shape[0] ** 2 <= size:
        return CachedGram(gram)
    return RowCache(gram, _ROW_CACHE_FRACTION * size) if gram.is_costly else gram


def cached_landmark_rows(gram: Gram, rows: int) -> int:
    """How many of so many rows should hold their values against m landmarks between passes.

    `gram` is that of any of the rows. Memory must not grow with the rows, so it is of order m²,
    and for a costly kernel a constant. A cheap kernel caches all rows or none.
    """
    most = int(_LANDMARK_BYTES // (8 * gram.shape[1]))
    if gram.is_costly:
        return min(rows, most)
    return rows if rows <= min(most, _ROWS_PER_LANDMARK * gram.shape[1]) else 0


def for_landmark_reuse(gram: Gram) -> Gram:
    """All rows against landmarks, held in memory if the kernel is costly and they fit."""
    fits = cached_landmark_rows(gram, gram.shape[0]) == gram.shape[0]
    return MatrixGram(gram.block()) if gram.is_costly and fits else gram


def memo(size: int, by_blocks: bool, limit: float) -> Memo:
    """For a callable's values on the training rows. A fit `by_blocks` promises bounded memory."""
    return Memo(size, min(limit, _LANDMARK_BYTES if by_blocks else memory_limit() / 4))
