"""Java's actions beside the trainer's."""

from dataclasses import dataclass

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.report import SpaceReport


@dataclass(frozen=True)
class Tolerance:
    """A continuous entry may be off by `absolute + relative * abs(expected)`. A discrete one must be equal."""

    absolute: float = 1e-5
    relative: float = 1e-4


@dataclass(frozen=True, eq=False)
class Comparison:
    """`actual` and `expected` have a row for each step."""

    engine: str
    space: SpaceReport
    actual: Array
    expected: Array
    tolerance: Tolerance

    @property
    def gaps(self) -> Array:
        return np.asarray(np.abs(self.actual.astype(np.float64) - self.expected))

    @property
    def differs(self) -> Array:
        """True at each entry that is beyond the tolerance."""
        fields = self.space.fields
        continuous = np.repeat([field.kind == "box" for field in fields], [field.size for field in fields])
        allowed = self.tolerance.absolute + self.tolerance.relative * np.abs(self.expected.astype(np.float64))
        return ~(self.gaps <= np.where(continuous, allowed, 0))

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
