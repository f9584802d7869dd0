"""Products of a kernel matrix with many outputs, where each tile is evaluated once for all."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from kernelnb.engine import threads
from kernelnb.engine.jit import compiled
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.wrappers import results_of
from kernelnb.engine.simd.types import add_scaled_strip, load_strip, store, strip_lanes
from kernelnb.linalg import blas, tuning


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
    bands = [
        (used[b], _compressed(factors[:, used[b]]))
        for b in threads.spans(len(used), tuning.TILE_HEIGHT)
    ]

    def add(part: slice) -> None:
        for rows, entries in bands:
            _add_sparse_product(*entries, gram.block(rows, part), out, part.start)

    parts = threads.spans(
        gram.shape[1],
        tuning.TILE_WIDTH * (tuning.TILE_HEIGHT // min(max(len(used), 32), tuning.TILE_HEIGHT)),
    )
    list(results_of(gram, add, parts))


def _is_upper_triangle(factors: np.ndarray) -> bool:
    is_square = factors.shape[0] == factors.shape[1]
    return is_square and not factors[-1, :-1].any() and linalg.bandwidth(factors)[0] == 0


def multiply_into(gram: Gram, factors: np.ndarray, out: np.ndarray, first: int = 0) -> None:
    """`out = K[first : first + len(out)] @ factors` by BLAS; quicker than `matvec` if wide."""
    in_place = out.dtype == gram.dtype and out.flags.c_contiguous
    is_triangle = len(out) > tuning.FEWEST_ROWS_FOR_TRIANGLE and _is_upper_triangle(factors)

    def fill(part: slice) -> None:
        rows = slice(first + part.start, first + part.stop)
        if not is_triangle:
            np.matmul(gram.block(rows), factors, out=out[part])
            return
        block = gram.block(rows, reuse=out[part] if in_place else None)
        blas.multiply_upper(block, factors)
        if not in_place:
            out[part] = block

    height = min(
        max(tuning.TILE_HEIGHT * tuning.TILE_WIDTH // (2 * gram.shape[1]), tuning.TILE_HEIGHT),
        16 * tuning.TILE_HEIGHT,
    )
    with threads.serial_blas():
        list(results_of(gram, fill, threads.even_spans(len(out), height)))
