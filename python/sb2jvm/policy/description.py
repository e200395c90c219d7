"""Describes a whole policy, from the environment's observation to the environment's action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sb2jvm.policy.arrays import Array
from sb2jvm.policy.heads import Head
from sb2jvm.policy.layers import LayerList
from sb2jvm.policy.spaces import Space


@dataclass(eq=False)
class Policy:
    """Describes everything that an export computes, and where the policy came from.

    The flat observation passes through the preprocessing `steps`, the `network` and the action `heads`. The heads'
    concatenated results then pass through the postprocessing `action_steps`. `notes` are sentences for the summary and
    the metadata. They name files without their folders, so that an export does not depend on where the checkpoint lies.
    `side_files` are the files that were read besides the checkpoint. `test_rows` are some of the trainer's own actions,
    with their inputs, for Java's self-test.
    """

    trainer: str
    algorithm: str
    observation_space: Space
    action_space: Space
    steps: LayerList
    network: LayerList
    heads: Sequence[Head]
    notes: Sequence[str] = ()
    side_files: Sequence[Path] = ()
    test_rows: Mapping[str, Array] = field(default_factory=dict)
    action_steps: LayerList = ()
    training_return: float | None = None
    """This is the mean return of the last episodes of training, if the trainer saved it."""
    held_to: Sequence[str] = ()
    """Each phrase names a check that the export passed, such as "model.predict in 5 real episodes (1,000 steps)"."""
    java_work: Sequence[str] = ()
    """Each sentence names work of the training environment that the export omits, and the Java program must do."""
    played_observations: Array | None = None
    """These observations come from real episodes. Only their statistics are exported, to check Java's inputs."""


@dataclass(eq=False)
class NetworkParts:
    """Holds a network's parts. From the features of `body`, `output` gives logits or means, and `std` deviations."""

    body: LayerList
    output: LayerList
    std: LayerList | None = None
