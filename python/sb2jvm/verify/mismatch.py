"""This module holds an export's actions and the recorded actions that differ, for the code that seeks the cause."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sb2jvm.formats.manifest import Manifest
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.rows import Rows

# The search for a cause replays the recording many times, so it keeps only this many steps after the first mismatch.
_MAX_ROWS_AFTER_MISMATCH = 2000


class RecordingMismatch:
    """This holds a mismatch with a recording. `actual` has the export's actions, which `act` computes from rows."""

    def __init__(self, manifest: Manifest, rows: Rows, actual: Array, act: Callable[[Rows], Array]) -> None:
        self.manifest, self.compute_actions = manifest, act
        self.tolerance = same_action.tolerance(manifest.action, rows["action"])
        self.all_gaps = np.abs(actual.astype(np.float64) - rows["action"])
        end = (self.all_gaps <= self.tolerance).all(axis=1).argmin() + _MAX_ROWS_AFTER_MISMATCH
        self.rows = {name: column[:end] for name, column in rows.items()}
        self.actual, self.gaps = actual[:end].astype(np.float64), self.all_gaps[:end]
        self.expected = self.rows["action"].astype(np.float64)

    @cached_property
    def differing_steps(self) -> Array:
        """Returns a boolean array that is true for each step at which the export's and the recorded action differ."""
        return ~self.steps_with_same_action(self.actual, self.expected)

    @cached_property
    def steps_where_difference_begins(self) -> Array:
        """Marks the steps whose actions differ, except those that may inherit a difference through recurrent state."""
        if not self.manifest.state_size:
            return self.differing_steps
        episodes = np.split(self.differing_steps, np.flatnonzero(self.rows["episode_start"]))
        return np.concatenate([episode & (episode.cumsum() == 1) for episode in episodes])

    def steps_with_same_action(self, first: Array, second: Array) -> Array:
        """Returns a boolean array that is true for each step at which two arrays of actions agree within tolerance."""
        return np.asarray((np.abs(first - second) <= self.tolerance).all(axis=1))
