"""Opens an actor that is a torch module, a function or a TorchScript module, and traces it in this process."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from sb2jvm.checking.live_torch import EvalMode, evaluating, random_state_kept
from sb2jvm.checking.probe.tensors import Tensors
from sb2jvm.checking.probe_result import Traced
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.functions import Framework, function_network
from sb2jvm.trainers.actor.network import ActorNetwork, Setting

_SEARCH_DEPTH = 4
_LONGEST_SEARCHED_CONTAINER = 200


@contextlib.contextmanager
def open_torch(kind: str, actor: Callable[..., Any], state: Sequence[Any], setting: Setting) -> Iterator[ActorNetwork]:
    with evaluating(*_modules_near(actor)) as eval_mode:
        for value in _held_by(actor):
            if isinstance(value, torch.Tensor):
                eval_mode.keep_values(value)
        framework = _Torch(eval_mode, may_drop_memory=not setting.is_judged_by_trainer)
        first_state = [framework.array(torch.as_tensor(part)) for part in state]
        yield function_network(kind, actor, first_state, framework, setting)


class _Torch(Framework):
    def __init__(self, eval_mode: EvalMode, may_drop_memory: bool) -> None:
        self._may_drop_memory = may_drop_memory
        self._eval_mode = eval_mode

    def converters(self) -> Iterator[Callable[[Array], Any]]:
        """A converter for each device and type of the weights. The list grows if a failed call reveals a module."""
        tried = []
        while placement := next((each for each in self._placements() if each not in tried), None):
            tried.append(placement)
            yield functools.partial(_tensor, *placement)

    def _placements(self) -> list[tuple[Any, Any]]:
        """The pairs of a device and a type of float that the actor may take, likeliest first."""
        floats = [tensor for tensor in self._eval_mode.tensors if tensor.is_floating_point()]
        weights = [tensor for tensor in floats if isinstance(tensor, torch.nn.Parameter)] or floats
        devices = [*(tensor.device for tensor in weights), torch.device("cpu")]
        # Environments' observations reach an actor as float32, unless it takes nothing else.
        in_float32 = [(device, torch.float32) for device in devices]
        like_weights = [(tensor.device, tensor.dtype) for tensor in weights]
        return in_float32 + like_weights

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def array(self, tensor: Any) -> Array:
        tensor = tensor.detach().cpu()
        if tensor.is_floating_point():
            tensor = tensor.to(torch.float64)
        values: Array = tensor.numpy()
        return values.copy()

    def random_state_kept(self) -> AbstractContextManager[None]:
        return random_state_kept()

    def trace(self, example: Tensors, forward: Callable[[Tensors], Tensors]) -> Traced:
        return self._eval_mode.trace(example, forward, may_drop_memory=self._may_drop_memory)


def _tensor(device: Any, float_type: Any, values: Array) -> Any:
    return torch.tensor(values, device=device, dtype=float_type if values.dtype.kind == "f" else None)


def _modules_near(actor: object) -> list[object]:
    """The torch modules that can be reached from the actor within a few attributes, items or closure variables.

    `evaluating` notices a module that is called, but not one that is used by another method, as in `agent.policy.act`.
    """
    modules, level = [], [actor]
    seen: set[int] = set()
    for _ in range(_SEARCH_DEPTH):
        unseen = {id(value): value for value in level if id(value) not in seen}
        seen.update(unseen)
        level = []
        for value in unseen.values():
            if _is_module(value):
                modules.append(value)
            else:
                level += _held_by(value)
    return modules


def _is_module(value: object) -> bool:
    return issubclass(type(value), torch.nn.Module)  # `isinstance` would make a lazy proxy load its object.


def _held_by(value: Any) -> list[object]:
    """The objects that a value refers to directly. Finding them runs none of the user's code."""
    kind = type(value)
    if kind is types.FunctionType:
        try:
            variables = inspect.getclosurevars(value)
        except ValueError:  # One of the function's variables has no value yet.
            return []
        return [*variables.nonlocals.values(), *variables.globals.values(), *(value.__defaults__ or ())]
    if kind is types.MethodType:
        return [value.__self__]
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind in (list, tuple, dict):
        if len(value) > _LONGEST_SEARCHED_CONTAINER:
            return []
        return list(value.values() if kind is dict else value)
    if issubclass(kind, types.ModuleType | type) or not kind.__dictoffset__:
        return []
    return list(object.__getattribute__(value, "__dict__").values())
