"""This module traces an actor that is a torch module, a function or a TorchScript module."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from sb2jvm.checking.live_torch import EvalMode, in_eval_mode, preserving_random_state
from sb2jvm.checking.probe.python_state import is_torch_module
from sb2jvm.checking.probe.tensors import NetworkTensors
from sb2jvm.checking.probe_result import TracedNetwork
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.functions import TensorOps, trace_function_actor
from sb2jvm.trainers.actor.network import ActorContext, ActorFunction, ActorNetwork

_MODULE_SEARCH_DEPTH = 4
_LONGEST_SEARCHED_CONTAINER = 200


@contextlib.contextmanager
def open_torch_actor(
    kind: str, actor: ActorFunction, state: Sequence[object], context: ActorContext
) -> Iterator[ActorNetwork]:
    with in_eval_mode(*_reachable_modules(actor), includes_called_modules=True) as eval_mode:
        for value in _objects_referenced_by(actor):
            if isinstance(value, torch.Tensor):
                eval_mode.save_values_for_restoring(value)
        framework = _TorchTensorOps(eval_mode, may_drop_memory=not context.is_checked_against_act)
        first_state = [framework.to_numpy(torch.as_tensor(part)) for part in state]
        yield trace_function_actor(kind, actor, first_state, framework, context)


class _TorchTensorOps(TensorOps):
    def __init__(self, eval_mode: EvalMode, may_drop_memory: bool) -> None:
        self._may_drop_memory = may_drop_memory
        self._eval_mode = eval_mode

    def tensor_converters(self) -> Iterator[Callable[[Array], torch.Tensor]]:
        """Yields a function that turns an array into a tensor, for each device and dtype of the actor's weights."""
        tried = []
        while True:
            # A failed call of the actor may reveal another module, so the devices are listed again each time.
            untried = [each for each in self._devices_and_dtypes() if each not in tried]
            if not untried:
                return
            tried.append(untried[0])
            yield functools.partial(_array_to_tensor, *untried[0])

    def _devices_and_dtypes(self) -> list[tuple[torch.device, torch.dtype]]:
        """Returns the pairs of a device and a float dtype that the actor's input may need, likeliest first."""
        floats = [tensor for tensor in self._eval_mode.tensors if tensor.is_floating_point()]
        weights = [tensor for tensor in floats if isinstance(tensor, torch.nn.Parameter)] or floats
        devices = [*(tensor.device for tensor in weights), torch.device("cpu")]
        # Trainers usually pass observations as float32, so that dtype is tried before the weights' own dtypes.
        in_float32 = [(device, torch.float32) for device in devices]
        like_weights = [(tensor.device, tensor.dtype) for tensor in weights]
        return in_float32 + like_weights

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def to_numpy(self, tensor: torch.Tensor) -> Array:
        tensor = tensor.detach().cpu()
        if tensor.is_floating_point():
            tensor = tensor.to(torch.float64)
        values: Array = tensor.numpy()
        return values.copy()

    def preserving_random_state(self) -> AbstractContextManager[None]:
        return preserving_random_state()

    def trace(self, example: NetworkTensors, forward: Callable[[NetworkTensors], NetworkTensors]) -> TracedNetwork:
        return self._eval_mode.trace(example, forward, may_drop_memory=self._may_drop_memory)


def _array_to_tensor(device: torch.device, float_type: torch.dtype, values: Array) -> torch.Tensor:
    return torch.tensor(values, device=device, dtype=float_type if values.dtype.kind == "f" else None)


def _reachable_modules(actor: object) -> list[object]:
    """Returns the torch modules that the actor reaches within a few attributes, items or closure variables.

    `in_eval_mode` notices a module that is called, but not one used by another method, as in `agent.policy.act`.
    """
    modules, frontier = [], [actor]
    seen: set[int] = set()
    for _ in range(_MODULE_SEARCH_DEPTH):
        unseen = {id(value): value for value in frontier if id(value) not in seen}
        seen.update(unseen)
        frontier = []
        for value in unseen.values():
            if is_torch_module(value):
                modules.append(value)
            else:
                frontier += _objects_referenced_by(value)
    return modules


def _objects_referenced_by(value: Any) -> list[object]:
    """Returns the objects that a value refers to directly, without running any of the user's code."""
    kind = type(value)
    if kind is types.FunctionType:
        try:
            variables = inspect.getclosurevars(value)
        except ValueError:  # getclosurevars raises ValueError if a variable of the function's closure has no value yet.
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
