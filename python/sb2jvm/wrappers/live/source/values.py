"""What the reader of a wrapper's source knows of the values that the source handles."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.wrappers.live.live_spaces import kind_of

Form: TypeAlias = "int | Mapping[Hashable, Form] | None"
"""The layout of a watched value: an array's number of axes, the forms of a container's parts, or None if unknown."""
ANY_ARRAY = -1
"""The form of an array whose number of axes is unknown."""

NOT_LIVE: Any = object()
_MOST_ITEMS = 64
_CONTAINERS: tuple[Any, ...] = (dict, list, tuple, set, frozenset, deque)


def form_of(space: Any, batched: bool) -> Form:
    if kind_of(space) in ("Dict", "Tuple"):
        parts = space.spaces.items() if kind_of(space) == "Dict" else enumerate(space.spaces)
        return {key: form_of(part, batched) for key, part in parts}
    if kind_of(space) == "Box" and not space.shape:
        return ANY_ARRAY
    if kind_of(space) in ("Box", "Discrete", "MultiDiscrete", "MultiBinary"):
        return len(space.shape) + batched
    is_text = kind_of(space) == "Text" or type(space).__name__ == "MissionSpace"
    return int(batched) if is_text else None


@dataclass(eq=False)
class Value:
    """One thing that an expression may stand for.

    A watched value has a `source`. A live value is an object that exists now. Any other is made when the code runs.
    """

    live: Any = NOT_LIVE
    source: Value | None = None
    """The observation, the action, or a copy of either, whose memory this value may share."""
    form: Form = None
    receiver: Value | None = None
    """The object that a method is bound to."""
    kind: type | None = None
    """The class of an object that the code makes."""
    parts: list[set[Value]] | None = None
    """The first entries of a tuple. They are all of them, unless it also has `items`."""
    items: set[Value] = field(default_factory=set)
    attributes: dict[str, set[Value]] = field(default_factory=dict)
    """What the code stores under each name: in an object's attribute, or under a text in a dictionary."""
    definition: tuple[Any, Any] | None = None
    """For a function that the code defines, its syntax and the frame around it."""

    @property
    def is_live(self) -> bool:
        return self.live is not NOT_LIVE

    @property
    def is_container(self) -> bool:
        is_made = self.kind in (list, dict) or self.parts is not None
        return is_made or type(self.live) in _CONTAINERS or isinstance(self.form, Mapping)

    @property
    def can_hold(self) -> bool:
        """Whether it can keep an object. An array that is assigned to takes only the numbers."""
        return self is not PLAIN and type(self.live) not in (np.ndarray, int, float, str, type(None))

    @property
    def can_change(self) -> bool:
        """Whether this is watched, and is more than a single number."""
        return self.source is not None and self.form != 0


Values: TypeAlias = set[Value]

PLAIN = Value()
"""A number, a text or a new array. It shares no memory with a watched value, and holds none."""


class Heap:
    """Makes each value once, so that what is stored in it is found again by any route. Nothing is ever removed."""

    def __init__(self) -> None:
        self.size = 0
        """This grows with everything that is stored. The reading is complete once it stays the same."""
        self._values: dict[Hashable, Value] = {}

    def value(self, key: Hashable, **fields: Any) -> Value:
        if key not in self._values:
            self._values[key] = Value(**fields)
        return self._values[key]

    def live(self, live: Any, receiver: Value | None = None) -> Value:
        return self.value((id(live), receiver), live=live, receiver=receiver)

    def part_of(self, whole: Value, form: Form) -> Value:
        """A value that shares the memory of a watched one."""
        key = id(form) if isinstance(form, Mapping) else form
        return self.value((whole.source, key, "part"), source=whole.source, form=form)

    def grow(self, held: Values, more: Iterable[Value]) -> None:
        before = len(held)
        held.update(more)
        self.size += len(held) - before

    def elements(self, values: Iterable[Value], key: Any = None) -> Values:
        """All that indexing these values with single keys may give, or with this `key` if it is a known text."""
        found: Values = set()
        for value in values:
            found.update(value.items, *(value.parts or ()))
            if value.kind is dict:
                is_any = not (isinstance(key, str) and key)
                found.update(*(held for name, held in value.attributes.items() if is_any or name == key))
            elif isinstance(value.form, Mapping):
                found.update(self.part_of(value, form) for form in value.form.values())
            elif value.form is not None and value.form > 1:
                found.add(self.part_of(value, value.form - 1))
            elif value.source:
                found.add(PLAIN if value.form in (0, 1) else self.part_of(value, value.form))
            elif value.kind is None and value.parts is None and type(value.live) not in _CONTAINERS:
                found.add(self._unknown_part(value))
            items = list(islice(_live_items(value.live), _MOST_ITEMS + 1))
            found.update(map(self.live, items[:_MOST_ITEMS]), [PLAIN] * (len(items) > _MOST_ITEMS))
        return found or {self.live(None)}

    def _unknown_part(self, whole: Value) -> Value:
        """One value stands for all that an unknown container holds, at any depth."""
        if not whole.can_hold or whole in whole.items:
            return whole
        part = self.value((whole, "unknown part"))
        self.grow(part.items, [part])
        self.grow(whole.items, [part])
        return part

    def looped(self, values: Iterable[Value]) -> Values:
        """All that a loop over these values may give. A dictionary gives its keys."""
        found: Values = set()
        for value in values:
            has_keys = isinstance(value.form, Mapping) and 0 not in value.form
            is_dict = has_keys or value.kind is dict or issubclass(type(value.live), dict)
            found |= {PLAIN} if is_dict else self.elements([value])
        return found

    def watched_within(self, values: Iterable[Value]) -> Values:
        """The watched values that code could change if it were given these."""
        met, pending = set(), list(values)
        while pending:
            value = pending.pop()
            if value not in met:
                met.add(value)
                pending += value.items.union(*(value.parts or ()), *value.attributes.values())
                pending += [value.receiver] if value.receiver else []
        return {value for value in met if value.can_change}


def _live_items(live: Any) -> Iterator[Any]:
    """The objects in one of Python's own containers. Looping over any other object would run its code."""
    for kind in _CONTAINERS:
        if issubclass(type(live), kind):
            return iter(dict.values(live)) if kind is dict else iter(kind.__iter__(live))
    return iter(())
