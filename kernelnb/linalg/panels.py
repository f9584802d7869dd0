"""Products with a band of a few hundred columns, which are most of a factorisation's work.

BLAS would copy the large factor anew for each band. Here its rows are read where they lie, and only
the band is packed, into panels that stay in the second-level cache.
"""

import numpy as np

from kernelnb.engine.host import LANES, REGISTER_BYTES
from kernelnb.engine.jit import compiled
from kernelnb.engine.simd.lanes import Lanes, fma, fold, switch, transposed
from kernelnb.engine.simd.types import Memory, aligned, traced
from kernelnb.linalg import blas, tuning
from kernelnb.linalg.skinny import flat_view

# The sums that are held in registers. AVX-512 has room for them; other processors are left to BLAS.
_ROWS, _REGISTERS, _UNROLLED = 6, 4, 4
_PANEL = _REGISTERS * LANES
_DEPTH, _WIDTH = tuning.PACKED_DEPTH, tuning.PACKED_WIDTH


@traced
def _pack_square(
    panels: Memory, to: Lanes, b: Memory, start: Lanes, steps: tuple[Lanes, Lanes]
) -> None:
    """Copy a square whose side is a register. One of b's `steps` down and across is 1."""

    def read(step: Lanes) -> list[Lanes]:
        return [b.load(start + n * step) for n in range(LANES)]

    down, across = steps
    rows = switch(across.equals(1), [lambda: transposed(read(across)), lambda: read(down)])
    for n, row in enumerate(rows):
        panels.store(to + n * _PANEL, row)


@traced
def _add_tile(
    arrays: tuple[Memory, ...], layout: tuple[Lanes, ...], factor: Lanes, first: Lanes, panel: Lanes
) -> None:
    """Some rows of a, from `first` on, times one panel."""
    (out, a, panels), (left, out_down, top, a_down, a_across, height, depth) = arrays, layout
    rows = [(first + step).call("smin", height - 1) for step in range(_ROWS)]  # the last repeats
    cells = [(row, register * LANES) for row in rows for register in range(_REGISTERS)]
    places = [row * out_down + left + panel * _PANEL + at for row, at in cells]
    for place in places:
        out.prefetch(place)
    # The panels share out fetching the next rows, whichever way those lie in memory.
    ahead = top + (first + _ROWS + panel.call("smin", panel.like(_ROWS - 1))) * a_down
    ahead += (panel & (_UNROLLED - 1)) * a_across

    def add(step: Lanes, sums: list[Lanes]) -> list[Lanes]:
        a.prefetch(ahead + step * _UNROLLED * a_across)
        for k in (step * _UNROLLED + each for each in range(_UNROLLED)):
            packed = (panel * _DEPTH + k) * _PANEL
            sums = [
                fma(panels.load(packed + at), a[top + row * a_down + k * a_across], total)
                for (row, at), total in zip(cells, sums, strict=True)
            ]
        return sums

    zeros = [factor.like(0).broadcast(LANES)] * len(cells)
    sums = fold(depth >> (_UNROLLED.bit_length() - 1), zeros, add)
    # All are read before any is written, so a repeated row gets its sum once.
    results = [fma(total, factor, out.load(at)) for at, total in zip(places, sums, strict=True)]
    for place, result in zip(places, results, strict=True):
        out.store(place, result)


@compiled
def _add_products(
    arrays: tuple[np.ndarray, ...],
    b: np.ndarray,
    strides: tuple[int, ...],
    shape: tuple[int, int, int],
    factor: float,
) -> None:
    """`arrays` are out, a and room for the panels. The shape is of whole squares and panels."""
    (out_down, a_down, a_across, b_down, b_across), (height, depth, width) = strides, shape
    for left in range(0, width, _WIDTH):
        count = min(_WIDTH, width - left) // _PANEL
        for top in range(0, depth, _DEPTH):
            steps = min(_DEPTH, depth - top)
            for j in range(0, count * _PANEL, LANES):
                for k in range(0, steps, LANES):
                    to = (j // _PANEL * _DEPTH + k) * _PANEL + j % _PANEL
                    start = (top + k) * b_down + (left + j) * b_across
                    _pack_square(arrays[2], to, b, start, (b_down, b_across))
            layout = left, out_down, top * a_across, a_down, a_across, height, steps
            for first in range(0, height, _ROWS):
                for panel in range(count):
                    _add_tile(arrays, layout, factor, first, panel)


def _suits(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> bool:
    if REGISTER_BYTES < 64 or a.size * b.shape[1] < tuning.FEWEST_PACKED_TERMS:
        return False
    fits = (len(a), a.shape[1], b.shape[1]) == (len(out), len(b), out.shape[1])
    is_double = out.dtype == a.dtype == b.dtype == np.float64
    is_laid_out = out.strides[1] == min(out.strides) == min(a.strides) == min(b.strides) == 8
    return fits and is_double and is_laid_out and len(a) >= tuning.FEWEST_ROWS_TO_PACK


def add_product(out: np.ndarray, a: np.ndarray, b: np.ndarray, factor: float = 1.0) -> None:
    """out += factor a b. BLAS takes the edges, and all of a product that does not suit."""
    if not _suits(out, a, b):
        blas.add_product(out, a, b, factor)
        return
    depth, width = len(b) // LANES * LANES, b.shape[1] // _PANEL * _PANEL
    (flat, out_down, _), (left, *a_steps) = flat_view(out, writeable=True), flat_view(a)
    (right, *b_steps), room = flat_view(b), aligned(_DEPTH * _WIDTH, np.float64)
    strides, shape = (out_down, *a_steps, *b_steps), (len(a), depth, width)
    _add_products((flat, left, room), right, strides, shape, float(factor))
    blas.add_product(out[:, :width], a[:, depth:], b[depth:, :width], factor)
    blas.add_product(out[:, width:], a, b[:, width:], factor)
