"""Java's actions beside the trainer's."""

from dataclasses import dataclass

import numpy as np

from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action


@dataclass(frozen=True)
class Tolerance:
    """A caller's own rule: a continuous entry may be off by `absolute + relative * abs(expected)`."""

    absolute: float = same_action.ABSOLUTE
    relative: float = same_action.RELATIVE


@dataclass(frozen=True, eq=False)
class Comparison:
    """Java's actions, `actual`, and the trainer's, `expected`, with a row for each step."""

    engine: str
    space: SpaceLayout
    actual: Array
    expected: Array
    tolerance: Tolerance | None = None

    @property
    def gaps(self) -> Array:
        return np.asarray(np.abs(self.actual.astype(np.float64) - self.expected))

    @property
    def differs(self) -> Array:
        """True at each entry that is beyond the tolerance."""
        if self.tolerance is None:
            return ~(self.gaps <= same_action.tolerance(self.space, self.expected))
        allowed = self.tolerance.absolute + self.tolerance.relative * np.abs(self.expected.astype(np.float64))
        return ~(self.gaps <= np.where(same_action.continuous_entries(self.space), allowed, 0))

    @property
    def matches(self) -> bool:
        return not self.differs.any()

    def __str__(self) -> str:
        differs = self.differs
        rows = np.flatnonzero(differs.any(axis=1))
        lines = [
            f"Compared {len(differs)} rows on the {self.engine} engine: "
            + (f"{len(rows)} differ." if rows.size else "all match."),
            f"  worst difference     {self.gaps.max():.3g}",
        ]
        if rows.size:
            row, entry = rows[0], differs[rows[0]].argmax()
            lines += [
                f"  first differing row  {row}, at action[{entry}]",
                f"    Java               {_in_words(self.actual[row])}",
                f"    trainer            {_in_words(self.expected[row])}",
            ]
        return "\n".join(lines)


def _in_words(action: Array) -> str:
    return f"[{', '.join(f'{value:.7g}' for value in action.tolist())}]"
