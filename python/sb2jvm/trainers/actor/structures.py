"""This module builds and flattens the dicts and tuples in which an actor takes observations and returns actions."""

from collections.abc import Mapping
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces


def nest_like_space(
    space: spaces.Space, tensors: Mapping[tuple[str, ...], object], path: tuple[str, ...] = ()
) -> object:
    """Arranges tensors in dicts and tuples like the space, leaving out the fields that have no tensor."""
    if isinstance(space, spaces.Dict):
        parts = {key: nest_like_space(part, tensors, (*path, key)) for key, part in space.spaces.items()}
        return {key: part for key, part in parts.items() if part is not None}
    if isinstance(space, spaces.Tuple):
        items = [nest_like_space(part, tensors, (*path, str(index))) for index, part in enumerate(space.spaces)]
        return tuple(item for item in items if item is not None)
    return tensors.get(path)


def flatten_in_space_order(space: spaces.Space, result: object) -> list[Any]:
    """Returns the tensors or numbers of an actor's result as a flat list, in the order of the action space."""
    return flatten_sequences(_dicts_to_ordered_lists(space, result))


def _dicts_to_ordered_lists(space: spaces.Space, result: object) -> object:
    """Replaces each dict in an actor's result with a list, in the order of the action space's keys."""
    if isinstance(result, Mapping):
        if not isinstance(space, spaces.Dict) or set(result.keys()) != space.spaces.keys():
            raise Refusal(
                f"The actor returns a dict with the keys {', '.join(map(str, result.keys()))}, which are not those of "
                f"the action space {space}. Pass a function that returns the tensor that decides the action."
            )
        return [_dicts_to_ordered_lists(part, result[key]) for key, part in space.spaces.items()]
    if isinstance(space, spaces.Tuple) and isinstance(result, tuple | list) and len(result) == len(space.spaces):
        return [_dicts_to_ordered_lists(part, each) for part, each in zip(space.spaces, result, strict=True)]
    return result


def flatten_sequences(value: object) -> list[object]:
    if not isinstance(value, tuple | list):
        return [value]
    found = []
    for part in value:
        found += flatten_sequences(part)
    return found
