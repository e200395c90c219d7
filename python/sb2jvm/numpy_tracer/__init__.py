"""Records what NumPy code computes, as a chain of steps."""
