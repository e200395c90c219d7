"""What the module for one trainer contributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from sb2jvm.errors import CustomNetwork
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.spaces import Space

if TYPE_CHECKING:
    from sb2jvm.tracing.networks import Traced
    from sb2jvm.tracing.recording import Recording

Moments: TypeAlias = Mapping[tuple[str, ...], tuple[Array, Array]]


@dataclass(eq=False)
class Plan:
    """The spaces are the environment's. `job` and `files` go to the probe."""

    trainer: str
    observation_space: Space
    action_space: Space
    job: Mapping[str, Any]
    stock: Policy | None
    """The reader's description, unless the network is the user's."""
    around: Callable[[Traced, Recording], Policy]
    """Puts the reader's steps and heads around a traced network."""
    heads: Sequence[range]
    """Where the scores of each discrete choice lie among the network's outputs."""
    moments: Moments = field(default_factory=dict)
    """The flat mean and deviation of the observation's fields, where a normaliser kept them."""
    files: Mapping[str, bytes] = field(default_factory=dict)


def unless_custom(read: Callable[[], Policy]) -> Policy | None:
    try:
        return read()
    except CustomNetwork:
        return None
