"""Statistics of dense rows.

Distances take differences directly, so nothing cancels. A source with row totals first tries the
cheaper |x|² + |z|² - 2 x·z, and falls back on differences for any rows where that is unsound.
"""

import functools
import operator
from typing import Any

import numpy as np

from kernelnb.engine.jit import subroutine
from kernelnb.engine.lanes import Lanes
from kernelnb.engine.simd import Memory, load_strip, splat_strip, strip_lanes, traced
from kernelnb.engine.sources import attach
from kernelnb.engine.statistics import PLAIN_DOT, add_terms, from_overlap

_ROWS_AT_ONCE = 4


@subroutine
def pack_dense(source: Any, rows: np.ndarray, panels: np.ndarray) -> None:
    """Lay a strip of right rows out as [column][lane], with any totals as one more column."""
    values, totals = attach(source.right.values, panels), attach(source.right.totals, panels)
    lanes, width = strip_lanes(panels), source.width
    for lane in range(lanes):
        start, target = rows[lane] * width, source.panel + lane
        if len(totals):
            panels[target + width * lanes] = totals[rows[lane]]
        for column in range(width):
            panels[np.uint64(target + column * lanes)] = values[np.uint64(start + column)]


@traced
def _next_rows(rows: Memory, first: Lanes, last: Lanes) -> list[Lanes]:
    """Past the last row, that row repeats."""
    return [rows[(first + step).call("smin", last)] for step in range(_ROWS_AT_ONCE)]


@traced
def _add_column(
    variant: Lanes,
    sums: tuple[Lanes, ...],
    values: Memory,
    rows: tuple[Lanes, ...],
    width: Lanes,
    column: Lanes,
    weight: Lanes,
    z: Lanes,
) -> tuple[Lanes, ...]:
    terms = [
        (total, values[row * width + column], z) for total, row in zip(sums, rows, strict=True)
    ]
    return add_terms(variant, weight, terms)


@traced
def _distances(
    dots: tuple[Lanes, ...], totals: Memory, rows: tuple[Lanes, ...], right: Lanes
) -> tuple[Any, Lanes]:
    found = [from_overlap(dot, -2, totals[row], right) for dot, row in zip(dots, rows, strict=True)]
    distances, sound = zip(*found, strict=True)
    return distances, ~(~functools.reduce(operator.and_, sound)).any()


@traced
def _load_rows(registers: Memory, at: Lanes) -> list[Lanes]:
    return [
        registers.load(at + row * registers.strip, registers.strip) for row in range(_ROWS_AT_ONCE)
    ]


@traced
def _store_rows(registers: Memory, target: Lanes, sums: tuple[Lanes, ...]) -> None:
    for row, total in enumerate(sums):
        registers.store(target + row * registers.strip, total)


@subroutine
def fill_dense(
    source: Any, rows: np.ndarray, panels: np.ndarray, registers: np.ndarray, target: int, dots: int
) -> None:
    """Unless `dots` is negative, the registers hold the rows' dot products there."""
    values, totals = attach(source.left.values, panels), attach(source.left.totals, panels)
    weights, width, panel = attach(source.weights, panels), source.width, source.panel
    lanes, zero = strip_lanes(panels), splat_strip(panels, 0)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        four = _next_rows(rows, first, len(rows) - 1)
        variant = PLAIN_DOT if len(totals) else source.variant
        while True:
            sums = (zero, zero, zero, zero)
            is_known = dots >= 0 and variant != source.variant
            if is_known:
                sums = _load_rows(registers, dots + first * lanes)
            for column in range(0 if is_known else width):
                weight, z = weights[np.uint64(column)], load_strip(panels, panel + column * lanes)
                sums = _add_column(variant, sums, values, four, width, column, weight, z)
            if variant == source.variant:
                break
            sums, sound = _distances(sums, totals, four, load_strip(panels, panel + width * lanes))
            if sound:
                break
            variant = source.variant
        _store_rows(registers, target + first * lanes, sums)
