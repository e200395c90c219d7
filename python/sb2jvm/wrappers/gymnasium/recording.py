"""Records a wrapper by running a copy of it, and refuses one whose work is not the same at every step."""

import dis
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sb2jvm.wrappers.gymnasium.copies import Convention, Driven, freezable
from sb2jvm.wrappers.gymnasium.levels import Level
from sb2jvm.wrappers.gymnasium.live_spaces import is_library_code, kind_of
from sb2jvm.wrappers.gymnasium.numpy_code.namespace import RecordingNumpy
from sb2jvm.wrappers.gymnasium.numpy_code.recorded import Recorded, Traits, as_array
from sb2jvm.wrappers.gymnasium.numpy_code.terms import Term, Unrecordable, same_steps
from sb2jvm.wrappers.gymnasium.source_finding import nested_codes
from sb2jvm.wrappers.gymnasium.values import arrays_of, flattened, looked_up, mapped, recorded_input

_STEPS = 8
_LARGEST_TABLE = 1024
_FRAMEWORK = ("Env", "Wrapper", "VectorEnv", "VectorWrapper", "VecEnv", "VecEnvWrapper")


@dataclass(eq=False)
class Effect:
    """What a wrapper does to a recorded observation, and to a recorded action. None stands for no change."""

    on_observation: Callable[[Any], Any] | None = None
    on_action: Callable[[Any], Any] | None = None


def record(level: Level, inner: Level, observation: Any) -> Effect:
    """`observation` is the recorded value that reaches the wrapper from within."""
    try:
        return _record(level, inner, observation, tabulating=False)
    except Unrecordable:
        if not (_choices(inner.observation_space) or _choices(level.action_space)):
            raise
    # A function of one discrete value can be any code at all, since a table holds its every result.
    return _record(level, inner, observation, tabulating=True)


def _choices(space: Any) -> range:
    if kind_of(space) != "Discrete" or space.n > _LARGEST_TABLE:
        return range(0)
    start = int(getattr(space, "start", 0))
    return range(start, start + int(space.n))


def _record(level: Level, inner: Level, observation: Any, tabulating: bool) -> Effect:
    action = recorded_input(level.action_space, is_action=True)[1]
    seen = _Side("observation", observation, _choices(inner.observation_space) if tabulating else range(0))
    done = _Side("action", action, _choices(level.action_space) if tabulating else range(0))
    with _running(level) as run:
        seen.note(run.reset(seen.next_input()))
        states = []
        for step in range(max(_STEPS, 2 * len(seen.choices), 2 * len(done.choices))):
            over = step % 5 == 3
            result, received = run.step(done.next_input(), seen.next_input(), over)
            done.note(received)
            if over and level.convention is not Convention.SB3:  # Nobody acts on an episode's last observation.
                seen.repeat()
                result = run.reset(seen.next_input())
            seen.note(result)
            if step in (0, _STEPS - 1):
                states.append(run.state())
        changed = [name for name, value in states[1].items() if states[0].get(name) != value]
        if changed and not (seen.is_unchanged and done.is_unchanged and not run.has_branches):
            raise Unrecordable(f"keeps `{changed[0]}`, which changes from step to step")

    def on_observation(value: Any) -> Any:
        with _running(level) as run:
            return run.reset(mapped(_copied, value))

    def on_action(value: Any) -> Any:
        with _running(level) as run:
            run.reset(seen.next_input())
            return run.step(value, seen.next_input(), False)[1]

    return Effect(seen.function(on_observation), done.function(on_action))


class _Side:
    """Gives a wrapper one observation, or one action, after another, and holds that it treats them all alike.

    Each is a new recorded input, or else the next of the `choices`.
    """

    def __init__(self, role: str, example: Any, choices: range) -> None:
        self.choices = choices
        self.is_unchanged = True
        self._role = role
        self._example = example
        self._count = 0
        self._results: dict[int | None, Any] = {}

    def next_input(self) -> Any:
        self._count += 1
        if self.choices:
            # Going there and back pairs each choice with two different values of the other side.
            order = [*self.choices, *reversed(self.choices)]
            self._choice: int | None = order[(self._count - 1) % len(order)]
            self._layout = _layout(self._choice)
            return np.int64(self._choice)
        self._choice = None
        self._input = Term.input(sum(array.size for array in arrays_of(self._example)))
        taken = 0

        def fresh(like: Any) -> Recorded:
            nonlocal taken
            like = as_array(like)
            taken += like.size
            entries = np.arange(taken - like.size, taken).reshape(like.shape)
            return Recorded.of(self._input, entries, like.dtype, getattr(like, "traits", Traits()))

        value = mapped(fresh, self._example)
        self._layout = _layout(value)
        return value

    def repeat(self) -> None:
        self._count -= 1

    def note(self, result: Any) -> None:
        flat = flattened(arrays_of(result))
        recorded = isinstance(flat, Recorded)
        if recorded and (self.choices or flat.term.lineage()[0] is not self._input):
            raise Unrecordable(f"makes the {self._role} depend on an earlier step, or on more than the {self._role}")
        if not recorded and not self.choices:
            raise Unrecordable(f"gives an {self._role} that does not come from the one that it got")
        work = flat.flat_term().chain_from(self._input) if recorded else flat
        if not same_steps(self._results.setdefault(self._choice, (work, mapped(_copied, result)))[0], work):
            raise Unrecordable(f"does not treat the {self._role} the same at every step")
        is_same = not work if recorded else flat.tolist() == [self._choice]
        self.is_unchanged &= is_same and _layout(result) == self._layout

    def function(self, rerun: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        if self.is_unchanged:
            return None
        return self._look_up if self.choices else rerun

    def _look_up(self, choice: Any) -> Any:
        results = [arrays_of(self._results[each][1]) for each in self.choices]
        tables = (np.stack(column) for column in zip(*results, strict=True))

        def next_part(example: Any) -> Any:
            table = next(tables)
            rows = table.reshape(len(table), -1).astype(np.float64)
            return looked_up(choice - self.choices.start, len(table), rows).reshape(example.shape).typed(table.dtype)

        return mapped(next_part, self._results[self.choices.start][1])


def _copied(value: Any) -> Any:
    return as_array(value).copy()


def _layout(value: Any) -> str:
    return repr(mapped(lambda part: (as_array(part).shape, as_array(part).dtype), value))


class _Run:
    """A wrapper's copy, and the environment within it, which emits what it is told to."""

    def __init__(self, wrapper: Any, convention: Convention, functions: list[FunctionType]) -> None:
        self._wrapper = wrapper
        self._functions = functions
        self._inner = _Inner()
        self._driven = Driven(wrapper, convention, self._inner)

    def reset(self, observation: Any) -> Any:
        self._inner.prepare(observation, "reset")
        return self._driven.reset()

    def step(self, action: Any, observation: Any, over: bool) -> tuple[Any, Any]:
        """The observation that the wrapper gives, and the action that it passed on."""
        self._inner.prepare(observation, "step", over)
        result = self._driven.step(action)[0]
        if self._inner.expected:
            raise Unrecordable("does not always step the environment")
        return result, self._inner.received

    def state(self) -> dict[str, Any]:
        """All that the wrapper could keep a count or a memory in. Recorded values are followed in another way."""
        values = {name: scope[name] for scope, name in _global_names(self._functions) if _is_data(scope[name])}
        for function in self._functions:
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            values.update({name: cell.cell_contents for name, cell in cells})
        for kind in type(self._wrapper).__mro__[::-1]:
            if not is_library_code(kind):
                values.update({name: each for name, each in vars(kind).items() if isinstance(each, int | float)})
        values.update(vars(self._wrapper))
        return {name: getattr(freezable(value, self._wrapper), "pickled", None) for name, value in values.items()}

    @property
    def has_branches(self) -> bool:
        codes = [code for each in self._functions if not is_library_code(each) for code in nested_codes(each.__code__)]
        return any("_IF_" in instruction.opname for code in codes for instruction in dis.get_instructions(code))


class _Inner:
    def prepare(self, observation: Any, expected: str, over: bool = False) -> None:
        self.expected = expected
        self._observation = observation
        self._over = over

    def reset(self) -> Any:
        if self.expected != "reset":
            raise Unrecordable("resets the environment by itself")
        return self._observation

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        if self.expected != "step":
            raise Unrecordable("takes steps of its own")
        self.expected, self.received = "", mapped(_copied, action)
        return self._observation, Recorded.of(Term.input(1), np.array(0), np.float64, Traits()), self._over


@contextmanager
def _running(level: Level) -> Iterator[_Run]:
    """Lends the wrapper's functions copies of their global variables, and a NumPy that takes recorded arrays."""
    assert level.copy is not None
    wrapper = level.copy()
    functions = _functions(wrapper)
    originals = [(scope, name, scope[name]) for scope, name in _global_names(functions)]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        for scope, name, value in originals:
            if value is np:
                scope[name] = RecordingNumpy()
            elif _is_data(value) and (frozen := freezable(value, wrapper)):
                scope[name] = frozen.thawed(wrapper)
        yield _Run(wrapper, level.convention, functions)
        if random.getstate() != python_state or pickle.dumps(np.random.get_state()) != pickle.dumps(numpy_state):
            raise Unrecordable("draws random numbers")
    except Exception as error:
        raise Unrecordable(f"does what sb2jvm cannot record ({type(error).__name__}: {error})") from error
    finally:
        for scope, name, value in originals:
            scope[name] = value
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _is_data(value: Any) -> bool:
    return not isinstance(value, ModuleType | type | FunctionType | RecordingNumpy | np.ufunc)


def _functions(wrapper: Any) -> list[FunctionType]:
    """The code that a wrapper may run: its methods and attributes, and what those call in their own modules."""
    lineage = [kind for kind in type(wrapper).__mro__ if kind.__name__ not in _FRAMEWORK or not is_library_code(kind)]
    pending = [*vars(wrapper).values()]
    pending += [value for kind in lineage for name, value in vars(kind).items() if not name.endswith("__")]
    if flattening := sys.modules.get("gymnasium.spaces.utils"):
        pending.append(flattening.flatten.dispatch(sys.modules["gymnasium.spaces"].Box))
    found: list[FunctionType] = []
    while pending:
        value = pending.pop()
        value = value.func if isinstance(value, partial) else getattr(value, "__func__", value)
        if isinstance(value, FunctionType) and value not in found:
            found.append(value)
            named = [scope[name] for scope, name in _global_names([value])]
            pending += [each for each in named if getattr(each, "__module__", None) == value.__module__]
            pending += [cell.cell_contents for cell in value.__closure__ or ()]
    return found


def _global_names(functions: list[FunctionType]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each global variable that the functions use, once, with the dictionary that holds it."""
    met = set()
    for function in functions:
        scope = function.__globals__
        for name in _globals_used(function.__code__):
            if name in scope and (id(scope), name) not in met:
                met.add((id(scope), name))
                yield scope, name


@lru_cache(maxsize=1024)
def _globals_used(code: CodeType) -> list[str]:
    instructions = [instruction for each in nested_codes(code) for instruction in dis.get_instructions(each)]
    return [instruction.argval for instruction in instructions if instruction.opname.endswith("_GLOBAL")]
