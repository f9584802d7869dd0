"""The Gram operator of a program: it cuts blocks and products into tasks for the evaluator."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from kernelnb.engine import symbols, threads
from kernelnb.engine.bound import Bound
from kernelnb.engine.evaluator import sweep
from kernelnb.engine.gram import BLOCK_SIDE, Gram, KernelOverflowError
from kernelnb.engine.mirror import mirror
from kernelnb.engine.simd import aligned
from kernelnb.engine.sources import TILE_ROWS, side
from kernelnb.engine.table import SourceTable

# In cycles: a task must outweigh handing it to a thread, and end soon enough for Ctrl-C.
_SHORTEST_TASK, _LONGEST_TASK = 4e5, 1e8
# Rows that share each packed panel, and columns that are mirrored while still in cache.
_BAND, _MIRRORED_COLUMNS = 128, 1024
# Below this many rows, a product wastes fewer lanes with those rows on the left.
_FEWEST_ROWS_IN_LANES = 8
_NO_SUMS = np.zeros(0)


class TiledGram(Gram):
    def __init__(self, x: Bound, z: Bound, dtype: Any = None) -> None:
        self.x, self.z, self.shape = x, z, (x.size, z.size)
        self.dtype = np.dtype(dtype or np.promote_types(x.dtype, z.dtype))
        self.table = SourceTable(x, z, self.dtype)
        self.cost = self.table.cost + sum(each.cost for each in self.table.discrete.values())
        self._no_values, self._no_factors = np.zeros(0, self.dtype), np.zeros((0, 0), self.dtype)

    def diag(self) -> np.ndarray:
        return self.x.diagonal()

    def approximate(self) -> Gram:
        return self if self.table.discrete or self.dtype == np.float32 else self._narrow

    @functools.cached_property
    def _narrow(self) -> Gram:
        return type(self)(self.x, self.z, np.float32)

    def _sweeper(self, sources: np.ndarray) -> Any:
        """The evaluator with scratch space of its own, for one thread."""
        table = self.table
        scratch, slots = aligned(table.scratch_size, self.dtype), np.zeros(table.slots_size, "i4")
        strip_rows = np.empty(table.lanes, np.int64)
        program = self.x.program.code, table.constants, sources

        def run(left: np.ndarray, right: np.ndarray, *destination: Any) -> None:
            threads.checkpoint()
            if not sweep(*program, left, right, scratch, slots, strip_rows, *destination):
                raise KernelOverflowError

        return run

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        if not self.table.discrete:
            self._fill_bands(self.table.direct, rows, columns, out)
            return
        for band in threads.spans(len(rows), max(1, 4 * BLOCK_SIDE**2 // len(columns))):
            sources, blocks = self.table.direct.copy(), []
            for position, gram in self.table.discrete.items():
                blocks.append(np.zeros(out[band].size + self.table.lanes, self.dtype))
                blocks[-1][: out[band].size] = gram.block(rows[band], columns).ravel()
                sources[position]["left"] = side(blocks[-1])
                sources[position]["width"] = len(columns)
            self._fill_bands(sources, rows[band], columns, out[band])

    def _fill_bands(
        self, sources: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
    ) -> None:
        cost, flat, width = self.table.cost, out.reshape(-1), len(columns)
        height = max(self._band_height(), _round_up(_SHORTEST_TASK / (cost * width), TILE_ROWS))
        step = _round_up(self._task_size(len(rows), width, height), self.table.lanes)
        parts = [slice(0, width)] if self.table.discrete else threads.spans(width, step)

        def fill(task: tuple[slice, slice]) -> None:
            band, part = task
            target = flat[band.start * width + part.start :]
            self._sweeper(sources)(
                rows[band], columns[part], band.start, target, width, self._no_factors, _NO_SUMS
            )

        threads.run(fill, [(band, p) for band in threads.spans(len(rows), height) for p in parts])

    def _band_height(self) -> int:
        return _BAND if self.table.cost < 16 else 2 * _BAND

    def _task_size(self, rows: int, columns: int, height: int) -> float:
        """Columns per task: all that fit the longest task, or fewer if bands alone are too few."""
        per_column = self.table.cost * (min(rows, height) + TILE_ROWS)
        shared = columns if rows >= 8 * height else max(columns / 8, _SHORTEST_TASK / per_column)
        return min(shared, _LONGEST_TASK / per_column)

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        if self.table.discrete:
            super()._fill_square(rows, out)
            return
        flat, size, height = out.reshape(-1), len(rows), self._band_height()
        step = _round_up(min(_MIRRORED_COLUMNS, _LONGEST_TASK / (self.cost * height)), 64)

        def fill(bands: list[slice]) -> None:
            run = self._sweeper(self.table.direct)
            for band in bands:
                for part in threads.spans(band.stop, step):
                    target = flat[band.start * size + part.start :]
                    run(rows[band], rows[part], 0, target, size, self._no_factors, _NO_SUMS)
                    mirror(out, band.start, band.stop, part.start, part.stop)

        bands = threads.spans(size, height)
        small = self.cost * size * size < 4 * _SHORTEST_TASK
        threads.run(fill, [bands] if small else [[band] for band in bands])

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.table.discrete or len(rows) < _FEWEST_ROWS_IN_LANES:
            return super()._multiply(v, rows, columns)
        lanes, outputs = self.table.lanes, v.shape[1]
        with np.errstate(over="ignore"):
            factors = np.require(v, self.dtype, ["C", "W"])
        sums = np.zeros(_round_up(len(rows), lanes) * outputs)
        per_value = self.cost + outputs * self.dtype.itemsize / 48
        per_row = per_value * (len(columns) + TILE_ROWS)
        share = min(max(len(rows) / 16, _SHORTEST_TASK / per_row), _LONGEST_TASK / per_row)
        step = _round_up(share, lanes)
        parts = threads.spans(
            len(columns), _round_up(_LONGEST_TASK / (per_value * step), TILE_ROWS)
        )

        def accumulate(band: slice) -> None:
            run, own_sums = self._sweeper(self.table.transposed), sums[band.start * outputs :]
            for part in parts:
                run(columns[part], rows[band], 0, self._no_values, 0, factors[part], own_sums)

        threads.run(accumulate, threads.spans(len(rows), step))
        by_row = sums.reshape(-1, outputs, lanes).transpose(0, 2, 1)
        return by_row.reshape(-1, outputs)[: len(rows)]


class LinearGram(TiledGram):
    """A bare dot product, whose products go through the weight vector: X (Zᵀ v)."""

    def approximate(self) -> Gram:
        return self

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        (x,), (z,) = self.x.views.values(), self.z.views.values()
        if x.shape[1] * v.shape[1] > BLOCK_SIDE**2:
            return super()._multiply(v, rows, columns)
        with np.errstate(all="ignore"), threads.serial_blas():
            weights = sum(z.matrix[columns[p]].T @ v[p] for p in threads.spans(len(v), 8192))
            if 4 * len(rows) < x.shape[0]:
                return np.asarray(x.matrix[rows] @ weights, np.float64)
            return np.asarray(x.matrix @ weights, np.float64)[rows]


def _round_up(size: float, multiple: int) -> int:
    return max(1, math.ceil(size / multiple)) * multiple


def gram_of(x: Bound, z: Bound) -> Gram:
    """The operator between two data sets that are bound to the same kernel."""
    leaf = x.program.sole_leaf
    if isinstance(leaf, symbols.Discrete):
        return x.views[int(leaf.args[0])].gram(z.views[int(leaf.args[0])])
    return (LinearGram if isinstance(leaf, symbols.Dot) else TiledGram)(x, z)
