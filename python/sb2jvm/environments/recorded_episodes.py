"""The rows that a recorder has noted, within a limit on their size."""

import os
import warnings
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.options import user_path
from sb2jvm.policy.arrays import Array

MAX_BYTES = 100_000_000
"""The default limit on a recorder's memory."""

# Python needs about this much for a row's objects, besides their numbers.
_ROW_OVERHEAD = 500


@dataclass(slots=True)
class _Row:
    observation: Array
    action: Array
    mask: Array | None
    prev_reward: float

    @property
    def nbytes(self) -> int:
        mask_bytes = 0 if self.mask is None else self.mask.nbytes
        return self.observation.nbytes + self.action.nbytes + mask_bytes + _ROW_OVERHEAD


@dataclass(eq=False)
class _Episode:
    """The rows of an episode, and what the next row will hold besides its action."""

    observation: Array
    mask: Array | None
    prev_reward: float = 0.0
    rows: list[_Row] = field(default_factory=list)
    is_cut: bool = False
    """Whether the episode outgrew the limit, so that only its first rows are kept."""


class RecordedEpisodes:
    """The newest whole episodes of one or more environments, each of which is known by its index.

    A policy with memory can be replayed only from an episode's start. So the oldest episodes are dropped whole, and an
    episode that alone outgrows the limit keeps its first rows.
    """

    def __init__(self, max_bytes: int) -> None:
        if max_bytes < 1:
            raise ValueError(f"max_bytes must be at least 1, found {max_bytes!r}.")
        self._max_bytes = max_bytes
        self.clear()

    def clear(self) -> None:
        self._running: dict[int, _Episode] = {}
        self._finished: deque[_Episode] = deque()
        self._bytes = 0
        self._steps_seen = 0

    def start(self, env_index: int, observation: Array, mask: Array | None) -> None:
        """Note the first observation of an episode."""
        previous = self._running.pop(env_index, None)
        if previous and previous.rows:
            self._finished.append(previous)
        self._running[env_index] = _Episode(observation, mask)

    def add_action(self, env_index: int, action: Array, mask: Array | None) -> None:
        """Complete a row. A `mask` replaces the one that came with the observation."""
        episode = self._running.get(env_index)
        if episode is None:  # The episode began before the recording did.
            return
        self._steps_seen += 1
        row = _Row(episode.observation, action, episode.mask if mask is None else mask, episode.prev_reward)
        if not episode.is_cut and self._make_room(row.nbytes):
            episode.rows.append(row)
            self._bytes += row.nbytes
        else:
            episode.is_cut = True

    def add_observation(self, env_index: int, observation: Array, mask: Array | None, reward: float) -> None:
        """Note what a step returned."""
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
        if masks := [row.mask for row in rows if row.mask is not None]:
            all_allowed = np.ones_like(masks[0])
            columns["mask"] = np.array([all_allowed if row.mask is None else row.mask for row in rows])
        with open(user_path(path), "wb") as file:  # Given a name, NumPy would add a suffix of its own.
            np.savez(file, **columns)
        if len(rows) < self._steps_seen:
            warnings.warn(
                f"{os.fspath(path)} holds {len(rows):,} of the {self._steps_seen:,} steps played. The Recorder keeps "
                f"only the newest episodes that fit into its max_bytes, {self._max_bytes:,}.",
                stacklevel=3,
            )

    def _make_room(self, needed: int) -> bool:
        """Drop rows of finished episodes until `needed` bytes are free, and tell whether they are."""
        while self._finished and self._bytes + needed > self._max_bytes:
            oldest = self._finished[0]
            # An episode that was cut may be nearly all that there is, so it gives up one row at a time.
            kept = len(oldest.rows) - 1 if oldest.is_cut else 0
            self._bytes -= sum(row.nbytes for row in oldest.rows[kept:])
            del oldest.rows[kept:]
            if not oldest.rows:
                self._finished.popleft()
        return self._bytes + needed <= self._max_bytes
