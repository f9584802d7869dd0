"""Products of a large matrix with one of few columns.

BLAS would copy the large one for each product, which takes as long as the arithmetic. Here its
entries are read where they lie.
"""

import functools

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kernelnb.engine.host import LANES, STRIP_REGISTERS
from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.simd.lanes import Lanes, fma, fold, switch
from kernelnb.engine.simd.types import Memory, aligned, traced
from kernelnb.linalg import tuning

# The sums that are held in registers.
ROWS, REGISTERS = 2 * STRIP_REGISTERS, 3


@traced
def _add_rows(
    out: Memory, a: Memory, v: Memory, layout: tuple[Lanes, ...], first: Lanes, column: Lanes
) -> None:
    corner, down, across, height, depth, width = layout
    rows = [(first + step).call("smin", height - 1) for step in range(ROWS)]  # the last repeats

    def case(count: int) -> list[Lanes]:
        columns = [column + register * LANES for register in range(count)]
        cells = [(row, at) for row in rows for at in columns]

        def add(k: Lanes, sums: list[Lanes]) -> list[Lanes]:
            a.prefetch(corner + rows[-1] * down + (k + tuning.PREFETCH_STEPS) * across)
            return [
                fma(v.load(k * width + at), a[corner + row * down + k * across], total)
                for (row, at), total in zip(cells, sums, strict=True)
            ]

        sums = fold(depth, [out.load(row * width + at) for row, at in cells], add)
        for (row, at), total in zip(cells, sums, strict=True):
            out.store(row * width + at, total)
        return []

    left = ((width - column) >> (LANES.bit_length() - 1)).call("smin", width.like(REGISTERS))
    switch(left - 1, [functools.partial(case, count + 1) for count in range(REGISTERS)])


@subroutine
def _add_piece(
    out: np.ndarray, a: np.ndarray, v: np.ndarray, corner: int, down: int, across: int
) -> None:
    layout = corner, down, across, len(out), len(v), v.shape[1]
    for first in range(0, len(out), ROWS):
        for column in range(0, v.shape[1], REGISTERS * LANES):
            _add_rows(out, a, v, layout, first, column)


@compiled
def _add_products(
    a: np.ndarray, stride: int, outs: tuple[np.ndarray, ...], factors: tuple[np.ndarray, ...]
) -> None:
    """Each piece of the matrix serves both products while it is in cache."""
    (by_row, by_column), (of_rows, of_columns) = outs, factors
    for left in range(0, max(len(by_column), len(of_columns)), tuning.PIECE_WIDTH):
        for top in range(0, max(len(by_row), len(of_rows)), tuning.PIECE_HEIGHT):
            rows, columns = (
                slice(top, top + tuning.PIECE_HEIGHT),
                slice(left, left + tuning.PIECE_WIDTH),
            )
            corner = top * stride + left
            _add_piece(by_row[rows], a, of_columns[columns], corner, stride, np.int64(1))
            _add_piece(by_column[columns], a, of_rows[rows], corner, np.int64(1), stride)


def flat_view(matrix: np.ndarray, writeable: bool = False) -> tuple[np.ndarray, int, int]:
    """The memory that a float64 matrix spans, and its steps down and across, which go forwards."""
    (height, width), down, across = matrix.shape, matrix.strides[0] // 8, matrix.strides[1] // 8
    if matrix.flags.forc:
        flat = matrix.ravel("K")
    elif min(down, across) >= 0:
        flat = as_strided(matrix, [down * (height - 1) + across * (width - 1) + 1], [8])
    else:
        raise TypeError("Compiled loops need a matrix that runs forwards in memory.")
    if not writeable:  # so that read-only input needs no compiled signature of its own
        flat.setflags(write=False)
    return flat, down, across


def suits(columns: int) -> bool:
    return tuning.FEWEST_SKINNY_COLUMNS <= columns <= tuning.MOST_SKINNY_COLUMNS


def zeros(shape: tuple[int, ...]) -> np.ndarray:
    """A matrix of at least this shape, whose rows are whole registers."""
    height, width = shape[0], -(-shape[1] // LANES) * LANES
    matrix = aligned(height * width, np.float64).reshape(height, width)
    matrix[:] = 0
    return matrix


def padded(v: np.ndarray) -> np.ndarray:
    matrix = zeros(v.shape)
    matrix[:, : v.shape[1]] = v
    return matrix


def add_products(
    a: np.ndarray, outs: tuple[np.ndarray, np.ndarray], factors: tuple[np.ndarray, np.ndarray]
) -> None:
    """`outs[0] += a @ factors[1]`, and `outs[1] += a.T[: len(outs[1])] @ factors[0]`.

    `a` is float64 and row-major, and the others are rows from `zeros` or `padded`.
    """
    flat, stride, _ = flat_view(a)
    _add_products(flat, stride, outs, factors)


def product(a: np.ndarray, v: np.ndarray) -> np.ndarray:
    """`a @ v`, for any matrix a."""
    pays = v.ndim == 2 and suits(v.shape[1]) and a.size >= tuning.FEWEST_SKINNY_VALUES
    if not (pays and a.dtype == v.dtype == np.float64 and min(a.strides) == 8):
        return a @ v
    out, factor = zeros((len(a), v.shape[1])), padded(v)
    if a.strides[1] == 8:
        add_products(a, (out, out[:0]), (factor[:0], factor))
    else:
        add_products(a.T, (out[:0], out), (factor, factor[:0]))
    return out[:, : v.shape[1]]
