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
from typing import NamedTuple

from numba.core import cgutils

from kernelnb.engine.lanes import Lanes, fma, switch, where
from kernelnb.engine.simd import Memory, traced
from kernelnb.engine.strings.costs import LANES, LEVELS_PER_PASS, ROWS_PER_PASS

# Symbols that match nothing. A separator ends a column string: its decay of 0 clears `across`.
SEPARATOR, ROW_PADDING = -1, -2

# A column's registers: its decay, its share of the score, then `down` for each level. If levels
# take several passes, the last ROWS_PER_PASS hand `across` from one pass to the next.
DECAY, SCORE, DOWN = range(3)


class _Variant(NamedTuple):
    summed: bool
    is_first: bool
    levels: int
    is_last: bool


_ENDINGS = [*((levels, True) for levels in range(LEVELS_PER_PASS + 1)), (LEVELS_PER_PASS, False)]
_VARIANTS = [
    _Variant(summed, is_first, *ending)
    for summed, is_first, ending in itertools.product((False, True), (False, True), _ENDINGS)
]


@traced
def pass_rows(
    arrays: tuple[Memory, ...],
    layout: tuple[Lanes, ...],
    top: Lanes,
    level: Lanes,
    summed: Lanes,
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
        steps = variant.levels + variant.is_last
        entering = [entries[level + step] for step in range(steps)]
        shrinks = [1 / each for each in growths]
        # Too many for registers, and the compiler would spill them across cache lines.
        for row, step in cells if variant.summed else ():
            grown_entries.store(top.like(step * ROWS_PER_PASS + row), entering[step] * growths[row])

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

            def extended(down: Lanes, row: int, step: int) -> Lanes:
                if variant.is_first and not step:
                    # One level's sum goes to the multiplier if the adder is the busier unit.
                    if variant.summed:
                        return fma(entering[0], growths[row], down)
                    return down + entering[0] * growths[row]
                if not variant.summed:
                    return down + shorter(row, step)
                entry = grown_entries[top.like(step * ROWS_PER_PASS + row)]
                return down + (shorter(row, step) + entry)

            def completed(score: Lanes, row: int) -> Lanes:
                if variant.is_first and not variant.levels:
                    return score + entering[0]
                if variant.summed:
                    return score + fma(shorter(row, variant.levels), shrinks[row], entering[-1])
                return fma(shorter(row, variant.levels), shrinks[row], score)

            if variant.is_last:
                score = tile.load(base + SCORE * LANES)
                for row in rows:
                    score = where(matches[row], completed(score, row), score)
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
                    down = where(matches[row], extended(down, row, step), down)
                tile.store(place, down)
        for cell in cells:
            carry.store(carried(*cell), read(*cell))
        return []

    ending = (all_levels - level).call("smin", level.like(LEVELS_PER_PASS + 1))
    is_first = where(level.equals(0), level.like(1), 0)
    number = (summed * 2 + is_first) * len(_ENDINGS) + ending
    switch(number, [functools.partial(emit, variant) for variant in _VARIANTS])


@traced
def open_column(tile: Memory, base: Lanes, symbols: Memory, at: Lanes, decay: Lanes) -> None:
    is_separator = symbols.load(at, LANES).equals(SEPARATOR)
    tile.store(base + DECAY * LANES, where(is_separator, 0, decay))
    tile.store(base + SCORE * LANES, decay.like(0).broadcast(LANES))


@traced
def pass_to_next_lane(tile: Memory, at: Lanes, factor: Lanes) -> None:
    values = tile.load(at) * factor
    tile.store(at, values.shuffle([LANES, *range(LANES - 1)], values.like(0)))


@traced
def scale_register(tile: Memory, at: Lanes, factor: Lanes) -> None:
    tile.store(at, tile.load(at) * factor)
