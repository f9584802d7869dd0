"""JSON values and arrays back to objects, checked as strictly as a user's input."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Frame, as_matrix, read_given
from kernelnb.data.given import Given
from kernelnb.estimators.common.base import KernelEstimator
from kernelnb.exceptions import ModelFileError
from kernelnb.inference.columns import CONVERSIONS, Converted, Standardised
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.exchange.called import CalledKernel
from kernelnb.kernels.exchange.translate import is_sklearn_kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.parameters import defaults
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.state import Stateful
from kernelnb.state.names import class_in_files, sklearn_kernel
from kernelnb.storage import foreign
from kernelnb.storage.columns import split_arrays, unpack_graphs
from kernelnb.storage.consistency import check_fitted, check_primal, require
from kernelnb.storage.encoding import COLLECTIONS

_LONGEST_RANGE = 10**7


class Decoder:
    def __init__(self, array: Callable[[int], np.ndarray], version: int) -> None:
        self.array, self.version = array, version

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(member) for member in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "array":
            return self.array(content)
        if tag == "object":
            name, state = content
            state = {key: self.decode(item) for key, item in state.items()}
            return _object(name, state, self.version)
        require(tag in _BUILDERS, f"it has the unknown tag {tag!r}")
        return _BUILDERS[tag](self.decode(content))


def _object(name: str, state: dict[str, Any], version: int) -> Any:
    kind: Any = class_in_files(name)
    if kind is None:
        raise ModelFileError(
            f"it names the unknown class {name!r}. If that is a kernel of yours, import it and "
            "pass it to kernelnb.extend.register before loading. Otherwise, upgrade kernelnb."
        )
    if issubclass(kind, Stateful):
        state = kind._migrate(state, version)
    if not issubclass(kind, KernelEstimator):
        marks = state.pop("_search", None)
        return kind(**state).bounded(**marks) if marks else kind(**state)
    estimator = kind(**{key: state.pop(key) for key in defaults(kind.__init__) if key in state})
    check_fitted(estimator, state)
    estimator._adopt_state(state)
    return estimator


def _sparse(parts: list[Any]) -> Any:
    *arrays, shape = parts
    require(all(index.dtype.kind == "i" for index in arrays[1:]), "sparse indices are not integers")
    matrix = sparse.csr_array(tuple(arrays), shape=shape)
    return as_matrix(matrix, "in the file", finite=False) if all(shape) else matrix


def _objects(parts: list[Any]) -> np.ndarray:
    shape, items = parts
    require(math.prod(shape) == len(items), "a list of items has the wrong length")
    return np.fromiter(items, object).reshape(shape)


def _frame(parts: list[Any]) -> Frame:
    frame = Frame(*parts)
    require({column.shape for column in frame.columns} == {frame.shape[:1]}, "a frame is ragged")
    require(frame.names is None or len(frame.names) == frame.shape[1], "a frame's names are wrong")
    return frame


def _anchors(parts: list[Any]) -> Anchors:
    kernel, points = parts
    require(isinstance(kernel, Kernel), "stored rows have no kernel")
    require(
        isinstance(points, np.ndarray | Frame | Given | sparse.csr_array),
        "stored rows are not data",
    )
    return Anchors(kernel, points)


def _function(parts: list[Any]) -> RKHSFunction:
    anchors, coefficients, names, *primal = parts
    function = RKHSFunction(anchors.kernel, anchors.points, coefficients)
    function.names = names
    if primal:
        (function._primal,) = primal
        check_primal(function._primal, anchors)
    return function


def _sklearn_kernel(parts: list[Any]) -> Any:
    name, parameters = parts
    kind: Any = sklearn_kernel(name)
    require(kind is not None, f"scikit-learn has no kernel {name!r}")
    return kind(**parameters)


def _called(parts: list[Any]) -> CalledKernel:
    require(is_sklearn_kernel(parts[0]), "a part of a kernel is missing")
    return CalledKernel(*parts)


def _standardised(parts: list[Any]) -> Converted:
    kernel, median, scale = parts
    are_finite = all(isinstance(each, float) and math.isfinite(each) for each in (median, scale))
    require(are_finite and scale > 0, "a column's median or scale is wrong")
    return Converted(kernel, Standardised(median, scale))


def _converted(parts: list[Any]) -> Converted:
    kernel, name = parts
    require(name in CONVERSIONS, f"it names the unknown conversion {name!r}")
    return Converted(kernel, CONVERSIONS[name])


def _range(parts: list[int]) -> range:
    require(len(range(*parts)) <= _LONGEST_RANGE, "a range is too long")
    return range(*parts)


def _random_state(state: list[Any]) -> np.random.RandomState:
    require(0 <= state[2] <= len(state[1]), "a random state is out of range")
    generator = np.random.RandomState()
    generator.set_state(tuple(state))
    return generator


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    **COLLECTIONS,
    **foreign.BUILDERS,
    "float": float,
    "float32": np.float32,
    "float16": np.float16,
    "bytes": base64.b64decode,
    "scalar": lambda array: array[()],
    "dict": lambda parts: dict(zip(*parts, strict=True)),
    "slice": lambda parts: slice(*parts),
    "range": _range,
    "masked": lambda parts: np.ma.MaskedArray(*parts[:2]),
    "objects": _objects,
    "arrays": split_arrays,
    "graphs": unpack_graphs,
    "csr": _sparse,
    "frame": _frame,
    "anchors": _anchors,
    "function": _function,
    "primal": lambda parts: FeatureWeights(*parts),
    "random_state": _random_state,
    "sklearn_kernel": _sklearn_kernel,
    "called": _called,
    "standardised": _standardised,
    "converted": _converted,
    "given": lambda rows: read_given(rows, "the stored rows"),
}
