"""Copies of wrappers. A copy shares nothing that can change with its original, and reaches no real environment."""

import io
import pickle
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, NoReturn, Protocol

import numpy as np

from sb2jvm.numpy_tracer.terms import Unrecordable
from sb2jvm.numpy_tracer.traced_array import TracedArray, as_array
from sb2jvm.wrappers.live.live_spaces import descends_from
from sb2jvm.wrappers.live.values import mapped

_SPACES = ("observation_space", "action_space", "single_observation_space", "single_action_space")
_UNNEEDED = ("_saved_kwargs", "_cached_spec", "class_attributes", "old_obs")
# Wrappers look under these keys for the observation that ends an episode, on which nobody acts.
_FINAL_KEYS = ("terminal_observation", "final_observation", "final_obs")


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

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        """The next observation, the reward, and whether the episode is over."""


class _Info(dict[str, Any]):
    """An `info` that may be filled, but not asked: Java has none."""

    def __missing__(self, key: str) -> NoReturn:
        raise Unrecordable(f"reads info[{key!r}], which Java does not pass")

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or (key not in _FINAL_KEYS and self[key])

    def get(self, key: str, default: Any = None) -> Any:
        return default if key in _FINAL_KEYS and key not in self else self[key]

    def copy(self) -> "_Info":
        return _Info(self)


class EnvStub:
    """Takes the place of something that a copy must not use. It has only the attributes that it was given."""

    def __init__(self, label: str, attributes: Mapping[str, Any]) -> None:
        vars(self).update(attributes, _label=label)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Unrecordable(f"uses `{name}` of {self._label}")

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def connect(self, player: Player, convention: Convention) -> None:
        """Let a wrapper step and reset this environment, which the player then plays."""
        link = _Link(player, convention)
        vars(self).update(reset=link.reset, step=link.step, step_async=link.step_async, step_wait=link.step_wait)


class _Link:
    """Gives a player the methods of a convention."""

    def __init__(self, player: Player, convention: Convention) -> None:
        self._player = player
        self._convention = convention

    def reset(self, **options: Any) -> Any:
        observation = _outgoing(self._player.reset(), self._convention)
        return (observation, _Info()) if self._convention.is_modern else observation

    def step(self, action: Any) -> Any:
        convention = self._convention
        observation, reward, over = self._player.step(_incoming(action, convention))
        ends = (over, False) if convention.is_modern else (over,)
        info = [_Info()] if convention is Convention.SB3 else _Info()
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

    def __init__(self, wrapper: Any, convention: Convention, inner: Player) -> None:
        self._wrapper = wrapper
        self._convention = convention
        vars(wrapper)[convention.inner].connect(inner, convention)

    def reset(self) -> Any:
        result = self._wrapper.reset()
        return _incoming(result[0] if self._convention.is_modern else result, self._convention)

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        observation = self._wrapper.step(_outgoing(action, self._convention))[0]
        return _incoming(observation, self._convention), 0.0, False


def is_environment(value: Any) -> bool:
    return not isinstance(value, type) and descends_from(value, "Env", "VectorEnv", "VecEnv")


def sealed(env: Any) -> EnvStub:
    """An environment that shows only its spaces."""
    label = "the environment, which can change while it runs"
    innermost = EnvStub(label, spaces_of(env.unwrapped))
    return EnvStub(label, {**spaces_of(env), "unwrapped": innermost, "num_envs": 1})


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
                if isinstance(part, TracedArray) or (isinstance(part, EnvStub) and "step" in vars(part)):
                    return "changing"
                if not isinstance(part, type):
                    return None
                # Unpickling a class of the user's script would replace its methods.
                if part not in classes:
                    classes.append(part)
                return classes.index(part)

            def reducer_override(self, part: Any) -> Any:
                if is_environment(part):
                    attributes = vars(sealed(part))
                    return EnvStub, (attributes["_label"], attributes)
                return super().reducer_override(part)

        file = io.BytesIO()
        pickler = Pickler(file)
        pickler.dump(value)
        return cls(file.getvalue(), classes)

    def thawed(self, owner: Any) -> Any:
        classes = self.classes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: Any) -> Any:
                return owner if key == "owner" else classes[key]

        return Unpickler(io.BytesIO(self.pickled)).load()


def freezable(value: Any, owner: Any) -> Frozen | None:
    """None for a value that cannot be copied, such as an open file."""
    try:
        return Frozen.of(value, owner)
    except Exception:
        return None


def copier(wrapper: Any, outermost: Any = None) -> Callable[[], Any]:
    """A function that makes copies of the wrapper as it is now. It can be sent to another process."""
    state = {name: value for name, value in vars(wrapper).items() if name not in _UNNEEDED}
    frozen = freezable(state, wrapper)
    if frozen is None:
        for name, value in state.items():
            if freezable(value, wrapper) is None:
                state[name] = EnvStub(f"its attribute {name}, which cannot be copied", {})
        frozen = Frozen.of(state, wrapper)
    return _Copier(type(wrapper), frozen)


@dataclass(eq=False)
class _Copier:
    kind: type
    state: Frozen

    def __call__(self) -> Any:
        copy: Any = object.__new__(self.kind)
        vars(copy).update(self.state.thawed(copy))
        if descends_from(copy, "VecEnvWrapper"):
            vars(copy).update(class_attributes={}, num_envs=1)
        if descends_from(copy, "VecNormalize"):
            vars(copy).update(training=False, returns=np.zeros(1))
        elif descends_from(copy, "NormalizeObservation"):
            copy.obs_rms.update = _ignore  # Gymnasium 0.29 has no switch for this.
        return copy


def _ignore(observations: Any) -> None:
    """Takes the place of the method that moves a normaliser's statistics."""
