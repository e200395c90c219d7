"""Stable-Baselines3 and sb3-contrib, from 0.6 to 2.9."""
