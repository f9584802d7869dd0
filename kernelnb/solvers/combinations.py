"""Products of a kernel matrix with many outputs, where each tile is evaluated once for all."""

from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.engine import threads
from kernelnb.engine.gram import Gram
from kernelnb.engine.jit import compiled
from kernelnb.engine.simd import add_scaled_strip, load_strip, store, strip_lanes
from kernelnb.solvers.operators import results_of

# One tile of kernel values stays in a core's own cache while all outputs read it.
_HEIGHT, _WIDTH = 256, 512
_TRIANGLE_STEP = 192


@compiled
def _add_sparse_product(
    starts: np.ndarray,
    rows: np.ndarray,
    factors: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
    left: int,
) -> None:
    """out[:, left : left + width] += CSR matrix @ tile."""
    lanes, width = strip_lanes(tile), tile.shape[1]
    whole = width - width % lanes
    for output in range(len(out)):
        first, last, target = starts[output], starts[output + 1], output * out.shape[1] + left
        if first == last:
            continue
        for column in range(0, whole, lanes):
            total = load_strip(out, target + column)
            for entry in range(first, last):
                total = add_scaled_strip(total, tile, rows[entry] * width + column, factors[entry])
            store(out, target + column, total)
        for column in range(whole, width):
            for entry in range(first, last):
                out[output, left + column] += factors[entry] * tile[rows[entry], column]


def _compressed(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    matrix = matrix.tocsr()
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data


def add_row_combinations(gram: Gram, factors: sparse.csc_array, out: np.ndarray) -> None:
    """`out += factors @ K`, in time that grows with the non-zeros and not with the outputs."""
    used = np.flatnonzero(np.diff(factors.indptr))
    bands = [(used[b], _compressed(factors[:, used[b]])) for b in threads.spans(len(used), _HEIGHT)]

    def add(part: slice) -> None:
        for rows, entries in bands:
            _add_sparse_product(*entries, gram.block(rows, part), out, part.start)

    parts = threads.spans(gram.shape[1], _WIDTH * (_HEIGHT // min(max(len(used), 32), _HEIGHT)))
    list(results_of(gram, add, parts))


def _filled_bands(factors: np.ndarray) -> list[tuple[slice, slice]]:
    """Rows and columns that cover the non-zeros: for a triangle, little over half the matrix."""
    if factors[-1, :_TRIANGLE_STEP].any():
        return [(slice(None), slice(None))]
    return [
        (slice(len(factors) - factors[::-1, band].any(axis=1).argmax()), band)
        for band in threads.spans(factors.shape[1], _TRIANGLE_STEP)
    ]


def multiply_into(gram: Gram, factors: np.ndarray, out: np.ndarray, first: int = 0) -> None:
    """`out = K[first : first + len(out)] @ factors` by BLAS; quicker than `matvec` if wide."""
    bands = _filled_bands(factors) if len(out) > _HEIGHT else [(slice(None), slice(None))]

    def fill(part: slice) -> None:
        block = gram.block(slice(first + part.start, first + part.stop))
        for used, band in bands:
            np.matmul(block[:, used], factors[used, band], out=out[part, band])

    height = int(np.clip(2 * _HEIGHT * _WIDTH // gram.shape[1], _HEIGHT, 16 * _HEIGHT))
    with threads.serial_blas():
        list(results_of(gram, fill, threads.spans(len(out), height)))
