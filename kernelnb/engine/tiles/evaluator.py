"""The one compiled evaluator: it interprets a program over tiles of pairs.

A register holds one tile, as [left row][lane]. Constants take one strip each, and are read with a
row stride of 0.
"""

import functools
from typing import Any

import numpy as np
from numba.core import cgutils

from kernelnb.engine.compiler.operations import FIELDS, LOAD, OPERATIONS, Operation
from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.simd.lanes import FLOATS, Lanes, fma, switch
from kernelnb.engine.simd.mirror import mirror_flat
from kernelnb.engine.simd.types import (
    ALIGNMENT,
    Memory,
    add_scaled_strip,
    load_strip,
    splat_strip,
    store,
    strip_lanes,
    traced,
)
from kernelnb.engine.tiles.dense import fill_dense, pack_dense
from kernelnb.engine.tiles.source_table import (
    DENSE,
    LEFT_VALUE,
    RIGHT_VALUE,
    SPARSE,
    TILE_ROWS,
    attach,
)
from kernelnb.engine.tiles.sparse import fill_sparse, pack_sparse


@traced
def _operate(code: Memory, step: Lanes, registers: Memory, rows: Lanes) -> None:
    """Apply one instruction, whose positions count strips, to every row of the tile."""
    opcode, target, *operands = (code[step * FIELDS + field] for field in range(FIELDS))
    strip = registers.strip

    def case(operation: Operation) -> list[Lanes]:
        with cgutils.for_range(rows.builder, rows.value) as loop:
            row = rows.wrap(loop.index)
            inputs = [
                registers.load((operands[2 * n] + row * operands[2 * n + 1]) * strip, strip)
                for n in range(operation.arity)
            ]
            results, places = operation.on_lanes(*inputs), (target, *operands[2 * len(inputs) :: 2])
            for n, result in enumerate(results if isinstance(results, tuple) else [results]):
                registers.store((places[n] + row) * strip, result)
        return []

    switch(opcode, [functools.partial(case, operation) for operation in OPERATIONS.values()])


@subroutine
def _fill_given(
    source: Any,
    rows: np.ndarray,
    corner: tuple[int, int],
    panels: np.ndarray,
    registers: np.ndarray,
    target: int,
) -> None:
    """Copy in values that exist already. A stored block is padded by one strip."""
    values = attach(source.left.values, panels)
    for row in range(len(rows)):
        if source.layout == LEFT_VALUE:
            strip = splat_strip(panels, values[rows[row]])
        elif source.layout == RIGHT_VALUE:
            strip = load_strip(panels, source.panel)
        else:
            strip = load_strip(values, (corner[0] + row) * source.width + corner[1])
        store(registers, target + row * strip_lanes(panels), strip)


@traced
def _copy_strip(registers: Memory, at: Lanes, out: Memory, to: Lanes, finite_check: Lanes) -> Lanes:
    """Copy a strip and prefetch the next. `finite_check` stays 0 unless a value is inf or NaN."""
    values = registers.load(at, registers.strip)
    out.store(to, values)
    for line in range(0, out.strip, ALIGNMENT * 8 // values.bits):
        out.prefetch(to + out.strip + line)
    return fma(values, 0, finite_check)


@traced
def _accumulate(sums: Memory, at: Lanes, total: Lanes) -> None:
    sums.store(at, sums.load(at, total.count) + total.converted(FLOATS[64]))


@traced
def _all_were_finite(finite_check: Lanes) -> Lanes:
    return ~(~finite_check.equals(0)).any()


@compiled
def sweep(
    code: np.ndarray,
    constants: np.ndarray,
    sources: np.ndarray,
    left_rows: np.ndarray,
    right_rows: np.ndarray,
    scratch: np.ndarray,
    slots: np.ndarray,
    strip_rows: np.ndarray,
    corner: tuple[int, int],
    out: np.ndarray,
    out_stride: int,
    symmetric: bool,
    factors: np.ndarray,
    sums: np.ndarray,
) -> bool:
    """Evaluate the left rows against the right rows, and tell whether all values were finite.

    With `factors` of no columns, values go to `out`, from the row and column `corner` on; if it is
    `symmetric`, those above its diagonal are mirrored in place of being computed. Otherwise their
    combinations over the left rows are added to `sums`, laid out as [strip][factors' column][lane].
    `scratch` holds the registers, then the panels.
    """
    lanes, finite_check, outputs = strip_lanes(scratch), splat_strip(scratch, 0), factors.shape[1]
    for n in range(len(constants)):
        store(scratch, n * lanes, splat_strip(scratch, constants[n]))
    result = code[len(code) - 1, 1] * lanes
    for left_edge in range(0, len(right_rows), lanes):
        width = min(lanes, len(right_rows) - left_edge)
        for lane in range(lanes):  # spare lanes repeat a real row, so they raise no false alarm
            strip_rows[lane] = right_rows[left_edge + min(lane, width - 1)]
        for n in range(len(sources)):
            source = sources[n]
            if source.layout == DENSE or source.layout == RIGHT_VALUE:
                pack_dense(source, strip_rows, scratch)
            elif source.layout == SPARSE:
                pack_sparse(source, strip_rows, scratch, slots)
        column = corner[1] + left_edge
        first = column - corner[0] if symmetric and column > corner[0] else 0
        for top in range(first, len(left_rows), TILE_ROWS):
            rows = left_rows[top : top + TILE_ROWS]
            for step in range(len(code)):
                if code[step, 0] != LOAD:
                    _operate(code, step, scratch, len(rows))
                    continue
                source, target = sources[code[step, 2]], code[step, 1] * lanes
                if source.layout == DENSE:
                    fill_dense(source, rows, scratch, scratch, target, code[step, 4] * lanes)
                elif source.layout == SPARSE:
                    fill_sparse(source, rows, strip_rows, scratch, slots, scratch, target)
                else:
                    _fill_given(source, rows, (corner[0] + top, column), scratch, scratch, target)
            for output in range(outputs):
                total = splat_strip(scratch, 0)
                for row in range(len(rows)):
                    factor = factors[np.uint64(top + row), np.uint64(output)]
                    total = add_scaled_strip(total, scratch, result + row * lanes, factor)
                _accumulate(sums, left_edge * outputs + output * lanes, total)
            for row in range(0 if outputs else len(rows)):
                at, to = result + row * lanes, (corner[0] + top + row) * out_stride + column
                if width == lanes:
                    finite_check = _copy_strip(scratch, at, out, to, finite_check)
                    continue
                for lane in range(width):
                    out[to + lane] = scratch[at + lane]
                    if not np.isfinite(scratch[at + lane]):
                        return False
        if symmetric:
            bottom = corner[0] + len(left_rows)
            mirror_flat(out, out_stride, corner[0] + first, bottom, column, column + width)
    return _all_were_finite(finite_check)
