"""Reads the policies of MARLlib, which trains through RLlib and saves RLlib's checkpoints."""
