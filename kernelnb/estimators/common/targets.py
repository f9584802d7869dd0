"""Checking labels, regression targets, sample weights and seeds."""

from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import assert_all_finite, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from kernelnb.caller import warn
from kernelnb.data.forms import refuse_masked

MAX_CLASSES = 1000


def _check_length(name: str, values: np.ndarray, size: int) -> np.ndarray:
    if len(values) != size:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {size}, but {name} has {len(values)}."
        )
    return values


def _is_plain(y: Any, kinds: str) -> bool:
    """Such an array can skip scikit-learn's checks, which would outlast a small fit."""
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in kinds


def _require(y: Any) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_masked(y, "y")
    return y


def _flattened(y: Any) -> np.ndarray:
    """With scikit-learn's warning, whose own would point at this line."""
    flat = column_or_1d(y)
    if np.asarray(y).ndim == 2:
        warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples, ), for example using ravel().",
            DataConversionWarning,
        )
    return flat


def read_weights(sample_weight: Any, size: int) -> np.ndarray | None:
    """Finite, non-negative float64 weights, not all zero; or None."""
    if sample_weight is None:
        return None
    refuse_masked(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(size, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype="f8", input_name="sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1D; got shape {weights.shape}.")
    # Programs match on these phrases of scikit-learn's.
    is_empty = _check_length("sample_weight", weights, size).max() <= 0
    empty = " Invalid input - all samples have zero or negative weights." if is_empty else ""
    if weights.min() < 0:
        row = (weights < 0).argmax()
        raise ValueError(f"Negative values in sample_weight, first at row {row}.{empty}")
    if is_empty:
        raise ValueError(f"Sample weights must contain at least one non-zero number.{empty}")
    return weights


def random_generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def or_ones(weights: np.ndarray | None, size: int) -> np.ndarray:
    return np.ones(size) if weights is None else weights


def counted(weights: np.ndarray | None, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that count, and their weights. A weight of 0 is the same as leaving a row out."""
    rows = np.arange(size) if weights is None else np.flatnonzero(weights)
    return rows, or_ones(weights, size)[rows]


def read_targets(y: Any, size: int, multi_output: bool = False) -> np.ndarray:
    """Finite float64 targets, with the shape that the user gave if `multi_output`."""
    if _is_plain(y, "biuf") and y.dtype.itemsize <= 8 and len(y) == size and np.isfinite(y).all():
        return y.astype(np.float64, copy=False)
    y = check_array(_require(y), ensure_2d=False, dtype="f8", input_name="y")
    return _check_length("y", y if multi_output else _flattened(y), size)


def read_labels(
    y: Any, size: int, weights: np.ndarray | None = None, fewest_classes: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's class number; -1 for a row of weight 0."""
    if not _is_plain(y, "biuU"):
        y = _flattened(_require(y))
        if y.dtype == object and any(label is None for label in y):
            raise ValueError("Input y contains None.")
        assert_all_finite(y, input_name="y")
    (rows, _), codes = counted(weights, size), np.full(size, -1)
    if y.dtype.kind not in "biuUS":
        check_classification_targets(y)
    classes, codes[rows] = np.unique(_check_length("y", y, size)[rows], return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} distinct labels, and the limit is {MAX_CLASSES:,}. "
            "If it is a continuous target, use a regressor."
        )
    if len(classes) < fewest_classes:
        message = "The number of classes has to be greater than one; got 1 class."
        if len(rows) < size:
            message += (
                " Invalid input - all samples with positive weights belong to the same class."
            )
        raise ValueError(message)
    return classes, codes
