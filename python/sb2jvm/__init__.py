"""Export reinforcement-learning policies from Python and get their actions in Java."""

import importlib
from typing import Any

from sb2jvm.api import export, export_actor
from sb2jvm.errors import Refusal
from sb2jvm.exporting import Exported
from sb2jvm.version import __version__

__all__ = ["Exported", "Refusal", "__version__", "export", "export_actor"]

_IMPORTED_ON_USE = {
    "JavaEnv": "java.gymnasium_env",
    "JavaError": "java.process",
    "JavaParallelEnv": "java.parallel_env",
    "JavaVecEnv": "java.vec_env",
    "Recorder": "recorder",
    "evaluate": "evaluating",
}
"""These public names are imported on first use, since most need an optional library such as Gymnasium."""


def __getattr__(name: str) -> Any:
    if name in _IMPORTED_ON_USE:
        return getattr(importlib.import_module(f"sb2jvm.environments.{_IMPORTED_ON_USE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
