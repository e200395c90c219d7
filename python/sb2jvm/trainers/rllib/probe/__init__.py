"""Restores, runs and traces RLlib policies in the user's own Python interpreter."""
