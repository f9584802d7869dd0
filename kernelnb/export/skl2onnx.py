"""Importing this module registers kernelnb's estimators with skl2onnx."""

from __future__ import annotations

import copy
from numbers import Real
from typing import Any

import numpy as np
import onnx
import skl2onnx
from onnx import helper
from skl2onnx.common import data_types
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import check_is_fitted

from kernelnb.estimators.discriminant import KernelDiscriminantAnalysis
from kernelnb.estimators.gaussian_process.regressor import GaussianProcessRegressor
from kernelnb.estimators.svccv import SVCCV
from kernelnb.export.onnx.estimators import LOWERINGS
from kernelnb.export.onnx.graph import OPSET, Graph, Tensor
from kernelnb.export.onnx.model import lower
from kernelnb.export.onnx.outputs import Outputs
from kernelnb.export.support import end_step

_TYPES = {
    "float64": data_types.DoubleTensorType,
    "float32": data_types.FloatTensorType,
    "int64": data_types.Int64TensorType,
    "bool": data_types.BooleanTensorType,
    "object": data_types.StringTensorType,
}


def convert(model: Any, dtype: np.dtype, return_std: bool) -> onnx.ModelProto:
    """The ONNX model of a pipeline, or of another of scikit-learn's containers."""
    check_is_fitted(model)
    options = {id(model): {"zipmap": False}} if is_classifier(model) else {}
    options |= {id(step): {"transform": True} for step in _inner_discriminants(model)}
    options |= {id(end_step(model, -1)): {"return_std": True}} if return_std else {}
    proto = skl2onnx.convert_sklearn(
        model,
        type(model).__name__,
        _inputs(model, _TYPES[dtype.name]),
        options=options,
        custom_conversion_functions={SimpleImputer: _impute},
    )
    # Nobody should have to pass the columns that the model drops.
    read = {name for node in proto.graph.node for name in node.input}
    for unused in [each for each in proto.graph.input if each.name not in read]:
        proto.graph.input.remove(unused)
    return proto


def _inputs(model: Any, of_numbers: type) -> list[tuple[str, Any]]:
    """One matrix, unless the first step picks or encodes the columns of a frame."""
    first = end_step(model, 0)
    names, texts = getattr(first, "feature_names_in_", None), _text_columns(first)
    if names is None or not (texts or isinstance(first, ColumnTransformer)):
        return [("X", of_numbers([None, model.n_features_in_]))]
    return [(n, (_TYPES["object"] if n in texts else of_numbers)([None, 1])) for n in names]


def _text_columns(step: Any) -> set[str]:
    """The named columns in which a fitted step has met strings."""
    if isinstance(step, ColumnTransformer):
        parts = [(end_step(part, 0), columns) for _, part, columns in step.transformers_]
        documents = {columns for part, columns in parts if hasattr(part, "vocabulary_")}
        return documents.union(*(_text_columns(part) for part, _ in parts))
    seen = getattr(step, "categories_", None) or [[v] for v in getattr(step, "statistics_", [])]
    pairs = zip(getattr(step, "feature_names_in_", []), seen, strict=False)
    return {name for name, values in pairs if any(isinstance(value, str) for value in values)}


def _impute(scope: Any, operator: Any, container: Any) -> None:
    """onnxruntime has ONNX's own Imputer only in float32, and its strings are never NaN."""
    step, (given, *others) = operator.raw_operator, operator.inputs
    if isinstance(given.type, data_types.StringTensorType) and not isinstance(
        step.missing_values, str
    ):
        operator.raw_operator = copy.copy(step).set_params(missing_values="")
    if others or not isinstance(given.type, data_types.DoubleTensorType):
        return convert_sklearn_imputer(scope, operator, container)
    if step.add_indicator or np.isnan(fill := step.statistics_.astype(np.float64)).any():
        raise ValueError(
            "Cannot export a SimpleImputer that adds or drops columns to ONNX. Set "
            "add_indicator=False and keep_empty_features=True."
        )
    rows: Any = Tensor(_graph_in(scope), given.onnx_name)
    mark = step.missing_values
    is_number = isinstance(mark, Real) and mark == mark
    filled: Any = np.where(np.equal(rows, mark) if is_number else rows.apply("IsNaN"), fill, rows)
    return _emit([filled], operator, container)


def _inner_discriminants(model: Any) -> list[Any]:
    """Those that transform rows for a later step. skl2onnx takes them for classifiers."""
    last, parts = (
        end_step(model, -1),
        getattr(model, "best_estimator_", model).get_params().values(),
    )
    return [p for p in parts if isinstance(p, KernelDiscriminantAnalysis) and p is not last]


def _lowered(scope: Any, model: Any, inputs: list[Any], graph: Graph) -> Outputs:
    """A frame arrives as one input for each column."""
    columns = [Tensor(graph, variable.onnx_name).astype(np.float64) for variable in inputs]
    is_single = all(isinstance(variable.type, data_types.FloatTensorType) for variable in inputs)
    rows = graph.apply("Concat", *columns, axis=1)
    options = scope.get_options(model, {"transform": False, "return_std": False})
    dtype = np.float32 if is_single else np.float64
    return lower(model, rows, dtype, options["transform"], options["return_std"])


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    for name, output in _lowered(scope, model, inputs, Graph("")).items():
        kind = _TYPES[np.dtype(output.dtype).name]([None, *output.shape])
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return list(operator.outputs)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    outputs = _lowered(scope, operator.raw_operator, operator.inputs, _graph_in(scope))
    _emit([output.tensor for output in outputs.values()], operator, container)


def _graph_in(scope: Any) -> Graph:
    return Graph(scope.get_unique_variable_name("kernelnb") + "_")


def _emit(results: list[Tensor], operator: Any, container: Any) -> None:
    """Hand over the graph of the tensors that are an operator's outputs."""
    if container.target_opset < OPSET:
        raise ValueError(f"kernelnb's models need target_opset={OPSET} or later.")
    graph = results[0].graph
    for variable, result in zip(operator.outputs, results, strict=True):
        graph.add("Identity", [result], [Tensor(graph, variable.onnx_name)])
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
        options={
            "zipmap": [True, False, "columns"],
            "transform": [True, False],
            "return_std": [False, True] if _kind is GaussianProcessRegressor else [False],
        },
    )
