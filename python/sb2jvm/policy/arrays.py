"""The type aliases for the arrays and shapes in a policy's description."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]

Numbers: TypeAlias = Array | float
"""One number for all entries, or an array that broadcasts against them."""
