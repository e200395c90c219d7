"""`sb2jvm.Recorder`. Unlike the rest of the package, this module needs Gymnasium."""

import os
from typing import Any

import gymnasium
import numpy as np

from sb2jvm.checking.probe.spaces import leaves
from sb2jvm.environments.masks import mask_from_info, mask_from_method, mask_method
from sb2jvm.environments.recorded_episodes import MAX_BYTES, RecordedEpisodes
from sb2jvm.errors import Refusal
from sb2jvm.wrappers.live.live_spaces import descends_from, described, numeric
from sb2jvm.wrappers.live.values import flattened


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Notes each observation that an environment emits, and the action that it then receives. It changes neither.

    Put it directly around the environment that Java stands in for, with all other wrappers outside it. It keeps the
    newest whole episodes that fit into `max_bytes`. Around a Stable-Baselines3 `VecEnv`, it is a `VecEnv` too.
    """

    def __new__(cls, env: Any = None, max_bytes: int = MAX_BYTES) -> Any:
        if descends_from(env, "VecEnv"):
            from sb2jvm.environments.vec_recorder import VecRecorder

            return VecRecorder(env, max_bytes)
        return super().__new__(cls)

    def __init__(self, env: Any, max_bytes: int = MAX_BYTES) -> None:
        if not isinstance(env, gymnasium.Env):
            raise Refusal(
                f"Recorder takes a Gymnasium Env or a Stable-Baselines3 VecEnv, and got a {type(env).__name__}. "
                "In Gymnasium's vector environments, give each environment a Recorder of its own."
            )
        gymnasium.utils.RecordConstructorArgs.__init__(self, max_bytes=max_bytes)
        gymnasium.Wrapper.__init__(self, env)
        # Some wrappers overwrite the spaces of the environment within, so these are taken now.
        self._emits, self._receives = numeric(env.observation_space), env.action_space
        for space in (self._emits, self._receives):
            described(space)  # Refuses a space that no export takes.
        self._episodes = RecordedEpisodes(max_bytes)
        self._mask_source: gymnasium.Env[Any, Any] = env

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._episodes.start(0, flattened(leaves(self._emits, observation)), mask_from_info(info))
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        flat_action, mask = flattened(leaves(self._receives, action)), mask_from_method(self._mask_source)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._episodes.add_action(0, flat_action, mask)
        flat_observation = flattened(leaves(self._emits, observation))
        self._episodes.add_observation(0, flat_observation, mask_from_info(info), float(np.asarray(reward).sum()))
        return observation, reward, terminated, truncated, info

    def take_masks_from(self, env: gymnasium.Env[Any, Any]) -> None:
        """Records the masks of `env`, a wrapper outside the recorder, such as sb3-contrib's `ActionMasker`.

        A wrapper cannot see the wrappers around it, so by default the recorder asks only the environment within.
        """
        if not isinstance(env, gymnasium.Env) or mask_method(env) is None:
            raise Refusal(
                f"take_masks_from needs a Gymnasium environment with a method `action_masks`, and got a "
                f"{type(env).__name__}. Pass the ActionMasker, or a wrapper around it."
            )
        self._mask_source = env

    def clear(self) -> None:
        """Forget the steps so far, such as those of training. Recording starts again at the next `reset`."""
        self._episodes.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps as an `.npz` file, for `against` and `sb2jvm verify`. It warns if it had to drop some."""
        self._episodes.save(path)

    def __getattr__(self, name: str) -> Any:
        """Gives the environment's attributes, since outer code, such as a mask function, gets this in its place."""
        if name.startswith("_") or name == "env":
            raise AttributeError(f"'Recorder' object has no attribute {name!r}")
        return getattr(self.env, name)

    def set_wrapper_attr(self, name: str, value: Any, **options: Any) -> Any:
        """Sets the environment's attribute. Gymnasium's own method would take it for one of the recorder's."""
        return self.env.set_wrapper_attr(name, value, **options)
