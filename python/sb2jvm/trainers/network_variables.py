"""Watches the variables that a live network keeps outside torch modules, such as an agent's step counter."""

import contextlib
import copy
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager
from types import CellType, SimpleNamespace
from typing import Any

import numpy as np

from sb2jvm.checking.probe.python_state import (
    MAX_ARRAY_SIZE,
    MAX_CONTAINER_LENGTH,
    is_torch_module,
    snapshot_variables,
)
from sb2jvm.errors import Message, Refusal
from sb2jvm.wrappers.live.reachable_code import ReachableCode
from sb2jvm.wrappers.live.writes import ReachedVariable


class NetworkVariables:
    """Holds the globals, closure variables and attributes that a network's code can reach."""

    def __init__(self, network: object) -> None:
        holder = SimpleNamespace(network=network)
        reached = ReachableCode(holder, [holder], enters_environments=False).variables
        self._variables = [variable for variable in reached if not is_torch_module(variable.owner)]

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """Gives the numbers, strings, arrays and containers that the block changes their earlier values again."""
        saved = [(variable, _snapshot(variable), _copy_contents(variable.value)) for variable in self._variables]
        try:
            yield
        finally:
            for variable, snapshot, contents in saved:
                if _snapshot(variable) != snapshot:
                    _restore(variable, contents)

    @contextlib.contextmanager
    def refusing_changes(self) -> Iterator[None]:
        """Raises `Refusal` if the block, which calls an actor, changes one of the variables."""
        before = [_snapshot(variable) for variable in self._variables]
        yield
        for variable, snapshot in zip(self._variables, before, strict=True):
            if _snapshot(variable) != snapshot:
                raise Refusal(
                    Message(
                        "A call of the actor changes `{name}`, and an export would keep one value of it for ever. Pass "
                        "a function without that counting or noise, or make it a tensor of the actor's {--state}.",
                        name=variable.label,
                    )
                )


def restoring_variables_of(network: object, is_stock: bool) -> AbstractContextManager[None]:
    """Restores what the block's calls of a trainer's network change outside its modules. A stock one changes none."""
    return contextlib.nullcontext() if is_stock else NetworkVariables(network).restoring()


def _snapshot(variable: ReachedVariable) -> dict[str, bytes]:
    owner = variable.owner
    if owner is None:  # A function's default argument has no owner, and can change only in place.
        value = variable.value
    elif isinstance(owner, dict):
        value = owner.get(variable.name)
    else:
        value = getattr(owner, _attribute_name(variable), None)
    # The attributes of the user's objects are variables in their own right, so only containers are searched.
    return snapshot_variables({"": value}, depth=1 if isinstance(value, list | dict) else 0)


def _attribute_name(variable: ReachedVariable) -> str:
    return "cell_contents" if isinstance(variable.owner, CellType) else variable.name


def _copy_contents(value: object) -> object:
    """Returns a shallow copy of a container or an array, the state of a random generator, or else None."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if type(value) is random.Random:
        return value.getstate()
    if isinstance(value, np.ndarray):
        return value.copy() if value.size <= MAX_ARRAY_SIZE and value.flags.writeable else None
    return copy.copy(value) if isinstance(value, list | dict) and len(value) <= MAX_CONTAINER_LENGTH else None


def _restore(variable: ReachedVariable, contents: Any) -> None:
    owner, value = variable.owner, variable.value
    if isinstance(owner, dict):
        owner[variable.name] = value
    elif owner is not None and getattr(owner, _attribute_name(variable), None) is not value:
        setattr(owner, _attribute_name(variable), value)
    if contents is None:
        return
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = contents
    elif isinstance(value, np.random.RandomState):
        value.set_state(contents)
    elif isinstance(value, random.Random):
        value.setstate(contents)
    elif isinstance(value, dict):
        value.clear()
        value.update(contents)
    else:
        value[... if isinstance(value, np.ndarray) else slice(None)] = contents
