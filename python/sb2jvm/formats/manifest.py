"""What an export says of itself. `manifest_keys` stores it, and docs/format.md defines each part."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sb2jvm.formats.check_statistics import check_tables
from sb2jvm.graph.diagram import Line
from sb2jvm.graph.engine_limits import beyond_java_engine
from sb2jvm.graph.heads import has_distribution
from sb2jvm.graph.lowering import Lowered
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Choice, Head
from sb2jvm.version import __version__

NEWEST_FORMAT = 2

_KINDS = {
    spaces.Box: "box",
    spaces.Discrete: "discrete",
    spaces.MultiDiscrete: "multi_discrete",
    spaces.MultiBinary: "multi_binary",
}


@dataclass(frozen=True, eq=False)
class FieldLayout:
    """A leaf of a space, and its place in the flat vector. A bound has one float32 for all entries or one for each."""

    name: str
    kind: str
    offset: int
    shape: Shape
    low: Array
    high: Array

    @classmethod
    def of(cls, field: spaces.Field) -> FieldLayout:
        low, high = map(_compact, spaces.bounds(field.space))
        return cls(".".join(field.path), _KINDS[type(field.space)], field.offset, field.space.shape, low, high)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class SpaceLayout:
    """A space in words, and where its fields lie in the flat vector."""

    words: str
    fields: Sequence[FieldLayout]

    @classmethod
    def of(cls, space: spaces.Space) -> SpaceLayout:
        return cls(str(space), [FieldLayout.of(field) for field in spaces.fields(space) if field.size])

    @property
    def size(self) -> int:
        return sum(field.size for field in self.fields)


@dataclass(frozen=True, eq=False)
class Manifest:
    format: int
    """The version of the file format."""
    observation: SpaceLayout
    action: SpaceLayout
    state_size: int
    reads_reward: bool
    mask: str
    """How the policy gets a mask of allowed choices: `none`, `optional`, `required` or `observation`."""
    mask_heads: Sequence[range]
    """For each discrete entry of the action, the indices of its choices in the mask or in the observation."""
    has_distribution: bool
    noise: Sequence[tuple[str, int]]
    """The distribution and the length of each stretch of the input `noise`."""
    probs_size: int
    mean_size: int
    trainer: str
    algorithm: str
    checkpoint: str
    exporter: str
    diagram: Sequence[Line]
    side_files: Sequence[str]
    notes: Sequence[str]
    training_return: float | None
    """The mean return of the last episodes of training, if the trainer kept it."""
    held_to: Sequence[str]
    """A phrase for each check that the export passed."""
    java_work: Sequence[str]
    """A sentence for each step of the trainer's environment that Java must still do."""
    test_rows: Mapping[str, Array]
    """Generated observations and their actions, for Java's `selfTest`."""
    check_tables: Mapping[str, Array]
    """The statistics for Java's observation check: `training` and `recorded`, where they are known."""
    test_source: str = "trainer"
    """Whose actions `test_rows` holds: the `trainer`'s, or the `exporter`'s from running the graph in NumPy."""
    is_live: bool = False
    """Whether the export was made from a live model or actor, and not from a checkpoint's files."""
    java_class: str | None = None
    """The qualified name of a jar's class. The model inside the jar does not carry it."""

    @classmethod
    def of(cls, policy: Policy, lowered: Lowered, checkpoint: str) -> Manifest:
        graph = lowered.graph
        notes = list(policy.notes)
        if reason := beyond_java_engine(graph):
            notes.append(f"The network {reason}, so this file runs on ONNX Runtime only.")
        mask, mask_heads = _masks(policy.heads)
        has_return = policy.training_return is not None and math.isfinite(policy.training_return)
        return cls(
            format=2 if "obs_low" in graph.inputs else 1,
            observation=SpaceLayout.of(policy.observation_space),
            action=SpaceLayout.of(policy.action_space),
            state_size=graph.inputs.get("state", 0),
            reads_reward="prev_reward" in graph.inputs,
            mask=mask,
            mask_heads=mask_heads,
            has_distribution=all(map(has_distribution, policy.heads)),
            noise=lowered.noise,
            probs_size=graph.outputs.get("probs", 0),
            mean_size=graph.outputs.get("mean", 0),
            trainer=policy.trainer,
            algorithm=policy.algorithm,
            checkpoint=checkpoint,
            exporter=__version__,
            diagram=lowered.diagram,
            side_files=[path.name for path in policy.side_files],
            notes=notes,
            training_return=policy.training_return if has_return else None,
            held_to=policy.held_to,
            java_work=policy.java_work,
            test_rows=policy.test_rows if len(policy.test_rows.get("obs", ())) else {},
            check_tables=check_tables(policy),
        )

    @property
    def sampling(self) -> bool:
        return bool(self.noise)

    @property
    def mask_size(self) -> int:
        """The length of the mask that a caller passes; 0 if it passes none."""
        return sum(map(len, self.mask_heads)) if self.mask in ("optional", "required") else 0


def _compact(bound: Array) -> Array:
    """A bound in float32, as a single number if all entries share it."""
    if (bound == bound[0]).all():
        bound = bound[:1]
    with np.errstate(over="ignore"):
        return bound.astype(np.float32)


def _masks(heads: Sequence[Head]) -> tuple[str, list[range]]:
    """The manifest's `mask` and `mask_heads`."""
    source, stretches = "none", []
    for head in heads:
        if isinstance(head, Choice) and head.mask:
            source, start = head.mask.source, head.mask.offset
            for size in head.sizes:
                stretches.append(range(start, start + size))
                start += size
    return source, stretches
