"""Reads the models of Stable-Baselines3 and sb3-contrib, from release 0.6 to 2.9."""
