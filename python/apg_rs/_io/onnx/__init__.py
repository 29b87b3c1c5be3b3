"""The export to ONNX, which needs the extra of that name."""
