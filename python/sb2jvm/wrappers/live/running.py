"""Runs an isolated copy of a wrapper on traced values, along every path and from every state that it can have."""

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
    """The observation that a wrapper gave, and the action that it passed on. None is a value that nobody uses."""

    observation: Any
    action: Any


Join = Callable[[Outcome, Decision, Outcome, Outcome], Outcome]
"""From a call's inputs, a decision, and the outcomes on its true and its false side, to one outcome."""


class Tracer:
    """Calls `reset` and `step` of one copy. With `traces_blanks`, `np.zeros` and its like give traced arrays."""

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
        """Repeat the calls until they leave no new state. Only that last round shows all that the wrapper can do."""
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
        """A refusal of the wrapper's work as a whole points at its method."""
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
        self._found_state |= self._identity_test() != setting.identity_test  # The call has reached further code.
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
                outcome.observation = None  # Nobody acts on an episode's last observation.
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
        """The strings in the wrapper's code and variables, any of which it may look for in `info`."""
        constants = [each for code in self._codes() for each in code.co_consts]
        values = [*constants, *(variable.value for variable in self._isolation.variables())]
        parts = [part for value in values for part in (value if isinstance(value, tuple | list) else [value])]
        return {part for part in parts if isinstance(part, str)}

    def _identity_test(self) -> str:
        """The place of a test with `is`, unless its operand is known: the wrapper's own flag, or reset's argument."""
        shared = set(map(_name_in, self._shared))
        for code in self._codes():
            for place, owner, name in _identity_tests(code):
                if name in shared or not (owner == "self" or name in ("seed", "options")):
                    return place
        return ""

    def _place_of(self, name: str) -> str:
        """The first line that uses a variable."""
        if name not in self._places:
            uses = (place for code in self._codes() for place, step in _steps(code) if step.argval == name)
            self._places[name] = next(uses, "")
        return self._places[name]


def _steps(code: CodeType) -> Iterator[tuple[str, dis.Instruction]]:
    """Each instruction with its place."""
    line, lines = code.co_firstlineno, dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        yield place_of(code.co_filename, line), instruction


@lru_cache(maxsize=1024)
def _identity_tests(code: CodeType) -> list[tuple[str, Any, Any]]:
    """For each test with `is`, its place and the last two names before it, such as `self` and `previous`."""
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
    """The environment within a wrapper's copy. It allows just the call that the wrapper itself gets."""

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
