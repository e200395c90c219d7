"""Describes the VecNormalize, VecFrameStack and VecTransposeImage between an environment and a saved model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.common_layers import layers_per_field
from sb2jvm.policy.layers import LayerList
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import is_image
from sb2jvm.wrappers.files.statistics import FieldPath
from sb2jvm.wrappers.files.vector import VecEnvWrappers
from sb2jvm.wrappers.steps import channels_first_steps, observation_buffer_cast_steps


@dataclass(eq=False)
class VecWrapperContext:
    """Describes the vector wrappers that stood between the environment and a saved model."""

    wrappers: VecEnvWrappers
    transposed: Collection[FieldPath]
    """These are the image fields that the environment emits as HWC, and that reach the model as CHW."""
    stack_axes: Mapping[FieldPath, int]
    """This maps each observation field to the axis of the model's input along which its frames are stacked."""
    cast: Collection[FieldPath]
    """These are the observation fields that DummyVecEnv cast to their space's dtype."""

    def env_space_and_wrapper_steps(self, checkpoint: Checkpoint) -> tuple[spaces.Space, LayerList]:
        """Returns the environment's observation space, and the steps that turn its observations into the model's.

        Transposing comes first, wherever its wrapper stood: one frame has fewer numbers to move than a stack.
        """
        fields = spaces.fields(checkpoint.observation_space)
        wrappers = self.wrappers
        if wrappers.statistics:
            moments = dict(wrappers.statistics.moments)
            for field in fields:
                if field.path in self.transposed and field.path in moments:
                    mean, variance = moments[field.path]
                    moments[field.path] = (
                        mean_or_variance_as_chw(mean, field.space),
                        mean_or_variance_as_chw(variance, field.space),
                    )
            wrappers = replace(wrappers, statistics=replace(wrappers.statistics, moments=moments))
        frames, steps = wrappers.env_space_and_steps(checkpoint.observation_space, self.stack_axes)

        pixels = {field.path for field in fields if field_is_image(field, checkpoint, wrappers)}
        leaves = {frame.path: self._env_field_space(frame, frame.path in pixels) for frame in spaces.fields(frames)}
        space = spaces.replace_leaf_spaces(frames, leaves)

        def cast_and_transpose(field: spaces.Field) -> LayerList:
            casting = observation_buffer_cast_steps(field.space) if field.path in self.cast else []
            transposing = channels_first_steps(field.space.shape) if field.path in self.transposed else []
            return [*casting, *transposing]

        return space, [*layers_per_field(space, cast_and_transpose), *steps]

    def _env_field_space(self, frame: spaces.Field, pixels: bool) -> spaces.LeafSpace:
        shape = frame.space.shape
        if frame.path in self.transposed:
            return spaces.Box.from_shape((*shape[1:], shape[0]), 0, 255, "uint8")
        return spaces.Box.from_shape(shape, 0, 255, "uint8") if pixels else frame.space


def field_is_image(field: spaces.Field, checkpoint: Checkpoint, wrappers: VecEnvWrappers) -> bool:
    """Returns whether the environment emits an image in this field, even if VecNormalize (1.7+) replaced its space."""
    space, statistics = field.space, wrappers.statistics
    if not (statistics and field.path in statistics.moments and isinstance(space, spaces.Box)):
        return is_image(space)
    original = checkpoint.last_training_step.original.get(field.path)
    replaced = len(space.shape) == 3 and np.allclose([-space.low, space.high], statistics.clip)
    return is_image(space) or (replaced and (original is None or original.dtype == np.uint8))


def mean_or_variance_as_chw(moment: Array, image: spaces.LeafSpace) -> Array:
    """Returns an image's mean or variance in CHW order. It is saved as HWC if VecNormalize came before transposing."""
    return moment.transpose(2, 0, 1) if moment.ndim == 3 and moment.shape[:2] == image.shape[1:] else moment
