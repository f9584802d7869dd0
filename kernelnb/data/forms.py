"""Turning what users hold into one of five clean forms.

The forms are a 2-D float array, a canonical CSR array, a 1-D object array of items (strings, token
lists, sets, graphs or series), a `Frame`, and for a callable the rows as `Given`. All have `shape`
and take an index array or a slice for their rows.
"""

from __future__ import annotations

import datetime
import enum
import math
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.given import Given, as_given, from_sequence, has_large_integers
from kernelnb.data.graphs import is_graph, is_networkx
from kernelnb.data.partitioned import is_dask
from kernelnb.state import Stateful, fields

Data = Any
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Reads(enum.Flag):
    """What a kernel expects of its input. `MIXED` leaves the choice to its parts."""

    ANYTHING = 0
    VECTORS = 1
    ITEMS = 2
    MIXED = VECTORS | ITEMS
    _UNCHANGED = 4
    GIVEN = MIXED | _UNCHANGED


class Frame(Stateful):
    """Columns of any type, as 1-D arrays, with their names if they have any."""

    _saved_state = fields.values("columns", "names")

    def __init__(self, columns: Sequence[np.ndarray], names: Sequence[Any] | None = None) -> None:
        self.columns = list(columns)
        self.names = None if names is None else list(names)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def __getitem__(self, rows: Any) -> Frame:
        return Frame([column[rows] for column in self.columns], self.names)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        numeric = all(column.dtype.kind in "biuf" for column in self.columns)
        return np.stack([c if numeric else c.astype(object) for c in self.columns], 1, dtype=dtype)

    def select(self, positions: Iterable[int]) -> Frame:
        positions = list(positions)
        names = self.names and [self.names[position] for position in positions]
        return Frame([self.columns[position] for position in positions], names)


def column_names(X: Any) -> list[Any] | None:
    if isinstance(X, Frame):
        return X.names
    return list(_in_common_form(X).columns) if _is_table(X) else None


def _is_table(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "shape")


def _in_common_form(X: Any) -> Any:
    """A frame or column of any library, with one interface.

    pandas' own stay as they are, since their names may repeat.
    """
    if hasattr(X, "iloc"):
        return X
    from narwhals.stable.v2 import from_native

    return from_native(X, allow_series=True, pass_through=True)


def read(X: Any, reads: Reads, name: str = "X") -> Data:
    """The clean form of X. It may share memory with X, and must not be written to."""
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, and this operation needs all rows in one place. Call "
            ".compute() if they fit. With rank=, these fit on a Dask array: SVC, SVCCV, SVR, "
            "OneClassSVM, KernelRidge, KernelRidgeCV, KernelLogisticRegression, KernelCCA and "
            "GaussianProcessRegressor."
        )
    if reads is Reads.VECTORS:
        return as_matrix(X, name)
    if reads is Reads.GIVEN:
        data: Data = read_given(X, name)
    else:
        data = as_items(X, name) if reads is Reads.ITEMS else _as_table(X, name)
    if not all(data.shape):
        raise ValueError(f"{name} is empty: its shape is {data.shape}.")
    return data


def read_given(X: Any, name: str, lists_as_table: bool = True) -> Given:
    """Only lists change: they become arrays, so that their rows can be chosen."""
    if isinstance(X, Given):
        return X
    refuse_masked(X, name)
    if sparse.issparse(X):
        return Given(_canonical(X, name))
    if _is_table(X) or any(hasattr(X, method) for method in ("iloc", "gather", "to_pylist")):
        return Given(X)  # a frame, or a column of pandas, Polars or Arrow
    if hasattr(X, "__array__") and np.ndim(X):
        return Given(np.asarray(X))
    return Given(from_sequence(as_items(X, name), lists_as_table))


def as_matrix(X: Any, name: str = "X", finite: bool = True) -> Data:
    is_clean = type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size
    matrix = X if is_clean else _converted(X, name)
    if finite:
        _require_finite(matrix, name, X)
    return matrix


def refuse_masked(values: Any, name: str) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill or drop them first.")


def _converted(X: Any, name: str) -> Data:
    X = as_given(X)
    refuse_masked(X, name)
    X = np.asarray(X) if isinstance(X, list | tuple) else X
    X = _as_table(X, name) if _is_table(X) and not hasattr(X, "dtypes") else X
    _refuse_dates(given := X, name)
    if sparse.issparse(X):
        X = _canonical(X, name)
    elif isinstance(X, np.ndarray | Frame):
        X = np.asarray(X)
        X = X.astype(X.dtype.newbyteorder("="), copy=False)
    is_array = isinstance(X, np.ndarray | sparse.csr_array)
    if not (is_array and X.dtype in _FLOATS and X.ndim == 2 and all(X.shape)):
        from sklearn.utils import check_array

        try:
            X = check_array(X, "csr", dtype=list(_FLOATS), ensure_all_finite=False, input_name=name)
        except (TypeError, ValueError) as error:
            _blame_column(given, name, error)
            raise
        X = _canonical(X, name) if sparse.issparse(X) else X
    return X


def _place(X: Any, name: str, column: int) -> str:
    names = column_names(X)
    return f"{name}'s column {names[column]!r}" if names else name


def _dates_error(place: str, kind: Any) -> ValueError:
    """Cast to floats, their unit would be arbitrary and a missing one a huge number."""
    return ValueError(
        f"{place} holds dates or times ({kind}). Convert them to numbers in the unit that the "
        "kernel's scales and periods are in, such as years: "
        '(dates - pd.Timestamp("2000")) / pd.Timedelta(days=365.25).'
    )


def _refuse_dates(X: Any, name: str) -> None:
    dtypes = [column.dtype for column in X.columns] if isinstance(X, Frame) else None
    dtypes = dtypes or ([X.dtype] if hasattr(X, "dtype") else list(getattr(X, "dtypes", [])))
    for dtype in dict.fromkeys(dtypes):
        own = getattr(getattr(dtype, "categories", None), "dtype", dtype)
        if str(own).lower().startswith(("date", "time", "duration", "period")):
            raise _dates_error(_place(X, name, list(map(str, dtypes)).index(str(dtype))), own)


def _blame_column(X: Any, name: str, error: Exception) -> None:
    """If text or dates kept X from becoming floats, say where they are and what to do."""
    if not re.match("could not convert string|float.. argument", str(error)):
        return
    table = _as_table(X, name)
    for place, column in enumerate(table.columns if isinstance(table, Frame) else [table]):
        for value in column.tolist() if column.dtype.kind in "OUT" else ():
            is_period = hasattr(value, "to_timestamp")
            if is_period or isinstance(value, datetime.date | datetime.time | datetime.timedelta):
                raise _dates_error(_place(X, name, place), type(value).__name__) from None
            if isinstance(value, str) and repr(value) in str(error):
                raise ValueError(
                    f"{_place(X, name, place)} holds text, and the kernel reads numbers: could not "
                    f"convert string to float: {reprlib.repr(value)}. Encode it, or give it a "
                    "kernel of its own with .on(column): Categorical for labels, or Spectrum for "
                    "text and sequences."
                ) from None


def _require_finite(X: Data, name: str, given: Any) -> None:
    values = X if isinstance(X, np.ndarray) else X.data
    if math.isfinite(np.einsum("ij->" if values.ndim == 2 else "i->", values)):
        return
    for position in np.flatnonzero(~np.isfinite(values))[:1]:
        if values is X:
            row, column = divmod(position, X.shape[1])
        else:
            row, column = X.indptr.searchsorted(position, "right") - 1, X.indices[position]
        found = "NaN" if np.isnan(X[row, column]) else "infinity"
        label = repr(names[column]) if (names := column_names(given)) else column
        raise ValueError(f"Input {name} contains {found}, first at row {row}, column {label}.")


def _canonical(X: Any, name: str) -> Any:
    """A CSR array whose indices compiled code can trust. The user's matrix is left as it was."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D sparse {name}; got shape {X.shape}. Reshape your data.")
    try:
        if X.format in ("csr", "csc"):
            layout = sparse.csr_array if X.format == "csr" else sparse.csc_array
            X = layout((X.data, X.indices, X.indptr), shape=X.shape)
            X.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"The sparse matrix {name} is damaged: {error}") from None
    X = X if isinstance(X, sparse.csr_array) else sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_items(X: Any, name: str = "X") -> np.ndarray:
    X = as_given(X)
    if column_names(X) is not None or isinstance(X, Frame):
        frame = _as_table(X, name)
        if frame.shape[1] > 1 and all(map(_holds_numbers, frame.columns)):
            return as_items(np.asarray(frame), name)  # a series in each row
        if frame.shape[1] != 1:
            raise ValueError(
                f"{name} has {frame.shape[1]} columns, and this kernel reads one column of strings "
                "or sets, graphs or series. Choose it with .on(column)."
            )
        X = frame.columns[0]
    is_one = isinstance(X, str | bytes | Set | Mapping) or is_networkx(X)
    if is_one or sparse.issparse(X) or not np.iterable(X):
        raise TypeError(
            f"{name} must be a list with one string or set per row, or one graph or series; got a "
            f"single {type(X).__name__}. For one row, wrap it in a list."
        )
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] == 1 and X.dtype.kind in "OUST":
        X = X[:, 0]
    if isinstance(X, np.ndarray) and X.ndim >= (2 if X.dtype.kind == "f" else 3):
        return np.fromiter(X, object)  # series, whose numbers need not each become an object
    X = _in_common_form(X) if hasattr(X, "to_pylist") else X
    items = X.to_list() if hasattr(X, "to_list") else X.tolist() if hasattr(X, "tolist") else X
    return np.fromiter(items, object)


def _holds_numbers(column: np.ndarray) -> bool:
    if column.dtype != object:
        return column.dtype.kind in "biuf"
    return all(isinstance(value, Real | None) for value in column)


def _column(series: Any) -> np.ndarray:
    values = series.to_numpy()
    # Integers with a missing one come as floats, which would merge large ones.
    may_merge = values.dtype == np.float64 and not str(series.dtype).lower().startswith("float")
    is_exact = not (may_merge and (np.abs(values) >= 2**53).any())
    return values if values.ndim == 1 and is_exact else as_items(series)


def _as_table(X: Any, name: str) -> Data:
    X = as_given(X)
    if isinstance(X, Frame):
        return X
    if (names := column_names(X)) is not None:
        if not names:
            raise ValueError(f"{name} has no columns.")
        X = _in_common_form(X)
        columns = (c for _, c in X.items()) if hasattr(X, "items") else (X[n] for n in names)
        return Frame([_column(column) for column in columns], names)
    if getattr(X, "ndim", 0) == 3 or (isinstance(X, list | tuple) and X and is_graph(X[0])):
        return as_items(X, name)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and has_large_integers(X):
        return Frame(list(X.T))  # they may be labels, which floats would merge
    if sparse.issparse(X) or getattr(getattr(X, "dtype", None), "kind", "O") in "biufc":
        return as_matrix(X, name, finite=False)
    table = np.array(X, dtype=object)
    if table.ndim == 2 and table.size:
        return Frame(list(table.T))
    return as_items(X, name)


def joined(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One column after another. NumPy's common type could change times, and merge large labels."""
    are_numbers = all(
        c.dtype.kind in "biuf" and not (c.size and has_large_integers(c)) for c in (a, b)
    )
    if a.dtype.kind == b.dtype.kind or are_numbers:
        return np.concatenate([a, b])
    values = (own for c in (a, b) for own in (c if c.dtype.kind in "Mm" else c.tolist()))
    return np.fromiter(values, object)


def take(data: Data, rows: np.ndarray) -> Data:
    """Rows that share nothing mutable with the user's data."""
    if isinstance(data, Frame):
        return Frame([take(column, rows) for column in data.columns], data.names)
    if isinstance(data, Given):
        kept = data[rows]
        if isinstance(kept.rows, np.ndarray) and kept.rows.ndim == 1:
            kept.rows = take(data.rows, rows)
        return kept
    if data.dtype != object:
        return data[rows]
    return np.fromiter(map(_copied, data[rows]), object)


def _copied(item: Any) -> Any:
    """A graph's pair and a series' nested lists hold parts that can change too."""
    if type(item) in (list, tuple) and item and not isinstance(item[0], str | int | float):
        return type(item)(map(_copied, item))
    return item.copy() if hasattr(item, "copy") else item


def are_same_rows(a: Data, b: Data) -> bool:
    """Whether two clean forms or data frames are certainly equal."""
    if type(a) is not type(b) or getattr(a, "shape", None) != getattr(b, "shape", None):
        return False
    if isinstance(a, Frame):
        return all(map(are_same_rows, a.columns, b.columns))
    if not (isinstance(a, np.ndarray) or sparse.issparse(a)):
        return hasattr(a, "equals") and bool(a.equals(b))
    if sparse.issparse(a):
        return all(
            map(np.array_equal, (a.indptr, a.indices, a.data), (b.indptr, b.indices, b.data))
        )
    if a.dtype == object or b.dtype == object:
        pairs = zip(a.flat, b.flat, strict=True)
        return all(x is z or (type(x) is type(z) in (str, int, float) and x == z) for x, z in pairs)
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


def align(X: Any, names: Sequence[Any] | None) -> Any:
    """If X is a frame with these columns in another order, X in this order."""
    own = column_names(X)
    if own is None or names is None or own == list(names):
        return X
    if len(set(own)) != len(own) or len(own) != len(names) or set(own) != set(names):
        return X
    if isinstance(X, Frame):
        return X.select(map({name: place for place, name in enumerate(own)}.__getitem__, names))
    return X[list(names)] if hasattr(X, "iloc") else _in_common_form(X)[list(names)].to_native()
