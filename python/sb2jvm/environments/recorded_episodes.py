"""This module stores the steps that a `Recorder` has seen, within a memory limit."""

import os
import warnings
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.options import expand_user_path
from sb2jvm.policy.arrays import Array

DEFAULT_MAX_RECORDING_BYTES = 100_000_000
"""This is the default limit on a recorder's memory."""

# Python needs about this many bytes for the objects of one recorded step, besides their numbers.
_STEP_OVERHEAD_BYTES = 500


@dataclass(slots=True)
class _RecordedStep:
    observation: Array
    action: Array
    mask: Array | None
    prev_reward: float

    @property
    def nbytes(self) -> int:
        mask_bytes = 0 if self.mask is None else self.mask.nbytes
        return self.observation.nbytes + self.action.nbytes + mask_bytes + _STEP_OVERHEAD_BYTES


@dataclass(eq=False)
class _RecordedEpisode:
    """This holds an episode's recorded steps, and the observation, mask and reward that await the next action."""

    observation: Array
    mask: Array | None
    prev_reward: float = 0.0
    rows: list[_RecordedStep] = field(default_factory=list)
    outgrew_limit: bool = False
    """This is true if the episode outgrew the memory limit, so that only its first steps are kept."""


class RecordedEpisodes:
    """This stores the newest whole episodes of one or more environments, each of which is known by its index.

    A policy with memory can be replayed only from an episode's start. So the oldest episodes are dropped whole, and an
    episode that alone outgrows the limit keeps its first rows.
    """

    def __init__(self, max_bytes: int) -> None:
        if max_bytes < 1:
            raise ValueError(f"max_bytes must be at least 1, found {max_bytes!r}.")
        self._max_bytes = max_bytes
        self.clear()

    def clear(self) -> None:
        self._running: dict[int, _RecordedEpisode] = {}
        self._finished: deque[_RecordedEpisode] = deque()
        self._bytes = 0
        self._steps_seen = 0

    def start_episode(self, env_index: int, observation: Array, mask: Array | None) -> None:
        """Starts recording a new episode of one environment, with its first observation."""
        previous = self._running.pop(env_index, None)
        if previous and previous.rows:
            self._finished.append(previous)
        self._running[env_index] = _RecordedEpisode(observation, mask)

    def add_action(self, env_index: int, action: Array, mask: Array | None) -> None:
        """Records the action for the latest observation. A `mask` replaces the mask that came with that observation."""
        episode = self._running.get(env_index)
        if episode is None:  # A step is ignored if its episode began before the recording did.
            return
        self._steps_seen += 1
        row = _RecordedStep(episode.observation, action, episode.mask if mask is None else mask, episode.prev_reward)
        if not episode.outgrew_limit and self._make_room(row.nbytes):
            episode.rows.append(row)
            self._bytes += row.nbytes
        else:
            episode.outgrew_limit = True

    def add_observation(self, env_index: int, observation: Array, mask: Array | None, reward: float) -> None:
        """Stores the observation, mask and reward that a step returned, until the next action arrives."""
        if episode := self._running.get(env_index):
            episode.observation, episode.mask, episode.prev_reward = observation, mask, reward

    def save(self, path: str | os.PathLike[str]) -> None:
        episodes = [*self._finished, *self._running.values()]
        rows = [row for episode in episodes for row in episode.rows]
        if not rows and self._steps_seen:
            raise Refusal(f"Not one step fits into the Recorder's max_bytes, {self._max_bytes:,}. Raise it.")
        if not rows:
            raise Refusal("The Recorder has seen no step. Reset the environment, play, and then save.")
        columns: dict[str, Any] = {
            "obs": np.array([row.observation for row in rows]),
            "action": np.array([row.action for row in rows]),
            "episode_start": np.concatenate([np.arange(len(episode.rows)) == 0 for episode in episodes]),
            "prev_reward": np.array([row.prev_reward for row in rows]),
        }
        masks = [row.mask for row in rows if row.mask is not None]
        if masks:
            all_allowed = np.ones_like(masks[0])
            columns["mask"] = np.array([all_allowed if row.mask is None else row.mask for row in rows])
        # The file is opened first, since NumPy would append `.npz` to a file name.
        with open(expand_user_path(path), "wb") as file:
            np.savez(file, **columns)
        if len(rows) < self._steps_seen:
            warnings.warn(
                f"{os.fspath(path)} holds {len(rows):,} of the {self._steps_seen:,} steps played. The Recorder keeps "
                f"only the newest episodes that fit into its max_bytes, {self._max_bytes:,}.",
                stacklevel=3,
            )

    def _make_room(self, needed: int) -> bool:
        """Drops the oldest finished episodes until `needed` bytes are free, and returns whether that succeeded."""
        while self._finished and self._bytes + needed > self._max_bytes:
            oldest = self._finished[0]
            # An episode that outgrew the limit may be nearly the whole recording, so it loses one step at a time.
            kept = len(oldest.rows) - 1 if oldest.outgrew_limit else 0
            self._bytes -= sum(row.nbytes for row in oldest.rows[kept:])
            del oldest.rows[kept:]
            if not oldest.rows:
                self._finished.popleft()
        return self._bytes + needed <= self._max_bytes
