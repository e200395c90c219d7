"""Holds the code that runs a Stable-Baselines3 checkpoint in the user's interpreter."""
