"""Holds the code that runs a Stable-Baselines 2 model in the user's Python interpreter."""
