"""This module compares the actions that Java computed with the trainer's actions."""

from dataclasses import dataclass

import numpy as np

from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action


@dataclass(frozen=True)
class Tolerance:
    """This tolerance from the user lets a continuous action entry be off by `absolute + relative * abs(expected)`."""

    absolute: float = same_action.ABSOLUTE_TOLERANCE
    relative: float = same_action.RELATIVE_TOLERANCE


@dataclass(frozen=True, eq=False)
class Comparison:
    """This compares Java's actions, `actual`, with the trainer's, `expected`. Both have a row for each step."""

    engine: str
    space: SpaceLayout
    actual: Array
    expected: Array
    tolerance: Tolerance | None = None

    @property
    def absolute_errors(self) -> Array:
        return np.asarray(np.abs(self.actual.astype(np.float64) - self.expected))

    @property
    def differing_entries(self) -> Array:
        """Returns a boolean array that is true for each action entry whose error is beyond the tolerance."""
        if self.tolerance is None:
            return ~(self.absolute_errors <= same_action.tolerance(self.space, self.expected))
        allowed = self.tolerance.absolute + self.tolerance.relative * np.abs(self.expected.astype(np.float64))
        return ~(self.absolute_errors <= np.where(same_action.continuous_entries(self.space), allowed, 0))

    @property
    def matches(self) -> bool:
        return not self.differing_entries.any()

    def __str__(self) -> str:
        differing_entries = self.differing_entries
        rows = np.flatnonzero(differing_entries.any(axis=1))
        verdict = f"{len(rows)} differ." if rows.size else "all match."
        lines = [
            f"Compared {len(differing_entries)} rows on the {self.engine} engine: {verdict}",
            f"  worst difference     {self.absolute_errors.max():.3g}",
        ]
        if rows.size:
            row, entry = rows[0], differing_entries[rows[0]].argmax()
            lines += [
                f"  first differing row  {row}, at action[{entry}]",
                f"    Java               {_format_action(self.actual[row])}",
                f"    trainer            {_format_action(self.expected[row])}",
            ]
        return "\n".join(lines)


def _format_action(action: Array) -> str:
    return f"[{', '.join(f'{value:.7g}' for value in action.tolist())}]"
