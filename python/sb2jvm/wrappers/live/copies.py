"""Copies of wrappers. A copy shares nothing that can change with its original, and reaches no real environment."""

import io
import marshal
import pickle
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from types import CodeType
from typing import Any, Protocol

import numpy as np

from sb2jvm.numpy_tracer.paths import needs_proof
from sb2jvm.numpy_tracer.traced_array import TracedArray, as_array
from sb2jvm.numpy_tracer.unknown import Disguised, Unknown
from sb2jvm.wrappers.live.isolation import Isolating, Isolation
from sb2jvm.wrappers.live.live_spaces import descends_from
from sb2jvm.wrappers.live.sharing import examine, is_environment, packages_of
from sb2jvm.wrappers.live.understood import IMMUTABLE
from sb2jvm.wrappers.live.values import mapped

_SPACES = ("observation_space", "action_space", "single_observation_space", "single_action_space")
_UNNEEDED = ("_saved_kwargs", "_cached_spec", "class_attributes", "old_obs")
# Wrappers look under these keys for the observation that ends an episode, on which nobody acts.
_FINAL_KEYS = ("terminal_observation", "final_observation", "final_obs")
TERMINATED, TRUNCATED = 1, 2
_LARGEST_PLAIN_ARRAY = 100_000
_MOST_PLAIN_PARTS = 100


class Convention(Enum):
    """How an environment is called."""

    GYMNASIUM = "gymnasium"
    OLD_GYM = "gym before 0.26"
    VECTOR = "gymnasium's vector"
    SB3 = "VecEnv"

    @property
    def batched(self) -> bool:
        return self in (Convention.VECTOR, Convention.SB3)

    @property
    def is_modern(self) -> bool:
        """Whether `reset` also gives an `info`, and `step` tells termination from truncation."""
        return self in (Convention.GYMNASIUM, Convention.VECTOR)

    @property
    def inner(self) -> str:
        """The wrapper's attribute that holds the environment within."""
        return "venv" if self is Convention.SB3 else "env"


class Player(Protocol):
    """One environment, whatever its convention."""

    def reset(self) -> Any:
        """The first observation."""

    def step(self, action: Any) -> tuple[Any, Any, int]:
        """The next observation, the reward, and 0 if the episode goes on, or else TERMINATED or TRUNCATED."""


class _Info(dict[str, Any]):
    """An `info` that may be filled. What it holds besides is unknown, since Java has none.

    To code that copies it or loops over it, it shows an unknown value under each of the `likely_keys`.
    """

    def __init__(self, likely_keys: Callable[[], Collection[str]]) -> None:
        self._likely_keys = likely_keys

    def __missing__(self, key: str) -> Unknown:
        return Unknown(f"reads info[{key!r}], which Java does not pass").as_read()

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or (key not in _FINAL_KEYS and bool(self[key]))

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*super().keys(), *self._likely_keys()} - set(_FINAL_KEYS), key=str))

    def keys(self) -> Any:
        return list(iter(self))

    def items(self) -> Any:
        return [(key, self[key]) for key in self]

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: str, default: Any = None) -> Any:
        return self.get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        return super().setdefault(key, self.get(key, default))

    def __bool__(self) -> bool:
        return bool(Unknown("reads info, which Java does not pass").derived())

    def copy(self) -> "_Info":
        copy = _Info(self._likely_keys)
        copy.update(super().items())
        return copy


class EnvStub(Disguised):
    """Takes the place of an environment. It shows the spaces, and its other attributes are unknown.

    Where real episodes judge the export, the `plain` attributes are taken as constants.
    """

    def __init__(self, attributes: Mapping[str, Any], plain: Mapping[str, Any]) -> None:
        vars(self).update(attributes, _plain=plain)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_plain":
            raise AttributeError(name)
        if name in self._plain and not needs_proof():
            return self._plain[name]
        way_on = "If it never does, read it once in the wrapper's `__init__`."
        if name in self._plain:
            way_on += " Or pass play=env, and real episodes will judge the export."
        reason = f"uses `{name}` of the environment, which can change while it runs"
        return Unknown(reason, way_on, may_act=True).as_read()

    def __setattr__(self, name: str, value: Any) -> None:
        """What a wrapper tells its environment is no part of the action."""

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)


class _Link:
    """Gives a player the methods of a convention."""

    def __init__(self, player: Player, convention: Convention, likely_keys: Callable[[], Collection[str]]) -> None:
        self._new_info = partial(_Info, likely_keys)
        self._player = player
        self._convention = convention

    def reset(self, **options: Any) -> Any:
        observation = _outgoing(self._player.reset(), self._convention)
        return (observation, self._new_info()) if self._convention.is_modern else observation

    def step(self, action: Any) -> Any:
        convention = self._convention
        observation, reward, over = self._player.step(_incoming(action, convention))
        ends = (over == TERMINATED, over == TRUNCATED) if convention.is_modern else (bool(over),)
        info = [self._new_info()] if convention is Convention.SB3 else self._new_info()
        return *_outgoing((observation, reward, *ends), convention), info

    def step_async(self, action: Any) -> None:
        self._action = action

    def step_wait(self) -> Any:
        return self.step(self._action)


def _outgoing(value: Any, convention: Convention) -> Any:
    """One environment's value, as a batch of one where the convention has batches."""
    return mapped(lambda part: _flagged(as_array(part), True)[None], value) if convention.batched else value


def _incoming(value: Any, convention: Convention) -> Any:
    return mapped(lambda part: _flagged(as_array(part)[0], False), value) if convention.batched else value


def _flagged(array: Any, batched: bool) -> Any:
    return array.with_traits(batched=batched) if isinstance(array, TracedArray) else array


class WrapperRunner:
    """A wrapper's copy around one player, as a player itself."""

    def __init__(
        self, wrapper: Any, convention: Convention, inner: Player, likely_keys: Callable[[], Collection[str]] = tuple
    ) -> None:
        self._wrapper = wrapper
        self._convention = convention
        link, stub = _Link(inner, convention, likely_keys), vars(wrapper)[convention.inner]
        vars(stub).update(reset=link.reset, step=link.step, step_async=link.step_async, step_wait=link.step_wait)

    def reset(self) -> Any:
        result = self._wrapper.reset()
        return _incoming(result[0] if self._convention.is_modern else result, self._convention)

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        observation = self._wrapper.step(_outgoing(action, self._convention))[0]
        return _incoming(observation, self._convention), 0.0, False


def sealed(env: Any) -> EnvStub:
    """An environment that shows only its spaces."""
    plain = _plain_attributes(env.unwrapped)
    innermost = EnvStub(spaces_of(env.unwrapped), plain)
    return EnvStub({**spaces_of(env), "unwrapped": innermost, "num_envs": 1}, plain | _plain_attributes(env))


def _plain_attributes(env: Any) -> dict[str, Any]:
    """The plain data that an environment, or its class, holds."""
    plain: dict[str, Any] = {}
    for owner in (*reversed(type(env).__mro__), env):
        for name, value in getattr(owner, "__dict__", {}).items():
            if not name.startswith("__") and _is_plain(value, depth=3):
                plain[name] = value
    return plain


def _is_plain(value: Any, depth: int) -> bool:
    if type(value) in (dict, list, tuple):
        parts = value.values() if isinstance(value, dict) else value
        return depth > 0 and len(parts) <= _MOST_PLAIN_PARTS and all(_is_plain(part, depth - 1) for part in parts)
    if type(value) is np.ndarray:
        return value.dtype != object and value.size <= _LARGEST_PLAIN_ARRAY
    return isinstance(value, IMMUTABLE)


def spaces_of(env: Any) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Gymnasium 0.29 warns when a wrapper forwards an attribute.
        names = _SPACES if descends_from(getattr(env, "unwrapped", env), "VectorEnv") else _SPACES[:2]
        return {name: getattr(env, name) for name in names if hasattr(env, name)}


@dataclass(eq=False)
class Frozen:
    """A value as it was at one moment. Functions are kept with their closures, and environments are sealed."""

    pickled: bytes
    classes: list[type]

    @classmethod
    def of(cls, value: Any, owner: Any) -> "Frozen":
        """Wherever the value refers to `owner`, a thawed one refers to the new owner."""
        import cloudpickle  # Gymnasium depends on it, and sb2jvm does not.

        classes: list[type] = []

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: Any) -> Any:
                if part is owner:
                    return "owner"
                if isinstance(part, CodeType):  # cloudpickle would drop the file's name, which refusals give.
                    return marshal.dumps(part)
                if not isinstance(part, type):
                    return None
                # Unpickling a class of the user's script would replace its methods.
                if part not in classes:
                    classes.append(part)
                return classes.index(part)

            def reducer_override(self, part: Any) -> Any:
                if is_environment(part) and not _is_spare_normalizer(part, owner):
                    attributes = vars(sealed(part))
                    return EnvStub, (attributes, attributes["_plain"])
                if isinstance(part, _Uncopyable):
                    return Unknown, (f"uses `{part.name}`, which cannot be copied",)
                return super().reducer_override(part)

        file = io.BytesIO()
        pickler = Pickler(file)
        pickler.dump(value)
        return cls(file.getvalue(), classes)

    def thawed(self, owner: Any) -> Any:
        classes = self.classes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: Any) -> Any:
                if isinstance(key, bytes):
                    return marshal.loads(key)
                return owner if key == "owner" else classes[key]

        return Unpickler(io.BytesIO(self.pickled)).load()


def _is_spare_normalizer(env: Any, wrapper: Any) -> bool:
    """Whether this is a VecNormalize that the wrapper only holds for its statistics. It pickles without its members."""
    return descends_from(env, "VecNormalize") and env is not vars(wrapper).get("venv")


def freezable(value: Any, owner: Any) -> Frozen | None:
    """None for a value that cannot be copied, such as an open file."""
    try:
        return Frozen.of(value, owner)
    except Exception:
        return None


@dataclass
class _Uncopyable:
    name: str


def copier(wrapper: Any, outermost: Any = None) -> "Copier":
    """Takes the wrapper as it is now. If it holds the user's code, pass the `outermost` environment too."""
    attributes = {name: value for name, value in vars(wrapper).items() if name not in _UNNEEDED}
    findings = None if outermost is None else examine(wrapper, outermost)
    outer_values = findings.outer_values if findings else {}
    frozen = freezable((attributes, outer_values), wrapper)
    if frozen is None:
        for values in (attributes, outer_values):
            for name, value in values.items():
                if freezable(value, wrapper) is None:
                    values[name] = _Uncopyable(name)
        frozen = Frozen.of((attributes, outer_values), wrapper)
    if findings is None:
        return Copier(type(wrapper), frozen, None, {})
    return Copier(type(wrapper), frozen, packages_of(wrapper), findings.changers)


@dataclass(eq=False)
class Copier:
    """Makes copies of a wrapper. It can be sent to another process."""

    kind: type
    state: Frozen
    packages: set[str] | None
    """The packages that hold the wrapper's own code; None if it has none."""
    changers: dict[str, str]
    """The labels of the variables that others can change, each with the name of the code that can."""

    def __call__(self) -> Any:
        """A copy that runs on real arrays."""
        return self._thawed()[0] if self.packages is None else self.isolated({}, {})[0]

    def isolated(self, stand_ins: Mapping[int, Any], unknowns: Mapping[str, Unknown]) -> tuple[Any, Isolation]:
        def replaced(value: Any) -> EnvStub | None:
            is_copy = value is thawed or (descends_from(value, "VecNormalize") and value.venv is None)
            return sealed(value) if is_environment(value) and not is_copy else None

        thawed, outer_values = self._thawed()
        isolation = Isolation(Isolating(self.packages or (), {**outer_values, **unknowns}, stand_ins, replaced))
        return isolation.copy(thawed), isolation

    def _thawed(self) -> tuple[Any, dict[str, Any]]:
        copy: Any = object.__new__(self.kind)
        attributes, outer_values = self.state.thawed(copy)
        vars(copy).update(attributes)
        if descends_from(copy, "VecEnvWrapper"):
            vars(copy).update(class_attributes={}, num_envs=1)
        if descends_from(copy, "VecNormalize"):
            vars(copy).update(training=False, returns=np.zeros(1))
        elif descends_from(copy, "NormalizeObservation"):
            copy.obs_rms.update = _ignore  # Gymnasium 0.29 has no switch for this.
        return copy, outer_values


def _ignore(observations: Any) -> None:
    """Takes the place of the method that moves a normaliser's statistics."""
