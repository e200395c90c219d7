"""An export's actions beside recorded ones that differ, for the code that looks for the cause."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sb2jvm.formats.manifest import Manifest
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.rows import Rows

# Looking for a cause replays the rows many times, so it takes only this many after the first that differs.
_MOST_LATER_ROWS = 2000


class Difference:
    """`act` replays rows through the export and gives its actions. `actual` is its result for `rows`."""

    def __init__(self, manifest: Manifest, rows: Rows, actual: Array, act: Callable[[Rows], Array]) -> None:
        self.manifest, self.act = manifest, act
        self.tolerance = same_action.tolerance(manifest.action, rows["action"])
        self.all_gaps = np.abs(actual.astype(np.float64) - rows["action"])
        end = (self.all_gaps <= self.tolerance).all(axis=1).argmin() + _MOST_LATER_ROWS
        self.rows = {name: column[:end] for name, column in rows.items()}
        self.actual, self.gaps = actual[:end].astype(np.float64), self.all_gaps[:end]
        self.expected = self.rows["action"].astype(np.float64)

    @cached_property
    def differing(self) -> Array:
        """True at each row whose actions differ."""
        return ~self.same(self.actual, self.expected)

    @cached_property
    def first_differing(self) -> Array:
        """Like `differing`, but without the rows that may only inherit a difference through the policy's state."""
        if not self.manifest.state_size:
            return self.differing
        episodes = np.split(self.differing, np.flatnonzero(self.rows["episode_start"]))
        return np.concatenate([episode & (episode.cumsum() == 1) for episode in episodes])

    def same(self, first: Array, second: Array) -> Array:
        """True at each row in which two tables of actions agree."""
        return np.asarray((np.abs(first - second) <= self.tolerance).all(axis=1))
