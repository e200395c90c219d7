"""Takes snapshots of the Python values that a network's call could change, since a trace would freeze them."""

import enum
import itertools
import pickle
import random
import types
from typing import Any, Dict, Iterator, Mapping, Tuple

import numpy as np

_SEARCH_DEPTH = 2
_STATE_TYPES = (int, float, np.generic, np.ndarray, np.random.RandomState)
# A larger array or container is taken for data, such as a replay buffer, which a call of the network does not change.
MAX_ARRAY_SIZE, MAX_CONTAINER_LENGTH = 1 << 20, 1000


def snapshot_variables(variables: Mapping[str, object], depth: int = _SEARCH_DEPTH) -> Dict[str, bytes]:
    """Returns the numbers, strings, arrays and random generators in these variables and within them, by name."""
    found = _find_state(variables, depth)
    return {name: pickle.dumps(getattr(value, "bit_generator", value)) for name, value in found}


def globals_used_by_methods(kind: type) -> Dict[str, object]:
    """Returns the global variables that the methods of a torch module's class name, unless torch defines them."""
    bases = [base for base in kind.__mro__ if not base.__module__.startswith("torch.")]
    methods = [each for base in bases for each in vars(base).values() if isinstance(each, types.FunctionType)]
    return {
        name: method.__globals__[name]
        for method in methods
        for name in method.__code__.co_names
        if name in method.__globals__
    }


def _find_state(holder: Mapping[Any, Any], depth: int) -> Iterator[Tuple[str, Any]]:
    for name, value in holder.items():
        if isinstance(value, (str, enum.Enum, itertools.count)):
            yield str(name), repr(value)
        elif isinstance(value, _STATE_TYPES) or type(value) is random.Random or hasattr(type(value), "bit_generator"):
            if getattr(value, "size", 1) <= MAX_ARRAY_SIZE:
                yield str(name), value
        elif depth and not isinstance(value, (type, types.ModuleType)) and not is_torch_module(value):
            parts = value if isinstance(value, (list, dict)) else getattr(value, "__dict__", {})
            if len(parts) <= MAX_CONTAINER_LENGTH:
                by_key = dict(enumerate(parts)) if isinstance(parts, list) else parts
                yield from ((f"{name}.{key}", part) for key, part in _find_state(by_key, depth - 1))


def is_torch_module(value: object) -> bool:
    # The test reads the class alone, since `isinstance` would make a lazy proxy load its object.
    return hasattr(type(value), "register_forward_hook")
