"""Models the values that a wrapper's source code handles, as far as reading the source can tell."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.wrappers.live.live_spaces import GymSpace, gym_space_class_name

Layout: TypeAlias = "int | Mapping[Hashable, Layout] | None"
"""This type gives the layout of an observation or action: a number of axes, a layout for each key, or None if unknown.
"""
UNKNOWN_RANK_LAYOUT = -1
"""This layout stands for an array whose number of axes is unknown."""

NO_REAL_OBJECT: Any = object()
_MAX_CONTAINER_ITEMS_READ = 64
_CONTAINERS: tuple[Any, ...] = (dict, list, tuple, set, frozenset, deque)


def layout_of(space: GymSpace, batched: bool) -> Layout:
    if gym_space_class_name(space) in ("Dict", "Tuple"):
        parts = space.spaces.items() if gym_space_class_name(space) == "Dict" else enumerate(space.spaces)
        return {key: layout_of(part, batched) for key, part in parts}
    if gym_space_class_name(space) == "Box" and not space.shape:
        return UNKNOWN_RANK_LAYOUT
    if gym_space_class_name(space) in ("Box", "Discrete", "MultiDiscrete", "MultiBinary"):
        return len(space.shape) + batched
    is_text = gym_space_class_name(space) == "Text" or type(space).__name__ == "MissionSpace"
    return int(batched) if is_text else None


@dataclass(eq=False)
class AbstractValue:
    """Describes one thing that an expression may evaluate to.

    A value with a `source` may share memory with the observation or the action. A `live` value is an object that exists
    now. Any other value is created when the wrapper runs.
    """

    live: Any = NO_REAL_OBJECT
    source: AbstractValue | None = None
    """This is the observation, the action, or a copy of either, whose memory this value may share."""
    layout: Layout = None
    receiver: AbstractValue | None = None
    """For a bound method, this is the object that the method is bound to."""
    kind: type | None = None
    """For an object that the wrapper's code creates, this is the object's class."""
    parts: list[set[AbstractValue]] | None = None
    """For a tuple, these are the values of its first entries. Any further entries are in `items`."""
    items: set[AbstractValue] = field(default_factory=set)
    attributes: dict[str, set[AbstractValue]] = field(default_factory=dict)
    """This holds what the code stores under each name, as an object's attribute or a dictionary's string key."""
    definition: tuple[Any, Any] | None = None
    """For a lambda or a nested function, this holds its syntax tree and the call in which it was defined."""

    @property
    def is_real_object(self) -> bool:
        return self.live is not NO_REAL_OBJECT

    @property
    def is_container(self) -> bool:
        is_made = self.kind in (list, dict) or self.parts is not None
        return is_made or type(self.live) in _CONTAINERS or isinstance(self.layout, Mapping)

    @property
    def can_hold_references(self) -> bool:
        """Returns whether this value can keep a reference to an object.

        An array cannot: assignment copies the numbers.
        """
        return self is not UNTRACKED_VALUE and type(self.live) not in (np.ndarray, int, float, str, type(None))

    @property
    def is_mutable_tracked_value(self) -> bool:
        """Returns whether a write to this value could change the observation or the action.

        A single number is immutable.
        """
        return self.source is not None and self.layout != 0


PossibleValues: TypeAlias = set[AbstractValue]

UNTRACKED_VALUE = AbstractValue()
"""This value stands for a number, a string or a new array, which shares no memory with an observation or action."""


class AbstractHeap:
    """Keeps one `AbstractValue` for each object, so that a value stored through one name is found through any other."""

    def __init__(self) -> None:
        self.size = 0
        """This count grows whenever a value is stored. The source is read again until the count stays the same."""
        self._values_by_key: dict[Hashable, AbstractValue] = {}

    def value(self, key: Hashable, **fields: Any) -> AbstractValue:
        if key not in self._values_by_key:
            self._values_by_key[key] = AbstractValue(**fields)
        return self._values_by_key[key]

    def value_for_real_object(self, live: object, receiver: AbstractValue | None = None) -> AbstractValue:
        return self.value((id(live), receiver), live=live, receiver=receiver)

    def view_of(self, whole: AbstractValue, layout: Layout) -> AbstractValue:
        """Returns a value that shares its memory with the observation or action `whole`, as a slice does."""
        key = id(layout) if isinstance(layout, Mapping) else layout
        return self.value((whole.source, key, "part"), source=whole.source, layout=layout)

    def add_values(self, held: PossibleValues, more: Iterable[AbstractValue]) -> None:
        before = len(held)
        held.update(more)
        self.size += len(held) - before

    def elements(self, values: Iterable[AbstractValue], key: object = None) -> PossibleValues:
        """Returns all that indexing these containers may give. A string `key` narrows that down for dictionaries."""
        found: PossibleValues = set()
        for value in values:
            found.update(value.items, *(value.parts or ()))
            if value.kind is dict:
                is_any = not (isinstance(key, str) and key)
                found.update(*(held for name, held in value.attributes.items() if is_any or name == key))
            elif isinstance(value.layout, Mapping):
                found.update(self.view_of(value, layout) for layout in value.layout.values())
            elif value.layout is not None and value.layout > 1:
                found.add(self.view_of(value, value.layout - 1))
            elif value.source:
                found.add(UNTRACKED_VALUE if value.layout in (0, 1) else self.view_of(value, value.layout))
            elif value.kind is None and value.parts is None and not _has_known_elements(value.live):
                found.add(self._placeholder_for_unknown_contents(value))
            items = list(islice(_container_items(value.live), _MAX_CONTAINER_ITEMS_READ + 1))
            found.update(
                map(self.value_for_real_object, items[:_MAX_CONTAINER_ITEMS_READ]),
                [UNTRACKED_VALUE] * (len(items) > _MAX_CONTAINER_ITEMS_READ),
            )
        return found or {self.value_for_real_object(None)}

    def _placeholder_for_unknown_contents(self, whole: AbstractValue) -> AbstractValue:
        """Returns the one value that stands for everything inside a container of unknown type, at any depth."""
        if not whole.can_hold_references or whole in whole.items:
            return whole
        part = self.value((whole, "unknown part"))
        self.add_values(part.items, [part])
        self.add_values(whole.items, [part])
        return part

    def loop_elements(self, values: Iterable[AbstractValue]) -> PossibleValues:
        """Returns all that a `for` loop over these values may give. A dictionary gives only its keys."""
        found: PossibleValues = set()
        for value in values:
            has_keys = isinstance(value.layout, Mapping) and 0 not in value.layout
            is_dict = has_keys or value.kind is dict or issubclass(type(value.live), dict)
            found |= {UNTRACKED_VALUE} if is_dict else self.elements([value])
        return found

    def tracked_values_within(self, values: Iterable[AbstractValue]) -> PossibleValues:
        """Returns the observations and actions that a function could change if it were given these values."""
        met, pending = set(), list(values)
        while pending:
            value = pending.pop()
            if value not in met:
                met.add(value)
                pending += value.items.union(*(value.parts or ()), *value.attributes.values())
                pending += [value.receiver] if value.receiver else []
        return {value for value in met if value.is_mutable_tracked_value}


def _has_known_elements(live: object) -> bool:
    """Returns whether a container's elements are known. An empty list may be filled later, with anything."""
    return type(live) in _CONTAINERS and (bool(live) or type(live) is not list)


def _container_items(live: Any) -> Iterator[Any]:
    """Iterates over one of Python's own containers.

    Any other object yields nothing, since looping would run its code.
    """
    for kind in _CONTAINERS:
        if issubclass(type(live), kind):
            return iter(dict.values(live)) if kind is dict else iter(kind.__iter__(live))
    return iter(())
