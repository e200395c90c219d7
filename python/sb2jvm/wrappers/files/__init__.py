"""Recovers a model's VecNormalize and VecFrameStack wrappers from the files beside its checkpoint."""
