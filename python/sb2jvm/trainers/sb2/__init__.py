"""Reads the models of Stable-Baselines 2, from before release 2.4 to 2.10."""
