"""Converts VecNormalize and VecFrameStack into steps that run before the network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.common_layers import layers_per_field
from sb2jvm.policy.layers import LayerList
from sb2jvm.wrappers.files.pairing import UndecidedStatistics
from sb2jvm.wrappers.files.statistics import FieldPath, Statistics
from sb2jvm.wrappers.files.zoo import ZooConfig
from sb2jvm.wrappers.steps import frame_stack_step, normalization_steps, numpy_cast_steps


@dataclass(eq=False)
class VecEnvWrappers:
    """Describes the VecNormalize and VecFrameStack that stood between the environment and the model."""

    statistics: Statistics | None
    frames: int
    config: ZooConfig | None = None
    remarks: Sequence[str] = ()
    """These are sentences for the export's summary about any doubt over the VecNormalize statistics."""

    @property
    def normalizes(self) -> bool:
        return bool(self.statistics and self.statistics.moments)

    @property
    def statistics_and_config_paths(self) -> list[Path]:
        return [side.path for side in (self.statistics, self.config) if side]

    def env_space_and_steps(
        self, wrapped: spaces.Space, stack_axes: Mapping[FieldPath, int] | None = None
    ) -> tuple[spaces.Space, LayerList]:
        """Returns the environment's observation space, and the steps that the wrappers apply to its observations.

        A field's frames lie along its last axis, unless `stack_axes` has its path.
        """
        moments = self.statistics.moments if self.statistics else {}
        stacks = {field.path: field.space for field in spaces.fields(wrapped)}
        if self.statistics and not moments.keys() <= stacks.keys():
            raise UndecidedStatistics(f"The fields in {self.statistics.path} are not those of {wrapped}.")
        axes = {path: (stack_axes or {}).get(path, -1) for path in stacks}
        frames = {path: self._require_frame_space(stack, axes[path]) for path, stack in stacks.items()}

        def field_steps(field: spaces.Field) -> LayerList:
            return self._normalize_and_stack_steps(field, stacks[field.path], axes[field.path])

        space = spaces.replace_leaf_spaces(wrapped, frames)
        return space, layers_per_field(space, field_steps)

    def notes(self, observation_space: spaces.Space) -> list[str]:
        """Returns the sentences about the wrappers for the export's summary."""
        notes = [*self.remarks]
        if self.statistics and self.normalizes:
            notes.insert(0, f"Normalises with {self.statistics.path.name}, and clips to {self.statistics.clip:g}.")
        if self.frames > 1:
            origin = f" ({self.config.path.name})" if self.config and self.config.frame_stack else ""
            notes.append(f"Stacks {self.frames} frames{origin}: pass one frame a call, and reset for each episode.")
        declared = self.config.wrappers if self.config else []
        for wrapper in declared:
            notes.append(f"The zoo's config declares the wrapper {wrapper}: pass observations as it gave them.")
            if "TimeFeatureWrapper" in wrapper:
                notes.append(_time_feature_note(observation_space))
        return notes

    def _require_frame_space(self, stack: spaces.LeafSpace, axis: int) -> spaces.LeafSpace:
        if self.frames == 1:
            return stack
        if frame := single_frame_space(stack, self.frames, axis):
            return frame
        raise Refusal(
            Message(
                "The model's input, {stack}, is no stack of {frames} frames. Check {--frame-stack}.",
                stack=stack,
                frames=self.frames,
            )
        )

    def _normalize_and_stack_steps(self, frame: spaces.Field, stack: spaces.LeafSpace, axis: int) -> LayerList:
        stacked = frame_stack_step(self.frames, frame.space.shape, axis)
        if not self.statistics or frame.path not in self.statistics.moments:
            return stacked
        mean, variance = self.statistics.moments[frame.path]
        normalized = normalization_steps(mean, variance, self.statistics.epsilon, self.statistics.clip)
        if mean.shape == stack.shape:
            return [*stacked, *normalized]
        if mean.shape == frame.space.shape:
            # VecFrameStack keeps its frames in an array of the space's type.
            return [*normalized, *numpy_cast_steps(stack), *stacked]
        count, remainder = divmod(int(np.prod(stack.shape)), max(mean.size, 1))
        cause = f"The statistics in {self.statistics.path} are shaped {mean.shape}, but the model takes {stack.shape}."
        if count > 1 and not remainder:
            option = Option("frame_stack", str(count))
            cause += Message(" If {count} frames were stacked, pass {option}.", count=count, option=option)
        raise UndecidedStatistics(cause)


def single_frame_space(stack: spaces.LeafSpace, count: int, axis: int) -> spaces.Box | None:
    """Returns one frame's space, or None unless the shape and bounds are those of `count` frames along the axis."""
    if not isinstance(stack, spaces.Box) or not stack.shape or stack.shape[axis] % count:
        return None
    low, high = (_single_frame_bound(bound, count, axis) for bound in (stack.low, stack.high))
    return None if low is None or high is None else spaces.Box(low, high, stack.dtype)


def _single_frame_bound(bound: Array, count: int, axis: int) -> Array | None:
    """Returns one frame's part of a stack's bound. VecFrameStack repeats each entry; others repeat whole frames."""
    repeated = np.take(bound, range(0, bound.shape[axis], count), axis)
    if np.array_equal(np.repeat(repeated, count, axis), bound):
        return repeated
    parts = np.split(bound, count, axis)
    return parts[0] if all(np.array_equal(part, parts[0]) for part in parts) else None


def _time_feature_note(space: spaces.Space) -> str:
    fields = spaces.fields(space)
    field = next((field for field in fields if field.path == ("observation",)), fields[-1])
    return (
        f"Entry {field.indices.stop - 1} of the observation is the time feature, which the caller supplies: "
        "1 - steps so far in the episode / the episode's step limit."
    )
