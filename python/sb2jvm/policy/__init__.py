"""This package has the types that describe a policy. Trainer code builds them, and `graph` converts them to ONNX."""
