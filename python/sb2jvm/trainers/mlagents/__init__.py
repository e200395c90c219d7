"""Reads Unity ML-Agents 0.20 to 1.1: its torch checkpoints, and the ONNX models that it exports for Unity."""
