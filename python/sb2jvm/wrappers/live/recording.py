"""Records a wrapper by running a copy of it, and refuses one whose work is not the same at every step."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb2jvm.checking.agreement import replay
from sb2jvm.graph.lowering import lower
from sb2jvm.numpy_tracer.namespace import RecordingNumpy
from sb2jvm.numpy_tracer.terms import Term, Unrecordable, same_steps
from sb2jvm.numpy_tracer.traced_array import TracedArray, Traits, as_array
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Continuous
from sb2jvm.policy.layers import Chain
from sb2jvm.wrappers.live.copies import Convention
from sb2jvm.wrappers.live.levels import EnvLayer
from sb2jvm.wrappers.live.live_spaces import described, kind_of
from sb2jvm.wrappers.live.running import running
from sb2jvm.wrappers.live.values import arrays_of, copied, flattened, looked_up, mapped, recorded_input, strides

_STEPS = 8
_LARGEST_TABLE = 1024
_TRIAL_TOLERANCE = 1e-3


@dataclass(eq=False)
class Effect:
    """What a wrapper does to a recorded observation, and to a recorded action. None stands for no change."""

    on_observation: Callable[[Any], Any] | None = None
    on_action: Callable[[Any], Any] | None = None


def record(level: EnvLayer, inner: EnvLayer, observation: Any, played: bool = False) -> Effect:
    """`observation` is the recorded value that reaches the wrapper from within."""
    action = recorded_input(level.action_space, is_action=True)[1]
    try:
        return _record(level, _Steps("observation", observation), _Steps("action", action), RecordingNumpy())
    except Unrecordable as error:
        reason = error
    # A function of a discrete value can be any code at all, since a table holds its every result.
    if _Table.holds(inner.observation_space) or _Table.holds(level.action_space):
        seen = _side("observation", inner.observation_space, observation)
        try:
            return _record(level, seen, _side("action", level.action_space, action), RecordingNumpy())
        except Unrecordable as error:
            reason = error
    with suppress(Unrecordable):
        numpy = RecordingNumpy(records_blanks=True)
        return _record(level, _Steps("observation", observation), _Steps("action", action), numpy)
    raise reason


def _side(role: str, space: Any, example: Any) -> "_Steps | _Table":
    return _Table(role, space) if _Table.holds(space) else _Steps(role, example)


def _record(level: EnvLayer, seen: "_Steps | _Table", done: "_Steps | _Table", numpy: RecordingNumpy) -> Effect:
    with running(level, numpy) as run:
        seen.note(run.reset(seen.next_input()))
        states = []
        for step in range(max(seen.needed_steps, done.needed_steps)):
            over = step % 5 == 3
            observation = seen.next_input()
            result, received = run.step(done.next_input(), copied(observation), over)
            done.note(received)
            if over and level.convention is not Convention.SB3:  # Nobody acts on an episode's last observation.
                result = run.reset(observation)
            seen.note(result)
            if step in (0, _STEPS - 1):
                states.append(run.state())
        changed = [name for name, value in states[1].items() if states[0].get(name) != value]
        if changed and not (seen.is_unchanged and done.is_unchanged and not run.has_branches):
            raise Unrecordable(f"keeps `{changed[0]}`, which changes from step to step")
    _try_real_arrays(level, seen, done)

    def on_observation(value: Any) -> Any:
        with running(level, numpy) as run:
            return run.reset(copied(value))

    def on_action(value: Any) -> Any:
        with running(level, numpy) as run:
            run.reset(seen.next_input())
            return run.step(value, seen.next_input(), False)[1]

    return Effect(seen.function(on_observation), done.function(on_action))


def _try_real_arrays(level: EnvLayer, seen: "_Steps | _Table", done: "_Steps | _Table") -> None:
    """Code may take another path for a recorded array than for a real one."""
    random = np.random.default_rng(0)
    observation, action = seen.real_input(random), done.real_input(random)
    with running(level) as run, np.errstate(all="ignore"):
        run.reset(copied(observation))
        result, received = run.step(copied(action), copied(observation), False)
    if not (seen.predicts(observation, result) and done.predicts(action, received)):
        raise Unrecordable("acts otherwise on real arrays than on those that sb2jvm records with")


class _Steps:
    """Gives a wrapper one new recorded observation, or action, after another, and holds that it treats all alike."""

    needed_steps = _STEPS

    def __init__(self, role: str, example: Any) -> None:
        self.is_unchanged = True
        self._role = role
        self._example = copied(example)
        self._input = Term.input(sum(array.size for array in arrays_of(example)))
        self._chain: Chain | None = None

    def next_input(self) -> Any:
        self._input = Term.input(self._input.size)
        taken = 0

        def next_part(like: Any) -> TracedArray:
            nonlocal taken
            entries = np.arange(taken, taken + like.size).reshape(like.shape)
            taken += like.size
            return TracedArray.of(self._input, entries, like.dtype, getattr(like, "traits", Traits()))

        return mapped(next_part, self._example)

    def note(self, result: Any) -> None:
        flat = flattened(arrays_of(result))
        if not isinstance(flat, TracedArray):
            raise Unrecordable(f"gives an {self._role} that does not come from the one that it got")
        if flat.term.lineage()[0] is not self._input:
            raise _depends_on_more(self._role)
        chain = flat.flat_term().chain_from(self._input)
        if self._chain is not None and not same_steps(chain, self._chain):
            raise _varies(self._role)
        self._chain = chain
        self.is_unchanged &= not chain and _layout(result) == _layout(self._example)

    def real_input(self, random: np.random.Generator) -> Any:
        """Numbers that most spaces hold. Those of an integer type are 0 and 1."""

        def part(like: Any) -> Any:
            numbers = random.uniform(0.1, 0.9, like.shape)
            return np.asarray(numbers if like.dtype.kind == "f" else numbers.round()).astype(like.dtype)[()]

        return mapped(part, self._example)

    def predicts(self, value: Any, result: Any) -> bool:
        """Whether the recorded steps give the real result."""
        row, expected = flattened(arrays_of(value)), flattened(arrays_of(result)).astype(np.float64)
        taken, given = spaces.Box.of(row.shape), spaces.Box.of(expected.shape)
        graph = lower(Policy("", "", taken, given, self._chain or [], [], [Continuous([])])).graph
        with np.errstate(all="ignore"):
            actual = replay(graph, {"obs": row[None]}).actions[0]
        return np.allclose(actual, expected, _TRIAL_TOLERANCE, _TRIAL_TOLERANCE, equal_nan=True)

    def function(self, rerun: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        return None if self.is_unchanged else rerun


class _Table:
    """Gives a wrapper each value of a discrete space in turn, and keeps the results."""

    def __init__(self, role: str, space: Any) -> None:
        self._low, high = _bounds(space)
        self._counts = high - self._low + 1
        digits = itertools.product(*map(range, self._counts))
        self._values = [(self._low + each).astype(space.dtype).reshape(space.shape) for each in digits]
        # Going there and back pairs each value with two different values of the other side.
        self._order = itertools.cycle([*range(len(self._values)), *reversed(range(len(self._values)))])
        self._index = 0
        self._results: dict[int, Any] = {}
        self._role = role
        self.needed_steps = max(_STEPS, 2 * len(self._values))
        self.is_unchanged = True

    @staticmethod
    def holds(space: Any) -> bool:
        if kind_of(space) not in ("Discrete", "MultiDiscrete", "MultiBinary"):
            return False
        low, high = _bounds(space)
        return math.prod((high - low + 1).tolist()) <= _LARGEST_TABLE

    def next_input(self) -> Any:
        self._index = next(self._order)
        return self._values[self._index].copy()[()]

    def note(self, result: Any) -> None:
        flat, value = flattened(arrays_of(result)), self._values[self._index]
        if isinstance(flat, TracedArray):
            raise _depends_on_more(self._role)
        earlier = self._results.setdefault(self._index, copied(result))
        if not np.array_equal(flat, flattened(arrays_of(earlier))):
            raise _varies(self._role)
        self.is_unchanged &= _layout(result) == _layout(value) and np.array_equal(flat, value.ravel())

    def real_input(self, random: np.random.Generator) -> Any:
        return self.next_input()

    def predicts(self, value: Any, result: Any) -> bool:
        return np.array_equal(flattened(arrays_of(result)), flattened(arrays_of(self._results[self._index])))

    def function(self, rerun: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        return None if self.is_unchanged else self._look_up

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


def _bounds(space: Any) -> tuple[Array, Array]:
    low, high = spaces.bounds(spaces.fields(described(space))[0].space)
    return low.astype(np.int64), high.astype(np.int64)


def _layout(value: Any) -> str:
    return repr(mapped(lambda part: (as_array(part).shape, as_array(part).dtype), value))


def _depends_on_more(role: str) -> Unrecordable:
    return Unrecordable(f"makes the {role} depend on an earlier step, or on more than the {role}")


def _varies(role: str) -> Unrecordable:
    return Unrecordable(f"does not treat the {role} the same at every step")
