"""Fitted models in formats that other programs serve: ONNX and LIBSVM."""
