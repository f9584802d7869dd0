"""A model's outputs, and the steps towards them that estimators share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kernelnb.data.forms import Data, Frame, Reads
from kernelnb.export.onnx.graph import Tensor
from kernelnb.solvers.svm.one_vs_one import pairs_of


class Output(NamedTuple):
    """`shape` is that of one row's values."""

    tensor: Tensor
    shape: tuple[int, ...] = ()
    dtype: Any = np.float64


Outputs = dict[str, Output]


def sample_row(model: Any) -> Data:
    """One row in the form that the model's kernel gets."""
    row, names = np.ones((1, model.n_features_in_)), getattr(model, "feature_names_in_", None)
    has_names = names is not None and model._reads is Reads.MIXED
    return Frame(list(row.T), list(model.feature_names_in_)) if has_names else row


def label_of(classes: np.ndarray, scores: Tensor) -> Output:
    """The first class with the highest score."""
    classes = np.array(classes.tolist()) if classes.dtype == object else classes
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64, "U": object}.get(
        classes.dtype.kind
    )
    if dtype is None or classes.astype(dtype).tolist() != classes.tolist():
        raise ValueError(f"ONNX has no labels of type {classes.dtype}. Use integers or strings.")
    return Output(scores.graph.apply("Gather", classes.astype(dtype), scores.argmax(1)), (), dtype)


def as_output(values: Any, width: int) -> Output:
    """A single column becomes a vector."""
    return Output(values.take(0, axis=1)) if width == 1 else Output(values, (width,))


def per_class(for_first: Any, for_second: Any, count: int) -> Any:
    """Sum [row][pair] values into [row][class]."""
    places = np.concatenate(pairs_of(count)).argsort(kind="stable").reshape(count, -1)
    return np.hstack([for_first, for_second]).take(places, axis=1).sum(axis=2)


def votes(first_wins: Tensor, count: int) -> Any:
    wins = first_wins.astype(np.float64)
    return per_class(wins, 1 - wins, count)
