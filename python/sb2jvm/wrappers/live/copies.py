"""Copies wrappers. A copy shares no changeable object with its original, and cannot reach a real environment."""

import inspect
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
from sb2jvm.numpy_tracer.unknown import UnknownValue
from sb2jvm.wrappers.live.isolation import IsolatingCopier, IsolationRules, SetInOrder, is_set_of_strings
from sb2jvm.wrappers.live.live_spaces import GymEnv, descends_from
from sb2jvm.wrappers.live.reachable_code import is_environment, packages_defining_wrapper
from sb2jvm.wrappers.live.shared_variables import find_shared_variables
from sb2jvm.wrappers.live.stubs import EnvStub, InfoStub, stub_of
from sb2jvm.wrappers.live.values import copy_arrays, map_arrays

_ATTRIBUTES_NOT_COPIED = ("_saved_kwargs", "_cached_spec", "class_attributes", "old_obs")
TERMINATED, TRUNCATED = 1, 2


class EnvApi(Enum):
    """Names the library whose signatures of `reset` and `step` an environment follows."""

    GYMNASIUM = "gymnasium"
    OLD_GYM = "gym before 0.26"
    VECTOR = "gymnasium's vector"
    SB3 = "VecEnv"

    @property
    def is_vectorized(self) -> bool:
        return self in (EnvApi.VECTOR, EnvApi.SB3)

    @property
    def has_gymnasium_signatures(self) -> bool:
        """Returns whether `reset` also gives an `info`, and `step` tells termination from truncation."""
        return self in (EnvApi.GYMNASIUM, EnvApi.VECTOR)

    @property
    def inner_env_attribute(self) -> str:
        """Returns the name of the attribute in which a wrapper keeps the environment that it wraps."""
        return "venv" if self is EnvApi.SB3 else "env"


class SingleEnv(Protocol):
    """Gives single environments of every library the same `reset` and `step`."""

    def reset(self) -> Any:
        """Starts an episode, and returns its first observation."""

    def step(self, action: object) -> tuple[Any, Any, int]:
        """Returns the next observation, the reward, and TERMINATED, TRUNCATED or 0 for an episode that goes on."""


class WrapperRunner:
    """Calls a wrapper's copy, which wraps the `inner` environment, with one observation and one action at a time.

    A vector wrapper gets a batch in which every row holds the same value. If the number of a sub-environment is given
    as `member`, the other rows are zeros.
    """

    def __init__(
        self,
        wrapper: Any,
        api: EnvApi,
        inner: SingleEnv,
        likely_keys: Callable[[], Collection[str]] = tuple,
        member: int | None = None,
    ) -> None:
        self._wrapper = wrapper
        self._api = api
        self._inner = inner
        self._new_info = partial(InfoStub, likely_keys)
        self._member = member
        self._actions: list[Any] = []
        stub = vars(vars(wrapper)[api.inner_env_attribute])
        self._batch_size = stub.get("num_envs", 1)
        stub.update(reset=self._reset_inner, step=self._step_inner, step_async=self._actions.append)
        stub.update(step_wait=lambda: self._step_inner(self._actions.pop()))

    def reset(self, **arguments: object) -> Any:
        """Resets the wrapper, with those of the `arguments` that its `reset` accepts."""
        parameters = inspect.signature(self._wrapper.reset).parameters.values() if arguments else ()
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            arguments = {each.name: arguments[each.name] for each in parameters if each.name in arguments}
        result = self._wrapper.reset(**arguments)
        return self._from_batch(result[0] if self._api.has_gymnasium_signatures else result)

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        """Steps the wrapper. The last result is true only if the wrapper certainly reports the episode's end."""
        observation, _, *ends, _ = self._wrapper.step(self._to_batch(action))
        has_ended = any(isinstance(end, bool | np.bool_ | np.ndarray) and np.all(end) for end in ends)
        return self._from_batch(observation), 0.0, has_ended

    def _reset_inner(self, *arguments: object, **options: object) -> Any:
        observation = self._to_batch(self._inner.reset())
        return (observation, self._new_info()) if self._api.has_gymnasium_signatures else observation

    def _step_inner(self, action: object) -> Any:
        observation, reward, over = self._inner.step(self._from_batch(action))
        ends = (over == TERMINATED, over == TRUNCATED) if self._api.has_gymnasium_signatures else (bool(over),)
        results = self._to_batch((observation, reward, *ends))
        if self._api is not EnvApi.SB3:
            return *results, self._new_info()
        infos = [self._new_info() for _ in range(self._batch_size)]
        if over:
            infos[0]["terminal_observation"] = copy_arrays(observation)
        return *results, infos

    def _to_batch(self, value: object) -> Any:
        def batch_of(part: object) -> Any:
            if isinstance(part, TracedArray):
                return part.with_traits(batched=True)[None]
            batch = np.repeat(np.asarray(part)[None], self._batch_size, axis=0)
            if self._member is not None:
                batch[np.arange(self._batch_size) != self._member] = 0
            return batch

        return map_arrays(batch_of, value) if self._api.is_vectorized else value

    def _from_batch(self, value: object) -> Any:
        def row_of(part: object) -> Any:
            row = as_array(part)[self._member or 0]
            return row.with_traits(batched=False) if isinstance(row, TracedArray) else row

        return map_arrays(row_of, value) if self._api.is_vectorized else value


@dataclass(eq=False)
class PickledState:
    """Keeps a value as a pickle. Functions keep their closures, and environments are replaced by stubs."""

    pickled: bytes
    classes: list[type]

    @classmethod
    def from_value(cls, value: Any, owner: Any) -> "PickledState":
        """Pickles a value. References to `owner` are left open, so that unpickling can point them at a new owner."""
        # cloudpickle is imported late, because it comes with Gymnasium and sb2jvm does not require it.
        import cloudpickle

        classes: list[type] = []

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: Any) -> Any:
                if part is owner:
                    return "owner"
                # cloudpickle would drop the source file's name from a code object, and refusals need that name.
                if isinstance(part, CodeType):
                    return marshal.dumps(part)
                if is_set_of_strings(part):
                    return list(part)
                if not isinstance(part, type):
                    return None
                # Classes stay outside the pickle, because unpickling a class of the user's script would replace its
                # methods.
                if part not in classes:
                    classes.append(part)
                return classes.index(part)

            def reducer_override(self, part: Any) -> Any:
                if is_environment(part) and not _is_vec_normalize_held_for_stats(part, owner):
                    attributes = vars(stub_of(part))
                    return EnvStub, (attributes, attributes["_plain"])
                if isinstance(part, _UncopyableAttribute):
                    return UnknownValue, (f"uses `{part.name}`, which cannot be copied",)
                return super().reducer_override(part)

        file = io.BytesIO()
        pickler = Pickler(file)
        pickler.dump(value)
        return cls(file.getvalue(), classes)

    def unpickled(self, owner: Any) -> Any:
        classes = self.classes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: Any) -> Any:
                if isinstance(key, bytes):
                    return marshal.loads(key)
                if isinstance(key, list):
                    return SetInOrder(key)
                return owner if key == "owner" else classes[key]

        return Unpickler(io.BytesIO(self.pickled)).load()


def _is_vec_normalize_held_for_stats(env: GymEnv, wrapper: GymEnv) -> bool:
    """Returns whether `env` is a VecNormalize that the wrapper holds only for its statistics, and does not wrap.

    Such a VecNormalize can be pickled, because its pickle leaves out its environments.
    """
    return descends_from(env, "VecNormalize") and env is not vars(wrapper).get("venv")


def try_pickling(value: object, owner: object) -> PickledState | None:
    """Pickles a value, or returns None if the value cannot be pickled, as an open file cannot."""
    try:
        return PickledState.from_value(value, owner)
    except Exception:
        return None


@dataclass
class _UncopyableAttribute:
    name: str


def make_copier(wrapper: Any, outermost: Any = None) -> "WrapperCopier":
    """Saves a wrapper's present state, and returns the `WrapperCopier` that makes copies from that state.

    For a wrapper with the user's own code, pass the `outermost` environment, so that shared variables are found.
    """
    attributes = {name: value for name, value in vars(wrapper).items() if name not in _ATTRIBUTES_NOT_COPIED}
    findings = None if outermost is None else find_shared_variables(wrapper, outermost)
    outer_values = findings.outer_values if findings else {}
    pickled_state = try_pickling((attributes, outer_values), wrapper)
    if pickled_state is None:
        for values in (attributes, outer_values):
            for name, value in values.items():
                if try_pickling(value, wrapper) is None:
                    values[name] = _UncopyableAttribute(name)
        pickled_state = PickledState.from_value((attributes, outer_values), wrapper)
    if findings is None:
        return WrapperCopier(type(wrapper), pickled_state, None, {})
    batch_size = wrapper.num_envs if descends_from(wrapper, "VecEnv", "VectorEnv") else 1
    return WrapperCopier(
        type(wrapper), pickled_state, packages_defining_wrapper(wrapper), findings.writer_by_variable, batch_size
    )


@dataclass(eq=False)
class WrapperCopier:
    """Makes copies of a wrapper. A `WrapperCopier` can be pickled and sent to another process."""

    kind: type
    state: PickledState
    packages: set[str] | None
    """These are the packages that define the wrapper's own code. The value is None for a library's wrapper."""
    writer_by_variable: dict[str, str]
    """This maps each variable that other code can change to the name of that code."""
    batch_size: int = 1
    """This is the number of sub-environments that the copy runs on real arrays. Tracing always uses one."""

    def __call__(self) -> Any:
        """Returns a copy of the wrapper that runs on real arrays."""
        copy = self._unpickled_wrapper()[0] if self.packages is None else self.isolated_copy({}, {})[0]
        if self.batch_size > 1:
            inner = vars(copy)["venv" if "venv" in vars(copy) else "env"]
            vars(copy)["num_envs"] = vars(inner)["num_envs"] = self.batch_size
            if descends_from(copy, "VecNormalize"):
                copy.returns = np.zeros(self.batch_size)
        return copy

    def isolated_copy(
        self, replacements: Mapping[int, Any], unknowns: Mapping[str, UnknownValue]
    ) -> tuple[Any, IsolatingCopier]:
        def stub_if_environment(value: Any) -> EnvStub | None:
            is_copy = value is unpickled or (descends_from(value, "VecNormalize") and value.venv is None)
            return stub_of(value) if is_environment(value) and not is_copy else None

        unpickled, outer_values = self._unpickled_wrapper()
        isolation = IsolatingCopier(
            IsolationRules(self.packages or (), {**outer_values, **unknowns}, replacements, stub_if_environment)
        )
        return isolation.copy(unpickled), isolation

    def _unpickled_wrapper(self) -> tuple[Any, dict[str, Any]]:
        copy: Any = object.__new__(self.kind)
        attributes, outer_values = self.state.unpickled(copy)
        vars(copy).update(attributes)
        if descends_from(copy, "VecEnvWrapper"):
            vars(copy).update(class_attributes={}, num_envs=1)
        if descends_from(copy, "VecNormalize"):
            vars(copy).update(training=False, returns=np.zeros(1))
        elif descends_from(copy, "NormalizeObservation"):
            copy.obs_rms.update = _skip_update  # Gymnasium 0.29 has no switch that freezes a normaliser's statistics.
        return copy, outer_values


def _skip_update(observations: object) -> None:
    """Does nothing, in place of the method that updates a normaliser's statistics."""
