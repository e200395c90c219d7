"""Runs an isolated copy of a wrapper on traced values, through every branch and from every state that it can have."""

import dis
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.branches import BranchCondition, TraceSettings, Untraceable, file_and_line, trace_all_branches
from sb2jvm.numpy_tracer.replacements import replacements
from sb2jvm.numpy_tracer.traced_array import ArrayTraits, TracedArray
from sb2jvm.numpy_tracer.unknown import Unknown, each_in_its_own_run
from sb2jvm.numpy_tracer.vectors import TracedVector
from sb2jvm.wrappers.live.copies import TERMINATED, TRUNCATED, EnvApi, WrapperCopier, WrapperRunner
from sb2jvm.wrappers.live.env_layers import EnvLayer
from sb2jvm.wrappers.live.source_finding import nested_codes
from sb2jvm.wrappers.live.values import copy_arrays

_ENTRY_POINTS = ("observation", "action", "step", "step_wait", "step_async", "reset")


@dataclass(eq=False)
class CallValues:
    """Holds the observation and the action that enter or leave a wrapper. None stands for a value that nobody uses."""

    observation: Any
    action: Any


Join = Callable[[CallValues, BranchCondition, CallValues, CallValues], CallValues]
"""This function merges the outcomes of an `if`'s two branches. It also gets the call's inputs and the condition."""


class WrapperTracer:
    """Calls `reset` and `step` of a wrapper's copy.

    With `traces_new_arrays`, `np.zeros` and its like give traced arrays.
    """

    def __init__(self, layer: EnvLayer, traces_new_arrays: bool, join: Join) -> None:
        assert isinstance(layer.copy, WrapperCopier)
        self._level = layer
        self._join = join
        self._shared = {} if layer.played else {label: _shared(label, by) for label, by in layer.copy.changers.items()}
        wrapper, self._isolation = layer.copy.isolated_copy(replacements(traces_new_arrays), self._shared)
        self._inner = _InnerEnvStub()
        self._runner = WrapperRunner(wrapper, layer.api, self._inner, self._possible_info_keys)
        self._found_state = False
        self._places: dict[str, str] = {}

    def repeat_until_no_new_state(self, trace: Callable[[], None]) -> None:
        """Repeats `trace` until the wrapper reaches no new state. Only that last round shows all that it can do."""
        while True:
            self._found_state = False
            try:
                trace()
                self._note_variable_values(is_last=True)
            except Untraceable as refusal:
                self._note_variable_values(is_last=True)
                if not self._found_state:
                    raise self.with_source_line(refusal) from refusal.__cause__
            if not self._found_state:
                break
        names = {
            name
            for code in self._users_code_objects()
            for name in (*code.co_names, *code.co_freevars, *code.co_varnames)
        }
        for label, unknown in self._shared.items():
            if _variable_name(label) in names and (place := self._find_identity_test()):
                raise unknown.refusal(place)

    def with_source_line(self, refusal: Untraceable) -> Untraceable:
        """Gives a refusal that has no file and line those of the wrapper's main method."""
        codes = sorted(self._users_code_objects(), key=lambda code: code.co_name not in _ENTRY_POINTS)
        if refusal.place or not codes:
            return refusal
        return type(refusal)(str(refusal), refusal.remedy, file_and_line(codes[0].co_filename, codes[0].co_firstlineno))

    def reset(self, observation: object) -> Any:
        return self._trace_all_branches(CallValues(observation, None)).observation

    def step(self, action: object, observation: object) -> CallValues:
        return self._trace_all_branches(CallValues(observation, action))

    def _trace_all_branches(self, inputs: CallValues) -> CallValues:
        setting = TraceSettings(self._level.played, self._find_identity_test())
        outcome: CallValues = trace_all_branches(
            partial(self._trace_one_run, inputs), partial(self._join, inputs), setting
        )
        # A newly found `is` test means that the call reached more code, so another round is needed.
        self._found_state |= self._find_identity_test() != setting.identity_test
        return outcome

    def _trace_one_run(self, inputs: CallValues) -> CallValues:
        is_reset = inputs.action is None
        for variable in self._isolation.variables():
            if variable.changes:
                reason = f"keeps `{variable.name}`, which changes from step to step"
                variable.set_to_each_value(is_reset, Unknown(reason, place=self._first_use_of(variable.name)))
        try:
            if is_reset:
                return CallValues(self._inner.reset_wrapper(self._runner, inputs.observation), None)
            end = Unknown("acts otherwise at an episode's end")
            over = each_in_its_own_run([0, TERMINATED, TRUNCATED], end)
            reward = TracedArray.from_vector(TracedVector.input(1), np.array(0), np.float64, ArrayTraits())
            outcome = self._inner.step_wrapper(self._runner, inputs, reward, over)
            if over and self._level.api is not EnvApi.SB3:
                # No policy acts on an episode's last observation, so that observation does not matter.
                outcome.observation = None
            return outcome
        finally:
            self._note_variable_values(is_last=False)

    def _note_variable_values(self, is_last: bool) -> None:
        for variable in self._isolation.variables():
            self._found_state |= variable.note_value(is_last)

    def _users_code_objects(self) -> list[CodeType]:
        methods = [code for code in self._isolation.users_code if code.co_name != "__init__"]
        return [code for method in methods for code in nested_codes(method)]

    def _possible_info_keys(self) -> set[str]:
        """Returns the strings in the wrapper's code and variables, any of which may serve as a key of `info`."""
        constants = [each for code in self._users_code_objects() for each in code.co_consts]
        values = [*constants, *(variable.value for variable in self._isolation.variables())]
        parts = [part for value in values for part in (value if isinstance(value, tuple | list) else [value])]
        return {part for part in parts if isinstance(part, str)}

    def _find_identity_test(self) -> str:
        """Returns the file and line of an `is` test on a value that tracing may not know, or "" if there is none.

        The wrapper's own attributes and the arguments of `reset` are known.
        """
        shared = set(map(_variable_name, self._shared))
        for code in self._users_code_objects():
            for place, owner, name in _identity_tests(code):
                if name in shared or not (owner == "self" or name in ("seed", "options")):
                    return place
        return ""

    def _first_use_of(self, name: str) -> str:
        """Returns the file and line at which the wrapper's code first uses a variable."""
        if name not in self._places:
            uses = (
                place
                for code in self._users_code_objects()
                for place, step in _instructions_with_lines(code)
                if step.argval == name
            )
            self._places[name] = next(uses, "")
        return self._places[name]


def _instructions_with_lines(code: CodeType) -> Iterator[tuple[str, dis.Instruction]]:
    """Yields each bytecode instruction of a function, with its file and line."""
    line, lines = code.co_firstlineno, dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        yield file_and_line(code.co_filename, line), instruction


@lru_cache(maxsize=1024)
def _identity_tests(code: CodeType) -> list[tuple[str, Any, Any]]:
    """Returns the file and line of each `is` test, with the last two names before it, such as `self` and `previous`."""
    tests: list[tuple[str, Any, Any]] = []
    owner, name = None, None
    for place, step in _instructions_with_lines(code):
        if step.opname == "IS_OP" or step.opname.endswith("_NONE"):
            tests.append((place, owner, name))
        elif step.opname != "LOAD_CONST":
            owner = name if step.opname == "LOAD_ATTR" else None
            name = step.argval
    return tests


def _variable_name(label: str) -> str:
    return label.rpartition(".")[2]


def _shared(label: str, changer: str) -> Unknown:
    reason = f"uses `{_variable_name(label)}`, which {changer} may change while the environment runs"
    return Unknown(
        reason, "If it is in fact constant, pass play=env, and real episodes will judge the export.", may_act=True
    )


def run_on_real_arrays(layer: EnvLayer, inputs: CallValues, member: int) -> CallValues:
    assert layer.copy is not None
    inner = _InnerEnvStub()
    runner = WrapperRunner(layer.copy(), layer.api, inner, member=member)
    with np.errstate(all="ignore"):
        inner.reset_wrapper(runner, inputs.observation)
        return inner.step_wrapper(runner, inputs, 0.0, 0)


class _InnerEnvStub:
    """Plays the environment inside a wrapper's copy. Refuses any `reset` or `step` that the wrapper adds or skips."""

    def reset_wrapper(self, runner: WrapperRunner, observation: object) -> Any:
        self._expected, self._observation = "reset", observation
        return copy_arrays(runner.reset())

    def step_wrapper(self, runner: WrapperRunner, inputs: CallValues, reward: object, over: int) -> CallValues:
        self._expected, self._observation, self._rest = "step", inputs.observation, (reward, over)
        observation = runner.step(copy_arrays(inputs.action))[0]
        if self._expected:
            raise Untraceable("does not always step the environment")
        return CallValues(copy_arrays(observation), self._received)

    def reset(self) -> Any:
        if self._expected != "reset":
            raise Untraceable("resets the environment by itself")
        return copy_arrays(self._observation)

    def step(self, action: object) -> tuple[Any, Any, int]:
        if self._expected != "step":
            raise Untraceable("takes steps of its own")
        self._expected, self._received = "", copy_arrays(action)
        return copy_arrays(self._observation), *self._rest
