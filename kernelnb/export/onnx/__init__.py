"""Lowering a fitted model to an ONNX graph, which computes in float64."""
