"""This module makes an environment from the name that a user gives."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sb2jvm.errors import Refusal, describe_error


@contextmanager
def open_env_by_name(name: str) -> Iterator[Any]:
    """Yields the environment for a Gymnasium ID or for `module:function`, and closes it after the block."""
    try:
        env = _make_env(name)
    except Exception as error:
        raise Refusal(f"Cannot make the environment {name}: {describe_error(error)}") from error
    try:
        yield env
    finally:
        if hasattr(env, "close"):
            env.close()


def _make_env(name: str) -> Any:
    module_name, _, attribute = name.rpartition(":")
    if module_name:
        # Python puts the current folder on sys.path for `python -m sb2jvm`, but not for the `sb2jvm` script.
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        module = importlib.import_module(module_name.removesuffix(".py"))
        if hasattr(module, attribute):
            return getattr(module, attribute)()
    import gymnasium

    # As in Gymnasium's own `module:ID`, importing the module may have registered the ID.
    if module_name and attribute.isidentifier() and attribute not in gymnasium.registry:
        raise AttributeError(f"{module_name} has no function {attribute}")
    return gymnasium.make(attribute)
