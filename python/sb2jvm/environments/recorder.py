"""`sb2jvm.Recorder`. Unlike the rest of the package, this module needs Gymnasium."""

import os
from typing import Any

import gymnasium
import numpy as np

from sb2jvm.checking.probe.spaces import leaves
from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.live_spaces import described
from sb2jvm.wrappers.live.values import arrays_of, flattened

_MASK_KEYS = ("action_mask", "action_masks")


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Notes each observation that an environment emits, and the action that it then receives. It changes neither.

    Put it directly around the environment that Java stands in for, with all other wrappers outside it.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        # Some wrappers overwrite the spaces of the environment within, so these are taken now.
        self._emits, self._receives = env.observation_space, env.action_space
        for space in (self._emits, self._receives):
            described(space)  # Refuses a space that no export takes.
        self._rows: list[dict[str, Any]] = []
        self._next_row: dict[str, Any] | None = None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._next_row = self._row(observation, info, episode_start=True, prev_reward=0.0)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        row = self._next_row
        if row is not None:
            row["action"] = flattened(leaves(self._receives, action))
            if (mask := self._asked_mask()) is not None:
                row["mask"] = mask
        observation, reward, terminated, truncated, info = self.env.step(action)
        if row is not None:
            self._rows.append(row)
            self._next_row = self._row(
                observation, info, episode_start=False, prev_reward=float(np.asarray(reward).sum())
            )
        return observation, reward, terminated, truncated, info

    def clear(self) -> None:
        """Forget the steps so far, such as those of training. Recording starts again at the next `reset`."""
        self._rows, self._next_row = [], None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps so far as an `.npz` file, for `against` and `sb2jvm verify`."""
        if not self._rows:
            raise Refusal("The Recorder has seen no step. Reset the environment, play, and then save.")
        names = ("obs", "action", "episode_start", "prev_reward")
        columns: dict[str, Any] = {name: np.array([row[name] for row in self._rows]) for name in names}
        if masks := [row["mask"] for row in self._rows if "mask" in row]:
            columns["mask"] = np.array([row.get("mask", np.ones_like(masks[0])) for row in self._rows])
        with open(path, "wb") as file:  # Given a name, NumPy would add a suffix of its own.
            np.savez(file, **columns)

    def _row(self, observation: Any, info: dict[str, Any], **columns: Any) -> dict[str, Any]:
        columns["obs"] = flattened(leaves(self._emits, observation))
        for key in _MASK_KEYS:
            if info.get(key) is not None:
                columns["mask"] = _flat_mask(info[key])
        return columns

    def _asked_mask(self) -> Array | None:
        try:
            action_masks = self.env.get_wrapper_attr("action_masks")
        except AttributeError:
            return None
        return _flat_mask(action_masks() if callable(action_masks) else action_masks)


def _flat_mask(mask: Any) -> Array:
    """A mask may come as one array, or as one for each choice."""
    return np.asarray(flattened(arrays_of(tuple(mask) if isinstance(mask, list) else mask)) != 0)
