"""Fitted models as plain data, which ONNX Runtime evaluates with no training library."""
