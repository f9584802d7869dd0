"""Inner products of matrices in memory, of which one is permuted in many ways."""

from __future__ import annotations

import functools
import itertools
import operator

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.host import LANES
from kernelnb.engine.jit import compiled
from kernelnb.engine.simd.lanes import INT32, Lanes, fma, fold, switch
from kernelnb.engine.simd.types import Memory, aligned, traced

# So many matrices of each side share one pass, whose sums fill the registers.
_AT_ONCE, _PAIRS_PER_TASK = 3, 1 << 22


def _joined(scalars: list[Lanes]) -> Lanes:
    """A vector of these scalars."""
    vector = scalars[0].broadcast(len(scalars))
    for lane, scalar in enumerate(scalars):
        vector = vector.wrap(vector.builder.insert_element(vector.value, scalar.value, INT32(lane)))
    return vector


@traced
def _add_row(
    arrays: tuple[Memory, ...], starts: tuple[Lanes, ...], layout: tuple[Lanes, ...], steps: Lanes
) -> None:
    """One row of every triangle, times one row of every matrix in one order."""
    (triangles, matrices, orders, out), (fixed_at, moved_at, order_at, out_at) = arrays, starts
    stride, moved_count, fixed_count = layout

    def case(moved: int, fixed: int) -> list[Lanes]:
        cells = list(itertools.product(range(moved), range(fixed)))

        def add(step: Lanes, sums: list[Lanes]) -> list[Lanes]:
            places = [orders[order_at + step * LANES + lane] for lane in range(LANES)]
            rows = [moved_at + y * stride for y in range(moved)]
            ys = [_joined([matrices[row + place] for place in places]) for row in rows]
            xs = [triangles.load(fixed_at + x * stride + step * LANES) for x in range(fixed)]
            return [fma(ys[y], xs[x], total) for (y, x), total in zip(cells, sums, strict=True)]

        sums = fold(steps, [triangles.load(fixed_at).like(0)] * len(cells), add)
        for cell, total in enumerate(sums):
            out.store(out_at + cell, out[out_at + cell] + total.reduce(operator.add))
        return []

    counts = itertools.product(range(1, _AT_ONCE + 1), repeat=2)
    cases = [functools.partial(case, *each) for each in counts]
    switch((moved_count - 1) * _AT_ONCE + fixed_count - 1, cases)


@compiled
def _add_products(
    triangles: np.ndarray,
    matrices: np.ndarray,
    orders: np.ndarray,
    inverses: np.ndarray,
    out: np.ndarray,
) -> None:
    """The matrices are [row][matrix][column], with columns padded by zeros to whole registers."""
    size, fixed, width = triangles.shape
    moved = matrices.shape[1]
    # A row of the permuted matrices stays in cache while it serves every order.
    for row in range(size):
        for p in range(len(orders)):
            place = inverses[p, row]
            starts = place * fixed * width, row * moved * width, p * width, p * moved * fixed
            arrays = triangles, matrices, orders, out
            _add_row(arrays, starts, (width, moved, fixed), -(-place // LANES))


def _interleaved(matrices: list[np.ndarray]) -> np.ndarray:
    size = len(matrices[0])
    out = aligned(size * len(matrices) * (size + -size % LANES), np.float64)
    out = out.reshape(size, len(matrices), -1)
    np.stack(matrices, axis=1, out=out[:, :, :size])
    out[:, :, size:] = 0
    return out


def products(fixed: list[np.ndarray], permuted: list[np.ndarray], orders: np.ndarray) -> np.ndarray:
    """Σ A[i, j] B[order[i], order[j]] over i ≠ j, as [order][B][A], for symmetric A and B."""
    size, out = orders.shape[1], np.empty((len(orders), len(permuted), len(fixed)))
    for ys, xs in itertools.product(*(threads.spans(count, _AT_ONCE) for count in out.shape[1:])):
        triangles = _interleaved([np.tril(matrix, -1) for matrix in fixed[xs]])
        run = functools.partial(_of_orders, triangles, _interleaved(permuted[ys]))
        parts = threads.spans(len(orders), 4 + _PAIRS_PER_TASK // size**2)
        out[:, ys, xs] = np.concatenate(threads.run(run, [orders[part] for part in parts]))
    return 2 * out


def _of_orders(triangles: np.ndarray, matrices: np.ndarray, orders: np.ndarray) -> np.ndarray:
    padded = np.pad(orders.astype(np.int32), [(0, 0), (0, -orders.shape[1] % LANES)])
    out = np.zeros((len(orders), matrices.shape[1], triangles.shape[1]))
    _add_products(triangles, matrices, padded, orders.argsort(axis=1), out)
    return out
