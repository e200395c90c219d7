"""Stands in for values that Java does not have, such as a counter or the time, which must not affect a result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sb2jvm.numpy_tracer.branches import (
    Untraceable,
    current_user_line,
    decide_branch,
    is_tracing,
    is_tracing_without_play,
    location_of_is_test,
    unlogged_strings_of_unknowns,
)

Alternative = TypeVar("Alternative")

_READING_METHODS = {"copy", "get", "item", "astype", "tolist", "sum", "mean", "min", "max", "any", "all"}
_LOGGING_METHODS = {
    *("append", "appendleft", "extend", "add", "write", "writerow", "flush", "record", "add_scalar"),
    *("log", "debug", "info", "warn", "warning", "error"),
}


class UnknownValue(NDArrayOperatorsMixin):
    """Stands for a value that tracing cannot know. What is computed from it is unknown, and branches go both ways.

    `reason` and `remedy` are shown if the value affects a result. `may_act` says that calling one of its
    methods could step the environment, or change an array that the environment has emitted.
    """

    def __init__(self, reason: str, remedy: str = "", may_act: bool = False, name: str = "", place: str = "") -> None:
        vars(self).update(_reason=reason, _remedy=remedy, _may_act=may_act, _name=name, _place=place, may_be_none=False)

    def refusal(self, place: str = "") -> Untraceable:
        return Untraceable(self._reason, self._remedy, self._place or place)

    def derived_unknown(self, name: str = "") -> UnknownValue:
        return UnknownValue(self._reason, self._remedy, self._may_act, name, self._place or current_user_line())

    def derived_unknown_that_may_be_none(self, name: str = "") -> UnknownValue:
        """Returns an unknown value for something that the traced code reads from outside, and that may be None.

        Refuses if the code may test it with `is`.
        """
        if location_of_is_test():
            remedy = self._remedy or "If that value only shapes the reward, read it in a wrapper of its own."
            raise Untraceable(f"{self._reason}, and may test that with `is`", remedy, location_of_is_test())
        value = self.derived_unknown(name)
        vars(value)["may_be_none"] = True
        return value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.derived_unknown_that_may_be_none(name) if self._may_act else self.derived_unknown(name)

    def __getitem__(self, key: object) -> Any:
        return self.derived_unknown_that_may_be_none()

    def __call__(self, *arguments: object, **options: object) -> UnknownValue:
        mark_strings_as_logged(*arguments, *options.values())
        may_change = self._may_act or not all(map(_is_immutable, [*arguments, *options.values()]))
        if is_tracing() and may_change and self._name not in _READING_METHODS | _LOGGING_METHODS:
            # Creating the refusal makes tracing fail at its end, unless this call only builds an error's message.
            self.refusal()
        return self.derived_unknown()

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, out: Any = (None,), **options: Any
    ) -> UnknownValue:
        if is_tracing() and not _is_immutable(out[0]):
            raise mutate_array_and_return_refusal(out[0], self.refusal())
        return self.derived_unknown()

    def __bool__(self) -> bool:
        return is_tracing() and decide_branch(self, _IdentityKey(self))

    def __contains__(self, item: object) -> bool:
        return bool(self.derived_unknown())

    def __str__(self) -> str:
        """Returns a placeholder. Tracing fails unless the text goes to a log, since it might also serve as a key."""
        unknown = self.derived_unknown()
        text = f"<unknown {id(unknown)}>"
        if is_tracing_without_play():
            unlogged_strings_of_unknowns()[text] = unknown
        return text

    def __format__(self, specification: str) -> str:
        return str(self)

    def _return_unknown(self, *arguments: object) -> UnknownValue:
        return self.derived_unknown()

    def _ignore_write(self, *arguments: object) -> None:
        """Ignores a write to an unknown value, since every later read is unknown anyway."""

    __array_function__ = __round__ = __next__ = __enter__ = __deepcopy__ = __copy__ = _return_unknown
    __setattr__ = __setitem__ = __delitem__ = __exit__ = _ignore_write

    # Outside tracing, an unknown value converts to NaN or 0. The check's runs on real arrays need a number, and tracing
    # has shown that no result depends on it.

    def __float__(self) -> float:
        return self._refuse() if is_tracing() else math.nan

    def __index__(self) -> int:
        return self._refuse() if is_tracing() else 0

    def __array__(self, *arguments: object, **options: object) -> Any:
        return np.array(float(self))

    def __len__(self) -> int:
        return self.__index__()

    def _refuse(self) -> NoReturn:
        raise self.refusal()

    __iter__ = __hash__ = _refuse


def mark_strings_as_logged(*values: object) -> None:
    """Notes that code has printed or logged these values, so text made from an `UnknownValue` in them is harmless."""
    logged = "".join(value for value in values if isinstance(value, str))
    for text in [text for text in unlogged_strings_of_unknowns() if text in logged]:
        del unlogged_strings_of_unknowns()[text]


class TypeHidingStub:
    """Marks a stub that replaces an object of another class, so that `isinstance` gives an unknown answer for it."""


class _IdentityKey:
    """Wraps an object that cannot be hashed, so that it can be a dictionary key by its identity."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _IdentityKey) and other._value is self._value


def branch_over_alternatives(options: Sequence[Alternative], chooser: UnknownValue) -> Alternative:
    """Returns each option in a run of its own. If the runs' results differ, the refusal is that of `chooser`."""
    for option in options[:-1]:
        if chooser.derived_unknown():
            return option
    return options[-1]


def find_unknown(value: object) -> UnknownValue | None:
    """Returns the first `UnknownValue` in a value or in its nested lists, or None if there is none."""
    if isinstance(value, list | tuple):
        return next((found for part in value if (found := find_unknown(part)) is not None), None)
    return value if isinstance(value, UnknownValue) else None


def mutate_array_and_return_refusal(array: object, refusal: Untraceable) -> Untraceable:
    """Returns the refusal of a write into a real array.

    The array is altered, so that its variable is seen to change.
    """
    if isinstance(array, np.ndarray):
        array[...] = array == 0
    return refusal


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return isinstance(value, UnknownValue | int | float | str | None) or getattr(value, "shape", None) == ()
