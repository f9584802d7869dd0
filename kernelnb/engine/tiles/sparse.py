"""Statistics of sparse rows, in time proportional to the left row's non-zeros.

With t the statistic's term, its sum is that of t(x, 0), plus that of t(0, z), plus the overlap
t(x, z) - t(x, 0) - t(0, z), which vanishes unless both entries are non-zero. The first two are row
totals. Where a distance is so small beside them that it has cancelled, it is summed directly.

A panel holds a strip of totals, a strip of zeros, then one strip for each column that its right
rows use, and `slots` maps a column to its strip. Unused columns map to the zeros.
"""

from typing import Any

import numpy as np

from kernelnb.engine.jit import subroutine
from kernelnb.engine.simd.lanes import Lanes, fma, where
from kernelnb.engine.simd.types import Memory, load_strip, splat_strip, store, strip_lanes, traced
from kernelnb.engine.statistics import PLAIN_DOT, PLAIN_SQUARED_DISTANCE, for_variant, from_overlap
from kernelnb.engine.tiles.source_table import attach


def sparse_scratch(width: int, used: int, lanes: int) -> tuple[int, int]:
    """The sizes of a source's panel and slots, if a strip of rows has at most `used` columns.

    The slots hold the map, a count, and each slot's column.
    """
    return (used + 2) * lanes, width + 1 + used


@subroutine
def pack_sparse(source: Any, rows: np.ndarray, panels: np.ndarray, slots: np.ndarray) -> None:
    values, totals = attach(source.right.values, panels), attach(source.right.totals, panels)
    columns, starts = attach(source.right.columns, slots), attach(source.right.starts, rows)
    lanes, zero = len(rows), splat_strip(panels, 0)
    strips, slot_of, count_at = source.panel + lanes, source.slots, source.slots + source.width
    for slot in range(1, slots[count_at] + 1):
        slots[slot_of + slots[count_at + slot]] = 0
    store(panels, strips, zero)
    used = 0
    for lane in range(lanes):
        row = rows[lane]
        panels[source.panel + lane] = totals[row]
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            if slots[slot_of + column] == 0:
                used += 1
                slots[slot_of + column], slots[count_at + used] = used, column
                store(panels, strips + used * lanes, zero)
            panels[strips + slots[slot_of + column] * lanes + lane] = values[entry]
    slots[count_at] = used


@traced
def _entry(
    values: Memory,
    columns: Memory,
    entry: Lanes,
    slots: Memory,
    slot_of: Lanes,
    panels: Memory,
    strips: Lanes,
) -> tuple[Lanes, Lanes]:
    """A left row's non-zero, and the right rows' values in its column."""
    slot = strips.like(slots[slot_of + columns[entry]])
    return values[entry], panels.load(strips + slot * panels.strip, panels.strip)


@traced
def _add_product(total: Lanes, pair: tuple[Lanes, Lanes]) -> Lanes:
    return fma(*pair, total)


@traced
def _add_overlap(variant: Lanes, weight: Lanes, total: Lanes, pair: tuple[Lanes, Lanes]) -> Lanes:
    (x, z), zero = pair, total.like(0)
    pairs = (x, z), (x, zero), (zero, z)
    both, left, right = for_variant(variant, lambda add: [add(weight, zero, *p) for p in pairs])
    return total + (both - (left + right))


@traced
def _add_term(variant: Lanes, weight: Lanes, total: Lanes, x: Lanes, z: Lanes) -> Lanes:
    return for_variant(variant, lambda add: [add(weight, total, total.like(x), z)])[0]


@traced
def _combine(overlap: Lanes, factor: Lanes, left: Lanes, right: Lanes) -> tuple[Lanes, ...]:
    value, sound = from_overlap(overlap, factor, left, right)
    return value, sound, (~sound).any()


@traced
def _mend(value: Lanes, sound: Lanes, rows: Memory, own_row: Lanes) -> tuple[Lanes, Lanes]:
    """Set a row's distance to itself to 0, and tell whether another lane has cancelled."""
    is_self = rows.load(own_row.like(0), value.count).equals(own_row)
    return where(is_self, 0, value), (~sound & ~is_self).any()


_where = traced(where)


@subroutine
def _direct_distance(source: Any, entries: range, panels: np.ndarray, slots: np.ndarray) -> Any:
    """Sum over the row's columns, then over the panel's other columns."""
    values, weights = attach(source.left.values, panels), attach(source.weights, panels)
    columns = attach(source.left.columns, slots)
    lanes, total = strip_lanes(panels), splat_strip(panels, 0)
    strips, slot_of, count_at = source.panel + lanes, source.slots, source.slots + source.width
    for entry in entries:
        x, z = _entry(values, columns, entry, slots, slot_of, panels, strips)
        total = _add_term(source.variant, weights[columns[entry]], total, x, z)
        shared = slots[slot_of + columns[entry]]
        if shared:
            slots[count_at + shared] = ~columns[entry]
    for slot in range(1, slots[count_at] + 1):
        column = slots[count_at + slot]
        if column < 0:  # marked above as summed
            slots[count_at + slot] = ~column
        else:
            z = load_strip(panels, strips + slot * lanes)
            total = _add_term(source.variant, weights[column], total, 0, z)
    return total


@subroutine
def fill_sparse(
    source: Any,
    rows: np.ndarray,
    right_rows: np.ndarray,
    panels: np.ndarray,
    slots: np.ndarray,
    registers: np.ndarray,
    target: int,
) -> None:
    values, totals = attach(source.left.values, panels), attach(source.left.totals, panels)
    columns, starts = attach(source.left.columns, slots), attach(source.left.starts, rows)
    weights, variant, lanes = attach(source.weights, panels), source.variant, strip_lanes(panels)
    strips, slot_of = source.panel + lanes, source.slots
    same_data = source.left.totals.address == source.right.totals.address
    factor = -2 if variant == PLAIN_SQUARED_DISTANCE else 1
    for position in range(len(rows)):
        row, overlap = rows[position], splat_strip(panels, 0)
        entries = range(starts[row], starts[row + 1])
        if variant == PLAIN_DOT or variant == PLAIN_SQUARED_DISTANCE:  # noqa: SIM109
            for entry in entries:
                pair = _entry(values, columns, entry, slots, slot_of, panels, strips)
                overlap = _add_product(overlap, pair)
        else:
            for entry in entries:
                pair = _entry(values, columns, entry, slots, slot_of, panels, strips)
                overlap = _add_overlap(variant, weights[columns[entry]], overlap, pair)
        value = overlap
        if source.is_distance:
            right_totals = load_strip(panels, source.panel)
            value, sound, cancelled = _combine(overlap, factor, totals[row], right_totals)
            if cancelled and same_data:
                value, cancelled = _mend(value, sound, right_rows, row)
            if cancelled:
                value = _where(sound, value, _direct_distance(source, entries, panels, slots))
        store(registers, target + position * lanes, value)
