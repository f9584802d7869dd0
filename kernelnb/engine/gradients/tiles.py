"""The compiled pass: it evaluates a tile of every derivative, weights it and adds up its rows.

A *channel* is one such sum for each right row. A register gives one channel as it stands, or one
for each column of a view, in which it is multiplied by that column's term.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from kernelnb.engine.gradients.rules import TANGENTS
from kernelnb.engine.jit import compiled, inlined
from kernelnb.engine.simd.lanes import Lanes, fma, fold, switch
from kernelnb.engine.simd.types import Memory, load_strip, splat_strip, store, strip_lanes, traced
from kernelnb.engine.statistics import SQUARED_DISTANCE
from kernelnb.engine.tiles.dense import pack_dense
from kernelnb.engine.tiles.evaluator import Workspace, evaluate_tile, pack_strip
from kernelnb.engine.tiles.source_table import attach

# A statistic, and whether a column gives its term's tangent in place of the term.
COLUMN_TERMS = [(statistic, moves) for statistic in TANGENTS for moves in (False, True)]
# Which pairs (i, j) count. The weights of the others may hold anything.
EVERY_PAIR, OFF_DIAGONAL, BELOW, ABOVE = range(4)


class PairWeights(NamedTuple):
    """The pair (i, j) weighs `values[i * down + j * across]`, if it is among `pairs`.

    If `folded`, the weight of (j, i) is added to that.
    """

    values: np.ndarray
    down: int
    across: int
    pairs: int
    folded: bool


class Channels(NamedTuple):
    """`plain` lists registers. `columns` has two sources for each other one: rows, then tangents.

    The first holds the register in `slots`, and in `variant` its place in `COLUMN_TERMS`.
    `spare` is the first of two free registers, and `size` the number of channels.
    """

    plain: np.ndarray
    columns: np.ndarray
    spare: int
    size: int


@inlined
def _load_weights(
    weights: PairWeights, rows: np.ndarray, left: int, width: int, scratch: np.ndarray, to: int
) -> None:
    values, down, across, pairs, folded = weights
    lanes = strip_lanes(scratch)
    for row in range(len(rows)):
        i, at = rows[row], to + row * lanes
        first = i * down + left * across
        if across == 0:
            store(scratch, at, splat_strip(scratch, values[first]))
        elif across == 1 and width == lanes:
            store(scratch, at, load_strip(values, first))
            _prefetch_strip(values, first + len(rows) * down)
        else:
            store(scratch, at, splat_strip(scratch, 0))
            for lane in range(width):
                scratch[np.uint64(at + lane)] = values[np.uint64(first + lane * across)]
        for lane in range(width if folded else 0):
            scratch[np.uint64(at + lane)] += values[np.uint64((left + lane) * down + i * across)]
        own = i - left  # the lane that is on the diagonal
        if pairs != EVERY_PAIR:
            start = 0 if pairs == ABOVE else max(own, 0)
            for lane in range(start, lanes if pairs == BELOW else min(own + 1, lanes)):
                scratch[np.uint64(at + lane)] = 0


@traced
def _prefetch_strip(values: Memory, at: Lanes) -> None:
    for line in range(0, values.strip, 8):
        values.prefetch(at + line)


@traced
def _add_plain(
    scratch: Memory, register: Lanes, weights: Lanes, height: Lanes, sums: Memory, at: Lanes
) -> None:
    strip = scratch.strip

    def add_row(row: Lanes, total: list[Lanes]) -> list[Lanes]:
        value, weight = (scratch.load(each + row * strip, strip) for each in (register, weights))
        return [fma(value, weight, total[0])]

    zero = height.like(0).converted(scratch.element).broadcast(strip)
    sums.store(at, sums.load(at, strip) + fold(height, [zero], add_row)[0])


@traced
def _multiply(scratch: Memory, a: Lanes, b: Lanes, to: Lanes) -> None:
    scratch.store(to, scratch.load(a, scratch.strip) * scratch.load(b, scratch.strip))


@traced
def _add_columns(
    variant: Lanes,
    sides: tuple[tuple[Memory, Lanes], ...],
    tile: tuple[Memory, Lanes, Lanes, Lanes, Lanes],
    sums: Memory,
    at: Lanes,
) -> None:
    """Each of `sides` is the left rows' array and the right rows' panel: values, then tangents."""
    scratch, weighted, top, height, width = tile
    strip = scratch.strip
    zero = height.like(0).converted(scratch.element).broadcast(strip)

    def case(statistic: Any, moves: bool) -> list[Lanes]:
        used = sides[: 1 + moves]

        def add_column(column: Lanes, _: list[Lanes]) -> list[Lanes]:
            right = [scratch.load(panel + column * strip, strip) for _, panel in used]

            def add_row(row: Lanes, total: list[Lanes]) -> list[Lanes]:
                left = [array[(top + row) * width + column].broadcast(strip) for array, _ in used]
                weight = scratch.load(weighted + row * strip, strip)
                if moves:
                    term = TANGENTS[statistic](left[0], right[0], left[1], right[1])
                elif statistic is SQUARED_DISTANCE:  # a square may overflow where its weight is 0
                    term = left[0] - right[0]
                    weight = weight * term
                else:
                    term = statistic.add_term(zero.like(-0.0), left[0], right[0])
                return [fma(weight, term, total[0])]

            to = at + column * strip
            sums.store(to, sums.load(to, strip) + fold(height, [zero], add_row)[0])
            return []

        return fold(width, [], add_column)

    switch(variant, [functools.partial(case, *each) for each in COLUMN_TERMS])


@inlined
def _add_channels(
    channels: Channels, rows: np.ndarray, scratch: np.ndarray, sums: np.ndarray, start: int
) -> None:
    """The first spare register holds the weights."""
    lanes, height = strip_lanes(scratch), len(rows)
    weights, at = channels.spare, start
    weighted = weights + height * lanes
    for n in range(len(channels.plain)):
        _add_plain(scratch, channels.plain[n] * lanes, weights, height, sums, at)
        at += lanes
    for n in range(0, len(channels.columns), 2):
        values, tangents = channels.columns[n], channels.columns[n + 1]
        for row in range(0, height * lanes, lanes):
            _multiply(scratch, values.slots * lanes + row, weights + row, weighted + row)
        sides = (
            (attach(values.left.values, scratch), values.panel),
            (attach(tangents.left.values, scratch), tangents.panel),
        )
        tile = scratch, weighted, rows[0], height, values.width
        _add_columns(values.variant, sides, tile, sums, at)
        at += values.width * lanes


@compiled
def sweep_channels(
    code: np.ndarray,
    constants: np.ndarray,
    sources: np.ndarray,
    left_rows: np.ndarray,
    right_rows: np.ndarray,
    space: Workspace,
    loop: np.ndarray | None,
    weights: PairWeights,
    channels: Channels,
    tiling: tuple[int, int],
    sums: np.ndarray,
) -> None:
    """Add to `sums`, as [strip][channel][lane]. The rows of each side are consecutive.

    `tiling` is the height of a tile, and how far `sums` moves on for each left row. With a height
    of 1 and a step, each pair gets a place of its own.
    """
    scratch, (height, step) = space.scratch, tiling
    lanes = strip_lanes(scratch)
    for n in range(len(constants)):
        store(scratch, n * lanes, splat_strip(scratch, constants[n]))
    for left in range(0, len(right_rows), lanes):
        width, column = min(lanes, len(right_rows) - left), right_rows[left]
        pack_strip(sources, right_rows[left : left + width], space)
        for n in range(len(channels.columns)):
            pack_dense(channels.columns[n], space.strip_rows, scratch)
        first, stop = 0, len(left_rows)
        if weights.pairs == BELOW:
            first = max(first, column - left_rows[0])
        elif weights.pairs == ABOVE:
            stop = min(stop, column + width - left_rows[0])
        for top in range(first, stop, height):
            rows = left_rows[top : min(top + height, stop)]
            _load_weights(weights, rows, column, width, scratch, channels.spare)
            evaluate_tile(code, sources, rows, (top, left), space, loop)
            _add_channels(channels, rows, scratch, sums, top * step + left * channels.size)
