"""Tells the user's code from library code, and lists the functions of Python and NumPy that are pure."""

import builtins
import sys
from collections.abc import Collection
from enum import Enum
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np

from sb2jvm.wrappers.live.live_spaces import is_library_code

IMMUTABLE_TYPES = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    type(...),
    np.generic,
    np.dtype,
    Enum,
)

_PURE_MODULES = {
    *("math", "operator", "itertools", "functools", "collections", "copy", "dataclasses", "enum", "abc", "numbers"),
    *("typing", "types", "bisect", "argparse", "contextlib"),
}
_PURE_BUILTINS = {
    *("abs", "all", "any", "callable", "divmod", "format", "getattr", "hasattr", "isinstance", "issubclass", "iter"),
    *("len", "max", "min", "next", "pow", "repr", "round", "setattr", "sorted", "sum", "vars", "ord", "chr", "bin"),
}
_PURE_NUMPY_NAMES = {
    *("array", "asarray", "asanyarray", "ascontiguousarray", "zeros", "ones", "empty", "full", "eye", "identity"),
    *("tri", "arange", "linspace", "indices", "fromiter", "isscalar", "iterable", "issubdtype", "promote_types"),
    *("ndarray", "dtype", "finfo", "iinfo", "errstate", "ndindex", "ndenumerate", "broadcast_shapes"),
    *("binary_repr", "base_repr"),
}


def package_of(definition: object) -> str:
    """Returns the top-level package that defines a function, a class or a module."""
    if isinstance(definition, FunctionType):
        name = definition.__globals__.get("__name__")
    else:
        name = definition.__name__ if isinstance(definition, ModuleType) else getattr(definition, "__module__", "")
    if name == "builtins" and isinstance(definition, type) and isinstance(vars(definition).get("__module__"), str):
        # A class that `exec` made in a scope without `__name__` claims to be built in, but belongs to no package.
        return ""
    return str(name or "").partition(".")[0]


def comes_from_rl_library(definition: object) -> bool:
    """Returns whether a function, a class or a module comes from Gymnasium, Stable-Baselines3 or a similar library."""
    return is_library_code(SimpleNamespace(__module__=package_of(definition) + "."))


def comes_from_python_or_numpy(definition: object) -> bool:
    """Returns whether a function, a class or a module comes from Python's standard library or from NumPy."""
    package = package_of(definition)
    return package == "numpy" or (package in sys.stdlib_module_names and package != "__main__")


def is_users_code(definition: object, packages: Collection[str]) -> bool:
    """Returns whether code is the user's own, or comes from one of the installed `packages`."""
    package = package_of(definition)
    if package == "sb2jvm":
        return False
    if package == "__main__" or package in packages:
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return not comes_from_python_or_numpy(definition) and "-packages" not in file


def is_pure(code: object) -> bool:
    """Returns whether a function or class is known to keep no state, and to read no clock, file or random numbers."""
    name, package = getattr(code, "__name__", ""), package_of(code).lstrip("_")
    if isinstance(code, np.ufunc):
        return True
    if package == "numpy":
        is_array_function = hasattr(code, "_implementation") and not name.startswith("save")
        return (
            is_array_function or name in _PURE_NUMPY_NAMES or (isinstance(code, type) and issubclass(code, np.generic))
        )
    if package == "builtins":
        return name in _PURE_BUILTINS or (isinstance(code, type) and (name == "NoneType" or hasattr(builtins, name)))
    return package in _PURE_MODULES or package == "sb2jvm"
