"""What a user can tell an export that the files do not."""

import operator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option of the same name."""

    policy: str | None = None
    vec_normalize: Path | None = None
    no_vec_normalize: bool = False
    frame_stack: int | None = None
    observation_space: str | None = None
    action_space: str | None = None
    activation: str | None = None
    no_connectors: bool = False
    image_layout: Literal["hwc", "chw"] | None = None
    sensor_shapes: str | None = None
    python: Path | None = None
    code: Path | None = None

    def __post_init__(self) -> None:
        if self.frame_stack is not None and operator.index(self.frame_stack) < 1:
            raise ValueError(f"frame_stack is {self.frame_stack}, but must be 1 or more.")
        if self.image_layout not in (None, "hwc", "chw"):
            raise ValueError(f"image_layout is {self.image_layout!r}, but must be hwc or chw.")

    def stated(self) -> set[str]:
        """The names of the fields that the user set."""
        return {field.name for field in fields(self) if getattr(self, field.name) is not field.default}
