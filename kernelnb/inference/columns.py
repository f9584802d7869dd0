"""Columns as numbers or labels that depend on the values, and not on the types that hold them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Set
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Frame
from kernelnb.kernels.algebra import Composed
from kernelnb.kernels.trace import Node, Trace
from kernelnb.kernels.views import Mapped, View

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_TIMES = np.datetime64, np.timedelta64, datetime.datetime, datetime.timedelta
_COLLECTIONS = tuple, list, Set
# So many scales from the median, a number is as far as any, and its square is still finite.
_FARTHEST = 1e100
# How files hold dates and money. A currency is a label beside its amount.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MONEY = re.compile(r"(?!-.*-)-?([$€£¥₹]) ?-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")


def is_missing(value: Any) -> bool:
    """pandas' NA gives no truth value, and NaN and NaT differ from themselves."""
    if np.iterable(value) or sparse.issparse(value):
        return False
    differs = value != value
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)


def _written(text: str) -> float | None:
    """The number of a date such as "2024-03-01", or of an amount such as "$1,250.00"."""
    if money := _MONEY.fullmatch(text):
        return float(text.translate(dict.fromkeys(map(ord, f"{money[1]}, "))))
    try:
        return _number(datetime.datetime.fromisoformat(text)) if _ISO_DATE.match(text) else None
    except ValueError:
        return None


def _number(value: Any) -> float | None:
    """Times count in seconds, by way of whole microseconds. Without a zone they are in UTC."""
    if isinstance(value, str):
        return _written(value)
    if is_missing(value):
        return np.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        return int(value.astype(f"{value.dtype.kind}8[us]").astype(np.int64)) / 10**6
    value = getattr(value, "start_time", value)  # of a period in pandas
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    if isinstance(value, datetime.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - _EPOCH
    elif isinstance(value, datetime.date):
        value = value - _EPOCH.date()
    if isinstance(value, datetime.timedelta):
        return value // _MICROSECOND / 10**6
    is_number = isinstance(value, Real | np.bool_) or hasattr(value, "as_integer_ratio")
    return float(value) if is_number else None


def _parsed(value: Any) -> float | None:
    """Among numbers, "1.5" is one too."""
    try:
        return float(value) if isinstance(value, str) else _number(value)
    except ValueError:
        return _number(value)


def as_numbers(column: np.ndarray) -> np.ndarray:
    """Numbers and times as floats, with NaN for a missing one and for anything else."""
    if column.dtype.kind in "mM":
        times = column - np.datetime64(0, "s") if column.dtype.kind == "M" else column
        return times / np.timedelta64(1, "s")
    if column.dtype.kind in "biuf":
        return column.astype(np.float64)
    return np.array([_parsed(value) for value in column.tolist()], np.float64)


def other_labels(column: np.ndarray) -> list[str]:
    """Those of the values that are neither numbers nor missing, currencies, and "" for the rest."""
    return [_currency(v) if _parsed(v) is not None else f":{_label(v)}" for v in column.tolist()]


def _currency(value: Any) -> str:
    return money[1] if isinstance(value, str) and (money := _MONEY.fullmatch(value)) else ""


def count_labels(column: np.ndarray) -> int:
    """How many values are neither numbers nor missing."""
    is_numeric = column.dtype.kind in "biufmM"
    return 0 if is_numeric else sum(_number(value) is None for value in column.tolist())


class Standardised:
    """A column as four: its finite numbers on one scale, and marks for NaN and each infinity."""

    def __init__(self, median: float, scale: float) -> None:
        self.median, self.scale = median, scale

    def __call__(self, column: np.ndarray) -> np.ndarray:
        numbers = as_numbers(column)
        with np.errstate(over="ignore"):
            scaled = ((numbers - self.median) / self.scale).clip(-_FARTHEST, _FARTHEST)
        marks = np.column_stack([np.isnan(numbers), numbers == np.inf, numbers == -np.inf])
        return np.column_stack([np.where(marks.any(axis=1), 0, scaled), 2.0 * marks])

    def __repr__(self) -> str:
        return "numbers"


def _label(value: Any) -> str:
    """A missing value becomes a string that no text has. 1, 1.0 and "1" are one label."""
    if isinstance(value, str):
        return value
    if isinstance(value, int):  # common as tokens, and the checks below are slow
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if is_missing(value):
        return "\0" * 3
    # What the rest print depends on the types that hold them, which saving may change.
    if isinstance(value, _TIMES):
        return f"{_number(value)} s"
    if isinstance(value, _COLLECTIONS):
        return str((sorted if isinstance(value, Set) else list)(map(_label, value)))
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if is_whole else value)


def strings(column: np.ndarray) -> list[str]:
    return [_label(value) for value in column.tolist()]


def tokens(column: np.ndarray) -> list[list[str]]:
    """Sets and lists as lists of labels. Anything else is a list of one."""
    return [
        [*map(_label, row if isinstance(row, Set | list | tuple | np.ndarray) else [row])]
        for row in column
    ]


# A model file holds these by name.
CONVERSIONS = {"strings": strings, "tokens": tokens, "other_labels": other_labels}


class _OfColumn(Mapped):
    def apply(self, data: Data) -> Data:
        if data.shape[1:] not in ((), (1,)):
            raise ValueError(f"Expected one column; got {data.shape[1]}.")
        return self._call(data.columns[0] if isinstance(data, Frame) else data.ravel())


class Converted(Composed):
    """Its function gets one column as it is held. `compose` would guess the type from one row."""

    phi: Callable[[np.ndarray], Any]

    def _node(self, trace: Trace, view: View) -> Node:
        step = _OfColumn(self.checked()["phi"], self.kernel.reads)
        return self.kernel._node(trace, (*view, step))


def _rounded(values: Data, like: Data) -> Data:
    """To the precision of `like`, if that is a float with fewer digits."""
    if like.dtype.kind != "f" or like.dtype.itemsize >= 8 or values.dtype == like.dtype:
        return values
    if values.dtype == object and not count_labels(values.ravel()):
        values = as_numbers(values.ravel()).reshape(values.shape)
    if values.dtype.kind not in "iuf":
        return values
    with np.errstate(over="ignore"):
        rounded = values.astype(like.dtype)
    if not isinstance(values, np.ndarray):
        return rounded
    overflows = np.isinf(rounded)
    return np.where(overflows, values, rounded) if overflows.any() else rounded


def comparable(x: Data, z: Data) -> tuple[Data, Data]:
    """Two samples in one form and precision, since 0.1 in float32 differs from 0.1 in float64."""
    if isinstance(x, Frame) or isinstance(z, Frame) or x.ndim != z.ndim:
        x, z = (_as_frame(each) for each in (x, z))
        if x.shape[1] != z.shape[1]:
            return x, z
        first, second = zip(*map(comparable, x.columns, z.columns), strict=True)
        return Frame(first, x.names), Frame(second, z.names)
    return _rounded(x, z), _rounded(z, x)


def _as_frame(data: Data) -> Frame:
    if isinstance(data, Frame):
        return data
    table = data.toarray() if sparse.issparse(data) else np.asarray(data)
    return Frame(list(np.atleast_2d(table.T)))
