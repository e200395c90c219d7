"""Copies of wrappers. A copy shares nothing that can change with its original, and reaches no real environment."""

import io
import marshal
import pickle
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from types import CodeType
from typing import Any, Protocol

import numpy as np

from sb2jvm.numpy_tracer.traced_array import TracedArray, as_array
from sb2jvm.numpy_tracer.unknown import Unknown
from sb2jvm.wrappers.live.isolation import Isolation, IsolationRules
from sb2jvm.wrappers.live.live_spaces import descends_from
from sb2jvm.wrappers.live.sharing import examine, is_environment, packages_of
from sb2jvm.wrappers.live.stubs import EnvStub, InfoStub, sealed
from sb2jvm.wrappers.live.values import mapped

_UNNEEDED = ("_saved_kwargs", "_cached_spec", "class_attributes", "old_obs")
TERMINATED, TRUNCATED = 1, 2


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


class _Link:
    """Gives a player the methods of a convention."""

    def __init__(self, player: Player, convention: Convention, likely_keys: Callable[[], Collection[str]]) -> None:
        self._new_info = partial(InfoStub, likely_keys)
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
        isolation = Isolation(IsolationRules(self.packages or (), {**outer_values, **unknowns}, stand_ins, replaced))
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
