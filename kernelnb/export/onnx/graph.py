"""ONNX graphs, recorded by running NumPy code on tensors.

NumPy's functions dispatch to `Tensor`, so the engine's array operations need no second statement.
What needs no input stays an array, and is computed at once.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper
from scipy import special

from kernelnb.engine.compiler import tables

OPSET = 15
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**24


class Graph:
    """Nodes in order of execution, whose names start with `prefix`.

    `row_size` is the most values that any tensor holds for one row of the input.
    """

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.row_size = 1
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._bytes = 0

    def tensor(self) -> Tensor:
        """A new name, for an input or a node's output."""
        return Tensor(self, next(self._names))

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node with one output. Inputs that are not tensors become constants."""
        output = self.tensor()
        self.add(operator, inputs, [output], **attributes)
        return output

    def add(
        self, operator: str, inputs: Sequence[Any], outputs: Sequence[Tensor], **attributes: Any
    ) -> None:
        sources = [(each if isinstance(each, Tensor) else self._constant(each)) for each in inputs]
        names = [[tensor.name for tensor in side] for side in (sources, outputs)]
        self.nodes.append(helper.make_node(operator, *names, next(self._names), **attributes))

    def _constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        self.require_room(array.nbytes)
        self._bytes += array.nbytes
        return self.apply("Constant", value=numpy_helper.from_array(array))

    def require_room(self, size: int) -> None:
        """Refuse a further constant of so many bytes, if the file could not hold it."""
        if self._bytes + size > _MOST_BYTES:
            raise ValueError(
                f"its arrays take {(self._bytes + size) / 2**30:.1f} GiB in dense form, and an "
                "ONNX file holds 2. Use fewer rows or columns, or fit with rank."
            )

    def reserve(self, row_size: int) -> None:
        """Note that a tensor has so many values for each row."""
        self.row_size = max(self.row_size, row_size)

    def nodes_for(self, outputs: Sequence[Tensor]) -> list[onnx.NodeProto]:
        """The nodes that these tensors depend on."""
        needed, kept = {tensor.name for tensor in outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        return kept[::-1]


class Tensor(NDArrayOperatorsMixin):
    """A value that depends on the input. Its first axis runs over the rows."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        return self.graph.apply(operator, self, *others, **attributes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Tensor:
        if ufunc in _COMPOSITES:
            return _COMPOSITES[ufunc](*inputs)
        operator = _OPERATORS[ufunc]
        # onnxruntime drops a factor that is 1 in float32, and a term that is 0.
        if operator in ("Mul", "Div") and any(_rounds_to(1, each) for each in inputs):
            return ufunc(-inputs[0], -inputs[1])
        if operator in ("Add", "Sub") and any(_rounds_to(0, each) for each in inputs):
            operator, inputs = "Sum", (inputs[0], inputs[1] if operator == "Add" else -inputs[1])
        attributes = {"fmod": 1} if ufunc is np.fmod else {}
        return self.graph.apply(operator, *map(_operand, inputs), **attributes)

    def __array_function__(self, function: Any, types: Any, inputs: Any, keywords: Any) -> Tensor:
        return _FUNCTIONS[function](self, *inputs, **keywords)

    def __getitem__(self, key: tuple[slice | None, ...]) -> Tensor:
        """Only adds an axis. One number for each row is held as a column, so it has its second."""
        return self if len(key) == 2 else self.apply("Unsqueeze", [key.index(None)])

    def astype(self, dtype: Any) -> Tensor:
        return self.apply("Cast", to=element_type(dtype))

    def reshape(self, rows: int, *shape: int) -> Tensor:
        """Keeps the first axis, whatever `rows` says."""
        return self.apply("Reshape", [0, *shape])

    def take(self, indices: Any, axis: int) -> Tensor:
        return self.apply("Gather", np.asarray(indices, np.int64), axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.apply("ReduceSum", [axis], keepdims=int(keepdims))

    def prod(self, axis: int) -> Tensor:
        return self.apply("ReduceProd", axes=[axis], keepdims=0)

    def argmax(self, axis: int) -> Tensor:
        return self.apply("ArgMax", axis=axis, keepdims=0)

    def beside(self, values: Any) -> Tensor:
        """A matrix with as many rows as this one: `values`, or copies of its only row."""
        if isinstance(values, Tensor):
            return values
        shape = self.apply("Shape", end=1).apply("Concat", [1], axis=0)
        return self.graph.apply("Expand", _operand(values), shape)


def element_type(dtype: Any) -> int:
    """ONNX's code for a NumPy type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _operand(value: Any) -> Any:
    """A number becomes a matrix: onnxruntime would fold it into a nearby product, in float32."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value, np.float64)
    return array.reshape(1, 1) if array.size == 1 and array.ndim < 2 else array


def _rounds_to(target: int, value: Any) -> bool:
    if isinstance(value, Tensor) or np.size(value) != 1:
        return False
    return bool(value != target and abs(value) < 2 and np.float32(value) == target)


def _cosh(x: Tensor) -> Tensor:
    half = np.exp(np.abs(x) / 2)  # exp(x) overflows before cosh(x) does
    return half / 2 * half + np.exp(-np.abs(x)) / 2


def _erfc(x: Any) -> Any:
    """For x ≥ 0, to its own precision. Past the table, Laplace's continued fraction takes over."""
    table, gather = tables.error_function(), functools.partial(x.graph.apply, "Gather")
    smooth, end = table.at(x * table.density, gather), len(table.coefficients) / table.density
    fraction = far = np.maximum(x, end)
    for depth in range(12, 0, -1):
        fraction = far + depth / 2 / fraction
    scaled = np.where(x < end, smooth, 1 / np.sqrt(np.pi) / fraction)
    return np.where(x < 1, 1 - x * smooth, np.exp(-x * x) * scaled)


_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.power: "Pow",
    np.fmod: "Mod",
    np.minimum: "Min",
    np.maximum: "Max",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.floor: "Floor",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
    np.cos: "Cos",
    np.tanh: "Tanh",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}
# ONNX lacks these, or onnxruntime has them only in float32.
_COMPOSITES: dict[np.ufunc, Callable[..., Any]] = {
    np.square: lambda x: x * x,
    np.exp2: functools.partial(np.power, 2.0),
    np.cosh: _cosh,
    special.erfc: _erfc,
    np.sinh: lambda x: np.tanh(x) * _cosh(x),
}
_FUNCTIONS: dict[Any, Callable[..., Tensor]] = {
    np.where: lambda some, test, *choices: some.graph.apply("Where", test, *map(_operand, choices)),
    np.clip: lambda some, values, low, high: np.minimum(np.maximum(values, low), high),
    np.hstack: lambda some, parts: some.graph.apply("Concat", *map(some.beside, parts), axis=1),
}
