"""VecNormalize and VecFrameStack, as steps before the network."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.chains import each_field
from sb2jvm.policy.layers import Chain, Clip, FrameStack, Normalize, RoundToHalf, Truncate
from sb2jvm.wrappers import pairing
from sb2jvm.wrappers.statistics import Statistics, load_statistics
from sb2jvm.wrappers.zoo import ZooConfig

OPTIONS = frozenset({"vec_normalize", "no_vec_normalize", "frame_stack"})


@dataclass(eq=False)
class Wrappers:
    """What stood between the environment and the model. `settled` is false if nothing spoke of VecNormalize.

    `live` wrappers were read from a running environment, not from files and options.
    """

    statistics: Statistics | None
    frames: int
    settled: bool
    config: ZooConfig | None = None
    live: bool = False

    @classmethod
    def find(cls, checkpoint: Path | None, options: Options) -> Wrappers:
        """With no checkpoint's path, only the options count."""
        if checkpoint and checkpoint.name in ("", ".."):
            checkpoint = Path(os.path.abspath(checkpoint))
        if options.vec_normalize and options.no_vec_normalize:
            raise Refusal("--vec-normalize and --no-vec-normalize contradict each other. Pass one of them.")
        config = pairing.find_config(checkpoint) if checkpoint else None
        stated = bool(options.vec_normalize or options.no_vec_normalize)
        path = options.vec_normalize if stated or not checkpoint else pairing.find_statistics(checkpoint, config)
        if checkpoint and checkpoint.is_symlink() and not (stated or config or path):
            return cls.find(checkpoint.resolve(), options)
        try:
            statistics = load_statistics(path, config) if path else None
        except Refusal as refusal:
            raise refusal if stated else pairing.undecided(str(refusal)) from None
        declared = config and config.frame_stack
        if config and declared and options.frame_stack not in (None, declared):
            raise Refusal(
                f"{config.path} stacks {declared} frames, not {options.frame_stack}. Leave --frame-stack out."
            )
        return cls(statistics, options.frame_stack or declared or 1, bool(stated or config or path), config)

    @property
    def normalizes(self) -> bool:
        return bool(self.statistics and self.statistics.moments)

    @property
    def side_files(self) -> list[Path]:
        return [side.path for side in (self.statistics, self.config) if side and not self.live]

    def unwrap(
        self, wrapped: spaces.Space, stack_axes: Mapping[tuple[str, ...], int] | None = None
    ) -> tuple[spaces.Space, Chain]:
        """The environment's own space, and the steps from there to the space that the wrappers show.

        A field's frames lie along its last axis, unless `stack_axes` has its path.
        """
        moments = self.statistics.moments if self.statistics else {}
        stacks = {field.path: field.space for field in spaces.fields(wrapped)}
        if self.statistics and not moments.keys() <= stacks.keys():
            raise pairing.undecided(f"The fields in {self.statistics.path} are not those of {wrapped}.")
        axes = {path: (stack_axes or {}).get(path, -1) for path in stacks}
        frames = {path: self._frame(stack, axes[path]) for path, stack in stacks.items()}

        def steps(field: spaces.Field) -> Chain:
            return self._steps(field, stacks[field.path], axes[field.path])

        space = spaces.with_leaves(wrapped, frames)
        return space, each_field(space, steps)

    def notes(self, observation_space: spaces.Space) -> list[str]:
        """What the summary says of the wrappers."""
        notes = [self._statistics_note()]
        if self.frames > 1:
            stated = "VecFrameStack" if self.live else "--frame-stack"
            origin = self.config.path.name if self.config and self.config.frame_stack else stated
            notes.append(f"Stacks {self.frames} frames ({origin}): pass one frame a call, and reset for each episode.")
        for wrapper in self.config.wrappers if self.config else ():
            notes.append(f"The zoo's config declares the wrapper {wrapper}: pass observations as it gave them.")
            if "TimeFeatureWrapper" in wrapper:
                notes.append(_time_feature(observation_space))
        return notes

    def _statistics_note(self) -> str:
        if self.statistics and self.normalizes:
            return f"Normalises with {self.statistics.path.name}, and clips to {self.statistics.clip:g}."
        if self.live:
            return "Does not normalise observations, going by the model's environment."
        if side := self.statistics or self.config:
            return f"Does not normalise observations, going by {side.path.name} and the options."
        if self.settled:
            return "Does not normalise observations (--no-vec-normalize)."
        return (
            "No VecNormalize statistics were found, so observations go to the model as they are. "
            "If it was trained with them, export again with --vec-normalize FILE."
        )

    def _frame(self, stack: spaces.Leaf, axis: int) -> spaces.Leaf:
        if self.frames == 1:
            return stack
        if isinstance(stack, spaces.Box) and stack.shape and stack.shape[axis] % self.frames == 0:
            low, high = (_unstacked(bound, self.frames, axis) for bound in (stack.low, stack.high))
            if low is not None and high is not None:
                return spaces.Box(low, high, stack.dtype)
        raise Refusal(f"The model's input, {stack}, is no stack of {self.frames} frames. Check --frame-stack.")

    def _steps(self, frame: spaces.Field, stack: spaces.Leaf, axis: int) -> Chain:
        stacking = [FrameStack(self.frames, frame.space.shape, axis)] if self.frames > 1 else []
        if not self.statistics or frame.path not in self.statistics.moments:
            return stacking
        mean, variance = self.statistics.moments[frame.path]
        with np.errstate(invalid="ignore"):
            std = np.sqrt(variance + self.statistics.epsilon)
        normalizing = [Normalize(mean.ravel(), std.ravel()), Clip(-self.statistics.clip, self.statistics.clip)]
        if mean.shape == stack.shape:
            return [*stacking, *normalizing]
        if mean.shape == frame.space.shape:
            # VecFrameStack keeps its frames in an array of the space's type.
            return [*normalizing, *cast_to(stack), *stacking]
        count, remainder = divmod(int(np.prod(stack.shape)), max(mean.size, 1))
        hint = f" If {count} frames were stacked, pass --frame-stack {count}." if count > 1 and not remainder else ""
        raise pairing.undecided(
            f"The statistics in {self.statistics.path} are shaped {mean.shape}, "
            f"but the model takes {stack.shape}.{hint}"
        )


def cast_to(space: spaces.Leaf) -> Chain:
    """What storing a real number in an array of the space's type does to it."""
    dtype = np.dtype(space.dtype if isinstance(space, spaces.Box) else "int32")
    if dtype.kind == "f":
        return [RoundToHalf()] if dtype.name == "float16" else []
    if dtype.kind == "i" or dtype.name in ("uint8", "uint16"):
        return [Truncate(256**dtype.itemsize if dtype.kind == "u" else None)]
    raise Refusal(f"The trainer casts normalised observations to {dtype.name}, which sb2jvm cannot reproduce.")


def _unstacked(bound: Array, count: int, axis: int) -> Array | None:
    """One frame's bound. VecFrameStack repeats each entry in place; other stackers repeat the whole frame."""
    repeated = np.take(bound, range(0, bound.shape[axis], count), axis)
    if np.array_equal(np.repeat(repeated, count, axis), bound):
        return repeated
    parts = np.split(bound, count, axis)
    return parts[0] if all(np.array_equal(part, parts[0]) for part in parts) else None


def _time_feature(space: spaces.Space) -> str:
    fields = spaces.fields(space)
    field = next((field for field in fields if field.path == ("observation",)), fields[-1])
    return (
        f"Entry {field.indices.stop - 1} of the observation is the time feature, which the caller supplies: "
        "1 - steps so far in the episode / the episode's step limit."
    )
