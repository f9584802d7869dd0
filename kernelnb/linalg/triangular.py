"""Triangular solves. BLAS runs small or narrow ones at under half the rate of a product.

With `blas.solve_lower` in their place, logistic and landmark fits take 10 to 20% longer.
"""

import functools

import numpy as np

from kernelnb.engine.host import LANES
from kernelnb.engine.jit import compiled
from kernelnb.engine.simd.lanes import Lanes, fma, fold, switch
from kernelnb.engine.simd.types import Memory, aligned, traced
from kernelnb.linalg import blas, tuning
from kernelnb.linalg.skinny import REGISTERS, ROWS, flat_view

_PANEL = REGISTERS * LANES


@traced
def _solve_rows(panel: Memory, a: Memory, layout: tuple[Lanes, ...], first: Lanes) -> None:
    """Some rows of the solution, given all those above them."""
    corner, down, across, height, used = layout
    rows = [(first + step).call("smin", height - 1) for step in range(ROWS)]  # the last repeats

    def entry(row: Lanes, column: Lanes) -> Lanes:
        return a[corner + row * down + column * across]

    def case(count: int) -> list[Lanes]:
        cells = [(row, register * LANES) for row in rows for register in range(count)]

        def subtract(k: Lanes, rest: list[Lanes]) -> list[Lanes]:
            a.prefetch(corner + rows[-1] * down + (k + tuning.PREFETCH_STEPS) * across)
            return [
                fma(-panel.load(k * _PANEL + at), entry(row, k), left)
                for (row, at), left in zip(cells, rest, strict=True)
            ]

        rest = fold(first, [panel.load(row * _PANEL + at) for row, at in cells], subtract)
        for n, (row, _) in enumerate(cells):
            rest[n] *= 1 / entry(row, row)
            for later in range(n + count, len(cells), count):
                rest[later] = fma(-rest[n], entry(cells[later][0], row), rest[later])
        for (row, at), solved in reversed(list(zip(cells, rest, strict=True))):  # repeats go first
            panel.store(row * _PANEL + at, solved)
        return []

    switch(used - 1, [functools.partial(case, count + 1) for count in range(REGISTERS)])


@traced
def _clear(panel: Memory, at: Lanes) -> None:
    panel.store(at, at.like(0).broadcast(LANES))


@compiled
def _substitute(
    a: np.ndarray,
    b: np.ndarray,
    a_layout: tuple[int, int, int],
    b_layout: tuple[int, int, int],
    shape: tuple[int, int],
    panel: np.ndarray,
) -> None:
    """A few columns of b at a time are copied to `panel`, solved there, and copied back.

    A layout is where a matrix starts in its flat array, and its steps down and across.
    """
    (corner, down, across), (height, width) = b_layout, shape
    for left in range(0, width, _PANEL):
        count = min(_PANEL, width - left)
        used = -(-count // LANES)
        for i in range(height):
            start = corner + i * down + left * across
            _clear(panel, i * _PANEL + (used - 1) * LANES)  # spare lanes might hold slow subnormals
            for j in range(count):
                panel[np.uint64(i * _PANEL + j)] = b[np.uint64(start + j * across)]
        for first in range(0, height, ROWS):
            _solve_rows(panel, a, (*a_layout, height, used), first)
        for i in range(height):
            start = corner + i * down + left * across
            for j in range(count):
                b[np.uint64(start + j * across)] = panel[np.uint64(i * _PANEL + j)]


def solve_lower(lower: np.ndarray, b: np.ndarray, transposed: bool = False) -> None:
    """b ← L⁻¹ b, or L⁻ᵀ b. `b` may be a transposed view, which solves from the right."""
    height = len(b)
    if lower.shape != (height, height):
        raise ValueError(f"A triangle of shape {lower.shape} cannot solve for {height} rows.")
    if not (b.size and lower.dtype == b.dtype == np.float64):
        blas.solve_lower(lower, b, transposed)
        return
    (a, a_down, a_across), (flat, down, across) = flat_view(lower), flat_view(b, writeable=True)
    layouts = (0, a_down, a_across), (0, down, across)
    if transposed:  # read backwards, Lᵀ is a lower triangle
        layouts = (len(a) - 1, -a_across, -a_down), (down * (height - 1), -down, across)
    _substitute(a, flat, *layouts, b.shape, aligned(height * _PANEL, np.float64))
