"""A whole model's graph: a scan over blocks of rows, so that memory does not grow with them."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper

import kernelnb
from kernelnb.export.onnx.estimators import LOWERINGS
from kernelnb.export.onnx.gaussian_processes import regressor
from kernelnb.export.onnx.graph import OPSET, Graph, Tensor, element_type
from kernelnb.export.onnx.outputs import Output, Outputs
from kernelnb.export.support import (
    exported_class,
    final_model,
    kernels_of,
    refusing,
    require_formula,
)

# A block's largest tensor has about this many values, or one row's.
_VALUES_AT_ONCE = 1 << 16


def lower(
    model: Any, rows: Tensor, dtype: Any, only_transforms: bool = False, return_std: bool = False
) -> Outputs:
    """Add a model to the graph of some float64 rows. Transformers answer in `dtype`."""
    with refusing(model, "ONNX"):
        model = final_model(model)
        lowering = LOWERINGS[exported_class(model, LOWERINGS)]
        for kernel in kernels_of(model):
            require_formula(kernel)
        block = Graph(f"{rows.graph.tensor().name}_").tensor()
        outputs = regressor(model, block, return_std) if return_std else lowering(model, block)
    outputs = {"transformed": outputs["transformed"]} if only_transforms else outputs
    results = _scan(rows, model.n_features_in_, block, outputs)
    if list(results) == ["transformed"]:
        tensor, shape, _ = results["transformed"]
        return {"transformed": Output(tensor.astype(dtype), shape, dtype)}
    return results


def _scan(rows: Tensor, width: int, block: Tensor, outputs: Outputs) -> Outputs:
    """Run the graph of a block on all rows, padded with zeros to blocks of equal height."""
    graph, size = rows.graph, rows.apply("Shape", end=1)

    def parts(length: Any) -> Tensor:
        """⌈size / length⌉, and at least 1."""
        return size.apply("Max", [1]).apply("Sub", [1]).apply("Div", length).apply("Add", [1])

    count = parts([max(1, _VALUES_AT_ONCE // block.graph.row_size)])
    height = parts(count)
    spare = count.apply("Mul", height).apply("Sub", size).apply("Concat", [width], axis=0)
    padded = rows.apply("Concat", graph.apply("Expand", 0.0, spare), axis=0)
    blocks = padded.apply("Reshape", count.apply("Concat", height, [width], axis=0))
    body = _graph_proto("block", Output(block, (width,)), outputs, None)
    stacks = [graph.tensor() for _ in outputs]
    graph.add("Scan", [blocks], stacks, body=body, num_scan_inputs=1)
    return {
        name: output._replace(
            tensor=stack.apply("Reshape", [-1, *output.shape]).apply("Slice", [0], size, [0])
        )
        for stack, (name, output) in zip(stacks, outputs.items(), strict=True)
    }


def _graph_proto(name: str, given: Output, outputs: Outputs, height: str | None) -> onnx.GraphProto:
    def described(value: Output) -> onnx.ValueInfoProto:
        kind = element_type(value.dtype)
        return helper.make_tensor_value_info(value.tensor.name, kind, [height, *value.shape])

    nodes = given.tensor.graph.nodes_for([output.tensor for output in outputs.values()])
    return helper.make_graph(nodes, name, [described(given)], [*map(described, outputs.values())])


def model_proto(model: Any, dtype: Any, return_std: bool) -> onnx.ModelProto:
    """The ONNX model of one estimator, whose input `X` has this type."""
    graph = Graph("kn")
    rows = Tensor(graph, "X")
    outputs = {}
    for name, output in lower(model, rows.astype(np.float64), dtype, False, return_std).items():
        outputs[name] = output._replace(tensor=Tensor(graph, name))
        graph.add("Identity", [output.tensor], [outputs[name].tensor])
    given = Output(rows, (model.n_features_in_,), dtype)
    return helper.make_model_gen_version(
        _graph_proto(type(model).__name__, given, outputs, "rows"),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="kernelnb",
        producer_version=kernelnb.__version__,
    )
