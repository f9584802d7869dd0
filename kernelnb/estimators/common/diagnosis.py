"""Finding the entry of X to blame when rounding hides a fit's answer."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Frame
from kernelnb.data.given import Given, as_given
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.estimators.common.targets import counted
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.vector import Linear
from kernelnb.kernels.vector_base import VectorKernel

_ORDINARY_SIZE, _MOST_SUSPECTS = 100, 64
_ROWS_AT_ONCE = 1 << 15


def explanation(
    title: str,
    kernel: Kernel,
    source: RowSource,
    weights: np.ndarray | None,
    names: np.ndarray | None,
) -> str:
    """The error of the estimator called `title`, whose columns may have `names`."""
    start = f"{title} cannot fit this in float64: rounding hides the answer."
    if kernel._is_pairwise:
        largest = abs(source.data.diagonal()).max()
        return (
            f"{start} The precomputed matrix reaches {largest:.3g}. Scale the "
            "columns that it was computed from, pass the kernel itself, or raise the penalty."
        )
    if column := large_column(kernel, source, weights, names):
        return (
            f"{start}{column} Under this kernel it swamps the rest. Scale the columns, say with "
            "StandardScaler, and replace codes for missing values; or lower the kernel's scale or "
            "degree."
        )
    return (
        f"{start} The values of {kernel!r} are too large. Scale the data, or normalise the kernel."
    )


def large_column(
    kernel: Kernel, source: RowSource, weights: np.ndarray | None, names: np.ndarray | None
) -> str:
    """A sentence, after a space, on the entry that most inflates the kernel; or nothing.

    Rows of weight 0 and columns that the kernel ignores are innocent, however large.
    """
    rows, _ = counted(weights, source.size)
    if kernel._is_pairwise or len(source.shape) != 2:
        return ""
    if isinstance(source.data, Given):
        if source.data.dtype.kind != "f":  # only the callable knows what such rows mean
            return ""
        source = RowSource(as_given(source.data))
    sizes = np.abs(_squared_norms(kernel, source, rows))
    if isinstance(kernel, VectorKernel) and np.ptp(sizes) == 0:
        # Under a stationary kernel, a large column swamps the distances.
        sizes = _squared_norms(kernel := Linear(), source, rows)
    row = rows[sizes.argmax()]
    block, least = (source.take(np.array([i])) for i in (row, rows[sizes.argmin()]))
    values, usual = _numbers(block), _numbers(least)
    suspects = np.argsort(-np.abs(values))[:_MOST_SUSPECTS]
    # A kernel may have been centred, and then a small number is no harmless one.
    without = {
        column: min(_diagonal_with(kernel, block, column, value) for value in (0, usual[column]))
        for column in suspects[np.abs(values[suspects]) > _ORDINARY_SIZE]
    }
    column = min(without, key=without.__getitem__, default=None)
    if column is None or without[column] >= sizes.max() * (1 - 1e-9):
        return ""
    name = column if names is None else repr(str(names[column]))
    return f" Column {name} reaches {values[column]:.3g} (row {row})."


def _squared_norms(kernel: Kernel, source: RowSource, rows: np.ndarray) -> np.ndarray:
    parts = threads.spans(len(rows), _ROWS_AT_ONCE)
    return np.concatenate([kernel._squared_norms(source.take(rows[part])) for part in parts])


def _numbers(row: Data) -> np.ndarray:
    if isinstance(row, Frame):
        return np.nan_to_num([float(c[0]) if c.dtype.kind in "iuf" else 0.0 for c in row.columns])
    values = (row.toarray() if sparse.issparse(row) else row)[0]
    return np.nan_to_num(values) if values.dtype.kind in "iuf" else np.zeros(len(values))


def _diagonal_with(kernel: Kernel, row: Data, column: int, value: float) -> float:
    """|k(x, x)| for the one row x, with another value in a column."""
    changed: Any
    if isinstance(row, Frame):
        changed = Frame(row.columns, row.names)
        changed.columns[column] = np.array([value], row.columns[column].dtype)
    else:
        changed = row.toarray() if sparse.issparse(row) else row.copy()
        changed[0, column] = value
    with contextlib.suppress(ValueError):  # the value may be outside the kernel's domain
        return abs(float(kernel._squared_norms(changed)[0]))
    return np.inf
