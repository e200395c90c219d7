"""Builds the steps that cast, normalise, stack and transpose observations, for saved and live wrappers alike."""

from typing import Literal

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array, ArrayOrFloat, Shape
from sb2jvm.policy.common_layers import flat_hwc_to_chw
from sb2jvm.policy.layers import (
    Activation,
    Affine,
    Clip,
    ElementwiseFunction,
    FrameStack,
    LayerList,
    Normalize,
    Reshape,
    RoundToHalf,
    Truncate,
)

_MIN_PIXELS_TO_COUNT_AS_IMAGE = 36 * 36
"""The trainers' CNN needs at least this many pixels. A smaller uint8 grid may mark cells with -1, which becomes 255."""


def observation_buffer_cast_steps(space: spaces.LeafSpace) -> LayerList:
    """Returns the steps that reproduce a trainer's storing of an environment's real numbers in the Box's dtype."""
    if not isinstance(space, spaces.Box):
        return []
    dtype = np.dtype(space.dtype)
    if dtype.name == "uint8" and len(space.shape) == 3 and space.low.size >= _MIN_PIXELS_TO_COUNT_AS_IMAGE:
        # For pixels from 0 to 255, flooring equals the cast to uint8 and takes only one pass over the image.
        return [Activation(ElementwiseFunction.FLOOR)]
    if dtype.kind == "b":
        return [Activation(ElementwiseFunction.SIGN), Activation(ElementwiseFunction.SQUARE)]
    if dtype.name in ("uint32", "uint64"):
        return [Truncate()]
    return numpy_cast_steps(space)


def numpy_cast_steps(space: spaces.LeafSpace) -> LayerList:
    """Returns the steps that reproduce NumPy's cast of a real number to the space's dtype."""
    dtype = np.dtype(space.dtype if isinstance(space, spaces.Box) else "int32")
    if dtype.kind == "f":
        return [RoundToHalf()] if dtype.name == "float16" else []
    if dtype.name in ("int32", "int64"):
        return [Truncate()]
    values = 256**dtype.itemsize
    if dtype.name in ("uint8", "uint16"):
        return [Truncate(values)]
    if dtype.name in ("int8", "int16"):
        return [Truncate(), Affine(1, values // 2), Truncate(values), Affine(1, -values // 2)]
    raise Refusal(f"The trainer casts normalised observations to {dtype.name}, which sb2jvm cannot reproduce.")


def normalization_steps(mean: Array, variance: Array, epsilon: float, clip: float | None = None) -> LayerList:
    """Returns the steps of VecNormalize, or without a `clip` the steps of Gymnasium's NormalizeObservation."""
    with np.errstate(invalid="ignore"):
        deviation = np.sqrt(variance + epsilon)
    normalize = Normalize(mean.ravel(), deviation.ravel())
    return [normalize] if clip is None else [normalize, Clip(-clip, clip)]


def frame_stack_step(count: int, frame: Shape, axis: int, padding: ArrayOrFloat | Literal["first"] = 0.0) -> LayerList:
    """Returns the step that concatenates the last `count` frames along one of the frame's axes."""
    return [FrameStack(count, frame, axis, padding)] if count > 1 else []


def channels_first_steps(image: Shape) -> LayerList:
    """Returns the steps of VecTransposeImage for a flattened image of this height, width and number of channels."""
    return [*flat_hwc_to_chw(image), Reshape()] if image[-1] > 1 else []
