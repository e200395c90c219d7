"""This module gives a Gymnasium environment the flat observation and action vectors that an export uses in Java."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values, nest_like_space
from sb2jvm.environments.masks import mask_from_env_method, mask_from_info
from sb2jvm.errors import Refusal, describe_error
from sb2jvm.formats.manifest import FieldLayout, Manifest, SpaceLayout
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.verify.python_runner import InvalidStepError
from sb2jvm.wrappers.live.live_spaces import without_non_numeric_fields


class GymEnv(Protocol):
    """This protocol types a Gymnasium environment without importing Gymnasium."""

    observation_space: Any
    action_space: Any

    def reset(self, *, seed: int | None = None) -> object: ...

    def step(self, action: Any) -> object: ...


class FlatEnv:
    """This adapter flattens an environment. Its attributes hold the result of the latest `reset` or `step`."""

    observation: Array
    reward: float
    is_over: bool

    def __init__(self, env: GymEnv, manifest: Manifest) -> None:
        """Refuses an environment whose spaces do not fit the export's."""
        if hasattr(env, "num_envs") or not (hasattr(env, "step") and hasattr(env, "observation_space")):
            raise Refusal(f"Expected one Gymnasium environment, and got a {type(env).__name__}.")
        if callable(env.observation_space):
            raise Refusal(
                f"{type(env).__name__} has a space for each agent. Pass a Gymnasium environment of one agent."
            )
        self._env, self._manifest = env, manifest
        self._observation_space, self._action_space = (
            without_non_numeric_fields(env.observation_space),
            env.action_space,
        )
        self._observation_slices = _slices_in_flat_vector("observation", self._observation_space, manifest.observation)
        self._action_slices = _slices_in_flat_vector("action", self._action_space, manifest.action)
        self._action_leaves = leaf_values(self._action_space, self._action_space)
        self._info: Mapping[str, object] = {}

    def reset(self, seed: int) -> None:
        with _reporting_env_errors("reset"):
            result = self._env.reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2:
            raise InvalidStepError("The environment's reset must return (observation, info), as in Gymnasium")
        observation, self._info = result
        self.observation, self.reward, self.is_over = self._flatten_observation(observation), 0.0, False

    def step(self, action: Array) -> None:
        value = self._unflatten_action(action)
        with _reporting_env_errors("step"):
            result = self._env.step(value)
        if not isinstance(result, tuple) or len(result) != 5:
            raise InvalidStepError("The environment's step must return five values, as in Gymnasium")
        observation, reward, terminated, truncated, self._info = result
        try:
            self.reward = float(np.asarray(reward).item())
        except (TypeError, ValueError):
            self.reward = math.nan
        if not math.isfinite(self.reward):
            raise InvalidStepError(f"The environment's reward is {reward!r:.100}, and not one finite number")
        self.is_over = bool(terminated or truncated)
        if not self.is_over:  # An episode's last observation is not checked, since no policy acts on it.
            self.observation = self._flatten_observation(observation)

    def action_mask(self) -> Array | None:
        """Returns the environment's action mask, or None if it gives none or the export takes none."""
        if not self._manifest.mask_size:
            return None
        with _reporting_env_errors("action_masks"):
            mask = mask_from_env_method(self._env)
            return mask_from_info(self._info) if mask is None else mask

    def _flatten_observation(self, observation: object) -> Array:
        flat = np.empty(self._manifest.observation.size, np.float64)
        try:
            for place, part in zip(
                self._observation_slices, leaf_values(self._observation_space, observation), strict=True
            ):
                flat[place] = np.asarray(part).reshape(place.stop - place.start)
        except (LookupError, TypeError, ValueError) as error:
            raise InvalidStepError(f"The observation does not fit the environment's own space ({error})") from error
        return flat

    def _unflatten_action(self, action: Array) -> object:
        parts = []
        for place, leaf in zip(self._action_slices, self._action_leaves, strict=True):
            # Trainers pass floats as the action of a Box space, even if the Box has an integer type.
            dtype = np.result_type(leaf.dtype, np.float32) if hasattr(leaf, "low") else leaf.dtype
            parts.append(action[place].astype(dtype).reshape(leaf.shape)[()])
        return nest_like_space(self._action_space, iter(parts))


@contextmanager
def _reporting_env_errors(method: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InvalidStepError(f"The environment's {method} raised {describe_error(error)}") from error


def _slices_in_flat_vector(role: str, live_space: object, expected: SpaceLayout) -> list[slice]:
    """Returns the slice of the export's flat vector for each leaf of the space. A Dict's key order may differ."""
    space = read_space(live_space)
    found = SpaceLayout.from_space(space).fields
    wanted = expected.fields
    if sorted(field.name for field in found) == sorted(field.name for field in wanted):
        by_name = {field.name: field for field in wanted}
        if len(by_name) == len(wanted):
            wanted = [by_name[field.name] for field in found]
    elif len(found) > 1:
        wanted = []
    if len(found) != len(wanted) or not all(_fields_match(role, *pair) for pair in zip(found, wanted, strict=True)):
        raise Refusal(
            f"The environment's {role} space is {space}, and the export's is {expected.words}. Pass the environment "
            "that Java stands in for, without the wrappers that are inside the export."
        )
    places = iter(slice(field.offset, field.offset + field.size) for field in wanted)
    return [next(places) if field.size else slice(0, 0) for field in spaces.fields(space)]


def _fields_match(role: str, found: FieldLayout, wanted: FieldLayout) -> bool:
    found_sides = [side for side in found.shape if side != 1]
    wanted_sides = [side for side in wanted.shape if side != 1]
    if found.kind != wanted.kind or found_sides != wanted_sides:
        return False
    if role == "observation" and found.kind == "box":
        # An observation Box's bounds change no action, and often differ between versions of an environment.
        return True
    return bool(np.allclose(found.low, wanted.low) and np.allclose(found.high, wanted.high))
