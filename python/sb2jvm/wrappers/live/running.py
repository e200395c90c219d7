"""Runs a copy of a wrapper on recorded values, so that nothing of the user's changes."""

import dis
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.namespace import RecordingNumpy
from sb2jvm.numpy_tracer.terms import Term, Unrecordable
from sb2jvm.numpy_tracer.traced_array import TracedArray, Traits
from sb2jvm.wrappers.live.copies import Convention, WrapperRunner, freezable
from sb2jvm.wrappers.live.levels import EnvLayer
from sb2jvm.wrappers.live.live_spaces import is_library_code
from sb2jvm.wrappers.live.source_finding import nested_codes
from sb2jvm.wrappers.live.values import copied

_FRAMEWORK = ("Env", "Wrapper", "VectorEnv", "VectorWrapper", "VecEnv", "VecEnvWrapper")


class Run:
    """A wrapper's copy, and the environment within it, which emits what it is told to."""

    def __init__(self, wrapper: Any, convention: Convention, functions: list[FunctionType]) -> None:
        self._wrapper = wrapper
        self._functions = functions
        self._inner = _Inner()
        self._driven = WrapperRunner(wrapper, convention, self._inner)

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
        self.expected, self.received = "", copied(action)
        return self._observation, TracedArray.of(Term.input(1), np.array(0), np.float64, Traits()), self._over


@contextmanager
def running(level: EnvLayer, numpy: Any = np) -> Iterator[Run]:
    """Lends the wrapper's functions copies of their global variables, and `numpy` in the place of NumPy."""
    assert level.copy is not None
    wrapper = level.copy()
    functions = _functions(wrapper)
    originals = [(scope, name, scope[name]) for scope, name in _global_names(functions)]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        for scope, name, value in originals:
            if value is np:
                scope[name] = numpy
            elif _is_data(value) and (frozen := freezable(value, wrapper)):
                scope[name] = frozen.thawed(wrapper)
        yield Run(wrapper, level.convention, functions)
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
        if callable(value) and not isinstance(value, FunctionType | type):
            value = type(value).__call__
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
