"""Whether a kernel's values are so nearly equal that rounding hides the distances between rows."""

from __future__ import annotations

import numpy as np
import sympy

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.symbols import Dot, multiply
from kernelnb.kernels import surrogates
from kernelnb.kernels.algebra import FeatureDistance
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.distances import Rules, is_distance
from kernelnb.kernels.rkhs import Anchors

# Where distances are smaller than values by this factor, a stand-in takes the kernel's place.
TINY = 1e-6
_ROWS_TRIED = 16


class AsDistance(FeatureDistance):
    """-‖φ(x) - φ(z)‖² / 2. It differs from k by a term for each row, which centring removes."""

    @staticmethod
    def formula(k: sympy.Expr, rules: Rules) -> sympy.Expr:
        return multiply(-sympy.S.Half, rules.distance(k))


def spread_rows(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, _ROWS_TRIED)).astype(int)


def small_distances(kernel: Kernel, data: Data, gram: Gram, factor: float) -> Gram | None:
    """The distances, if they are typically so much smaller than the values, and never larger."""
    rows, trace = spread_rows(gram.shape[0]), kernel.trace()
    if not any(isinstance(leaf, Dot) for leaf in trace.leaves):
        if not any(map(is_distance, trace.program.leaves)):
            return None
        values = gram.square(rows)
        if np.median(values.max() - values) >= factor * np.abs(values).max():
            return None
    distances = AsDistance(kernel)._gram_of(data)
    apart, values = np.abs(distances.block(rows)), np.abs(gram.block(rows))
    are_small = apart.any() and np.median(apart[apart > 0]) < factor * np.median(values)
    return distances if are_small and apart.sum() < values.sum() else None


def central_row(kernel: Kernel, source: RowSource, sample: Data) -> Data | None:
    """An origin for `AboutRow` from a sample, if all the source's rows are at `TINY` distances.

    A distant row's rounding would outweigh the others' values.
    """
    distances = small_distances(kernel, sample, kernel._gram_of(sample), TINY)
    if distances is None or kernel.trace().has_noise:
        return None
    rows = spread_rows(sample.shape[0])
    row = sample[rows[[np.median(distances.block(rows), axis=1).argmax()]]]
    farthest = max(source.partitions().each(_farthest, Anchors(AsDistance(kernel), row)))
    return row if farthest < TINY * kernel._squared_norms(row)[0] else None


def _farthest(source: RowSource, _: object, origin: Anchors) -> float:
    return max(-gram.block().min() for _, gram in origin.stream(source))


def about_a_row(kernel: Kernel, source: RowSource, data: Data) -> Kernel:
    """The kernel itself, unless a constant k(x, x) swamps the distances. `data` has some rows."""
    trace = kernel.trace()
    if kernel._is_external or not Rules.of(trace, completes=False).is_steady(trace.expression):
        return kernel
    row = central_row(kernel, source, surrogates.sample_of(kernel, data))
    return kernel if row is None else surrogates.AboutRow(surrogates.Separation(kernel), row)
