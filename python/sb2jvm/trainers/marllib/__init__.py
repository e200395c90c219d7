"""MARLlib, which trains through RLlib and saves RLlib's checkpoints."""
