"""Runs an isolated copy of a wrapper on traced values, through every branch and from every state that it can have."""

import dis
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.namespace import stand_ins
from sb2jvm.numpy_tracer.paths import Decision, Setting, Unrecordable, explore, place_of
from sb2jvm.numpy_tracer.terms import Term
from sb2jvm.numpy_tracer.traced_array import TracedArray, Traits
from sb2jvm.numpy_tracer.unknown import Unknown, one_of
from sb2jvm.wrappers.live.copies import TERMINATED, TRUNCATED, Convention, Copier, WrapperRunner
from sb2jvm.wrappers.live.levels import EnvLayer
from sb2jvm.wrappers.live.source_finding import nested_codes
from sb2jvm.wrappers.live.values import copied

_ENTRY_POINTS = ("observation", "action", "step", "step_wait", "step_async", "reset")


@dataclass(eq=False)
class Outcome:
    """Holds the observation and the action that enter or leave a wrapper. None stands for a value that nobody uses."""

    observation: Any
    action: Any


Join = Callable[[Outcome, Decision, Outcome, Outcome], Outcome]
"""This function merges the outcomes of an `if`'s two branches. It also gets the call's inputs and the condition."""


class Tracer:
    """Calls `reset` and `step` of a wrapper's copy.

    With `traces_blanks`, `np.zeros` and its like give traced arrays.
    """

    def __init__(self, level: EnvLayer, traces_blanks: bool, join: Join) -> None:
        assert isinstance(level.copy, Copier)
        self._level = level
        self._join = join
        self._shared = {} if level.played else {label: _shared(label, by) for label, by in level.copy.changers.items()}
        wrapper, self._isolation = level.copy.isolated(stand_ins(traces_blanks), self._shared)
        self._inner = _Inner()
        self._runner = WrapperRunner(wrapper, level.convention, self._inner, self._texts)
        self._found_state = False
        self._places: dict[str, str] = {}

    def until_settled(self, trace: Callable[[], None]) -> None:
        """Repeats `trace` until the wrapper reaches no new state, since only that last round shows all that it can do.
        """
        while True:
            self._found_state = False
            try:
                trace()
                self._note_state(is_last=True)
            except Unrecordable as refusal:
                self._note_state(is_last=True)
                if not self._found_state:
                    raise self.placed(refusal) from refusal.__cause__
            if not self._found_state:
                break
        names = {name for code in self._codes() for name in (*code.co_names, *code.co_freevars, *code.co_varnames)}
        for label, unknown in self._shared.items():
            if _name_in(label) in names and (place := self._identity_test()):
                raise unknown.refusal(place)

    def placed(self, refusal: Unrecordable) -> Unrecordable:
        """Gives a refusal that has no file and line those of the wrapper's main method."""
        codes = sorted(self._codes(), key=lambda code: code.co_name not in _ENTRY_POINTS)
        if refusal.place or not codes:
            return refusal
        return type(refusal)(str(refusal), refusal.way_on, place_of(codes[0].co_filename, codes[0].co_firstlineno))

    def reset(self, observation: Any) -> Any:
        return self._explore(Outcome(observation, None)).observation

    def step(self, action: Any, observation: Any) -> Outcome:
        return self._explore(Outcome(observation, action))

    def _explore(self, inputs: Outcome) -> Outcome:
        setting = Setting(self._level.played, self._identity_test())
        outcome: Outcome = explore(partial(self._call, inputs), partial(self._join, inputs), setting)
        # A newly found `is` test means that the call reached more code, so another round is needed.
        self._found_state |= self._identity_test() != setting.identity_test
        return outcome

    def _call(self, inputs: Outcome) -> Outcome:
        is_reset = inputs.action is None
        for variable in self._isolation.variables():
            if variable.changes:
                reason = f"keeps `{variable.name}`, which changes from step to step"
                variable.restore(is_reset, Unknown(reason, place=self._place_of(variable.name)))
        try:
            if is_reset:
                return Outcome(self._inner.reset_under(self._runner, inputs.observation), None)
            end = Unknown("acts otherwise at an episode's end")
            over = one_of([0, TERMINATED, TRUNCATED], end)
            reward = TracedArray.of(Term.input(1), np.array(0), np.float64, Traits())
            outcome = self._inner.step_under(self._runner, inputs, reward, over)
            if over and self._level.convention is not Convention.SB3:
                # No policy acts on an episode's last observation, so that observation does not matter.
                outcome.observation = None
            return outcome
        finally:
            self._note_state(is_last=False)

    def _note_state(self, is_last: bool) -> None:
        for variable in self._isolation.variables():
            self._found_state |= variable.note(is_last)

    def _codes(self) -> list[CodeType]:
        methods = [code for code in self._isolation.users_code if code.co_name != "__init__"]
        return [code for method in methods for code in nested_codes(method)]

    def _texts(self) -> set[str]:
        """Returns the strings in the wrapper's code and variables, any of which the wrapper may use as a key of `info`.
        """
        constants = [each for code in self._codes() for each in code.co_consts]
        values = [*constants, *(variable.value for variable in self._isolation.variables())]
        parts = [part for value in values for part in (value if isinstance(value, tuple | list) else [value])]
        return {part for part in parts if isinstance(part, str)}

    def _identity_test(self) -> str:
        """Returns the file and line of an `is` test on a value that tracing may not know, or "" if there is none.

        The wrapper's own attributes and the arguments of `reset` are known.
        """
        shared = set(map(_name_in, self._shared))
        for code in self._codes():
            for place, owner, name in _identity_tests(code):
                if name in shared or not (owner == "self" or name in ("seed", "options")):
                    return place
        return ""

    def _place_of(self, name: str) -> str:
        """Returns the file and line at which the wrapper's code first uses a variable."""
        if name not in self._places:
            uses = (place for code in self._codes() for place, step in _steps(code) if step.argval == name)
            self._places[name] = next(uses, "")
        return self._places[name]


def _steps(code: CodeType) -> Iterator[tuple[str, dis.Instruction]]:
    """Yields each bytecode instruction of a function, with its file and line."""
    line, lines = code.co_firstlineno, dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        yield place_of(code.co_filename, line), instruction


@lru_cache(maxsize=1024)
def _identity_tests(code: CodeType) -> list[tuple[str, Any, Any]]:
    """Returns the file and line of each `is` test, with the last two names before it, such as `self` and `previous`."""
    tests: list[tuple[str, Any, Any]] = []
    owner, name = None, None
    for place, step in _steps(code):
        if step.opname == "IS_OP" or step.opname.endswith("_NONE"):
            tests.append((place, owner, name))
        elif step.opname != "LOAD_CONST":
            owner = name if step.opname == "LOAD_ATTR" else None
            name = step.argval
    return tests


def _name_in(label: str) -> str:
    return label.rpartition(".")[2]


def _shared(label: str, changer: str) -> Unknown:
    reason = f"uses `{_name_in(label)}`, which {changer} may change while the environment runs"
    return Unknown(
        reason, "If it is in fact constant, pass play=env, and real episodes will judge the export.", may_act=True
    )


def run_on_real_arrays(level: EnvLayer, inputs: Outcome, member: int) -> Outcome:
    assert level.copy is not None
    inner = _Inner()
    runner = WrapperRunner(level.copy(), level.convention, inner, member=member)
    with np.errstate(all="ignore"):
        inner.reset_under(runner, inputs.observation)
        return inner.step_under(runner, inputs, 0.0, 0)


class _Inner:
    """Plays the environment inside a wrapper's copy. Refuses any `reset` or `step` that the wrapper adds or skips."""

    def reset_under(self, runner: WrapperRunner, observation: Any) -> Any:
        self._expected, self._observation = "reset", observation
        return copied(runner.reset())

    def step_under(self, runner: WrapperRunner, inputs: Outcome, reward: Any, over: int) -> Outcome:
        self._expected, self._observation, self._rest = "step", inputs.observation, (reward, over)
        observation = runner.step(copied(inputs.action))[0]
        if self._expected:
            raise Unrecordable("does not always step the environment")
        return Outcome(copied(observation), self._received)

    def reset(self) -> Any:
        if self._expected != "reset":
            raise Unrecordable("resets the environment by itself")
        return copied(self._observation)

    def step(self, action: Any) -> tuple[Any, Any, int]:
        if self._expected != "step":
            raise Unrecordable("takes steps of its own")
        self._expected, self._received = "", copied(action)
        return copied(self._observation), *self._rest
