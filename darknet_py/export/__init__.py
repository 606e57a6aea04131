"""The plain network as ONNX: traced, so that no layer is described twice."""
