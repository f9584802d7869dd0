"""One variable, given as a flat sequence."""

from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Frame, Reads, as_items, column_names
from kernelnb.data.partitioned import is_dask


def as_rows(X: Any, reads: Reads) -> Any:
    """A flat sequence of numbers or times is one column."""
    if Reads.VECTORS not in reads or reads is Reads.GIVEN:
        return X
    if is_dask(X):
        return X[:, None] if X.ndim == 1 and X.dtype.kind in "biuf" else X
    if isinstance(X, list | tuple | range):
        is_flat = len(X) > 0 and all(isinstance(value, int | float | np.number) for value in X)
        column = np.asarray(X) if is_flat else None
    elif hasattr(X, "__array__") and not sparse.issparse(X) and column_names(X) is None:
        column = np.asanyarray(X)
    else:
        column = None
    if column is None or column.ndim != 1:
        return X
    if column.dtype.kind in "mM":
        return Frame([column])
    if column.dtype == object and getattr(getattr(X, "dtype", None), "kind", "O") == "b":
        column = X.to_numpy(float, na_value=np.nan)  # pandas' nullable booleans, with a gap
    return column[:, None] if column.dtype.kind in "biuf" or reads is Reads.VECTORS else X


def as_rows_like(X: Any, points: Data, reads: Reads) -> Any:
    """A flat X in the form of some stored rows, if those are one column or one item each."""
    if points.shape[1:] == (1,):
        return as_rows(X, reads)
    is_flat = getattr(X, "ndim", 0) == 1 and not is_dask(X)
    if not (is_flat and points.ndim == 1 and reads is Reads.MIXED):
        return X
    # As items, nanoseconds become integers. Those match only rows that were read likewise.
    is_in_nanoseconds = isinstance(X, np.ndarray) and X.dtype in ("M8[ns]", "m8[ns]")
    if is_in_nanoseconds and not all(type(point) is int or point is None for point in points):
        X = X.astype(f"{X.dtype.kind}8[us]")
    return as_items(X)
