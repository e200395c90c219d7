"""The dicts and tuples in which an actor takes an observation and gives an action."""

from collections.abc import Mapping
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces


def nested(space: spaces.Space, tensors: Mapping[tuple[str, ...], Any], path: tuple[str, ...] = ()) -> Any:
    """The tensors in the structure of the space, without the fields that have none."""
    if isinstance(space, spaces.Dict):
        parts = {key: nested(part, tensors, (*path, key)) for key, part in space.spaces.items()}
        return {key: part for key, part in parts.items() if part is not None}
    if isinstance(space, spaces.Tuple):
        items = [nested(part, tensors, (*path, str(index))) for index, part in enumerate(space.spaces)]
        return tuple(item for item in items if item is not None)
    return tensors.get(path)


def flat_parts(space: spaces.Space, result: Any) -> list[Any]:
    """The tensors or numbers of a result, in the order of the action space."""
    return leaves(_in_order_of(space, result))


def _in_order_of(space: spaces.Space, result: Any) -> Any:
    """Replace each dict in a result with a list, in the order of the action space's keys."""
    if isinstance(result, Mapping):
        if not isinstance(space, spaces.Dict) or set(result.keys()) != space.spaces.keys():
            raise Refusal(
                f"The actor returns a dict with the keys {', '.join(map(str, result.keys()))}, which are not those of "
                f"the action space {space}. Pass a function that returns the tensor that decides the action."
            )
        return [_in_order_of(part, result[key]) for key, part in space.spaces.items()]
    if isinstance(space, spaces.Tuple) and isinstance(result, tuple | list) and len(result) == len(space.spaces):
        return [_in_order_of(part, each) for part, each in zip(space.spaces, result, strict=True)]
    return result


def leaves(value: Any) -> list[Any]:
    return [leaf for part in value for leaf in leaves(part)] if isinstance(value, tuple | list) else [value]
