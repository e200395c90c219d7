"""This module defines the types that torch, TensorFlow, Keras and ONNX actors have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from sb2jvm.checking.probe_result import TracedNetwork
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array

ActorFunction: TypeAlias = Callable[..., object]
TRAINER_NAME = "actor"


@dataclass(frozen=True)
class ActorContext:
    """This holds the actor's spaces. `mask_path` names the observation field that holds an action mask, if any."""

    observation_space: spaces.Space
    action_space: spaces.Space
    mask_path: tuple[str, ...] | None
    is_checked_against_act: bool = False
    """This is true if the export is compared with the user's `act` function, which would reveal a dropped state."""
    has_known_key_order: bool = False
    """This is true if the actor got a Dict's keys in the space's order, as a vector environment gives them."""

    env_count: int = 1
    """This is the number of sub-environments, whose observations the trainer passes as one batch."""

    @property
    def observation_fields_without_mask(self) -> list[spaces.Field]:
        """Returns the fields of the observation that the actor gets, which are all but the mask."""
        return [field for field in spaces.fields(self.observation_space) if field.path != self.mask_path]


@dataclass(eq=False)
class ActorNetwork:
    """This holds an actor in two forms: traced for the exported graph, and as a function to check that graph against.

    `traced.used` indexes the whole flat observation. `step` takes that observation and a state, which is None at an
    episode's start, and gives the flat result and the next state.
    """

    kind: str
    traced: TracedNetwork
    step: Callable[[Array, Any], tuple[Array, object]]
    side_files: Sequence[Path] = ()
