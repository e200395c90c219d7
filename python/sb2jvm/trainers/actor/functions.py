"""Calls an actor that is Python code, and makes the checks that torch and TensorFlow actors share."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sb2jvm.checking.episodes import EpisodePlan, draw_test_episodes
from sb2jvm.checking.probe.tensors import Tensors
from sb2jvm.checking.probe_result import Traced
from sb2jvm.errors import Message, Refusal, described_error
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.network import ActorNetwork, Setting
from sb2jvm.trainers.actor.structures import flat_parts, leaves, nested
from sb2jvm.wrappers.live.values import with_keys_in_order


class Framework(ABC):
    """The operations on tensors that differ between torch and TensorFlow."""

    @abstractmethod
    def converters(self) -> Iterator[Callable[[Array], Any]]:
        """Functions that turn an array into a tensor for the actor, such as one for each device, likeliest first."""

    @abstractmethod
    def is_tensor(self, value: object) -> bool: ...

    @abstractmethod
    def array(self, tensor: Any) -> Array: ...

    @abstractmethod
    def random_state_kept(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def trace(self, example: Tensors, forward: Callable[[Tensors], Tensors]) -> Traced: ...


@dataclass(frozen=True)
class _Call:
    """One way to call the actor. If `bare` is true, it gets a Dict's only field in place of the Dict."""

    function: Callable[..., Any]
    framework: Framework
    setting: Setting
    first_state: Sequence[Array]
    convert: Callable[[Array], Any]
    bare: bool
    choices_as_integers: bool

    def inputs(self, observation: Array, state: Sequence[Any] | None) -> Tensors:
        tensors = []
        for field in self.setting.fields:
            is_choice = isinstance(field.space, spaces.Discrete | spaces.MultiDiscrete)
            dtype = np.int64 if is_choice and self.choices_as_integers else np.float64
            values = observation[field.offset : field.offset + field.size]
            tensors.append(self.convert(values.reshape(1, *field.space.shape).astype(dtype)))
        if state is None:
            state = [self.convert(part) for part in self.first_state]
        return Tensors(tensors, state=state, initial_state=self.first_state)

    def returned(self, given: Tensors) -> Any:
        by_path = {field.path: tensor for field, tensor in zip(self.setting.fields, given.observation, strict=True)}
        observation = given.observation[0] if self.bare else nested(self.setting.observation_space, by_path)
        return self.function(observation, *given.state)

    def forward(self, given: Tensors) -> Tensors:
        return self.unpacked(given, self.returned(given))

    def unpacked(self, given: Tensors, returned: Any) -> Tensors:
        space, count = self.setting.action_space, len(given.state)
        next_state: list[Any] = []
        if count:
            if isinstance(returned, tuple | list) and returned:
                returned, next_state = returned[0], leaves(returned[1:])
            shapes_in, shapes_out = _shapes(given.state), _shapes(next_state)
            if not all(map(self.framework.is_tensor, next_state)) or shapes_in != shapes_out:
                raise Refusal(
                    f"The actor takes a state shaped {shapes_in}, so it must return `(result, *state)` with those "
                    f"shapes after the result. It returns {shapes_out or 'no state'}."
                )
        outputs = flat_parts(space, returned)
        for output in outputs:
            if not self.framework.is_tensor(output):
                raise Refusal(
                    f"The actor returns a {type(output).__name__}, and only a tensor can be traced. Return the tensor "
                    "with the mean, the logits or the values, before any sampling, `.item()` or `.numpy()`."
                )
        if len(outputs) != 1 and not isinstance(space, spaces.Tuple | spaces.Dict | spaces.MultiDiscrete):
            raise Refusal(
                Message(
                    "The actor returns {count} tensors, shaped {shapes}. Pass a function that returns the one that "
                    "decides the action. If the others are its memory, give their first values with {--state}.",
                    count=len(outputs),
                    shapes=_shapes(outputs),
                )
            )
        return given._replace(outputs=outputs, next_state=next_state)

    def step(self, observation: Array, state: Sequence[Any] | None) -> tuple[Array, Sequence[Any]]:
        given = self.inputs(observation, state)
        try:
            returned = self.returned(given)
        except Exception as error:
            raise _failed(given, error) from error
        network = self.unpacked(given, returned)
        result = np.concatenate([self.framework.array(output).ravel() for output in network.outputs])
        return result.astype(np.float64), network.next_state


def function_network(
    kind: str, function: Callable[..., Any], state: Sequence[Array], framework: Framework, setting: Setting
) -> ActorNetwork:
    """Check and trace an actor that is a function. `state` holds the first value of each tensor of its memory."""
    if not setting.fields:
        raise Refusal("The observation holds nothing but the mask, so the actor would get nothing.")
    first, *others = draw_test_episodes(EpisodePlan(setting.observation_space), most_rows=4)["obs"]
    call = _working_call(function, framework, setting, state, first)
    _refuse_nondeterministic(call, first, others)
    if not setting.has_known_order and len(setting.fields) > 1:
        _refuse_reliance_on_order(call, first)
    traced = framework.trace(call.inputs(first, None), call.forward)
    entries = [index for field in setting.fields for index in field.indices]
    if traced.used is not None:
        traced.used = [entries[index] for index in traced.used]
    elif len(entries) < spaces.flat_size(setting.observation_space):
        traced.used = entries
    return ActorNetwork(kind, traced, call.step)


def _working_call(
    function: Callable[..., Any], framework: Framework, setting: Setting, state: Sequence[Array], observation: Array
) -> _Call:
    """Try ways of calling the actor until one works. An embedding needs integers, say, and a linear layer floats."""
    has_choices = any(isinstance(field.space, spaces.Discrete | spaces.MultiDiscrete) for field in setting.fields)
    lone_field = len(setting.fields) == 1 and setting.fields[0].path
    bare_or_not = [False, True] if lone_field else [False]
    integers_or_not = [True, False] if has_choices else [True]
    failures = []
    for convert in framework.converters():
        for bare, choices_as_integers in itertools.product(bare_or_not, integers_or_not):
            call = _Call(function, framework, setting, state, convert, bare, choices_as_integers)
            given = call.inputs(observation, None)
            try:
                call.returned(given)
            except Exception as error:
                failures.append((given, error))
            else:
                return call
    raise _failed(*failures[0]) from failures[0][1]


def _refuse_nondeterministic(call: _Call, observation: Array, others: Sequence[Array]) -> None:
    """Refuse an actor whose result for one observation is random, or depends on the calls that came before."""

    def differ(first: Array, second: Array) -> bool:
        return not np.allclose(first, second, rtol=1e-6, atol=1e-7, equal_nan=True)

    def result_with_the_same_random_numbers() -> Array:
        with call.framework.random_state_kept():
            return call.step(observation, None)[0]

    first = result_with_the_same_random_numbers()
    for other in others:
        with call.framework.random_state_kept():
            call.step(other, None)
        if differ(first, result_with_the_same_random_numbers()):
            raise Refusal(
                Message(
                    "The actor gives different results for the same observation. If it keeps a memory in a buffer or "
                    "an attribute, an export would lose that: pass a function `actor(obs, *state)` that returns "
                    "`(result, *state)`, and give the first values with {--state}. If it updates statistics or adds "
                    "noise, switch that off."
                )
            )
    if any(differ(first, call.step(observation, None)[0]) for _ in range(4)):
        raise Refusal(
            Message(
                "The actor's result is random. Return the mean or the logits in place of a sample, with dropout and "
                "other noise switched off. With {--returns logits} and {--sampling}, Java can draw the samples."
            )
        )


def _refuse_reliance_on_order(call: _Call, observation: Array) -> None:
    def reordered(given: Any, *state: Any) -> Any:
        return call.function(with_keys_in_order(reversed, given), *state)

    result = call.step(observation, None)[0]
    try:
        other = replace(call, function=reordered).step(observation, None)[0]
    except Refusal:  # The actor took the same observation in the first order, so only the order made it fail.
        other = None
    if other is None or not np.allclose(result, other, rtol=1e-4, atol=1e-5, equal_nan=True):
        raise Refusal(
            "The actor depends on the order of the observation's keys, which the environment decides, and not its "
            "space. Pass a function that lists them in the order of training, as in "
            '`lambda obs: actor({key: obs[key] for key in ["position", "goal"]})`.'
        )


def _failed(given: Tensors, error: Exception) -> Refusal:
    state = f" and a state shaped {_shapes(given.state)}" if given.state else ""
    return Refusal(
        f"The actor failed on an observation shaped {_shapes(given.observation)}{state} "
        f"({described_error(error)}). It is called as `actor(obs, *state)`, with a "
        "batch of one observation as the outermost wrapper gives it: a tensor, or a dict or tuple of tensors. Check "
        "that the environment has all its wrappers, or pass a function that adapts the call."
    )


def _shapes(tensors: Sequence[object]) -> str:
    return ", ".join(str(tuple(map(int, getattr(tensor, "shape", ())))) for tensor in tensors)
