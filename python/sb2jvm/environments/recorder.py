"""This module defines `sb2jvm.Recorder`. Unlike most of the package, it needs Gymnasium."""

import inspect
import os
from typing import Any

import gymnasium
import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values
from sb2jvm.environments.masks import MASK_METHOD_NAME, mask_from_env_method, mask_from_info
from sb2jvm.environments.recorded_episodes import DEFAULT_MAX_RECORDING_BYTES, RecordedEpisodes
from sb2jvm.errors import Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.wrappers.live.live_spaces import descends_from, without_non_numeric_fields
from sb2jvm.wrappers.live.values import concatenate_flat


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """This wrapper records each observation that an environment emits and the action that follows, changing neither.

    Put it directly around the environment that Java stands in for, with all other wrappers outside it. It keeps the
    newest whole episodes that fit into `max_bytes`. Around a Stable-Baselines3 `VecEnv`, it is a `VecEnv` too.
    """

    def __new__(cls, env: object = None, max_bytes: int = DEFAULT_MAX_RECORDING_BYTES) -> Any:
        if descends_from(env, "VecEnv"):
            from sb2jvm.environments.vec_recorder import VecRecorder

            return VecRecorder(env, max_bytes)
        return super().__new__(cls)

    def __init__(self, env: object, max_bytes: int = DEFAULT_MAX_RECORDING_BYTES) -> None:
        if not isinstance(env, gymnasium.Env):
            raise Refusal(
                f"Recorder takes a Gymnasium Env or a Stable-Baselines3 VecEnv, and got a {type(env).__name__}. "
                "In Gymnasium's vector environments, give each environment a Recorder of its own."
            )
        gymnasium.utils.RecordConstructorArgs.__init__(self, max_bytes=max_bytes)
        gymnasium.Wrapper.__init__(self, env)
        # The spaces are saved early, since some outer wrappers overwrite the inner environment's spaces.
        self._emitted_space, self._received_space = without_non_numeric_fields(env.observation_space), env.action_space
        for space in (self._emitted_space, self._received_space):
            read_space(space)  # This call raises `Refusal` for a space that no export supports.
        self._episodes = RecordedEpisodes(max_bytes)
        self._mask_source: gymnasium.Env[Any, Any] = env

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._mask_source = _find_outer_action_mask_wrapper(self) or self.env
        self._episodes.start_episode(
            0, concatenate_flat(leaf_values(self._emitted_space, observation)), mask_from_info(info)
        )
        return observation, info

    def step(self, action: object) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        flat_action, mask = (
            concatenate_flat(leaf_values(self._received_space, action)),
            mask_from_env_method(self._mask_source),
        )
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._episodes.add_action(0, flat_action, mask)
        flat_observation = concatenate_flat(leaf_values(self._emitted_space, observation))
        self._episodes.add_observation(0, flat_observation, mask_from_info(info), float(np.asarray(reward).sum()))
        return observation, reward, terminated, truncated, info

    def clear(self) -> None:
        """Forgets the steps recorded so far, such as those of training. Recording starts again at the next `reset`."""
        self._episodes.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the steps to an `.npz` file for `against` and `sb2jvm verify`, and warns if any were dropped."""
        self._episodes.save(path)

    def __getattr__(self, name: str) -> Any:
        """Forwards attribute reads to the environment, since outer code such as a mask function gets the recorder."""
        if name.startswith("_") or name == "env":
            raise AttributeError(f"'Recorder' object has no attribute {name!r}")
        return getattr(self.env, name)

    def set_wrapper_attr(self, name: str, value: object, **options: bool) -> bool:
        """Sets an attribute on the wrapped environment. Gymnasium's own method would set it on the recorder instead."""
        return self.env.set_wrapper_attr(name, value, **options)


def _find_outer_action_mask_wrapper(recorder: Recorder) -> gymnasium.Env[Any, Any] | None:
    """Returns the outermost wrapper around the recorder that has an `action_masks` method, as `ActionMasker` does.

    A wrapper has no link to the wrappers outside it, but each of them is on the call stack during a `reset`.
    """
    masker, frame = None, inspect.currentframe()
    while frame:
        caller = frame.f_locals.get("self") if frame.f_code.co_name in ("reset", "step") else None
        if hasattr(type(caller), MASK_METHOD_NAME) and _is_wrapper_around(caller, recorder):
            masker = caller
        frame = frame.f_back
    return masker


def _is_wrapper_around(outer: object, inner: Recorder) -> bool:
    while isinstance(outer, gymnasium.Wrapper):
        outer = outer.env
        if outer is inner:
            return True
    return False
