"""This module calls an actor that is Python code, and makes the checks that torch and TensorFlow actors share."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sb2jvm.checking.episodes import EpisodePlan, draw_test_episodes
from sb2jvm.checking.probe.tensors import NetworkTensors
from sb2jvm.checking.probe_result import TracedNetwork
from sb2jvm.errors import Message, Refusal, describe_error
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.network import ActorContext, ActorFunction, ActorNetwork
from sb2jvm.trainers.actor.structures import flatten_in_space_order, flatten_sequences, nest_like_space
from sb2jvm.trainers.live_player import BATCH_DEPENDENCE, depends_on_batch
from sb2jvm.trainers.network_variables import NetworkVariables
from sb2jvm.wrappers.live.values import with_keys_in_order


class TensorOps(ABC):
    """This interface holds the tensor operations that differ between torch and TensorFlow."""

    @abstractmethod
    def tensor_converters(self) -> Iterator[Callable[[Array], object]]:
        """Yields functions that turn an array into a tensor for the actor, such as one per device, likeliest first."""

    @abstractmethod
    def is_tensor(self, value: object) -> bool: ...

    @abstractmethod
    def to_numpy(self, tensor: Any) -> Array: ...

    @abstractmethod
    def preserving_random_state(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def trace(self, example: NetworkTensors, forward: Callable[[NetworkTensors], NetworkTensors]) -> TracedNetwork: ...


@dataclass(frozen=True)
class _ActorCallingConvention:
    """This is one way to pass inputs to the actor. With `unwraps_dict`, it gets a Dict's only field, not the Dict."""

    function: ActorFunction
    framework: TensorOps
    context: ActorContext
    first_state: Sequence[Array]
    convert: Callable[[Array], object]
    unwraps_dict: bool
    choices_as_integers: bool
    dtypes: Mapping[tuple[str, ...], str] | None = None
    """This maps the path of a field to the dtype in which it is passed, if that is not the usual one."""

    def input_tensors(self, observation: Array, state: Sequence[object] | None) -> NetworkTensors:
        tensors = []
        for field in self.context.observation_fields_without_mask:
            is_choice = isinstance(field.space, spaces.Discrete | spaces.MultiDiscrete)
            dtype = "int64" if is_choice and self.choices_as_integers else "float64"
            dtype = (self.dtypes or {}).get(field.path, dtype)
            values = observation[..., field.offset : field.offset + field.size]
            tensors.append(self.convert(values.reshape(-1, *field.space.shape).astype(dtype)))
        if state is None:
            state = [self.convert(part) for part in self.first_state]
        return NetworkTensors(tensors, state=state, initial_state=self.first_state)

    def call_actor(self, inputs: NetworkTensors) -> object:
        if self.unwraps_dict:
            return self.function(inputs.observation[0], *inputs.state)
        by_path = {
            field.path: tensor
            for field, tensor in zip(self.context.observation_fields_without_mask, inputs.observation, strict=True)
        }
        return self.function(nest_like_space(self.context.observation_space, by_path), *inputs.state)

    def forward(self, inputs: NetworkTensors) -> NetworkTensors:
        return self.split_result_and_state(inputs, self.call_actor(inputs))

    def split_result_and_state(self, inputs: NetworkTensors, returned: object) -> NetworkTensors:
        space, count = self.context.action_space, len(inputs.state)
        next_state: list[object] = []
        if count:
            if isinstance(returned, tuple | list) and returned:
                returned, next_state = returned[0], flatten_sequences(returned[1:])
            shapes_in, shapes_out = _format_shapes(inputs.state), _format_shapes(next_state)
            if not all(map(self.framework.is_tensor, next_state)) or shapes_in != shapes_out:
                raise Refusal(
                    f"The actor takes a state shaped {shapes_in}, so it must return `(result, *state)` with those "
                    f"shapes after the result. It returns {shapes_out or 'no state'}."
                )
        outputs = flatten_in_space_order(space, returned)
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
                    shapes=_format_shapes(outputs),
                )
            )
        return inputs._replace(outputs=outputs, next_state=next_state)

    def run_on_flat_observation(
        self, observation: Array, state: Sequence[object] | None
    ) -> tuple[Array, Sequence[object]]:
        inputs = self.input_tensors(observation, state)
        try:
            returned = self.call_actor(inputs)
        except Exception as error:
            raise _actor_failure_refusal(inputs, error) from error
        network = self.split_result_and_state(inputs, returned)
        result = np.concatenate([self.framework.to_numpy(output).ravel() for output in network.outputs])
        return result.astype(np.float64), network.next_state


def trace_function_actor(
    kind: str, function: ActorFunction, state: Sequence[Array], framework: TensorOps, context: ActorContext
) -> ActorNetwork:
    """Checks and traces an actor that is a function. `state` holds the initial value of each recurrent state tensor."""
    if not context.observation_fields_without_mask:
        raise Refusal("The observation holds nothing but the mask, so the actor would get nothing.")
    first, *others = draw_test_episodes(EpisodePlan(context.observation_space), most_rows=4)["obs"]
    variables = NetworkVariables(function)
    with variables.restoring():
        call = _find_calling_convention(function, framework, context, state, first)
        with variables.refusing_changes():  # The first call, which may have built a table, is over.
            _refuse_nondeterministic(call, first, others)
            traced = framework.trace(call.input_tensors(first, None), call.forward)
    if not context.has_known_key_order and len(context.observation_fields_without_mask) > 1:
        _refuse_reliance_on_key_order(call, first)
    if not context.is_checked_against_act:
        _refuse_reliance_on_dtype(call, first)
    if context.env_count > 1:
        _refuse_dependence_on_batch(call, np.array([first, *others]))
    entries: list[int] = []
    for field in context.observation_fields_without_mask:
        entries += field.indices
    if traced.used is not None:
        traced.used = [entries[index] for index in traced.used]
    elif len(entries) < spaces.flat_size(context.observation_space):
        traced.used = entries
    return ActorNetwork(kind, traced, call.run_on_flat_observation)


def _find_calling_convention(
    function: ActorFunction, framework: TensorOps, context: ActorContext, state: Sequence[Array], observation: Array
) -> _ActorCallingConvention:
    """Returns the first way to call the actor that works. An embedding needs integers, and a linear layer floats."""
    has_choices = any(
        isinstance(field.space, spaces.Discrete | spaces.MultiDiscrete)
        for field in context.observation_fields_without_mask
    )
    lone_field = len(context.observation_fields_without_mask) == 1 and bool(
        context.observation_fields_without_mask[0].path
    )
    unwrap_options = [False, True] if lone_field else [False]
    integer_options = [True, False] if has_choices else [True]
    failures = []
    for convert in framework.tensor_converters():
        for unwraps_dict, choices_as_integers in itertools.product(unwrap_options, integer_options):
            call = _ActorCallingConvention(
                function, framework, context, state, convert, unwraps_dict, choices_as_integers
            )
            inputs = call.input_tensors(observation, None)
            try:
                call.call_actor(inputs)
            except Exception as error:
                failures.append((inputs, error))
            else:
                return call
    raise _actor_failure_refusal(*failures[0]) from failures[0][1]


def _refuse_nondeterministic(call: _ActorCallingConvention, observation: Array, others: Sequence[Array]) -> None:
    """Raises `Refusal` if the actor's result for one observation is random, or depends on earlier calls."""

    def results_differ(first: Array, second: Array) -> bool:
        return not np.allclose(first, second, rtol=1e-6, atol=1e-7, equal_nan=True)

    def result_with_the_same_random_numbers() -> Array:
        with call.framework.preserving_random_state():
            return call.run_on_flat_observation(observation, None)[0]

    first = result_with_the_same_random_numbers()
    for other in others:
        with call.framework.preserving_random_state():
            call.run_on_flat_observation(other, None)
        if results_differ(first, result_with_the_same_random_numbers()):
            raise Refusal(
                Message(
                    "The actor gives different results for the same observation. If it keeps a memory in a buffer or "
                    "an attribute, an export would lose that: pass a function `actor(obs, *state)` that returns "
                    "`(result, *state)`, and give the first values with {--state}. If it updates statistics or adds "
                    "noise, switch that off."
                )
            )
    if any(results_differ(first, call.run_on_flat_observation(observation, None)[0]) for _ in range(4)):
        raise Refusal(
            Message(
                "The actor's result is random. Return the mean or the logits in place of a sample, with dropout and "
                "other noise switched off. With {--returns logits} and {--sampling}, Java can draw the samples."
            )
        )


def _refuse_reliance_on_key_order(call: _ActorCallingConvention, observation: Array) -> None:
    def call_with_reversed_keys(inputs: object, *state: object) -> object:
        return call.function(with_keys_in_order(reversed, inputs), *state)

    result = call.run_on_flat_observation(observation, None)[0]
    try:
        other = replace(call, function=call_with_reversed_keys).run_on_flat_observation(observation, None)[0]
    # The actor accepted this observation with its keys in the original order, so the key order caused the failure.
    except Refusal:
        other = None
    if other is None or not np.allclose(result, other, rtol=1e-4, atol=1e-5, equal_nan=True):
        raise Refusal(
            "The actor depends on the order of the observation's keys, which the environment decides, and not its "
            "space. Pass a function that lists them in the order of training, as in "
            '`lambda obs: actor({key: obs[key] for key in ["position", "goal"]})`.'
        )


def _refuse_reliance_on_dtype(call: _ActorCallingConvention, observation: Array) -> None:
    """Raises `Refusal` for code like `if x.dtype == torch.uint8: x = x / 255`, as some trainers cast and some don't."""
    result = call.run_on_flat_observation(observation, None)[0]
    for field in call.context.observation_fields_without_mask:
        if not isinstance(field.space, spaces.Box) or np.dtype(field.space.dtype).kind == "f":
            continue
        dtype = field.space.dtype
        try:
            other = replace(call, dtypes={field.path: dtype}).run_on_flat_observation(observation, None)[0]
        except Refusal:  # An actor that fails on this dtype cannot have got it in training.
            continue
        if not np.allclose(result, other, rtol=1e-4, atol=1e-5, equal_nan=True):
            raise Refusal(
                f"The actor gives one result for an observation in {dtype}, the space's dtype, and another for the "
                "same one in float32, and sb2jvm cannot tell which your trainer passes. Pass a function that casts as "
                f"the trainer does, such as `lambda obs: actor(obs.to(torch.{dtype}))` or "
                "`lambda obs: actor(obs.float())`."
            )


def _refuse_dependence_on_batch(call: _ActorCallingConvention, observations: Array) -> None:
    """Raises `Refusal` if one row's result depends on the rest of the batch, since Java passes a single row."""
    for index, observation in enumerate(observations):
        batch = np.resize(np.roll(observations, -index, axis=0), (call.context.env_count, len(observation)))
        in_batch = _result_for_first_row(call, batch)
        if in_batch is None:  # An actor that takes no batch cannot have got one in training.
            return
        alone = call.run_on_flat_observation(observation, None)[0]
        if in_batch.shape == alone.shape and depends_on_batch(alone, in_batch):
            raise Refusal(
                f"{BATCH_DEPENDENCE} If you want the actions for a single observation, pass a single environment."
            )


def _result_for_first_row(call: _ActorCallingConvention, batch: Array) -> Array | None:
    """Returns the actor's result for the first row of a batch, or None if the actor takes no batch."""
    # A cell's state has the batch in its first axis, and the state of a whole recurrent layer has it in its second.
    for batch_axis in (0, 1):
        with suppress(Exception):
            state = [call.convert(np.repeat(part, len(batch), batch_axis)) for part in call.first_state]
            outputs = call.forward(call.input_tensors(batch, state)).outputs
            return np.concatenate([call.framework.to_numpy(each).reshape(len(batch), -1)[0] for each in outputs])
    return None


def _actor_failure_refusal(inputs: NetworkTensors, error: Exception) -> Refusal:
    state = f" and a state shaped {_format_shapes(inputs.state)}" if inputs.state else ""
    return Refusal(
        f"The actor failed on an observation shaped {_format_shapes(inputs.observation)}{state} "
        f"({describe_error(error)}). It is called as `actor(obs, *state)`, with a "
        "batch of one observation as the outermost wrapper gives it: a tensor, or a dict or tuple of tensors. Check "
        "that the environment has all its wrappers, or pass a function that adapts the call."
    )


def _format_shapes(tensors: Sequence[object]) -> str:
    return ", ".join(str(tuple(map(int, getattr(tensor, "shape", ())))) for tensor in tensors)
