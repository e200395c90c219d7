"""Tracks the variables of a wrapper's copy, with all the values that each can have between two calls."""

import functools
import inspect
import zlib
from collections import deque
from collections.abc import Collection, Hashable
from enum import Enum
from types import MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.traced_array import TracedArray
from sb2jvm.numpy_tracer.unknown import UnknownValue, branch_over_alternatives
from sb2jvm.wrappers.live.known_code import IMMUTABLE_TYPES, package_of

_ABSENT = object()
_MAX_FLAG_VALUES = 8
_ITEMS_FINGERPRINTED_PER_CALL = 10


class _UntrackableValue(Exception):
    """Says that a variable holds data from an earlier step, or an object whose state cannot be compared."""


class Variable:
    """Tracks one attribute, global or closure variable. `owner` holds it under `key`, and the code calls it `name`.

    None, booleans and other flags are followed value by value, since `is` can test them. A variable that has had two
    values of any other kind is `UnknownValue` from then on, so a counter is caught however late it acts.
    """

    def __init__(self, owner: Any, key: str, name: str, tracked: Collection[int], is_new: bool = False) -> None:
        self.name = name
        self._owner, self._key, self._tracked = owner, key, tracked
        self._values: dict[Hashable, Any] = {}
        self._left_by_calls: set[Hashable] = set()
        self._calls_to_skip = 0
        self._first = _ABSENT if is_new else self.value
        self._remember_value(self._first)

    @property
    def may_change(self) -> bool:
        return len(self._values) > 1 or _UntrackableValue in self._values

    def note_value(self, is_last: bool) -> bool:
        """Notes the value that a call has left in the variable, and returns whether that is a new state to trace from.

        A large table that has never changed is compared only every so many calls, and after the last one.
        """
        self._calls_to_skip -= 1
        if self._calls_to_skip > 0 and not (is_last or self.may_change) and self.value is self._first:
            return False
        state = self._remember_value(self.value)
        is_new = state not in self._left_by_calls
        self._left_by_calls.add(state)
        return is_new and self.may_change

    def branch_over_known_values(self, before_reset: bool, refusal: UnknownValue) -> None:
        """Sets the variable to each of its known values, in a run of its own.

        Only `reset` starts from the initial value.
        """
        states = [state for state in self._values if before_reset or state in self._left_by_calls]
        chosen = branch_over_alternatives(states, refusal)
        self._assign(refusal if chosen is _UntrackableValue else self._values[chosen])

    def _remember_value(self, value: Any) -> Hashable:
        if type(value) in (list, tuple, dict, np.ndarray) and getattr(value, "shape", None) != ():
            self._calls_to_skip = len(value) // _ITEMS_FINGERPRINTED_PER_CALL
        try:
            state = self._fingerprint(value, ())
        except _UntrackableValue:
            state = _UntrackableValue
        if state in self._values:
            return state
        others = [
            each for each, held in self._values.items() if each is _UntrackableValue or not _is_enum_like_value(held)
        ]
        is_flag = _is_enum_like_value(value) and len(self._values) < _MAX_FLAG_VALUES
        if not is_flag and (others or _is_enum_like_value(value)):
            for each in set(others) - {_UntrackableValue}:
                del self._values[each]
            state = _UntrackableValue
        self._values.setdefault(state, value)
        return state

    def _fingerprint(self, value: object, around: tuple[int, ...]) -> Hashable:
        """Returns a key that is equal for two values only if the wrapper's code cannot tell the values apart."""
        if isinstance(value, IMMUTABLE_TYPES):
            return id(type(value)), repr(value)
        if isinstance(value, TracedArray):
            raise _UntrackableValue
        if isinstance(value, np.ndarray) and value.dtype != object:
            return value.dtype, value.shape, zlib.crc32(np.ascontiguousarray(value).data)
        if id(value) in around or isinstance(value, UnknownValue | type):
            return id(value)
        if isinstance(value, dict | list | tuple | set | frozenset | deque):
            parts = [part for pair in dict.items(value) for part in pair] if isinstance(value, dict) else value
            return type(value), *(self._fingerprint(part, (*around, id(value))) for part in parts)
        if isinstance(value, functools.partial):
            return self._fingerprint((value.func, value.args, value.keywords), around)
        if isinstance(value, MethodType):
            return id(value.__func__), self._fingerprint(value.__self__, around)
        if id(value) in self._tracked or inspect.isroutine(value) or _is_stateless(value):
            return id(value)
        if not hasattr(value, "__dict__"):
            raise _UntrackableValue
        return id(type(value)), self._fingerprint(vars(value), (*around, id(value)))

    @property
    def value(self) -> Any:
        if self._is_global:
            return self._owner.get(self._key, _ABSENT)
        if self._key in ("cell_contents", "__defaults__", "__kwdefaults__"):
            return getattr(self._owner, self._key)
        return vars(self._owner).get(self._key, _ABSENT)

    @property
    def _is_global(self) -> bool:
        return isinstance(self._owner, dict) and id(self._owner) not in self._tracked

    def _assign(self, value: Any) -> None:
        if self._key in ("__defaults__", "__kwdefaults__") and isinstance(value, UnknownValue):
            raise value.refusal()
        if isinstance(self._owner, type) or self._key in ("cell_contents", "__defaults__", "__kwdefaults__"):
            if value is not _ABSENT:
                setattr(self._owner, self._key, value)
            elif self._key in vars(self._owner):
                delattr(self._owner, self._key)
            return
        store = self._owner if self._is_global else vars(self._owner)
        if value is _ABSENT:
            store.pop(self._key, None)
        else:
            store[self._key] = value


def _is_enum_like_value(value: object) -> bool:
    return value is _ABSENT or isinstance(value, bool | str | Enum | None)


def _is_stateless(value: object) -> bool:
    """Returns whether a value has no state to track: a sentinel, a descriptor, or one of sb2jvm's own stubs."""
    is_definition = hasattr(type(value), "__get__") or isinstance(value, np.ufunc)
    return type(value) is object or is_definition or package_of(type(value)) in ("sb2jvm", "typing", "operator")


def attributes_of(value: object) -> dict[str, Any]:
    """Returns an object's own attributes, including those in `__slots__`."""
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, MemberDescriptorType) and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def qualified_attribute_name(owner: object, name: str) -> str:
    """Returns an attribute's label, `Class.name`, which identifies it in any process. A global's label is its name."""
    return f"{(owner if isinstance(owner, type) else type(owner)).__name__}.{name}"
