"""Traces what a wrapper does to observations and actions, and refuses a wrapper whose work depends on anything else."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb2jvm.checking.agreement import replay
from sb2jvm.graph.lowering import lower
from sb2jvm.numpy_tracer.paths import Decision, Unrecordable
from sb2jvm.numpy_tracer.terms import Term, same_steps
from sb2jvm.numpy_tracer.traced_array import TracedArray, Traits, WrittenToPlainArray, as_array
from sb2jvm.numpy_tracer.unknown import Unknown
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Continuous
from sb2jvm.wrappers.live.copies import Copier
from sb2jvm.wrappers.live.levels import EnvLayer
from sb2jvm.wrappers.live.live_spaces import described, kind_of
from sb2jvm.wrappers.live.running import Outcome, Tracer, run_on_real_arrays
from sb2jvm.wrappers.live.values import (
    arrays_of,
    flattened,
    looked_up,
    mapped,
    recorded_input,
    strides,
    with_keys_in_order,
)

_LARGEST_TABLE = 1024
_MOST_CALLS = 4096
_TRIAL_TOLERANCE = 1e-3


@dataclass(eq=False)
class Effect:
    """Holds functions that do a wrapper's work on a traced observation and a traced action. None means no change."""

    on_observation: Callable[[Any], Any] | None = None
    on_action: Callable[[Any], Any] | None = None


def record(level: EnvLayer, inner: EnvLayer, observation: Any) -> Effect:
    """Traces one wrapper. `observation` is the traced value that the environment inside the wrapper emits."""
    action = recorded_input(level.action_space, is_action=True)[1]
    # If tracing fails, a discrete observation or action can be tabulated, which works for any code at all.
    seen_as: list[_Side] = [_Traced("observation", observation), *_Table.of("observation", inner.observation_space)]
    done_as: list[_Side] = [_Traced("action", action), *_Table.of("action", level.action_space)]
    for seen, done in itertools.product(seen_as, done_as):
        try:
            if seen.count * done.count <= _MOST_CALLS:
                return _record_either_way(level, seen, done)
        except Unrecordable as refusal:
            last_refusal = refusal
    raise last_refusal


def _record_either_way(level: EnvLayer, seen: "_Side", done: "_Side") -> Effect:
    """Traces a wrapper, and on failure retries with traced results of `np.zeros`, which code may want to fill."""
    try:
        return _record(level, seen, done, traces_blanks=False)
    except WrittenToPlainArray:
        return _record(level, seen, done, traces_blanks=True)
    except Unrecordable:
        with suppress(Unrecordable):
            return _record(level, seen, done, traces_blanks=True)
        raise


def _record(level: EnvLayer, seen: "_Side", done: "_Side", traces_blanks: bool) -> Effect:
    tracer = Tracer(level, traces_blanks, _joined_outcomes)

    def trace_every_input() -> None:
        seen.forget()
        done.forget()
        for index in range(seen.count):
            seen.note(index, tracer.reset(seen.input(index)))
        for observed, chosen in itertools.product(range(seen.count), range(done.count)):
            outcome = tracer.step(_with_choices(level.action_space, done.input(chosen)), seen.input(observed))
            seen.note(observed, outcome.observation)
            done.note(chosen, outcome.action)

    tracer.until_settled(trace_every_input)
    # Tracing uses a batch of one, so the whole batch is tried on real arrays, for its first and its last row.
    assert isinstance(level.copy, Copier)
    last_member = level.copy.batch_size - 1
    if not all(_agrees_on_real_arrays(level, seen, done, member) for member in {0, last_member}):
        reason = "acts otherwise on real arrays than on those that sb2jvm traces with"
        if last_member:
            reason = f"mixes its environments' values, treats them differently, or {reason}"
        raise tracer.placed(Unrecordable(reason))

    def on_action(action: Any) -> Any:
        return tracer.step(_with_choices(level.action_space, action), seen.input(0)).action

    return Effect(seen.function(tracer.reset), done.function(on_action))


def sets_key_order(level: EnvLayer, on_observation: Callable[[Any], Any], given: Any, result: Any) -> bool:
    """Returns whether a wrapper fixes the order of a Dict observation's keys, whatever order it receives.

    Refuses a wrapper whose numbers depend on the order that it receives.
    """
    reordered = with_keys_in_order(reversed, given)
    if _layout(reordered) == _layout(given):
        return True
    other = on_observation(reordered)
    if not (level.played or _is_same(with_keys_in_order(sorted, result), with_keys_in_order(sorted, other))):
        raise Unrecordable(
            "depends on the order of the observation's keys, which the environment decides, and not its space",
            "Loop over a list of the keys, in the environment's order. If that is the space's order, pass play=env.",
        )
    return _layout(other) == _layout(result)


def _with_choices(space: Any, action: Any) -> Any:
    """Gives the discrete fields of a traced action their bounds, so that code can use them as indices."""
    if kind_of(space) == "Dict" and isinstance(action, dict):
        return {key: _with_choices(space.spaces.get(key), part) for key, part in action.items()}
    if kind_of(space) == "Tuple" and isinstance(action, tuple):
        return tuple(map(_with_choices, space.spaces, action))
    if kind_of(space) == "Discrete" and isinstance(action, TracedArray):
        return action.bounded(*(each.item() for each in _bounds(space)))
    return action


def _joined_outcomes(inputs: Outcome, decision: Decision, then: Outcome, otherwise: Outcome) -> Outcome:
    observation = _joined("observation", decision, then.observation, otherwise.observation, inputs.observation)
    return Outcome(observation, _joined("action", decision, then.action, otherwise.action, inputs.action))


def _joined(role: str, decision: Decision, then: Any, otherwise: Any, given: Any) -> Any:
    """Merges the results of an `if`'s two branches with `np.where`. None stands for a result that nobody uses."""
    if then is None or otherwise is None:
        return otherwise if then is None else then
    if _is_same(then, otherwise):
        return then
    condition = decision.condition
    if isinstance(condition, Unknown):
        raise condition.refusal(decision.place)
    if _input_of([condition]) is not _input_of(arrays_of(given)):
        raise Unrecordable(f"makes the {role} depend on a branch on another value", place=decision.place)
    if _layout(then, with_types=False) != _layout(otherwise, with_types=False):
        raise Unrecordable(f"gives the {role} another shape on each side of a branch", place=decision.place)
    others = iter(arrays_of(otherwise))

    def selected(part: Any) -> Any:
        other = next(others)
        return part if _is_same(part, other) else np.where(condition, as_array(part), other)

    return mapped(selected, then)


def _input_of(arrays: list[Any]) -> Term | None:
    """Returns the traced input from which the first array was computed, or None if that array is a real one."""
    return arrays[0].term.lineage()[0] if isinstance(arrays[0], TracedArray) else None


def _is_same(first: Any, second: Any) -> bool:
    if _layout(first, with_types=False) != _layout(second, with_types=False):
        return False
    a, b = flattened(arrays_of(first)), flattened(arrays_of(second))
    if not (isinstance(a, TracedArray) and isinstance(b, TracedArray)):
        return type(a) is type(b) and np.array_equal(a, b)
    has_same_input = _input_of([a]) is _input_of([b]) or (a.term.is_constant and b.term.is_constant)
    return has_same_input and same_steps(a.flat_term().chain_from(None), b.flat_term().chain_from(None))


def _agrees_on_real_arrays(level: EnvLayer, seen: "_Side", done: "_Side", member: int) -> bool:
    """Returns whether a wrapper gives the traced result on real arrays too, since code may tell the two apart."""
    inputs = Outcome(seen.real_input(), done.real_input())
    try:
        outcome = run_on_real_arrays(level, inputs, member)
    except Exception:  # The wrapper may reject these made-up values. The export's final check tries many more.
        return True
    return seen.predicts(inputs.observation, outcome.observation) and done.predicts(inputs.action, outcome.action)


class _Traced:
    """Gives a wrapper a traced observation or action, and requires that every call treats it in the same way."""

    count = 1

    def __init__(self, role: str, like: Any) -> None:
        self._role = role
        self._result: Any = None
        flat = flattened(arrays_of(like))
        bounds = np.hstack([part.history.bounds() for part in arrays_of(like) if isinstance(part, TracedArray)])
        has_bounds = flat.history.is_of_observation and bounds.shape == (2, flat.size)
        self._input = Term.input(flat.size, (bounds[0], bounds[1]) if has_bounds else None)
        self._value = _laid_out(np.arange(flat.size), like, self._traced_part)

    def _traced_part(self, entries: Array, like: Any) -> TracedArray:
        return TracedArray.of(self._input, entries, like.dtype, getattr(like, "traits", Traits()))

    def forget(self) -> None:
        self._result = None

    def input(self, index: int) -> Any:
        return self._value

    def note(self, index: int, result: Any) -> None:
        flat = flattened(arrays_of(result))
        if not isinstance(flat, TracedArray) or flat.term.is_constant:
            raise Unrecordable(f"gives an {self._role} that does not come from the one that it got")
        if _input_of([flat]) is not self._input:
            raise _depends_on_more(self._role)
        if self._result is not None and not _is_same(result, self._result):
            raise _varies(self._role)
        self._result = result

    def real_input(self) -> Any:
        """Returns a real value with numbers between 0.1 and 0.9, moved into the space's bounds."""
        numbers = np.random.default_rng(0).uniform(0.1, 0.9, self._input.size)
        numbers = np.clip(numbers, *self._input.bounds) if self._input.bounds else numbers

        def part(values: Array, like: Any) -> Any:
            return np.asarray(values if like.dtype.kind == "f" else values.round()).astype(like.dtype)[()]

        return _laid_out(numbers, self._value, part)

    def predicts(self, value: Any, result: Any) -> bool:
        """Returns whether the traced steps, run on the real `value`, give the wrapper's real `result`."""
        row, expected = flattened(arrays_of(value)), flattened(arrays_of(result)).astype(np.float64)
        taken, given = spaces.Box.of(row.shape), spaces.Box.of(expected.shape)
        chain = flattened(arrays_of(self._result)).flat_term().chain_from(self._input)
        graph = lower(Policy("", "", taken, given, chain, [], [Continuous([])])).graph
        with np.errstate(all="ignore"):
            actual = replay(graph, {"obs": row[None]}).actions[0]
        return bool(np.isclose(actual, expected, _TRIAL_TOLERANCE, _TRIAL_TOLERANCE)[np.isfinite(expected)].all())

    def function(self, rerun: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        is_unchanged = _layout(self._result) == _layout(self._value) and _is_same(self._result, self._value)
        return None if is_unchanged else rerun


def _laid_out(row: Array, like: Any, make_part: Callable[[Array, Any], Any]) -> Any:
    """Splits a flat row into a dictionary, tuple or array that has the structure of `like`."""
    stretches = iter(np.split(row, np.cumsum([part.size for part in arrays_of(like)])))
    return mapped(lambda part: make_part(next(stretches).reshape(np.shape(part)), as_array(part)), like)


class _Table:
    """Gives a wrapper each value of a discrete space in turn, and keeps the results as a look-up table."""

    def __init__(self, role: str, space: Any) -> None:
        self._low, high = _bounds(space)
        self._counts = high - self._low + 1
        digits = itertools.product(*map(range, self._counts))
        self._values = [(self._low + each).astype(space.dtype).reshape(space.shape) for each in digits]
        self._results: dict[int, Any] = {}
        self._role = role
        self.count = len(self._values)

    @classmethod
    def of(cls, role: str, space: Any) -> list["_Table"]:
        """Returns a list with the table for a small discrete space, or an empty list for any other space."""
        if kind_of(space) not in ("Discrete", "MultiDiscrete", "MultiBinary"):
            return []
        low, high = _bounds(space)
        return [cls(role, space)] if math.prod((high - low + 1).tolist()) <= _LARGEST_TABLE else []

    def forget(self) -> None:
        self._results = {}

    def input(self, index: int) -> Any:
        return self._values[index][()]

    def note(self, index: int, result: Any) -> None:
        if isinstance(flat := flattened(arrays_of(result)), TracedArray):
            if not flat.term.is_constant:
                raise _depends_on_more(self._role)
            raise Unrecordable(f"builds the {self._role} in a way that sb2jvm cannot put in a table")
        if not _is_same(result, self._results.setdefault(index, result)):
            raise _varies(self._role)

    def real_input(self) -> Any:
        return self.input(0)

    def predicts(self, value: Any, result: Any) -> bool:
        return _is_same(result, self._results[0])

    def function(self, rerun: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        pairs = ((self._results[index], value) for index, value in enumerate(self._values))
        is_unchanged = all(_layout(result) == _layout(value) and _is_same(result, value) for result, value in pairs)
        return None if is_unchanged else self._look_up

    def _look_up(self, value: Any) -> Any:
        digits = value.ravel() - self._low
        index = digits @ strides(self._counts) if digits.size > 1 else digits
        results = [arrays_of(self._results[each]) for each in range(len(self._values))]
        tables = (np.stack(column) for column in zip(*results, strict=True))

        def next_part(example: Any) -> Any:
            table = next(tables)
            rows = table.reshape(len(table), -1).astype(np.float64)
            return looked_up(index, len(table), rows).reshape(example.shape).typed(table.dtype)

        return mapped(next_part, self._results[0])


_Side = _Traced | _Table


def _bounds(space: Any) -> tuple[Array, Array]:
    low, high = spaces.bounds(spaces.fields(described(space))[0].space)
    return low.astype(np.int64), high.astype(np.int64)


def _layout(value: Any, with_types: bool = True) -> str:
    return repr(mapped(lambda part: (as_array(part).shape, with_types and as_array(part).dtype), value))


def _depends_on_more(role: str) -> Unrecordable:
    return Unrecordable(f"makes the {role} depend on the reward, or on more than the {role}")


def _varies(role: str) -> Unrecordable:
    return Unrecordable(f"does not treat the {role} the same in every call of reset and step")
