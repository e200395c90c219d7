"""VecNormalize and VecFrameStack, from the files beside a checkpoint."""
