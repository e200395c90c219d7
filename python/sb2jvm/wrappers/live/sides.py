"""Defines a wrapper's two sides: the observation that goes out through it, and the action that comes in."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Side: TypeAlias = Literal["observation", "action"]
SIDES: tuple[Side, ...] = ("observation", "action")
RESET_AND_STEP_METHODS = ("reset", "step", "step_async", "step_wait")
"""Observations and actions pass through a wrapper in these methods."""
METHODS_UNUSED_IN_STEPS = ("render", "close", "close_extras", "save", "seed")
"""No observation and no action passes through these methods of a wrapper."""


@dataclass(frozen=True)
class PossibleChange:
    """Says why a wrapper may change the observation or the action.

    `reason` ends a sentence that starts "The wrapper".
    """

    reason: str = ""
    place: str = ""
    """This is the file and the line of the code that may make the change."""
    is_certain: bool = True
    """This is false if the code may well only read the value, so that real episodes can settle the question."""
    escapes_tracing: bool = False
    """This is true if the change would go through the real environment's memory, where tracing a copy cannot see it."""

    def __str__(self) -> str:
        return f"{self.reason} ({self.place})" if self.place else self.reason
