"""Traces what a wrapper does to observations and actions, and refuses a wrapper whose work depends on anything else."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb2jvm.checking.agreement import run_graph_on_rows
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.numpy_tracer.branches import BranchCondition, Untraceable
from sb2jvm.numpy_tracer.traced_array import ArrayTraits, TracedArray, WrittenToPlainArray, as_array
from sb2jvm.numpy_tracer.unknown import UnknownValue
from sb2jvm.numpy_tracer.vectors import TracedVector, same_steps
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.wrappers.live.copies import WrapperCopier
from sb2jvm.wrappers.live.env_layers import EnvLayer
from sb2jvm.wrappers.live.live_spaces import GymSpace, gym_space_class_name
from sb2jvm.wrappers.live.values import (
    arrays_of,
    concatenate_flat,
    look_up_rows,
    map_arrays,
    mixed_radix_place_values,
    traced_input,
    with_keys_in_order,
)
from sb2jvm.wrappers.live.wrapper_tracer import ObservationAndAction, WrapperTracer, run_on_real_arrays

_MAX_LOOKUP_TABLE_ROWS = 1024
_MAX_WRAPPER_CALLS = 4096
_TOLERANCE_ON_REAL_ARRAYS = 1e-3


@dataclass(eq=False)
class WrapperEffect:
    """Holds functions that do a wrapper's work on a traced observation and a traced action. None means no change."""

    on_observation: Callable[[Any], Any] | None = None
    on_action: Callable[[Any], Any] | None = None


def trace_effect(layer: EnvLayer, inner: EnvLayer, observation: object) -> WrapperEffect:
    """Traces one wrapper. `observation` is the traced value that the environment inside the wrapper emits."""
    action = traced_input(layer.action_space, is_action=True)[1]
    # If tracing fails, a discrete observation or action can be tabulated, which works for any code at all.
    seen_as: list[_TracedOrTabulatedInput] = [
        _TracedInput("observation", observation),
        *_TabulatedInput.if_small("observation", inner.observation_space),
    ]
    done_as: list[_TracedOrTabulatedInput] = [
        _TracedInput("action", action),
        *_TabulatedInput.if_small("action", layer.action_space),
    ]
    for observations, actions in itertools.product(seen_as, done_as):
        try:
            if observations.count * actions.count <= _MAX_WRAPPER_CALLS:
                return _trace_with_retry(layer, observations, actions)
        except Untraceable as refusal:
            last_refusal = refusal
    raise last_refusal


def _trace_with_retry(
    layer: EnvLayer, observations: "_TracedOrTabulatedInput", actions: "_TracedOrTabulatedInput"
) -> WrapperEffect:
    """Traces a wrapper, and on failure retries with traced results of `np.zeros`, which code may want to fill."""
    try:
        return _trace_and_verify(layer, observations, actions, traces_new_arrays=False)
    except WrittenToPlainArray:
        return _trace_and_verify(layer, observations, actions, traces_new_arrays=True)
    except Untraceable:
        with suppress(Untraceable):
            return _trace_and_verify(layer, observations, actions, traces_new_arrays=True)
        raise


def _trace_and_verify(
    layer: EnvLayer,
    observations: "_TracedOrTabulatedInput",
    actions: "_TracedOrTabulatedInput",
    traces_new_arrays: bool,
) -> WrapperEffect:
    tracer = WrapperTracer(layer, traces_new_arrays, _merge_branch_outcomes)

    def trace_every_input() -> None:
        observations.clear_results()
        actions.clear_results()
        for index in range(observations.count):
            observations.note_result(index, tracer.reset(observations.input(index)))
        for observed, chosen in itertools.product(range(observations.count), range(actions.count)):
            outcome = tracer.step(
                _with_discrete_bounds(layer.action_space, actions.input(chosen)), observations.input(observed)
            )
            observations.note_result(observed, outcome.observation)
            actions.note_result(chosen, outcome.action)

    tracer.trace_from_all_reachable_states(trace_every_input)
    # Tracing uses a batch of one, so the whole batch is tried on real arrays, for its first and its last row.
    assert isinstance(layer.copy, WrapperCopier)
    last_member = layer.copy.batch_size - 1
    if not all(_agrees_on_real_arrays(layer, observations, actions, member) for member in {0, last_member}):
        reason = "acts otherwise on real arrays than on those that sb2jvm traces with"
        if last_member:
            reason = f"mixes its environments' values, treats them differently, or {reason}"
        raise tracer.with_source_line(Untraceable(reason))

    def trace_action_transform(action: object) -> Any:
        return tracer.step(_with_discrete_bounds(layer.action_space, action), observations.input(0)).action

    return WrapperEffect(
        observations.transform_or_none(tracer.reset), actions.transform_or_none(trace_action_transform)
    )


def fixes_dict_key_order(layer: EnvLayer, on_observation: Callable[[Any], Any], given: object, result: object) -> bool:
    """Returns whether a wrapper fixes the order of a Dict observation's keys, whatever order it receives.

    Refuses a wrapper whose numbers depend on the order that it receives.
    """
    reordered = with_keys_in_order(reversed, given)
    if _describe_structure(reordered) == _describe_structure(given):
        return True
    other = on_observation(reordered)
    if not (
        layer.played or _are_same_computation(with_keys_in_order(sorted, result), with_keys_in_order(sorted, other))
    ):
        raise Untraceable(
            "depends on the order of the observation's keys, which the environment decides, and not its space",
            "Loop over a list of the keys, in the environment's order. If that is the space's order, pass play=env.",
        )
    return _describe_structure(other) == _describe_structure(result)


def _with_discrete_bounds(space: GymSpace, action: object) -> Any:
    """Gives the discrete fields of a traced action their bounds, so that code can use them as indices."""
    if gym_space_class_name(space) == "Dict" and isinstance(action, dict):
        return {key: _with_discrete_bounds(space.spaces.get(key), part) for key, part in action.items()}
    if gym_space_class_name(space) == "Tuple" and isinstance(action, tuple):
        return tuple(map(_with_discrete_bounds, space.spaces, action))
    if gym_space_class_name(space) == "Discrete" and isinstance(action, TracedArray):
        return action.with_bounds(*(each.item() for each in _discrete_bounds(space)))
    return action


def _merge_branch_outcomes(
    inputs: ObservationAndAction, decision: BranchCondition, then: ObservationAndAction, otherwise: ObservationAndAction
) -> ObservationAndAction:
    observation = _merge_branch_values(
        "observation", decision, then.observation, otherwise.observation, inputs.observation
    )
    return ObservationAndAction(
        observation, _merge_branch_values("action", decision, then.action, otherwise.action, inputs.action)
    )


def _merge_branch_values(role: str, decision: BranchCondition, then: object, otherwise: object, given: object) -> Any:
    """Merges the results of an `if`'s two branches with `np.where`. None stands for a result that nobody uses."""
    if then is None or otherwise is None:
        return otherwise if then is None else then
    if _are_same_computation(then, otherwise):
        return then
    condition = decision.condition
    if isinstance(condition, UnknownValue):
        raise condition.refusal(decision.place)
    if _traced_input_of([condition]) is not _traced_input_of(arrays_of(given)):
        raise Untraceable(f"makes the {role} depend on a branch on another value", place=decision.place)
    if _describe_structure(then, with_types=False) != _describe_structure(otherwise, with_types=False):
        raise Untraceable(f"gives the {role} another shape on each side of a branch", place=decision.place)
    others = iter(arrays_of(otherwise))

    def select_by_condition(part: object) -> Any:
        other = next(others)
        return part if _are_same_computation(part, other) else np.where(condition, as_array(part), other)

    return map_arrays(select_by_condition, then)


def _traced_input_of(arrays: list[Any]) -> TracedVector | None:
    """Returns the traced input from which the first array was computed, or None if that array is a real one."""
    return arrays[0].vector.ancestry()[0] if isinstance(arrays[0], TracedArray) else None


def _are_same_computation(first: object, second: object) -> bool:
    if _describe_structure(first, with_types=False) != _describe_structure(second, with_types=False):
        return False
    a, b = concatenate_flat(arrays_of(first)), concatenate_flat(arrays_of(second))
    if not (isinstance(a, TracedArray) and isinstance(b, TracedArray)):
        return type(a) is type(b) and np.array_equal(a, b)
    has_same_input = _traced_input_of([a]) is _traced_input_of([b]) or (a.vector.is_constant and b.vector.is_constant)
    return has_same_input and same_steps(a.flat_vector().steps_from(None), b.flat_vector().steps_from(None))


def _is_unchanged(result: object, given: object) -> bool:
    return _describe_structure(result) == _describe_structure(given) and _are_same_computation(result, given)


def _agrees_on_real_arrays(
    layer: EnvLayer, observations: "_TracedOrTabulatedInput", actions: "_TracedOrTabulatedInput", member: int
) -> bool:
    """Returns whether a wrapper gives the traced result on real arrays too, since code may tell the two apart."""
    inputs = ObservationAndAction(observations.sample_real_value(), actions.sample_real_value())
    try:
        outcome = run_on_real_arrays(layer, inputs, member)
    except Exception:  # The wrapper may reject these made-up values. The export's final check tries many more.
        return True
    return observations.matches_real_result(inputs.observation, outcome.observation) and actions.matches_real_result(
        inputs.action, outcome.action
    )


class _TracedInput:
    """Gives a wrapper a traced observation or action, and requires that every call treats it in the same way."""

    count = 1

    def __init__(self, role: str, like: object) -> None:
        self._role = role
        self._result: Any = None
        flat = concatenate_flat(arrays_of(like))
        bounds = np.hstack([part.history.bounds() for part in arrays_of(like) if isinstance(part, TracedArray)])
        has_bounds = flat.history.comes_from_observation and bounds.shape == (2, flat.size)
        self._input = TracedVector.input(flat.size, (bounds[0], bounds[1]) if has_bounds else None)
        self._value = _unflatten(np.arange(flat.size), like, self._traced_part)

    def _traced_part(self, entries: Array, like: Any) -> TracedArray:
        return TracedArray.from_vector(self._input, entries, like.dtype, getattr(like, "traits", ArrayTraits()))

    def clear_results(self) -> None:
        self._result = None

    def input(self, index: int) -> Any:
        return self._value

    def note_result(self, index: int, result: object) -> None:
        flat = concatenate_flat(arrays_of(result))
        if not isinstance(flat, TracedArray) or flat.vector.is_constant:
            raise Untraceable(f"gives an {self._role} that does not come from the one that it got")
        if _traced_input_of([flat]) is not self._input:
            raise _refusal_for_extra_dependency(self._role)
        if self._result is not None and not _are_same_computation(result, self._result):
            raise _refusal_for_inconsistent_calls(self._role)
        self._result = result

    def sample_real_value(self) -> Any:
        """Returns a real value with numbers between 0.1 and 0.9, moved into the space's bounds."""
        numbers = np.random.default_rng(0).uniform(0.1, 0.9, self._input.size)
        numbers = np.clip(numbers, *self._input.bounds) if self._input.bounds else numbers

        def part(values: Array, like: Any) -> Any:
            return np.asarray(values if like.dtype.kind == "f" else values.round()).astype(like.dtype)[()]

        return _unflatten(numbers, self._value, part)

    def matches_real_result(self, value: object, result: object) -> bool:
        """Returns whether the traced steps, run on the real `value`, give the wrapper's real `result`."""
        row, expected = concatenate_flat(arrays_of(value)), concatenate_flat(arrays_of(result)).astype(np.float64)
        taken, given = spaces.Box.from_shape(row.shape), spaces.Box.from_shape(expected.shape)
        chain = concatenate_flat(arrays_of(self._result)).flat_vector().steps_from(self._input)
        graph = lower_policy(Policy("", "", taken, given, chain, [], [ContinuousHead([])])).graph
        with np.errstate(all="ignore"):
            actual = run_graph_on_rows(graph, {"obs": row[None]}).actions[0]
        return bool(
            np.isclose(actual, expected, _TOLERANCE_ON_REAL_ARRAYS, _TOLERANCE_ON_REAL_ARRAYS)[
                np.isfinite(expected)
            ].all()
        )

    def transform_or_none(self, rerun: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        return None if _is_unchanged(self._result, self._value) else rerun


def _unflatten(row: Array, like: object, make_part: Callable[[Array, Any], Any]) -> Any:
    """Splits a flat row into a dictionary, tuple or array that has the structure of `like`."""
    stretches = iter(np.split(row, np.cumsum([part.size for part in arrays_of(like)])))
    return map_arrays(lambda part: make_part(next(stretches).reshape(np.shape(part)), as_array(part)), like)


class _TabulatedInput:
    """Gives a wrapper each value of a discrete space in turn, and keeps the results as a look-up table."""

    def __init__(self, role: str, space: GymSpace) -> None:
        self._low, high = _discrete_bounds(space)
        self._counts = high - self._low + 1
        digits = itertools.product(*map(range, self._counts))
        self._values = [(self._low + each).astype(space.dtype).reshape(space.shape) for each in digits]
        self._results: dict[int, Any] = {}
        self._role = role
        self.count = len(self._values)

    @classmethod
    def if_small(cls, role: str, space: GymSpace) -> list["_TabulatedInput"]:
        """Returns a list with the table for a small discrete space, or an empty list for any other space."""
        if gym_space_class_name(space) not in ("Discrete", "MultiDiscrete", "MultiBinary"):
            return []
        low, high = _discrete_bounds(space)
        return [cls(role, space)] if math.prod((high - low + 1).tolist()) <= _MAX_LOOKUP_TABLE_ROWS else []

    def clear_results(self) -> None:
        self._results = {}

    def input(self, index: int) -> Any:
        return self._values[index][()]

    def note_result(self, index: int, result: object) -> None:
        if isinstance(flat := concatenate_flat(arrays_of(result)), TracedArray):
            if not flat.vector.is_constant:
                raise _refusal_for_extra_dependency(self._role)
            raise Untraceable(f"builds the {self._role} in a way that sb2jvm cannot put in a table")
        if not _are_same_computation(result, self._results.setdefault(index, result)):
            raise _refusal_for_inconsistent_calls(self._role)

    def sample_real_value(self) -> Any:
        return self.input(0)

    def matches_real_result(self, value: object, result: object) -> bool:
        return _are_same_computation(result, self._results[0])

    def transform_or_none(self, rerun: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        pairs = ((self._results[index], value) for index, value in enumerate(self._values))
        return None if all(itertools.starmap(_is_unchanged, pairs)) else self._look_up

    def _look_up(self, value: Any) -> Any:
        digits = value.ravel() - self._low
        index = digits @ mixed_radix_place_values(self._counts) if digits.size > 1 else digits
        results = [arrays_of(self._results[each]) for each in range(len(self._values))]
        tables = (np.stack(column) for column in zip(*results, strict=True))

        def look_up_next_array(example: Any) -> Any:
            table = next(tables)
            rows = table.reshape(len(table), -1).astype(np.float64)
            return look_up_rows(index, len(table), rows).reshape(example.shape).relabel_dtype(table.dtype)

        return map_arrays(look_up_next_array, self._results[0])


_TracedOrTabulatedInput = _TracedInput | _TabulatedInput


def _discrete_bounds(space: GymSpace) -> tuple[Array, Array]:
    low, high = spaces.bounds(spaces.fields(read_space(space))[0].space)
    return low.astype(np.int64), high.astype(np.int64)


def _describe_structure(value: object, with_types: bool = True) -> str:
    return repr(map_arrays(lambda part: (as_array(part).shape, with_types and as_array(part).dtype), value))


def _refusal_for_extra_dependency(role: str) -> Untraceable:
    return Untraceable(f"makes the {role} depend on the reward, or on more than the {role}")


def _refusal_for_inconsistent_calls(role: str) -> Untraceable:
    return Untraceable(f"does not treat the {role} the same in every call of reset and step")
