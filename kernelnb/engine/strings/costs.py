"""The cost model of the subsequence algorithms, and the sizes that tune them. Costs are cycles."""

import math
from typing import Any

from kernelnb.engine.host import REGISTER_BYTES

LANES = REGISTER_BYTES // 8

# The recursion keeps ROWS_PER_PASS x LEVELS_PER_PASS running sums in registers.
ROWS_PER_PASS, LEVELS_PER_PASS = (4, 4) if REGISTER_BYTES == 64 else (2, 4)
# A tile's state stays in the first-level cache.
TILE_BYTES, NARROWEST_TILE = 24 * 1024, 8
# Setting up and summing one column of a tile, in passes over that column.
TILE_OVERHEAD = 1.5
# Longer rows are always cut across the lanes, which divides their memory by the lane count.
LONGEST_BROADCAST_ROW = 4096
# Symbols of the column strings that one row meets in one job.
JOB_SYMBOLS = 1 << 16
# A task outweighs handing it to a thread, and a compiled call ends soon enough for Ctrl-C.
SHORTEST_TASK, LONGEST_CALL, TASKS_WANTED = 1e6, 2e8, 32

# The share of the machine's memory that one side's explicit features may take.
FEATURE_MEMORY_SHARE = 1 / 8

_PER_LEVEL, _PER_SUMMED_LEVEL = 1.1, 1.5  # for one register of cells
_PER_TREE_NODE, _PER_NODE_LEVEL, _PER_LOOKUP = 8.0, 2.0, 2.0
_PER_FEATURE_UPDATE, _PER_FEATURE_LEVEL, _PER_FEATURE_STORED = 3.0 / LANES, 20.0, 4.0
_PER_FEATURE_PRODUCT = 1.1 / LANES


def recursion_cell(lengths: tuple[int, ...]) -> float:
    """Per pair of positions."""
    return lengths[-1] * (_PER_LEVEL if len(lengths) == 1 else _PER_SUMMED_LEVEL) / LANES


def match(lengths: tuple[int, ...], string_length: float) -> float:
    """Per pair of positions that hold the same symbol."""
    return math.log2(string_length + 2) * (_PER_TREE_NODE + _PER_NODE_LEVEL * lengths[-1])


def matches_cell(lengths: tuple[int, ...], string_length: float, match_rate: float) -> float:
    """Per pair of positions, when only matches are visited."""
    return match_rate * match(lengths, string_length) + _PER_LOOKUP / (string_length + 1)


def feature_count(lengths: tuple[int, ...], alphabet_size: Any) -> Any:
    return sum(alphabet_size**length for length in lengths)


def feature_symbol(lengths: tuple[int, ...], alphabet_size: Any) -> Any:
    """Per symbol of a string whose features are built."""
    prefixes = feature_count(tuple(range(lengths[-1])), alphabet_size)
    return prefixes * _PER_FEATURE_UPDATE + lengths[-1] * _PER_FEATURE_LEVEL


def feature_row(lengths: tuple[int, ...], alphabet_size: Any) -> Any:
    """Per string: clearing its features, and packing them for the product."""
    return feature_count(lengths, alphabet_size) * _PER_FEATURE_STORED


def feature_pair(lengths: tuple[int, ...], alphabet_size: Any) -> Any:
    return feature_count(lengths, alphabet_size) * _PER_FEATURE_PRODUCT


def task_size(total: float) -> float:
    return min(max(total / TASKS_WANTED, SHORTEST_TASK), LONGEST_CALL)
