"""The cost model of the subsequence algorithms, and the sizes that tune them. Costs are cycles."""

import math
from typing import Any, NamedTuple

from kernelnb.engine.host import LANES, REGISTER_BYTES

# The recursion keeps ROWS_PER_PASS x LEVELS_PER_PASS running sums in registers.
ROWS_PER_PASS, LEVELS_PER_PASS = (4, 4) if REGISTER_BYTES == 64 else (2, 4)
# A tile's state stays in a core's own cache, and is wide enough to repay starting a pass.
TILE_BYTES, NARROWEST_TILE = 64 * 1024, 8
# The recursion rescales its sums each time that they have grown by a number of bits in this range.
LEAST_GROWTH_BITS, MOST_GROWTH_BITS = 64, 400
# Setting up and summing one column of a tile, in passes over that column.
TILE_OVERHEAD = 1.5
# Longer rows are always cut across the lanes, which divides their memory by the lane count.
LONGEST_BROADCAST_ROW = 4096
# Laying out a string and collecting its score, in symbols.
STRING_OVERHEAD = 8.0
# Symbols of the column strings that one row meets in one job.
JOB_SYMBOLS = 1 << 16
# A task outweighs handing it to a thread, and a compiled call ends soon enough for Ctrl-C.
SHORTEST_TASK, LONGEST_CALL, TASKS_WANTED = 1e6, 2e8, 16

# The fraction of the machine's memory that one side's explicit features may take.
FEATURE_MEMORY_FRACTION = 1 / 24

_PER_LEVEL, _PER_ENTRY = 1.1, 0.4  # for one register of cells
_PER_TREE_NODE, _PER_NODE_LEVEL, _PER_LOOKUP = 8.0, 2.0, 2.0
_PER_FEATURE_UPDATE, _PER_FEATURE_LEVEL, _PER_FEATURE_STORED = 2.5 / LANES, 20.0, 4.0
_PER_FEATURE_PRODUCT = 1.1 / LANES
_PER_SLICE, _PER_SLICE_VALUE = 2e6, 15.0
# Features are built in slices only for blocks of at least this cost, and these many symbols.
SMALLEST_SLICED_BLOCK, LARGEST_SLICED_ALPHABET = 1e8, 256
# Lengths up to this one may come from features while the recursion does the rest.
LONGEST_SHORT_LENGTH = 2


class Work(NamedTuple):
    """Totals over all slices: numbers, or arrays with an entry for each alphabet size from 1 on."""

    symbols: Any
    rows: Any
    pairs: Any


def recursion_cell(lengths: tuple[int, ...]) -> float:
    """Per pair of positions."""
    return (lengths[-1] * _PER_LEVEL + (lengths[-1] - lengths[0]) * _PER_ENTRY) / LANES


def match(lengths: tuple[int, ...], string_length: float) -> float:
    """Per pair of positions that hold the same symbol."""
    return math.log2(string_length + 2) * (_PER_TREE_NODE + _PER_NODE_LEVEL * lengths[-1])


def matches_cell(lengths: tuple[int, ...], string_length: float, match_rate: float) -> float:
    """Per pair of positions, when only matches are visited."""
    return match_rate * match(lengths, string_length) + _PER_LOOKUP / (string_length + 1)


def feature_count(lengths: tuple[int, ...], alphabet_size: Any, sliced: bool = False) -> Any:
    """If `sliced`, only the words with one given first letter count, here and below."""
    return sum(alphabet_size ** (length - sliced) for length in lengths)


def feature_symbol(lengths: tuple[int, ...], alphabet_size: Any, sliced: bool = False) -> Any:
    """Per symbol of a string whose features are built."""
    prefixes = feature_count(tuple(range(1, lengths[-1])), alphabet_size, sliced)
    return prefixes * _PER_FEATURE_UPDATE + lengths[-1] * _PER_FEATURE_LEVEL


def feature_row(lengths: tuple[int, ...], alphabet_size: Any, sliced: bool = False) -> Any:
    """Per string: clearing its features, and packing them for the product."""
    return feature_count(lengths, alphabet_size, sliced) * _PER_FEATURE_STORED


def explicit(lengths: tuple[int, ...], alphabet_size: Any, work: Work, sliced: bool = False) -> Any:
    """Building features, and multiplying them."""
    return (
        work.symbols * feature_symbol(lengths, alphabet_size, sliced)
        + work.rows * feature_row(lengths, alphabet_size, sliced)
        + work.pairs * feature_count(lengths, alphabet_size, sliced) * _PER_FEATURE_PRODUCT
        + sliced * (alphabet_size * _PER_SLICE + work.pairs * _PER_SLICE_VALUE)
    )


def own_score(cell_cost: float, string_length: Any) -> Any:
    """A string against itself, pairwise. Short strings leave lanes idle."""
    return cell_cost * (string_length + STRING_OVERHEAD * LANES) ** 2


def task_size(total: float) -> float:
    return min(max(total / TASKS_WANTED, SHORTEST_TASK), LONGEST_CALL)
