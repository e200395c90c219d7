"""Unity ML-Agents, from 0.20 to 1.1: torch checkpoints, and the ONNX models that it exports for Unity."""
