"""This module gives one interface to a Gymnasium environment and to Gymnasium's and SB3's vector environments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values, nest_like_space
from sb2jvm.environments.masks import MASK_METHOD_NAME, flatten_mask, mask_from_env_method, mask_from_info
from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.live_spaces import descends_from
from sb2jvm.wrappers.live.recording_hooks import autoresets_in_next_step
from sb2jvm.wrappers.live.values import space_value_from_row


class AutoResettingEnvs:
    """This adapter steps one or more environments together. Each starts a new episode when its last one ends."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._is_sb3 = descends_from(env, "VecEnv")
        self._is_gym_vector = not self._is_sb3 and hasattr(env, "single_action_space")
        self._is_vector = self._is_sb3 or self._is_gym_vector
        if self._is_gym_vector:
            self._observation_space, self._action_space = env.single_observation_space, env.single_action_space
        else:
            self._observation_space, self._action_space = env.observation_space, env.action_space
        self.count: int = env.num_envs if self._is_vector else 1
        self.starts = [True] * self.count
        """This list tells, for each environment, whether its current observation is the first of an episode."""
        self.rewards = np.zeros(self.count)
        self._ended = np.zeros(self.count, bool)
        self._observation: object = None
        self._info: Any = {}

    def reset(self) -> None:
        if self._is_sb3:
            self._observation, self._info = self._env.reset(), self._env.reset_infos
        else:
            self._observation, self._info = self._env.reset()

    def observation_fields(self, member: int) -> list[Array]:
        """Returns one environment's current observation, as one array for each leaf of the observation space."""
        parts = leaf_values(self._observation_space, self._observation)
        return [np.asarray(part[member] if self._is_vector else part) for part in parts]

    def step(self, actions: Sequence[Array]) -> Array:
        """Takes a flat action for each environment, and tells for each whether its episode ended."""
        space = self._action_space
        values = [space_value_from_row(space, action, is_action=True) for action in actions]
        if self._is_vector:
            by_field = zip(*(leaf_values(space, value) for value in values), strict=True)
            result = self._env.step(nest_like_space(space, map(np.stack, by_field)))
        else:
            result = self._env.step(values[0])
        self._observation, rewards, *endings, self._info = result
        self.rewards = np.reshape(rewards, self.count)
        ended_before, self._ended = self._ended, np.reshape(np.any(endings, axis=0), self.count)
        self.starts = (ended_before if autoresets_in_next_step(self._env) else self._ended).tolist()
        if self._ended[0] and not self._is_vector:
            self.reset()
        return self._ended

    def action_masks(self, choices: int) -> Array:
        """Returns each environment's action mask, with 1 for an allowed choice. Without a mask, all are allowed."""
        found = self._find_masks()
        masks = [np.ones(choices) if mask is None else mask for mask in found]
        if any(mask.size != choices for mask in masks):
            raise Refusal(f"The mask of `play` has {masks[0].size} entries, but the action has {choices} choices.")
        return np.array(masks, np.float32)

    def _find_masks(self) -> Sequence[Array | None]:
        env = self._env
        if not self._is_vector:
            asked = mask_from_env_method(env)
            return [mask_from_info(self._info) if asked is None else asked]
        if self._is_sb3:
            if env.has_attr(MASK_METHOD_NAME):
                return [flatten_mask(mask) for mask in env.env_method(MASK_METHOD_NAME)]
            infos = zip(self.starts, env.reset_infos, self._info, strict=True)
            return [mask_from_info(first if starts else latest) for starts, first, latest in infos]
        if isinstance(self._info, Mapping) and (mask := mask_from_info(self._info)) is not None:
            return list(mask.reshape(self.count, -1))
        try:
            return [flatten_mask(mask) for mask in env.unwrapped.call(MASK_METHOD_NAME)]
        except AttributeError:
            return [None] * self.count
