"""Objects to JSON values and a list of arrays. Anything but JSON's own is `{tag: content}`."""

from __future__ import annotations

import base64
import math
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Frame
from kernelnb.data.given import Given
from kernelnb.engine.graphs.batch import Graphs
from kernelnb.engine.strings.sequences import starts_of
from kernelnb.estimators.common.base import KernelEstimator
from kernelnb.inference.columns import CONVERSIONS, Converted, Standardised
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.exchange.called import CalledKernel
from kernelnb.kernels.exchange.translate import is_sklearn_kernel
from kernelnb.kernels.external import CallableKernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.parameters import Parameterised, defaults, show
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.kernels.views import Select
from kernelnb.state.names import name_in_files, sklearn_kernel
from kernelnb.storage.columns import are_alike_arrays, as_stored
from kernelnb.storage.foreign import taken_apart

SAVEABLE = (KernelEstimator, Parameterised, RKHSFunction)
ARRAY_KINDS = "biufUSMm"
COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, place: str) -> Any:
        """`place` says where the value lies in the model, for the error if it cannot be saved."""

        def each(values: Any) -> list[Any]:
            return [self.encode(member, place) for member in values]

        match value:
            case np.generic() if value.dtype.kind in "Mm":
                return {"scalar": self.encode(np.array(value), place)}
            case np.floating() if value.itemsize < 8:  # as a label, it has fewer digits
                return {value.dtype.name: self.encode(float(value), place)}
            case np.floating():  # the item of a longdouble is a longdouble
                return self.encode(float(value), place)
            case np.generic():
                return self.encode(value.item(), place)
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return each(value)
            case Graphs():
                return {"graphs": each([*value[:-1], list(value.vocabulary)])}
            case tuple() | set() | frozenset():
                tag = next(tag for tag, kind in COLLECTIONS.items() if isinstance(value, kind))
                return {tag: each(value)}
            case dict():
                return {"dict": [each(value), each(value.values())]}
            case bytes():
                return {"bytes": base64.b64encode(value).decode()}
            case slice() | range():
                return {type(value).__name__: each([value.start, value.stop, value.step])}
            case np.ma.MaskedArray():
                return {"masked": each([value.data, np.ma.getmaskarray(value)])}
            case np.ndarray() if value.dtype == object and are_alike_arrays(value):
                return {"arrays": each([np.concatenate(list(value)), starts_of(map(len, value))])}
            case np.ndarray() if value.dtype.kind in "OT":
                return {"objects": [list(value.shape), each(value.ravel())]}
            case np.ndarray() if value.dtype.kind in ARRAY_KINDS:
                return {"array": self._number(value)}
            case Frame():
                return {"frame": each([value.columns, value.names])}
            case Given():
                return {"given": self.encode(value.rows, place)}
            case Anchors():
                points = as_stored(_without_unread_columns(value), value.kernel)
                return {"anchors": each([value.kernel, points])}
            case RKHSFunction():
                parts = [value._anchors, value.coefficients, value.names]
                return {"function": each(parts + [value._primal] * bool(value._primal))}
            case FeatureWeights():
                return {"primal": each([value.kernel, value.weights, value.tail])}
            case np.random.RandomState():
                return {"random_state": each(value.get_state())}
            case CalledKernel():
                return {"called": each([value.function, value.noise])}
            case Converted(phi=Standardised(median=median, scale=scale)):
                return {"standardised": each([value.kernel, median, scale])}
            case Converted(phi=phi) if phi in CONVERSIONS.values():
                return {"converted": each([value.kernel, phi.__name__])}
            case CallableKernel():
                return self.encode(value.function, place)
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return {"csr": each([rows.data, rows.indices, rows.indptr, rows.shape])}
        return self._object(value, place)

    def _number(self, array: np.ndarray) -> int:
        if self._numbers.setdefault(id(array), len(self.arrays)) == len(self.arrays):
            self.arrays.append(array)
        return self._numbers[id(array)]

    def _object(self, value: Any, place: str) -> Any:
        if name := name_in_files(type(value)):
            state = {k: self.encode(v, f"{place}.{k}") for k, v in _state(value).items()}
            return {"object": [name, state]}
        if is_sklearn_kernel(value) and sklearn_kernel(name := type(value).__name__) is type(value):
            theirs: Any = value
            return {"sklearn_kernel": self.encode([name, theirs.get_params(deep=False)], place)}
        if parts := taken_apart(value):
            return {parts[0]: self.encode(parts[1], place)}
        if hasattr(value, "to_numpy"):
            return self.encode(value.to_numpy(), place)
        name = type(value).__name__
        if isinstance(value, Kernel):
            raise ValueError(
                f"Cannot save {place}: its class {name} is not registered, or a changed class has "
                "taken its name. Pass the class to kernelnb.extend.register, or use pickle or "
                "joblib."
            )
        if is_sklearn_kernel(value):
            raise ValueError(
                f"Cannot save {place}: {value!r} is not one of scikit-learn's own kernel classes. "
                "Use pickle or joblib."
            )
        is_function = callable(value) and not isinstance(value, SAVEABLE)
        what = f"the Python function {show(value)}" if is_function else f"an object of type {name}"
        raise ValueError(
            f"Cannot save {place}: it is {what}, and a model file holds only data. "
            "Use pickle or joblib for such a model."
        )


def _state(value: Any) -> dict[str, Any]:
    if isinstance(value, KernelEstimator):
        held = vars(value)
        fitted = {key: held[name] for key, name in value._attribute_by_key.items() if name in held}
        return value.get_params(deep=False) | fitted
    if isinstance(value, Parameterised):
        return value.get_params(deep=False) | ({"_search": value._search} if value._search else {})
    attributes = vars(value) | getattr(value, "cvargs", {})
    return {name: attributes[name] for name in defaults(type(value).__init__) if name in attributes}


def _without_unread_columns(anchors: Anchors) -> Any:
    """A frame's other columns may hold names or notes, which a shared file must not carry."""
    points = anchors.points
    if not isinstance(points, Frame):
        return points
    read: set[int] = set()
    for view in anchors.kernel.trace().views:
        if not (view and isinstance(view[0], Select)):
            return points
        read.update(view[0].positions(points.shape[1], points.names))
    blank = np.full(points.shape[0], np.nan)
    return Frame([c if n in read else blank for n, c in enumerate(points.columns)], points.names)
