"""Importing this module registers kernelnb's estimators with skl2onnx."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import skl2onnx
from onnx import helper
from skl2onnx.common import data_types
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from kernelnb.estimators.discriminant import KernelDiscriminantAnalysis
from kernelnb.estimators.svccv import SVCCV
from kernelnb.export.onnx.estimators import LOWERINGS, Outputs
from kernelnb.export.onnx.graph import OPSET, Graph, Tensor
from kernelnb.export.onnx.model import lower

_TYPES = {
    "float64": data_types.DoubleTensorType,
    "float32": data_types.FloatTensorType,
    "int64": data_types.Int64TensorType,
    "bool": data_types.BooleanTensorType,
    "object": data_types.StringTensorType,
}


def convert(model: Any, dtype: np.dtype) -> onnx.ModelProto:
    """The ONNX model of a pipeline, or of another of scikit-learn's containers."""
    check_is_fitted(model)
    rows = _TYPES[dtype.name]([None, model.n_features_in_])
    options = {id(model): {"zipmap": False}} if is_classifier(model) else {}
    options |= {id(step): {"transform": True} for step in _inner_discriminants(model)}
    return skl2onnx.convert_sklearn(model, type(model).__name__, [("X", rows)], options=options)


def _inner_discriminants(model: Any) -> list[Any]:
    """Those that transform rows for a later step. skl2onnx takes them for classifiers."""
    last = model = getattr(model, "best_estimator_", model)
    while isinstance(last, Pipeline):
        last = last[-1]
    parts = model.get_params().values()
    return [p for p in parts if isinstance(p, KernelDiscriminantAnalysis) and p is not last]


def _lowered(scope: Any, model: Any, inputs: list[Any], graph: Graph) -> Outputs:
    """A frame arrives as one input for each column."""
    columns = [Tensor(graph, variable.onnx_name).astype(np.float64) for variable in inputs]
    is_single = all(isinstance(variable.type, data_types.FloatTensorType) for variable in inputs)
    rows = graph.apply("Concat", *columns, axis=1)
    transforms = scope.get_options(model, {"transform": False})["transform"]
    return lower(model, rows, np.float32 if is_single else np.float64, transforms)


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    for name, output in _lowered(scope, model, inputs, Graph("")).items():
        kind = _TYPES[np.dtype(output.dtype).name]([None, *output.shape])
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return list(operator.outputs)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < OPSET:
        raise ValueError(f"kernelnb's models need target_opset={OPSET} or later.")
    graph = Graph(scope.get_unique_variable_name("kernelnb") + "_")
    outputs = _lowered(scope, operator.raw_operator, operator.inputs, graph)
    for variable, output in zip(operator.outputs, outputs.values(), strict=True):
        graph.add("Identity", [output.tensor], [Tensor(graph, variable.onnx_name)])
    for node in graph.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        inputs, results = list(node.input), list(node.output)
        container.add_node(
            node.op_type, inputs, results, op_version=OPSET, name=node.name, **attributes
        )


def _alias(kind: type) -> str:
    return f"Kernelnb{kind.__name__}"


for _kind in (*LOWERINGS, SVCCV):
    skl2onnx.update_registered_converter(
        _kind,
        _alias(_kind),
        lambda operator: None,  # the parser has set the shapes
        _convert,
        parser=_parse,
        options={"zipmap": [True, False, "columns"], "transform": [True, False]},
    )
