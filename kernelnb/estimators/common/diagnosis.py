"""Finding the entry of X to blame when rounding hides a fit's answer."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Frame
from kernelnb.estimators.common import expansions, landmarks
from kernelnb.estimators.common.base import KernelEstimator
from kernelnb.estimators.common.targets import counted
from kernelnb.kernels import surrogates
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.external import Precomputed
from kernelnb.kernels.vector import Linear, VectorKernel

_ORDINARY_SIZE, _MOST_SUSPECTS = 100, 64


def large_column(estimator: KernelEstimator, data: Data, weights: np.ndarray | None) -> str:
    """A sentence, after a space, on the entry that most inflates the kernel; or nothing.

    Rows of weight 0 and columns that the kernel ignores are innocent, however large.
    """
    kernel, (rows, _) = estimator.kernel_, counted(weights, data.shape[0])
    if isinstance(kernel, Precomputed) or len(data.shape) != 2:
        return ""
    sizes = np.abs(expansions.training_diagonal(kernel, data, rows))
    if isinstance(kernel, VectorKernel) and np.ptp(sizes) == 0:
        # Under a stationary kernel, a large column swamps the distances.
        sizes = expansions.training_diagonal(kernel := Linear(), data, rows)
    row = rows[sizes.argmax()]
    block, least = (landmarks.rows_of(data, np.array([i])) for i in (row, rows[sizes.argmin()]))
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
    names = vars(estimator).get("feature_names_in_")
    name = column if names is None else repr(str(names[column]))
    return f" Column {name} reaches {values[column]:.3g} (row {row})."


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
        return abs(float(surrogates.diagonal(kernel, changed)[0]))
    return np.inf
