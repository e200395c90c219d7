"""Defines the manifest, which is an export's metadata: its spaces, inputs and origin. See docs/format.md."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sb2jvm.formats.check_statistics import observation_statistics_tables
from sb2jvm.graph.diagram import DiagramLine
from sb2jvm.graph.engine_limits import why_java_engine_cannot_run
from sb2jvm.graph.heads import has_distribution
from sb2jvm.graph.lowering import PolicyGraph
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead, Head
from sb2jvm.version import __version__

NEWEST_FORMAT_VERSION = 2

_KIND_NAME_BY_SPACE_TYPE = {
    spaces.Box: "box",
    spaces.Discrete: "discrete",
    spaces.MultiDiscrete: "multi_discrete",
    spaces.MultiBinary: "multi_binary",
}


@dataclass(frozen=True, eq=False)
class FieldLayout:
    """Locates one innermost part of a space in the flat vector. A bound is one float32, or one for each entry."""

    name: str
    kind: str
    offset: int
    shape: Shape
    low: Array
    high: Array

    @classmethod
    def from_field(cls, field: spaces.Field) -> FieldLayout:
        low, high = map(_collapse_uniform_bound, spaces.bounds(field.space))
        return cls(
            ".".join(field.path),
            _KIND_NAME_BY_SPACE_TYPE[type(field.space)],
            field.offset,
            field.space.shape,
            low,
            high,
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class SpaceLayout:
    """Holds a space's description as text, and the position of each of its parts in the flat vector."""

    words: str
    fields: Sequence[FieldLayout]

    @classmethod
    def from_space(cls, space: spaces.Space) -> SpaceLayout:
        return cls(str(space), [FieldLayout.from_field(field) for field in spaces.fields(space) if field.size])

    @property
    def size(self) -> int:
        return sum(field.size for field in self.fields)


@dataclass(frozen=True, eq=False)
class Manifest:
    format: int
    """This is the version of the export's file format."""
    observation: SpaceLayout
    action: SpaceLayout
    state_size: int
    reads_reward: bool
    mask: str
    """This says how the policy gets its action mask: `none`, `optional`, `required` or `observation`."""
    mask_heads: Sequence[range]
    """For each discrete entry of the action, this gives the indices of its choices in the mask or the observation."""
    has_distribution: bool
    noise: Sequence[tuple[str, int]]
    """This lists the distribution and the length of each part of the noise that Java feeds in to sample actions."""
    probs_size: int
    mean_size: int
    trainer: str
    algorithm: str
    checkpoint: str
    exporter: str
    diagram: Sequence[DiagramLine]
    side_files: Sequence[str]
    notes: Sequence[str]
    training_return: float | None
    """This is the mean return of the last episodes of training, if the trainer saved it."""
    held_to: Sequence[str]
    """Each phrase names a check that the export passed, such as a comparison with the trainer's own actions."""
    java_work: Sequence[str]
    """Each sentence names work of the training environment that the export omits, and the Java program must do."""
    test_rows: Mapping[str, Array]
    """These are generated observations and their expected actions, which Java's `selfTest` replays."""
    check_tables: Mapping[str, Array]
    """Java compares its observations with these statistics, from the normaliser or from recorded episodes."""
    test_source: str = "trainer"
    """This says who computed the self-test's actions: the `trainer`, or the `exporter` running the graph in NumPy."""
    is_live: bool = False
    """This is true if the export was made from a model or actor in memory, and not from a checkpoint's files."""
    java_class: str | None = None
    """This is the qualified name of the class in an exported jar. The ONNX model inside the jar omits the name."""

    @classmethod
    def from_policy(cls, policy: Policy, lowered: PolicyGraph, checkpoint: str) -> Manifest:
        graph = lowered.graph
        notes = list(policy.notes)
        if reason := why_java_engine_cannot_run(graph):
            notes.append(f"The network {reason}, so this file runs on ONNX Runtime only.")
        mask, mask_heads = _action_mask_layout(policy.heads)
        has_return = policy.training_return is not None and math.isfinite(policy.training_return)
        return cls(
            format=2 if "obs_low" in graph.inputs else 1,
            observation=SpaceLayout.from_space(policy.observation_space),
            action=SpaceLayout.from_space(policy.action_space),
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
            check_tables=observation_statistics_tables(policy),
        )

    @property
    def sampling(self) -> bool:
        return bool(self.noise)

    @property
    def mask_size(self) -> int:
        """Returns the length of the action mask that a caller passes, or 0 if the caller passes none."""
        return sum(map(len, self.mask_heads)) if self.mask in ("optional", "required") else 0


def _collapse_uniform_bound(bound: Array) -> Array:
    """Returns a space's bound in float32, as a single number if all entries have the same bound."""
    if (bound == bound[0]).all():
        bound = bound[:1]
    with np.errstate(over="ignore"):
        return bound.astype(np.float32)


def _action_mask_layout(heads: Sequence[Head]) -> tuple[str, list[range]]:
    """Returns where the action mask comes from, and the range of mask indices for each discrete entry of the action."""
    source, stretches = "none", []
    for head in heads:
        if isinstance(head, CategoricalHead) and head.mask:
            source, start = head.mask.source, head.mask.offset
            for size in head.sizes:
                stretches.append(range(start, start + size))
                start += size
    return source, stretches
