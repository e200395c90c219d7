"""Works out a saved model's wrappers and image layout from the files around it and the user's options."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sb2jvm.errors import Message, MissingFacts, Option, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Shape
from sb2jvm.trainers.sb3 import normalization
from sb2jvm.trainers.sb3.checkpoint import TRAINER_NAME, Checkpoint
from sb2jvm.trainers.sb3.context import VecWrapperContext, field_is_image, mean_or_variance_as_chw
from sb2jvm.trainers.sb3.inputs import is_image
from sb2jvm.wrappers.files.from_files import find_wrappers
from sb2jvm.wrappers.files.statistics import FieldPath
from sb2jvm.wrappers.files.vector import VecEnvWrappers, single_frame_space


def context_from_files(checkpoint: Checkpoint, path: Path | None, options: Options) -> VecWrapperContext:
    """Returns the model's wrappers. Statistics and the RL Zoo's config are searched for around `path`, if given."""
    wrappers, missing = find_wrappers(path, normalization.infer_vec_normalize_use(checkpoint), options)
    fields = spaces.fields(checkpoint.observation_space)
    if options.image_layout and not any(len(field.space.shape) == 3 for field in fields):
        raise Refusal(
            Message(
                "The model's input, {observation_space}, has no image. Leave {--image-layout} out.",
                observation_space=checkpoint.observation_space,
            )
        )
    if options.frame_axis and wrappers.frames == 1 and not missing:
        raise Refusal(Message("{--frame-axis} goes with stacked frames. Add {--frame-stack N}, or leave it out."))
    images = [field for field in fields if field_is_image(field, checkpoint, wrappers)]
    transposable = [image for image in images if _may_have_been_transposed(image.space, checkpoint, wrappers.frames)]
    layout = _decide_image_layout(transposable, wrappers, options)
    frame_axis = _stated_frame_axis(wrappers, options)
    in_doubt = transposable if wrappers.frames == 1 else images
    if in_doubt and not layout:
        single_channel = all(
            image in transposable and _has_one_channel_per_frame(image, wrappers.frames) for image in in_doubt
        )
        if single_channel and not frame_axis:
            layout = "hwc"  # With one channel, HWC and CHW list the same numbers in the same order.
        else:
            missing[Option("image_layout")] = _image_layout_question(in_doubt[0].space.shape, wrappers.frames)

    transposed = {image.path for image in transposable if layout == "hwc"}
    stacking = _FrameAxisFinder(wrappers, {image.path for image in images}, transposed, layout, frame_axis)
    stacks = fields if wrappers.frames > 1 else []
    ambiguous_stacks = [field for field in stacks if stacking.is_frame_axis_ambiguous(field)]
    if ambiguous_stacks and not frame_axis:
        missing[Option("frame_axis")] = _frame_axis_question(ambiguous_stacks[0], wrappers.frames)
    if missing:
        raise MissingFacts(TRAINER_NAME, "", missing)
    cast = {field.path for field in fields if _was_cast_to_space_dtype(field, checkpoint)}
    return VecWrapperContext(wrappers, transposed, stacking.frame_axes(stacks), cast)


def _stated_frame_axis(wrappers: VecEnvWrappers, options: Options) -> str | None:
    """Returns VecFrameStack's `channels_order`, if the RL Zoo's config or the user states it."""
    config = wrappers.config
    if not (config and config.frame_axis):
        return options.frame_axis
    if options.frame_axis not in (None, config.frame_axis):
        raise Refusal(
            Message(
                "Going by {path}, frames lie along the {frame_axis} axis. Leave {--frame-axis} out.",
                path=config.path,
                frame_axis=config.frame_axis,
            )
        )
    return config.frame_axis


def _has_one_channel_per_frame(image: spaces.Field, frames: int) -> bool:
    """Returns whether each frame of a CHW image has one channel, and the frames cannot be stacked along its width."""
    channels, _, width = image.space.shape
    return channels == frames and (frames == 1 or width > frames**2)


def _was_cast_to_space_dtype(field: spaces.Field, checkpoint: Checkpoint) -> bool:
    """Returns whether training cast a field to its space's dtype. DummyVecEnv casts, and SubprocVecEnv need not."""
    last = checkpoint.last_training_step
    saved = (last.original or last.seen).get(field.path)
    if saved is None or not isinstance(field.space, spaces.Box):
        return True
    return saved.dtype.name in (field.space.dtype, "uint8")  # VecNormalize changes the dtype of a uint8 image's space.


def _may_have_been_transposed(image: spaces.LeafSpace, checkpoint: Checkpoint, frames: int) -> bool:
    """Returns whether a CHW image may have been HWC. SB3 0.11+ transposes no image whose first axis is shortest."""
    channels, height, width = image.shape
    if not is_image(image) and channels > min(height, width):  # VecNormalize kept SB3 from transposing this image.
        return False
    frame_channels = channels if channels % frames else channels // frames
    return checkpoint.release < (0, 11) or height > min(width, frame_channels)


def _decide_image_layout(images: list[spaces.Field], wrappers: VecEnvWrappers, options: Options) -> str | None:
    if file := _file_showing_hwc(images, wrappers):
        if options.image_layout == "chw":
            raise Refusal(
                Message("{file} shows that the environment's images are HWC. Leave {--image-layout} out.", file=file)
            )
        return "hwc"
    for channels, height, width in (image.space.shape for image in images):
        if options.image_layout == "hwc" and width < min(channels, height):
            raise Refusal(
                Message(
                    "The model takes {channels}x{height}x{width} images. They may be HWC as they are, or transposed "
                    "from {height}x{width}x{channels}. In the first case pass {--image-layout chw}, which transposes "
                    "nothing; in the second, export the live model from Python.",
                    channels=channels,
                    height=height,
                    width=width,
                )
            )
    return options.image_layout


def _file_showing_hwc(images: list[spaces.Field], wrappers: VecEnvWrappers) -> Path | None:
    """Returns any file that proves the images HWC. No file proves CHW, as VecNormalize may wrap VecTransposeImage."""
    if images and wrappers.statistics and wrappers.statistics.observation_space:
        saved = read_space(wrappers.statistics.observation_space)
        shapes = {field.path: field.space.shape for field in spaces.fields(saved)}
        for image in images:
            inner, outer = shapes.get(image.path, ()), image.space.shape
            if inner[:2] == outer[1:] and inner[1:] != outer[1:] and inner[:2] != outer[:2]:
                return wrappers.statistics.path
    config = wrappers.config
    if images and config and config.wrappers and "atari_wrappers.AtariWrapper" in config.wrappers[-1]:
        return config.path
    return None


def _image_layout_question(shape: Shape, frames: int) -> str:
    channels, height, width = shape
    if frames > 1:
        return "hwc if the environment's frames have their channels last, or chw if first."
    return (
        f"hwc if the environment gives images shaped {height}x{width}x{channels}, "
        f"or chw if {channels}x{height}x{width}. The trainer saves both alike."
    )


def _frame_axis_question(field: spaces.Field, frames: int) -> str:
    first, last = (single_frame_space(field.space, frames, axis) for axis in (0, -1))
    assert first and last
    subject = f"the frames of {field.path[0]}" if field.path else "the environment's frames"
    return (
        f"last if {subject} are shaped {last.shape}, which is VecFrameStack's default; "
        f"or first if {first.shape}, with channels_order='first'. The trainer saves both alike."
    )


@dataclass(eq=False)
class _FrameAxisFinder:
    """Finds the axis along which each observation field's frames are stacked, since `channels_order` is not saved.

    By default, VecFrameStack takes the channels of an image, and the last axis of any other Box.
    """

    wrappers: VecEnvWrappers
    images: set[FieldPath]
    transposed: set[FieldPath]
    layout: str | None
    stated: str | None

    def is_frame_axis_ambiguous(self, field: spaces.Field) -> bool:
        """Returns whether a field's frames may lie along its first or last axis, so that --frame-axis must choose."""
        return self._axis_from_statistics(field) is None and self._default_frame_axis(field) is None

    def frame_axes(self, fields: list[spaces.Field]) -> dict[FieldPath, int]:
        """Returns each field's frame axis. --frame-axis sets the ambiguous fields, or else every field it fits."""
        answered = [field for field in fields if self.is_frame_axis_ambiguous(field)]
        if self.stated and not answered:
            answered = [field for field in fields if self._is_possible_frame_axis(field, self._axis_from_option(field))]
            if not answered:
                raise Refusal(
                    Message(
                        "The model's {frames} frames do not lie along their {stated} axis. Leave {--frame-axis} out.",
                        frames=self.wrappers.frames,
                        stated=self.stated,
                    )
                )
        axes = {field.path: self._axis_from_option(field) for field in answered}
        for field in fields:
            choices = (axes.get(field.path), self._axis_from_statistics(field), self._default_frame_axis(field))
            axes[field.path] = next(axis for axis in choices if axis is not None)
            if field.path in self.images and not self._splits_into_frames(field, axes[field.path]):
                raise Refusal(
                    Message(
                        "The channels of the model's input, {space}, are no stack of {frames} frames. Check "
                        "{--frame-stack} and {--image-layout}. If you gave VecFrameStack a channels_order, pass that "
                        "as {--frame-axis}.",
                        space=field.space,
                        frames=self.wrappers.frames,
                    )
                )
        return axes

    def _axis_from_option(self, field: spaces.Field) -> int:
        if field.path in self.transposed:  # The environment's first and last HWC axes are the model's axes 1 and 0.
            return 1 if self.stated == "first" else 0
        return 0 if self.stated == "first" else -1

    def _is_possible_frame_axis(self, field: spaces.Field, axis: int) -> bool:
        shown = self._axis_from_statistics(field)
        if shown is not None and shown != axis % len(field.space.shape):
            return False
        return self._splits_into_frames(field, axis)

    def _splits_into_frames(self, field: spaces.Field, axis: int) -> bool:
        return single_frame_space(field.space, self.wrappers.frames, axis) is not None

    def _axis_from_statistics(self, field: spaces.Field) -> int | None:
        """Returns the frame axis if the statistics cover one frame, and so are shorter than the stack on that axis."""
        statistics, shape = self.wrappers.statistics, field.space.shape
        if not statistics or field.path not in statistics.moments:
            return None
        mean = statistics.moments[field.path][0]
        frame = (mean_or_variance_as_chw(mean, field.space) if field.path in self.transposed else mean).shape
        if len(frame) != len(shape) or frame == shape:
            return None
        return int(np.argmax(np.not_equal(frame, shape)))

    def _default_frame_axis(self, field: spaces.Field) -> int | None:
        """Returns a field's frame axis in the absence of --frame-axis, or None if the first and last axes both fit."""
        if field.path in self.images:
            return 0 if field.path in self.transposed or self.layout == "chw" else -1
        config, dimensions = self.wrappers.config, len(field.space.shape)
        by_zoo = config and config.frame_stack  # The RL Zoo stacks frames along VecFrameStack's default axis.
        if dimensions < 2 or by_zoo or not field.size or not self._splits_into_frames(field, 0):
            return -1
        if not self._splits_into_frames(field, -1):
            return 0
        if dimensions == 3 and self.layout and not self.images:  # A float image is stacked along its channels.
            return 0 if self.layout == "chw" else -1
        return None
