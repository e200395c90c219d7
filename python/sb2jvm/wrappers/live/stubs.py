"""Defines the stubs that a wrapper's copy gets in place of its environment, and of that environment's `info`."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.branches import USER_CODE_MARKER_GLOBAL, Untraceable, is_tracing, is_tracing_without_play
from sb2jvm.numpy_tracer.unknown import TypeHidingStub, UnknownValue, mark_strings_as_logged
from sb2jvm.wrappers.live.known_code import IMMUTABLE_TYPES
from sb2jvm.wrappers.live.live_spaces import GymEnv, descends_from

_SPACE_ATTRIBUTES = ("observation_space", "action_space", "single_observation_space", "single_action_space")
# These keys of `info` hold an episode's last observation, on which no policy acts.
_FINAL_OBSERVATION_KEYS = ("terminal_observation", "final_observation", "final_obs")
_MAX_PLAIN_DATA_ARRAY_SIZE = 100_000
_MAX_PLAIN_DATA_CONTAINER_SIZE = 100


class InfoStub(dict[str, Any]):
    """Replaces the `info` of a step, or the `options` of a reset. Java passes neither, so each entry is `UnknownValue`.

    A wrapper may add entries. Code that copies the stub or loops over it sees an entry for each of the `likely_keys`.
    """

    def __init__(self, likely_keys: Callable[[], Collection[str]], name: str = "info") -> None:
        self._likely_keys = likely_keys
        self._name = name

    def _unknown_entry(self, key: object) -> UnknownValue:
        return UnknownValue(f"reads {self._name}[{key!r}], which Java does not pass").derived_unknown()

    def __missing__(self, key: str) -> UnknownValue:
        return self._unknown_entry(key).derived_unknown_that_may_be_none()

    def __setitem__(self, key: str, value: object) -> None:
        mark_strings_as_logged(key, value)
        super().__setitem__(key, value)

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or (key not in _FINAL_OBSERVATION_KEYS and bool(self._unknown_entry(key)))

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*super().keys(), *self._likely_keys()} - set(_FINAL_OBSERVATION_KEYS), key=str))

    def keys(self) -> Any:
        return list(iter(self))

    def values(self) -> Any:
        return [*(self[key] for key in self), self["any other key"]]

    def items(self) -> Any:
        return [(key, self[key]) for key in self]

    def get(self, key: str, default: object = None) -> Any:
        return super().get(key, self._unknown_entry(key)) if key in self else default

    def pop(self, key: str, default: object = None) -> Any:
        return self.get(key, default)

    def setdefault(self, key: str, default: object = None) -> Any:
        return super().setdefault(key, self.get(key, default))

    def __bool__(self) -> bool:
        return bool(UnknownValue(f"reads {self._name}, which Java does not pass").derived_unknown())

    def copy(self) -> "InfoStub":
        copy = InfoStub(self._likely_keys, self._name)
        copy.update(super().items())
        return copy

    def __or__(self, other: Any) -> Any:
        merged = self.copy()
        merged.update(other)
        return merged

    def __ror__(self, other: Any) -> Any:
        return self | {key: self.get(key, value) for key, value in other.items()}


class EnvStub(TypeHidingStub):
    """Replaces the environment inside a wrapper's copy. It has the real spaces, and all else is an `UnknownValue`.

    If real episodes judge the export, the `plain` data attributes keep their real values as constants.
    """

    def __init__(self, attributes: Mapping[str, Any], plain: Mapping[str, Any]) -> None:
        vars(self).update(attributes, _plain=plain)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_plain":
            raise AttributeError(name)
        if name in self._plain and not is_tracing_without_play():
            return self._plain[name]
        if name == "np_random":
            return UnknownValue(
                "draws random numbers with `np_random`", may_act=True
            ).derived_unknown_that_may_be_none()
        remedy = "If it never does, read it once in the wrapper's `__init__`."
        if name in self._plain:
            remedy += " Or pass play=env, and real episodes will judge the export."
        reason = f"uses `{name}` of the environment, which can change while it runs"
        return UnknownValue(reason, remedy, may_act=True).derived_unknown_that_may_be_none()

    def __setattr__(self, name: str, value: object) -> None:
        """Ignores the assignment, since what a wrapper sets on its environment is no part of the action."""

    def __repr__(self) -> str:
        # Creating the refusal makes tracing fail at its end, unless the name was only wanted for an error message.
        if is_tracing():
            Untraceable("uses its environment's name", "Do that in the wrapper's `__init__`.")
        return "<environment>"

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        if is_tracing() and USER_CODE_MARKER_GLOBAL in sys._getframe(1).f_globals:
            repr(self)
        return type(self)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)


def stub_of(env: GymEnv) -> EnvStub:
    """Returns a stub of an environment, which shows the spaces and hides the changing state."""
    plain = _plain_data_attributes(env.unwrapped)
    innermost = EnvStub(spaces_of(env.unwrapped), plain)
    return EnvStub({**spaces_of(env), "unwrapped": innermost, "num_envs": 1}, plain | _plain_data_attributes(env))


def _plain_data_attributes(env: GymEnv) -> dict[str, Any]:
    """Returns the numbers, strings, small arrays and containers that an environment or its class holds."""
    plain: dict[str, Any] = {}
    for owner in (*reversed(type(env).__mro__), env):
        for name, value in getattr(owner, "__dict__", {}).items():
            if not name.startswith("__") and _is_plain_data(value, depth=3):
                plain[name] = value
    return plain


def _is_plain_data(value: Any, depth: int) -> bool:
    if type(value) in (dict, list, tuple):
        parts = value.values() if isinstance(value, dict) else value
        return (
            depth > 0
            and len(parts) <= _MAX_PLAIN_DATA_CONTAINER_SIZE
            and all(_is_plain_data(part, depth - 1) for part in parts)
        )
    if type(value) is np.ndarray:
        return value.dtype != object and value.size <= _MAX_PLAIN_DATA_ARRAY_SIZE
    return isinstance(value, IMMUTABLE_TYPES)


def spaces_of(env: GymEnv) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Gymnasium 0.29 warns when a wrapper forwards an attribute to its environment.
        names = (
            _SPACE_ATTRIBUTES if descends_from(getattr(env, "unwrapped", env), "VectorEnv") else _SPACE_ATTRIBUTES[:2]
        )
        return {name: getattr(env, name) for name in names if hasattr(env, name)}
