"""The subsequence recursion on one tile of columns, in SIMD lanes.

Let M_l[i, j] be the weight of the common subsequences of length l that end at row position i and
column position j. It is 0 unless the symbols there match, and otherwise it sums M_(l-1) over all
earlier (i', j'), times decay to the power of the gaps. That double sum is two running sums:

    down_l[j]   = decay down_l[j] + M_l[i, j]       one per column, kept in the tile
    across_l[i] = decay across_l[i] + down_l[j]     one per row, kept in a register

Values in row i are stored times a `growth` of decay^-i, which turns the first sum into one masked
addition, at the price of a stray factor of decay per level. Lengths are summed as in Horner's rule:
a subsequence that starts at a later level is a shorter one, and `entries` weights each start.
"""

import functools
import itertools
import operator
from typing import Any, NamedTuple

from numba.core import cgutils

from kernelnb.engine.host import LANES
from kernelnb.engine.simd.lanes import Lanes, fma, switch, where
from kernelnb.engine.simd.types import Memory, traced
from kernelnb.engine.strings.subsequence.costs import LEVELS_PER_PASS, ROWS_PER_PASS

# Symbols that match nothing. A separator ends a column string: its decay of 0 clears `across`.
SEPARATOR, ROW_PADDING = -1, -2

# A column's registers: its decay, its part of the score, then `down` for each level. If levels
# take several passes, the last ROWS_PER_PASS hand `across` from one pass to the next.
DECAY, SCORE, DOWN = range(3)


class _Variant(NamedTuple):
    """A pass has a step for each level, and one to score if it is last. The first `entered` steps
    add an entry; the very first level has nothing else to add."""

    is_first: bool
    levels: int
    is_last: bool
    entered: int


_ENDINGS = [*((levels, True) for levels in range(LEVELS_PER_PASS + 1)), (LEVELS_PER_PASS, False)]
# Each variant adds to the compile time, so entries reach no step, all, or all but the last two.
_VARIANTS = [
    _Variant(is_first, levels, is_last, entered)
    for is_first, (levels, is_last) in itertools.product((False, True), _ENDINGS)
    for entered in sorted({int(is_first), levels + is_last, levels - 1 if is_last else levels})
    if entered >= is_first and (is_first or levels)
]


@functools.cache
def variants_for(lengths: tuple[int, ...]) -> tuple[int, ...]:
    """The number of the cheapest variant that serves each pass."""
    all_levels, entered, numbers = lengths[-1] - 1, lengths[-1] - lengths[0] + 1, []
    for level in range(0, max(all_levels, 1), LEVELS_PER_PASS):
        levels = min(all_levels - level, LEVELS_PER_PASS)
        is_last = level + levels == all_levels
        needed = _Variant(level == 0, levels, is_last, min(entered - level, levels + is_last))
        serving = (
            n for n, each in enumerate(_VARIANTS) if each[:3] == needed[:3] and each >= needed
        )
        numbers.append(next(serving))
    return tuple(numbers)


def _add_scaled(total: Lanes, value: Lanes, factor: Lanes) -> Lanes:
    return fma(value, factor, total)


@traced
def pass_rows(
    arrays: tuple[Memory, ...],
    layout: tuple[Lanes, ...],
    top: Lanes,
    level: Lanes,
    variant_number: Lanes,
    growth: Lanes,
    inverse_decay: Lanes,
) -> None:
    """Take the rows from `top` on across the tile, for one group of levels from `level` on."""
    tile, carry, row_symbols, column_symbols, entries, grown_entries = arrays
    width, stride, all_levels = layout
    builder = top.builder
    rows = range(ROWS_PER_PASS)
    growths = list(itertools.accumulate([growth, *[inverse_decay] * rows[-1]], operator.mul))

    def carried(row: int, step: int) -> Lanes:
        return ((top + row) * all_levels + level + step) * LANES

    def emit(variant: _Variant) -> list[Lanes]:
        cells = list(itertools.product(rows, range(variant.levels)))
        across = {
            cell: cgutils.alloca_once_value(builder, carry.load(carried(*cell)).value)
            for cell in cells
        }
        shrinks = [1 / each for each in growths]
        # Too many for registers, and the compiler would spill them across cache lines.
        for row, step in itertools.product(rows, range(variant.entered)):
            grown = entries[level + step] * growths[row]
            grown_entries.store(top.like(step * ROWS_PER_PASS + row), grown)

        def read(row: int, step: int) -> Lanes:
            return top.wrap(builder.load(across[row, step]))

        with cgutils.for_range(builder, width.value) as loop:
            column = top.wrap(loop.index)
            base = column * stride
            handed = [base + stride + (row - ROWS_PER_PASS) * LANES for row in rows]
            symbol = column_symbols.load(column * LANES, LANES)
            matches = [symbol.equals(row_symbols.load((top + row) * LANES, LANES)) for row in rows]
            decay = tile.load(base + DECAY * LANES)
            received = [] if variant.is_first else [tile.load(place) for place in handed]

            def shorter(row: int, step: int) -> Lanes:
                return read(row, step - 1) if step else received[row]

            def extended(total: Lanes, row: int, step: int, add: Any) -> Lanes:
                """The total after adding, where the symbols match, all that ends at this cell."""
                if step >= variant.entered:
                    return where(matches[row], add(total, shorter(row, step)), total)
                entry = grown_entries[top.like(step * ROWS_PER_PASS + row)]
                if variant.is_first and not step:
                    return where(matches[row], add(total, entry), total)
                # A mask that zeroes reads one register fewer than a mask that merges.
                return add(total, where(matches[row], shorter(row, step) + entry, 0))

            if variant.is_last:
                score = tile.load(base + SCORE * LANES)
                for row in rows:
                    add_shrunk = functools.partial(_add_scaled, factor=shrinks[row])
                    score = extended(score, row, variant.levels, add_shrunk)
                tile.store(base + SCORE * LANES, score)
            else:
                for row in rows:
                    tile.store(handed[row], read(row, variant.levels - 1))
            # From the top level down, so that each reads the level below as of the last column.
            for step in reversed(range(variant.levels)):
                place = base + (level + (DOWN + step)) * LANES
                down = tile.load(place)
                for row in rows:
                    builder.store(fma(read(row, step), decay, down).value, across[row, step])
                    down = extended(down, row, step, operator.add)
                tile.store(place, down)
        for cell in cells:
            carry.store(carried(*cell), read(*cell))
        return []

    switch(variant_number, [functools.partial(emit, variant) for variant in _VARIANTS])


@traced
def open_column(tile: Memory, base: Lanes, symbols: Memory, at: Lanes, decay: Lanes) -> None:
    is_separator = symbols.load(at, LANES).equals(SEPARATOR)
    tile.store(base + DECAY * LANES, where(is_separator, 0, decay))
    tile.store(base + SCORE * LANES, decay.like(0).broadcast(LANES))


@traced
def add_share(totals: Lanes, tile: Memory, base: Lanes, is_last: Lanes) -> tuple[Lanes, ...]:
    """The totals that run on past a column, those that end there, and whether any do."""
    totals = totals + tile.load(base + SCORE * LANES)
    ends = tile.load(base + DECAY * LANES).equals(0) | is_last
    return where(ends, 0, totals), where(ends, totals, 0), ends.any()


@traced
def no_totals(zero: Lanes) -> Lanes:
    return zero.broadcast(LANES)


@traced
def pass_to_next_lane(tile: Memory, at: Lanes, factor: Lanes) -> None:
    values = tile.load(at) * factor
    tile.store(at, values.shuffle([LANES, *range(LANES - 1)], values.like(0)))


@traced
def scale_register(tile: Memory, at: Lanes, factor: Lanes) -> None:
    tile.store(at, tile.load(at) * factor)
