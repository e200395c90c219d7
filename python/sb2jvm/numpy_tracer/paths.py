"""Runs code once for each way that its `if` statements can go, and merges the results."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

USERS_CODE = "__sb2jvm_users_code__"
"""A function's globals hold this name if the function is the user's, so that refusals point at its lines."""
PLAY = "Pass play=env, and real episodes will judge the export."

_MOST_DECISIONS = 80
_MOST_PATHS = 600


class Unrecordable(BaseException):
    """Says that traced code does something that an export cannot do. `reason` ends a sentence that starts "The
    wrapper".

    `way_on` is a sentence that tells the user what to do, if the cause has its own remedy. `place` is the file and the
    line, and defaults to the user's line that is running.
    """

    def __init__(self, reason: str, way_on: str = "", place: str = "") -> None:
        self.way_on = way_on
        self.place = place or current_place()
        super().__init__(f"{reason} ({self.place})" if self.place else reason)
        if path := _PATH.get():
            # The refusal is also stored, so that an `except` in the user's code cannot hide it.
            path.refusals.append(self)


@dataclass(eq=False)
class Decision:
    """Describes a branch in the traced code whose condition is unknown during tracing."""

    condition: Any
    place: str


@dataclass(frozen=True)
class Setting:
    """Holds the settings that apply to every run of the traced code."""

    played: bool
    """This is true if the user passed `play=`, so that real episodes will judge the export."""
    identity_test: str = ""
    """This is the file and line of any test such as `x is None` in the code. An `Unknown` cannot intercept `is`."""


@dataclass(eq=False)
class _Path:
    """Holds one run of the traced code, whose first branches go as `planned` and whose later ones are taken as true."""

    planned: list[bool]
    setting: Setting
    decisions: list[Decision] = field(default_factory=list)
    answers: dict[Hashable, bool] = field(default_factory=dict)
    refusals: list[Unrecordable] = field(default_factory=list)


_PATH: ContextVar[_Path | None] = ContextVar("path", default=None)


def is_tracing() -> bool:
    return _PATH.get() is not None


def needs_proof() -> bool:
    """Returns whether code is being traced without `play=`, so that no real episodes can catch a wrong assumption."""
    path = _PATH.get()
    return path is not None and not path.setting.played


def identity_test() -> str:
    path = _PATH.get()
    return path.setting.identity_test if path else ""


def place_of(file: str, line: int | None) -> str:
    return f"{file}:{line}"


def current_place() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and USERS_CODE not in frame.f_globals:
        frame = frame.f_back
    return place_of(frame.f_code.co_filename, frame.f_lineno) if frame else ""


def decide(condition: Any, key: Hashable) -> bool:
    """Returns whether an unknown condition counts as true in this run. Conditions with the same key get one answer."""
    path = _PATH.get()
    if path is None:
        raise Unrecordable("branches on a value")
    if key not in path.answers:
        depth = len(path.decisions)
        if depth == _MOST_DECISIONS:
            raise _too_many_branches(current_place())
        path.decisions.append(Decision(condition, current_place()))
        path.answers[key] = path.planned[depth] if depth < len(path.planned) else True
    return path.answers[key]


def assume(key: Hashable) -> None:
    """Takes a condition as true in this run, because other runs already cover the cases in which it is false."""
    if path := _PATH.get():
        path.answers[key] = True


def explore(run: Callable[[], Result], join: Callable[[Decision, Result, Result], Result], setting: Setting) -> Result:
    """Calls `run` once for each way through its branches. `join` merges the results of a branch's two sides."""
    explorer = _Explorer(run, join, setting)
    result = explorer.follow([])
    if result is None:
        raise explorer.raised[0]
    return result


class _Explorer(Generic[Result]):
    def __init__(self, run: Callable[[], Result], join: Callable[[Decision, Result, Result], Result], setting: Setting):
        self.raised: list[Unrecordable] = []
        self._run = run
        self._join = join
        self._setting = setting
        self._count = 0

    def follow(self, planned: list[bool]) -> Result | None:
        """Returns the merged result of all runs whose first branches go as `planned`, or None if every such run raises.
        """
        path = _Path(planned, self._setting)
        result = self._outcome(path)
        self._count += 1
        if self._count > _MOST_PATHS:
            raise _too_many_branches(path.decisions[-1].place)
        answers = planned + [True] * (len(path.decisions) - len(planned))
        for depth in reversed(range(len(planned), len(answers))):
            otherwise = self.follow([*answers[:depth], False])
            if result is None:
                result = otherwise
            elif otherwise is not None:
                result = self._join(path.decisions[depth], result, otherwise)
        return result

    def _outcome(self, path: _Path) -> Result | None:
        token = _PATH.set(path)
        result, failure = None, None
        try:
            result = self._run()
        except (Exception, Unrecordable) as error:
            failure = error
        finally:
            _PATH.reset(token)
        place, is_deliberate = _origin(failure) if isinstance(failure, Exception) else ("", False)
        if path.refusals and not is_deliberate:
            raise path.refusals[0]
        if failure is not None:
            refusal = Unrecordable(f"fails on traced arrays with {type(failure).__name__}: {failure}", place=place)
            if not is_deliberate:
                raise refusal from failure
            self.raised.append(refusal)
        return result


def _origin(error: BaseException) -> tuple[str, bool]:
    """Returns the user's last line before an error, and whether that line is a `raise` or an `assert`."""
    place, is_deliberate = "", False
    entry = error.__traceback__
    while entry:
        frame = entry.tb_frame
        is_raise = dis.opname[frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
        if USERS_CODE in frame.f_globals:
            place, is_deliberate = place_of(frame.f_code.co_filename, entry.tb_lineno), is_raise
        else:
            is_deliberate = is_raise and isinstance(error, AssertionError)
        entry = entry.tb_next
    # An error that the user's code raises inside an `except` is not deliberate: it may only mean that tracing failed.
    return place, is_deliberate and error.__context__ is sys.exc_info()[1]


def _too_many_branches(place: str) -> Unrecordable:
    way_on = "Work on whole arrays, with np.where, np.clip or % in place of the loop."
    return Unrecordable("branches on values too often, as a `while` or a loop over entries does", way_on, place)
