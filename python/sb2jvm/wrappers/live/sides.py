"""The two sides of a wrapper: the observation that goes out through it, and the action that comes in."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Side: TypeAlias = Literal["observation", "action"]
SIDES: tuple[Side, ...] = ("observation", "action")


@dataclass(frozen=True)
class Change:
    """Why a wrapper may change one side. The reason ends a sentence whose subject is the wrapper."""

    reason: str = ""
    place: str = ""
    """The file and the line."""
    is_certain: bool = True
    """False if the code may well only read, so that real play can settle the question."""
    escapes_recording: bool = False
    """Whether it would act through the real environment's memory, which a copy of the wrapper does not share."""

    def __str__(self) -> str:
        return f"{self.reason} ({self.place})" if self.place else self.reason
