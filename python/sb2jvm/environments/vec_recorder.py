"""What `sb2jvm.Recorder` gives for a vector environment. This module needs Stable-Baselines3."""

import os
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from sb2jvm.checking.probe.spaces import leaves
from sb2jvm.environments import masks
from sb2jvm.environments.recorded_episodes import RecordedEpisodes
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.live_spaces import described, numeric
from sb2jvm.wrappers.live.values import flattened


class VecRecorder(VecEnvWrapper):  # type: ignore[misc]
    """Notes the episodes of every environment in a `VecEnv`, and saves them one after another."""

    def __init__(self, venv: VecEnv, max_bytes: int) -> None:
        super().__init__(venv)
        self._emits, self._receives = numeric(venv.observation_space), venv.action_space
        for space in (self._emits, self._receives):
            described(space)  # Refuses a space that no export takes.
        self._episodes = RecordedEpisodes(max_bytes)
        # Before `has_attr` came in Stable-Baselines3 2.6, asking a worker for what it lacks would end the worker.
        self._has_masks = hasattr(VecEnv, "has_attr") and venv.has_attr(masks.METHOD)

    def reset(self) -> Any:
        observations = self.venv.reset()
        for index in range(self.num_envs):
            self._start_episode(index, observations)
        return observations

    def step_async(self, actions: Any) -> None:
        given_masks = self.venv.env_method(masks.METHOD) if self._has_masks else None
        for index in range(self.num_envs):
            mask = None if given_masks is None else masks.flat_mask(given_masks[index])
            self._episodes.add_action(index, flattened(leaves(self._receives, actions[index])), mask)
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index in range(self.num_envs):
            if dones[index]:  # The vector environment has reset this one already.
                self._start_episode(index, observations)
            else:
                mask = masks.mask_from_info(infos[index])
                self._episodes.add_observation(index, self._flat(observations, index), mask, float(rewards[index]))
        return observations, rewards, dones, infos

    def clear(self) -> None:
        """Forget the steps so far. Recording starts again with each environment's next episode."""
        self._episodes.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps as an `.npz` file, for `against` and `sb2jvm verify`. It warns if it had to drop some."""
        self._episodes.save(path)

    def _start_episode(self, index: int, observations: Any) -> None:
        mask = masks.mask_from_info(self.venv.unwrapped.reset_infos[index])
        self._episodes.start(index, self._flat(observations, index), mask)

    def _flat(self, observations: Any, index: int) -> Array:
        flat: Array = flattened([batch[index] for batch in leaves(self._emits, observations)])
        return flat
