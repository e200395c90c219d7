"""Converts ("lowers") a policy's description to the ONNX graph from which every export format is written."""
