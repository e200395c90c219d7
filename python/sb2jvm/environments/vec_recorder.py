"""This module defines what `sb2jvm.Recorder` returns for a vector environment. It needs Stable-Baselines3."""

import os

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from sb2jvm.checking.probe.spaces import leaf_values
from sb2jvm.environments import masks
from sb2jvm.environments.recorded_episodes import RecordedEpisodes
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.live_spaces import without_non_numeric_fields
from sb2jvm.wrappers.live.values import concatenate_flat


class VecRecorder(VecEnvWrapper):  # type: ignore[misc]
    """This wrapper records the episodes of every environment in a `VecEnv`, and saves them one after another."""

    def __init__(self, venv: VecEnv, max_bytes: int) -> None:
        super().__init__(venv)
        self._emitted_space, self._received_space = (
            without_non_numeric_fields(venv.observation_space),
            venv.action_space,
        )
        for space in (self._emitted_space, self._received_space):
            read_space(space)  # This call raises `Refusal` for a space that no export supports.
        self._episodes = RecordedEpisodes(max_bytes)
        # Stable-Baselines3 before 2.6 lacks `has_attr`, and asking a worker for a missing method ends the worker.
        self._has_masks = hasattr(VecEnv, "has_attr") and venv.has_attr(masks.MASK_METHOD_NAME)

    def reset(self) -> object:
        observations = self.venv.reset()
        for index in range(self.num_envs):
            self._start_episode(index, observations)
        return observations

    def step_async(self, actions: Array) -> None:
        given_masks = self.venv.env_method(masks.MASK_METHOD_NAME) if self._has_masks else None
        for index in range(self.num_envs):
            mask = None if given_masks is None else masks.flatten_mask(given_masks[index])
            self._episodes.add_action(index, concatenate_flat(leaf_values(self._received_space, actions[index])), mask)
        self.venv.step_async(actions)

    def step_wait(self) -> tuple[object, Array, Array, list[dict[str, object]]]:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index in range(self.num_envs):
            if dones[index]:  # The vector environment has already reset the environment whose episode ended.
                self._start_episode(index, observations)
            else:
                mask = masks.mask_from_info(infos[index])
                self._episodes.add_observation(
                    index, self._flat_observation(observations, index), mask, float(rewards[index])
                )
        return observations, rewards, dones, infos

    def clear(self) -> None:
        """Forgets the steps recorded so far. Recording starts again with each environment's next episode."""
        self._episodes.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the steps to an `.npz` file for `against` and `sb2jvm verify`, and warns if any were dropped."""
        self._episodes.save(path)

    def _start_episode(self, index: int, observations: object) -> None:
        mask = masks.mask_from_info(self.venv.unwrapped.reset_infos[index])
        self._episodes.start_episode(index, self._flat_observation(observations, index), mask)

    def _flat_observation(self, observations: object, index: int) -> Array:
        flat: Array = concatenate_flat([batch[index] for batch in leaf_values(self._emitted_space, observations)])
        return flat
