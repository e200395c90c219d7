"""A whole policy, from the environment's observation to the environment's action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sb2jvm.policy.arrays import Array
from sb2jvm.policy.heads import Head
from sb2jvm.policy.layers import Chain
from sb2jvm.policy.spaces import Space


@dataclass(eq=False)
class Policy:
    """The flat observation passes `steps`, then `network`, then `heads`, whose joined result passes `action_steps`.

    `notes` are sentences for the summary and the metadata. They name files without their folders, so that
    an export does not depend on where the checkpoint lies. `side_files` are the other files that were read.
    `test_rows` are some of the trainer's own actions, with their inputs, for Java's self-test.
    """

    trainer: str
    algorithm: str
    observation_space: Space
    action_space: Space
    steps: Chain
    network: Chain
    heads: Sequence[Head]
    notes: Sequence[str] = ()
    side_files: Sequence[Path] = ()
    test_rows: Mapping[str, Array] = field(default_factory=dict)
    action_steps: Chain = ()


@dataclass(eq=False)
class Network:
    """`body` gives features. From those, `output` gives the logits, Q-values or mean, and `std` the deviation."""

    body: Chain
    output: Chain
    std: Chain | None = None
