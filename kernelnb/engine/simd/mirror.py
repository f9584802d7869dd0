"""Completing a symmetric matrix from its lower triangle."""

import numpy as np

from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.simd.lanes import Lanes, transposed
from kernelnb.engine.simd.types import Memory, traced

_SIDE = 8


@traced
def _mirror_square(matrix: Memory, size: Lanes, top: Lanes, left: Lanes) -> None:
    rows = [matrix.load((top + row) * size + left, _SIDE) for row in range(_SIDE)]
    for row, values in enumerate(transposed(rows)):
        matrix.store((left + row) * size + top, values)
        matrix.prefetch((left + row + 4 * _SIDE) * size + top)


@subroutine
def mirror_flat(
    matrix: np.ndarray, size: int, top: int, bottom: int, left: int, right: int
) -> None:
    """Copy the part of a rectangle that lies below the diagonal to its place above it."""
    for column in range(left, right, _SIDE):
        for row in range(top, bottom, _SIDE):
            if column + _SIDE <= min(row, right) and row + _SIDE <= bottom:
                _mirror_square(matrix, size, row, column)
                continue
            for i in range(row, min(row + _SIDE, bottom)):
                for j in range(column, min(column + _SIDE, right, i)):
                    matrix[j * size + i] = matrix[i * size + j]


_mirror = compiled(mirror_flat.py_func)


def mirror(matrix: np.ndarray, rows: slice | None = None) -> None:
    """Copy some rows' part of the lower triangle, by default all of it, to the upper one."""
    top, bottom, _ = (rows or slice(None)).indices(len(matrix))
    _mirror(matrix.reshape(-1), len(matrix), top, bottom, 0, bottom)
