"""Works out a saved model's environment from its side files and the user's options."""

from pathlib import Path

import numpy as np

from sb2jvm.errors import MissingFacts, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Shape
from sb2jvm.trainers.sb3 import normalization
from sb2jvm.trainers.sb3.checkpoint import TRAINER, Checkpoint
from sb2jvm.trainers.sb3.inputs import is_image
from sb2jvm.trainers.sb3.surroundings import Surroundings, as_chw, holds_pixels
from sb2jvm.wrappers import pairing
from sb2jvm.wrappers.vector import Wrappers


def surroundings_from_files(checkpoint: Checkpoint, path: Path | None, options: Options) -> Surroundings:
    """Side files are looked for around `path`, if there is one."""
    wrappers = Wrappers.find(path, options)
    guessed = wrappers.normalizes and not (options.vec_normalize or wrappers.config)
    if guessed and normalization.shows_none(checkpoint):
        raise pairing.undecided(f"{wrappers.side_files[0]} lies near a model that was trained without VecNormalize.")
    fields = spaces.fields(checkpoint.observation_space)
    if options.image_layout and not any(len(field.space.shape) == 3 for field in fields):
        raise Refusal(f"The model's input, {checkpoint.observation_space}, has no image. Leave --image-layout out.")
    images = [field for field in fields if holds_pixels(field, checkpoint, wrappers)]
    movable = [image for image in images if _may_be_transposed(image.space, checkpoint, wrappers.frames)]
    layout = _layout(movable, wrappers, options)

    missing = {}
    if not wrappers.settled and normalization.shows_use(checkpoint):
        missing["--vec-normalize"] = (
            "the model was trained under VecNormalize, and its statistics were not found. "
            "Name their file, or pass --no-vec-normalize if only rewards were normalised."
        )
    if not layout and (in_doubt := movable if wrappers.frames == 1 else images):
        missing["--image-layout"] = _layout_question(in_doubt[0].space.shape, wrappers.frames)
    if missing:
        raise MissingFacts(TRAINER, "", missing)

    transposed = {image.path for image in movable if layout == "hwc"}
    channels_first = {image.path for image in images if layout == "chw"} | transposed
    axes = {}
    for field in fields if wrappers.frames > 1 else ():
        usual: int | None = 0 if field.path in channels_first else -1
        if not any(field is image for image in images):
            usual = _real_axis(field.space, checkpoint, wrappers, None if images else layout)
        axes[field.path] = _stack_axis(field, wrappers, field.path in transposed, usual)
    return Surroundings(wrappers, transposed, axes)


def _may_be_transposed(image: spaces.Leaf, checkpoint: Checkpoint, frames: int) -> bool:
    """VecTransposeImage leaves an image alone if its first axis is the shortest, as the earliest releases did not."""
    channels, height, width = image.shape
    if not is_image(image) and channels > min(height, width):  # VecNormalize hid an HWC image from it.
        return False
    return checkpoint.release < (0, 11) or height > min(width, channels if channels % frames else channels // frames)


def _layout(images: list[spaces.Field], wrappers: Wrappers, options: Options) -> str | None:
    if witness := _witness_of_hwc(images, wrappers):
        if options.image_layout == "chw":
            raise Refusal(f"{witness} shows that the environment's images are HWC. Leave --image-layout out.")
        return "hwc"
    for channels, height, width in (image.space.shape for image in images):
        if options.image_layout == "hwc" and width < min(channels, height):
            raise Refusal(
                f"The model takes {channels}x{height}x{width} images. They may be HWC as they are, or transposed from "
                f"{height}x{width}x{channels}. In the first case pass --image-layout chw, which transposes nothing; "
                "in the second, export the live model from Python."
            )
    return options.image_layout


def _witness_of_hwc(images: list[spaces.Field], wrappers: Wrappers) -> Path | None:
    """No file can prove CHW, since VecNormalize may have wrapped a VecTransposeImage."""
    if images and wrappers.statistics and wrappers.statistics.observation_space:
        saved = read_space(wrappers.statistics.observation_space)
        shapes = {field.path: field.space.shape for field in spaces.fields(saved)}
        for image in images:
            inner, outer = shapes.get(image.path, ()), image.space.shape
            if inner[:2] == outer[1:] and inner[1:] != outer[1:] and inner[:2] != outer[:2]:
                return wrappers.statistics.path
    declared = wrappers.config.wrappers if wrappers.config else []
    if images and wrappers.config and declared and "atari_wrappers.AtariWrapper" in declared[-1]:
        return wrappers.config.path
    return None


def _layout_question(shape: Shape, frames: int) -> str:
    channels, height, width = shape
    if frames > 1:
        return "hwc if the environment's frames have their channels last, or chw if first."
    return (
        f"hwc if the environment gives images shaped {height}x{width}x{channels}, "
        f"or chw if {channels}x{height}x{width}. The trainer saves both alike."
    )


def _stack_axis(field: spaces.Field, wrappers: Wrappers, transposed: bool, usual: int | None) -> int:
    """VecFrameStack's `channels_order` is not saved. Its default is the channels of an image, else the last axis."""
    shape, frames = field.space.shape, wrappers.frames
    if wrappers.statistics and field.path in wrappers.statistics.moments:
        mean = wrappers.statistics.moments[field.path][0]
        frame = (as_chw(mean, field.space) if transposed else mean).shape
        if len(frame) == len(shape) and frame != shape:
            return int(np.argmax(np.not_equal(frame, shape)))
    if usual is None:
        raise Refusal(
            f"The {frames} frames of {field.space} may lie along its first axis or its last. Pass --image-layout chw "
            "if they were stacked with channels_order='first'; else export the live model from Python."
        )
    return usual


def _real_axis(space: spaces.Leaf, checkpoint: Checkpoint, wrappers: Wrappers, layout: str | None) -> int | None:
    """The frames' axis in a Box that the trainer does not take for an image; None if that is in doubt."""
    shape, frames = space.shape, wrappers.frames
    first_fits = shape[0] % frames == 0 if len(shape) == 3 else len(shape) > 1 and shape[0] == frames
    if not first_fits or (wrappers.config and wrappers.config.frame_stack):  # The zoo keeps the default.
        return -1
    if shape[-1] % frames or (len(shape) == 3 and layout == "chw"):
        return 0
    # The trainer's docs advise channels_order="first" for a CNN's real-valued image.
    return None if len(shape) == 3 and any("cnn." in name for name in checkpoint.weights.names) else -1
