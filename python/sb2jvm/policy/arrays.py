"""Defines the type aliases for the arrays and shapes in a policy's description."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]

ArrayOrFloat: TypeAlias = Array | float
"""A layer's parameter is either one number for all input entries, or an array that broadcasts against the input."""
