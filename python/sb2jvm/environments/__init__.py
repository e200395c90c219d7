"""This package plays and records episodes, and presents a Java simulator as a Python environment."""
