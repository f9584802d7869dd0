"""Repeated products with a symmetric operator, and what they cost."""

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.operators.caching import caches_tiles
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.operators.wrappers import FLOPS_PER_CYCLE, FLOPS_PER_READ, results_of
from kernelnb.linalg import skinny, tuning


class SymmetricProduct:
    """v ↦ K v for a matrix v. Each tile below the diagonal also serves as its mirror image."""

    def __init__(self, gram: Gram) -> None:
        self.gram = gram
        self._caches = caches_tiles(gram)
        self._tiles: dict[tuple[int, int], np.ndarray] = {}

    def flops(self, outputs: int) -> float:
        """The cost of one product after the first."""
        if self.gram.is_linear:
            return tuning.FLOPS_PER_LINEAR_CYCLE * self.gram.shape[0] * self.gram.cost * outputs
        evaluation = 0.0 if self._caches else FLOPS_PER_CYCLE * self.gram.cost
        return self.gram.shape[0] ** 2 / 2 * (evaluation + FLOPS_PER_READ + 4 * outputs)

    def _tile(self, rows: slice, columns: slice) -> np.ndarray:
        if isinstance(self.gram, MatrixGram):
            return self.gram.matrix[rows, columns]
        if (tile := self._tiles.get(key := (rows.start, columns.start))) is None:
            tile = self.gram.block(rows, columns)
            if self._caches:
                self._tiles[key] = tile
        return tile

    def __call__(self, v: np.ndarray) -> np.ndarray:
        if self.gram.is_linear:
            return self.gram.matvec(v)

        outputs = v.shape[1]
        padded = skinny.padded(v) if skinny.suits(outputs) else None

        def multiply(band: slice) -> np.ndarray:
            out = (np.zeros if padded is None else skinny.zeros)((band.stop, outputs))
            for part in threads.spans(band.stop, tuning.SYMMETRIC_TILE_WIDTH):
                threads.checkpoint()
                tile, below = self._tile(band, part), slice(part.start, min(part.stop, band.start))
                if padded is None:
                    out[band] += tile @ v[part]
                    out[below] += tile[:, : below.stop - below.start].T @ v[band]
                else:
                    skinny.add_products(tile, (out[band], out[below]), (padded[band], padded[part]))
            return out[:, :outputs]

        total = np.zeros(v.shape)
        with threads.serial_blas():
            for out in results_of(
                self.gram, multiply, threads.spans(len(v), tuning.SYMMETRIC_TILE_HEIGHT)[::-1]
            ):
                total[: len(out)] += out
        return total
