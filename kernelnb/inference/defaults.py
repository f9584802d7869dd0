"""The kernels that a test uses when it is given none.

They are Gaussians of several widths in one distance, to which each column adds about as much. All
is measured on pooled rows without their labels, which keeps the level of a permutation test.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Frame
from kernelnb.data.graphs import is_graph
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.inference import columns
from kernelnb.inference.columns import Converted
from kernelnb.kernels.bandwidth import with_numbers
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.discrete import Spectrum
from kernelnb.kernels.graphs import WeisfeilerLehman
from kernelnb.kernels.rkhs import stack
from kernelnb.kernels.series import GlobalAlignment
from kernelnb.kernels.tables import Categorical
from kernelnb.kernels.vector import RBF

_ROWS_FOR_SCALES, _ROWS_FOR_WIDTHS, _COLUMNS_AT_ONCE = 2000, 200, 1024
# Strings are text, and not labels, if over this share of them are distinct.
_DISTINCT_TEXTS = 0.5
# A column is of numbers if it has at most so many labels, such as "unknown", for each.
_STRAY_LABELS = 0.5
# So small a gamma lets the distances be read back from the kernel's values.
_PROBE = 1e-4
# Beyond this scale or its inverse, a weight on squares might overflow.
_EXTREME = 1e100

_is_string = np.frompyfunc(lambda value: isinstance(value, str), 1, 1)

# The kernel on some columns, for a gamma.
Part = Callable[[float], Kernel]


def _scales(sample: Data) -> np.ndarray:
    """The median deviation from the median, among values that differ from it, so that neither
    sentinels nor ties spoil it."""
    found = []
    for part in threads.spans(sample.shape[1], _COLUMNS_AT_ONCE):
        block = sample[:, part].toarray() if sparse.issparse(sample) else sample[:, part]
        centres = np.sort(block := block.astype(np.float64), axis=0)[len(block) // 2]
        deviations = np.sort(np.abs(block - centres), axis=0)
        middles = len(block) - 1 - np.count_nonzero(deviations, axis=0) // 2
        scales = deviations[middles, np.arange(len(centres))]
        found.append(np.where(scales > 0, scales, np.where(centres != 0, np.abs(centres), 1)))
    return np.concatenate(found)


def _of_numbers(scales: np.ndarray) -> Part:
    return lambda gamma: RBF(gamma * scales.clip(1e-140, 1e140) ** -2.0)


def _is_adjacency(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.ndim == 2 and np.array_equal(item, item.T)


def _is_series(item: Any) -> bool:
    is_ordered = np.iterable(item) and not isinstance(item, Set | str | bytes)
    return is_ordered and np.size(item) > 0 and np.asarray(item).dtype.kind in "biuf"


def _on_collections(sample: np.ndarray) -> Kernel:
    """For graphs, series, sets or lists of tokens. A typical k(x, x) is 1."""
    if any(map(is_graph, sample)) or all(map(_is_adjacency, sample)):
        # Normalised, it could not tell a small ring from a large one.
        counts = WeisfeilerLehman(3, normalize=False)
        return counts * (1 / max(float(np.median(counts.diag(sample[:_ROWS_FOR_WIDTHS]))), 1))
    if any(isinstance(item, Mapping) for item in sample):
        raise TypeError("There is no default kernel for rows of dicts. Make them a data frame.")
    if all(map(_is_series, sample)):
        return with_numbers(GlobalAlignment("median"), RowSource(sample), None)
    has_order = not any(isinstance(item, Set) for item in sample)
    return Converted(Spectrum(range(1, 4) if has_order else 1), columns.tokens)


def _on_strings(sample: np.ndarray, is_clean: bool) -> Kernel:
    labels = columns.strings(sample)
    is_text = len(set(labels)) > _DISTINCT_TEXTS * len(labels) and max(map(len, labels)) > 8
    base: Kernel = Spectrum(range(1, 4)) if is_text else Categorical()
    return base if is_clean else Converted(base, columns.strings)


def _of_column(column: np.ndarray, sample: np.ndarray) -> Part:
    """For any column but one of ordinary, finite numbers."""
    labels = columns.count_labels(sample)
    numbers = columns.as_numbers(sample) if labels < len(sample) else np.empty(0)
    known = numbers[np.isfinite(numbers)]
    if labels <= _STRAY_LABELS * len(known):
        known = known if len(known) else np.zeros(1)
        standardised = columns.Standardised(np.median(known), _scales(known[:, None])[0])
        parts: list[Part] = [lambda gamma: Converted(RBF(gamma), standardised)]
        if labels or (sample.dtype.kind in "OUT" and any(columns.other_labels(sample))):
            strays = Converted(Categorical(), columns.other_labels)
            parts.append(lambda gamma: strays.gaussian(2 * gamma))
        return lambda gamma: _product([part(gamma) for part in parts])
    if any(is_graph(v) or (np.iterable(v) and not isinstance(v, str | bytes)) for v in sample):
        base = _on_collections(sample)
    else:
        base = _on_strings(sample, all(isinstance(value, str) for value in column.tolist()))
    return lambda gamma: base.gaussian(2 * gamma)


def _are_plain(table: Data, sample: Data) -> bool:
    """Whether all are finite numbers, on scales that weights can make up for."""
    if table.dtype.kind not in "biuf":
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(table.sum(dtype=np.float64)):
            return False
    sizes = np.abs(sample).max(axis=0).astype(np.float64)
    return bool(((sizes == 0) | ((sizes > 1 / _EXTREME) & (sizes < _EXTREME))).all())


def _telling_rows(source: RowSource, *_: Any) -> Data:
    """One row of a partition for each way in which a column may need converting."""
    data = source.data
    if not isinstance(data, np.ndarray):
        return data[:1]
    is_plain = np.isfinite(data) if data.dtype.kind in "biuf" else _is_string(data).astype(bool)
    return data[np.unique(is_plain.argmin(axis=0))]


def _parts(source: RowSource, sample: Data) -> list[Part]:
    data = source.data
    if not source.is_local:
        data = functools.reduce(stack, source.partitions().each(_telling_rows, None), sample)
    if isinstance(data, np.ndarray) and data.ndim == 1:
        return [_of_column(data, sample)]
    if not isinstance(data, Frame):
        if sparse.issparse(data) or _are_plain(data, sample):
            return [_of_numbers(_scales(sample))]
        data, sample = Frame(list(data.T)), Frame(list(sample.T))

    def on(part: Part, places: Any) -> Part:
        return lambda gamma: part(gamma).on(places)

    pairs = list(zip(data.columns, sample.columns, strict=True))
    plain = [n for n, pair in enumerate(pairs) if _are_plain(*pair)]
    parts = [on(_of_numbers(_scales(np.asarray(sample.select(plain)))), plain)] if plain else []
    others = sorted(set(range(len(pairs))) - set(plain))
    return parts + [on(_of_column(*pairs[n]), [n]) for n in others]


def _product(kernels: list[Kernel]) -> Kernel:
    """As a balanced tree, so that a wide frame stays within the limit on nesting."""
    if len(kernels) <= 2:
        return functools.reduce(operator.mul, kernels)
    return _product(kernels[: len(kernels) // 2]) * _product(kernels[len(kernels) // 2 :])


def default_kernels(source: RowSource, count: int, random: np.random.Generator) -> list[Kernel]:
    """So many widths, from that of near neighbours to twice the median distance."""
    sample = source.take(random.choice(source.size, min(source.size, _ROWS_FOR_SCALES), False))
    parts = _parts(source, sample)

    def kernel(gamma: float) -> Kernel:
        return _product([part(gamma) for part in parts])

    values = kernel(_PROBE)._gram_of(sample[:_ROWS_FOR_WIDTHS]).square()
    squares = -np.log(values[(values > 0) & (values < 1 - 1e-13)]) / _PROBE
    near, typical = np.quantile(squares, [0.02, 0.5]) if len(squares) else (1.0, 1.0)
    gammas = np.geomspace(0.25 / typical, 2 / max(near, typical / 200), count)
    return [kernel(float(gamma)) for gamma in gammas]
