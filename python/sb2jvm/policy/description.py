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
    training_return: float | None = None
    """The mean return of the last episodes of training, where the trainer keeps it."""
    held_to: Sequence[str] = ()
    """A phrase for each check that the export passed, such as "model.predict in 5 real episodes (1,000 steps)"."""
    java_work: Sequence[str] = ()
    """A sentence for each thing that the trainer's environment did and that Java must still do."""
    played_observations: Array | None = None
    """Observations from real play. The export keeps only their statistics, for Java's observation check."""


@dataclass(eq=False)
class Network:
    """`body` gives features. From those, `output` gives the logits, Q-values or mean, and `std` the deviation."""

    body: Chain
    output: Chain
    std: Chain | None = None
