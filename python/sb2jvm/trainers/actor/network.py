"""What each kind of actor provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sb2jvm.checking.probe_result import Traced
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array

TRAINER = "actor"


@dataclass(frozen=True)
class Setting:
    """The spaces in which an actor plays. `mask_path` leads to a field of the observation that holds a mask."""

    observation_space: spaces.Space
    action_space: spaces.Space
    mask_path: tuple[str, ...] | None
    is_judged_by_trainer: bool = False
    """Whether the trainer's own action call judges the export, and so would show a memory that the actor drops."""
    has_known_order: bool = False
    """Whether the actor got a Dict's keys in its space's order, as a vector environment gives them."""

    @property
    def fields(self) -> list[spaces.Field]:
        """Those of the observation that the actor gets."""
        return [field for field in spaces.fields(self.observation_space) if field.path != self.mask_path]


@dataclass(eq=False)
class ActorNetwork:
    """An actor as a layer for the graph, and as a function to check that graph against.

    `traced.used` counts in the whole flat observation. `step` takes that observation and a state, which is None at an
    episode's start, and gives the flat result and the next state.
    """

    kind: str
    traced: Traced
    step: Callable[[Array, Any], tuple[Array, Any]]
    side_files: Sequence[Path] = ()
