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

USER_CODE_MARKER_GLOBAL = "__sb2jvm_users_code__"
"""A function's globals hold this name if the function is the user's, so that refusals point at its lines."""
PASS_PLAY_ADVICE = "Pass play=env, and real episodes will judge the export."

_MAX_BRANCHES_PER_RUN = 80
_MAX_CODE_PATHS = 600


class Untraceable(BaseException):
    """Says that traced code does something that an export cannot do.

    `reason` ends a sentence that starts "The wrapper". `remedy` tells the user what to do, if the cause has its own
    remedy. `place` is the file and the line, and defaults to the user's line that is running.
    """

    def __init__(self, reason: str, remedy: str = "", place: str = "") -> None:
        self.remedy = remedy
        self.place = place or current_user_line()
        super().__init__(f"{reason} ({self.place})" if self.place else reason)
        if run := _CURRENT_RUN.get():
            # The refusal is also stored, so that an `except` in the user's code cannot hide it.
            run.refusals.append(self)


@dataclass(eq=False)
class BranchCondition:
    """Describes a branch in the traced code whose condition is unknown during tracing."""

    condition: Any
    place: str


@dataclass(frozen=True)
class TraceSettings:
    """Holds the settings that apply to every run of the traced code."""

    played: bool
    """This is true if the user passed `play=`, so that real episodes will judge the export."""
    is_test_location: str = ""
    """This is the file and line of any test such as `x is None`, which an `UnknownValue` cannot intercept."""


@dataclass(eq=False)
class _Run:
    """Holds one run of the traced code, whose first branches go as `planned` and whose later ones are taken as true."""

    planned: list[bool]
    setting: TraceSettings
    decisions: list[BranchCondition] = field(default_factory=list)
    answers: dict[Hashable, bool] = field(default_factory=dict)
    refusals: list[Untraceable] = field(default_factory=list)
    unlogged_texts: dict[str, Any] = field(default_factory=dict)


_CURRENT_RUN: ContextVar[_Run | None] = ContextVar("run", default=None)


def is_tracing() -> bool:
    return _CURRENT_RUN.get() is not None


def is_tracing_without_play() -> bool:
    """Returns whether code is being traced without `play=`, so that no real episodes can catch a wrong assumption."""
    run = _CURRENT_RUN.get()
    return run is not None and not run.setting.played


def location_of_is_test() -> str:
    run = _CURRENT_RUN.get()
    return run.setting.is_test_location if run else ""


def unlogged_strings_of_unknowns() -> dict[str, Any]:
    """Returns the texts that this run has made from unknown values and not yet logged, each with its value."""
    run = _CURRENT_RUN.get()
    return run.unlogged_texts if run else {}


def file_and_line(file: str, line: int | None) -> str:
    return f"{file}:{line}"


def current_user_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and USER_CODE_MARKER_GLOBAL not in frame.f_globals:
        frame = frame.f_back
    return file_and_line(frame.f_code.co_filename, frame.f_lineno) if frame else ""


def decide_branch(condition: object, key: Hashable) -> bool:
    """Returns whether an unknown condition counts as true in this run. Conditions with the same key get one answer."""
    run = _CURRENT_RUN.get()
    if run is None:
        raise Untraceable("branches on a value")
    if key not in run.answers:
        depth = len(run.decisions)
        if depth == _MAX_BRANCHES_PER_RUN:
            raise _refusal_for_too_many_branches(current_user_line())
        run.decisions.append(BranchCondition(condition, current_user_line()))
        run.answers[key] = run.planned[depth] if depth < len(run.planned) else True
    return run.answers[key]


def assume_condition_true(key: Hashable) -> None:
    """Takes a condition as true in this run, because other runs already cover the cases in which it is false."""
    if run := _CURRENT_RUN.get():
        run.answers[key] = True


def trace_all_branches(
    run: Callable[[], Result], join: Callable[[BranchCondition, Result, Result], Result], setting: TraceSettings
) -> Result:
    """Calls `run` once for each way through its branches. `join` merges the results of a branch's two sides."""
    explorer = _BranchExplorer(run, join, setting)
    result = explorer.merged_result([])
    if result is None:
        raise explorer.raised[0]
    return result


class _BranchExplorer(Generic[Result]):
    def __init__(
        self,
        run: Callable[[], Result],
        join: Callable[[BranchCondition, Result, Result], Result],
        setting: TraceSettings,
    ):
        self.raised: list[Untraceable] = []
        self._run = run
        self._join = join
        self._setting = setting
        self._count = 0

    def merged_result(self, planned: list[bool]) -> Result | None:
        """Returns the merged result of all runs whose first branches go as `planned`, or None if each raises."""
        run = _Run(planned, self._setting)
        result = self._run_once(run)
        self._count += 1
        if self._count > _MAX_CODE_PATHS:
            raise _refusal_for_too_many_branches(run.decisions[-1].place)
        answers = planned + [True] * (len(run.decisions) - len(planned))
        for depth in reversed(range(len(planned), len(answers))):
            otherwise = self.merged_result([*answers[:depth], False])
            if result is None:
                result = otherwise
            elif otherwise is not None:
                result = self._join(run.decisions[depth], result, otherwise)
        return result

    def _run_once(self, run: _Run) -> Result | None:
        token = _CURRENT_RUN.set(run)
        result, failure = None, None
        try:
            result = self._run()
            for unknown in run.unlogged_texts.values():
                raise unknown.refusal()
        except (Exception, Untraceable) as error:
            failure = error
        finally:
            _CURRENT_RUN.reset(token)
        place, is_deliberate = _error_line_and_is_deliberate(failure) if isinstance(failure, Exception) else ("", False)
        if run.refusals and not is_deliberate:
            raise run.refusals[0]
        if failure is not None:
            refusal = Untraceable(f"fails on traced arrays with {type(failure).__name__}: {failure}", place=place)
            if not is_deliberate:
                raise refusal from failure
            self.raised.append(refusal)
        return result


def _error_line_and_is_deliberate(error: BaseException) -> tuple[str, bool]:
    """Returns the user's last line before an error, and whether that line is a `raise` or an `assert`."""
    place, is_deliberate = "", False
    entry = error.__traceback__
    while entry:
        frame = entry.tb_frame
        is_raise = dis.opname[frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
        if USER_CODE_MARKER_GLOBAL in frame.f_globals:
            place, is_deliberate = file_and_line(frame.f_code.co_filename, entry.tb_lineno), is_raise
        else:
            is_deliberate = is_raise and isinstance(error, AssertionError)
        entry = entry.tb_next
    # An error that the user's code raises inside an `except` is not deliberate: it may only mean that tracing failed.
    return place, is_deliberate and error.__context__ is sys.exc_info()[1]


def _refusal_for_too_many_branches(place: str) -> Untraceable:
    remedy = "Work on whole arrays, with np.where, np.clip or % in place of the loop."
    return Untraceable("branches on values too often, as a `while` or a loop over entries does", remedy, place)
