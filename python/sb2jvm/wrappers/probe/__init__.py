"""Holds the code that rebuilds a model's wrappers in the user's Python interpreter."""
