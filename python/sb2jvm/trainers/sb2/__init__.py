"""Stable-Baselines 2, from before 2.4 to 2.10."""
