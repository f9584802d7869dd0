"""A tile and its mirror image times a matrix of few columns.

BLAS would copy the tile once for each product, which takes as long as the arithmetic. Here its
entries are read where they lie, and each piece serves both products while it is in cache.
"""

import functools

import numpy as np

from kernelnb.engine.host import REGISTER_BYTES, STRIP_REGISTERS
from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.lanes import Lanes, fma, fold, switch
from kernelnb.engine.simd import Memory, aligned, traced

LANES = REGISTER_BYTES // 8
# Outside these widths, BLAS is quicker.
FEWEST_COLUMNS, MOST_COLUMNS = 2, 128
# The sums that are held in registers, and the piece of a tile that is held in cache.
_ROWS, _REGISTERS = 2 * STRIP_REGISTERS, 3
_PIECE_HEIGHT, _PIECE_WIDTH = 64, 256


@traced
def _add_rows(
    out: Memory, a: Memory, v: Memory, layout: tuple[Lanes, ...], first: Lanes, column: Lanes
) -> None:
    corner, down, across, height, depth, width = layout
    rows = [(first + step).call("smin", height - 1) for step in range(_ROWS)]  # the last repeats

    def case(count: int) -> list[Lanes]:
        columns = [column + register * LANES for register in range(count)]
        cells = [(row, at) for row in rows for at in columns]

        def add(k: Lanes, sums: list[Lanes]) -> list[Lanes]:
            return [
                fma(v.load(k * width + at), a[corner + row * down + k * across], total)
                for (row, at), total in zip(cells, sums, strict=True)
            ]

        sums = fold(depth, [out.load(row * width + at) for row, at in cells], add)
        for (row, at), total in zip(cells, sums, strict=True):
            out.store(row * width + at, total)
        return []

    left = ((width - column) >> (LANES.bit_length() - 1)).call("smin", width.like(_REGISTERS))
    switch(left - 1, [functools.partial(case, count + 1) for count in range(_REGISTERS)])


@subroutine
def _add_piece(
    out: np.ndarray, a: np.ndarray, v: np.ndarray, corner: int, down: int, across: int
) -> None:
    layout = corner, down, across, len(out), len(v), v.shape[1]
    for first in range(0, len(out), _ROWS):
        for column in range(0, v.shape[1], _REGISTERS * LANES):
            _add_rows(out, a, v, layout, first, column)


@compiled
def _add_products(
    out: np.ndarray,
    a: np.ndarray,
    v: np.ndarray,
    origin: int,
    rows: tuple[int, int],
    columns: tuple[int, int],
) -> None:
    stride = a.shape[1]
    for left in range(columns[0], columns[1], _PIECE_WIDTH):
        right = min(left + _PIECE_WIDTH, columns[1])
        below = min(right, rows[0])
        for top in range(rows[0], rows[1], _PIECE_HEIGHT):
            bottom, corner = min(top + _PIECE_HEIGHT, rows[1]), origin + top * stride + left
            _add_piece(out[top:bottom], a, v[left:right], corner, stride, np.int64(1))
            _add_piece(out[left:below], a, v[top:bottom], corner, np.int64(1), stride)


def zeros(height: int, columns: int) -> np.ndarray:
    """A matrix with at least so many columns, whose rows are whole registers."""
    width = -(-columns // LANES) * LANES
    matrix = aligned(height * width, np.float64).reshape(height, width)
    matrix[:] = 0
    return matrix


def add_products(
    out: np.ndarray, values: np.ndarray, v: np.ndarray, rows: slice, columns: slice
) -> None:
    """`out += K @ v` for one tile of K, and for the mirror image of its part left of `rows`.

    `values` holds that tile, or all of K. `out` and `v` come from `zeros`.
    """
    is_tile = values.shape == (rows.stop - rows.start, columns.stop - columns.start)
    origin = -(rows.start * values.shape[1] + columns.start) if is_tile else 0
    values = values.view()
    values.flags.writeable = False  # one compiled signature serves read-only matrices too
    _add_products(out, values, v, origin, (rows.start, rows.stop), (columns.start, columns.stop))
