"""Works out which input pixels a linear or cubic Resize interpolates between, and with what weights."""

import math
from typing import NamedTuple

import numpy as np

from sb2jvm.graph.importer.calls import NodeCall
from sb2jvm.limits import MAX_TENSOR_SIZE, check_size
from sb2jvm.policy.arrays import Array


class AxisInterpolation(NamedTuple):
    """Describes a Resize along one axis: output pixel `i` sums `weights[t, i] * x[sources[t, i]]` over `t`.

    Each `weights[t]` is shaped to broadcast along the later axes.
    """

    axis: int
    sources: Array
    weights: Array


class _ResizedAxis(NamedTuple):
    """Holds the scale factor and the new size that a Resize gives one axis."""

    scale: float
    axis: int
    size: int


def is_resize(call: NodeCall) -> bool:
    return call.op in ("Resize", "Upsample")


def is_interpolating_resize(call: NodeCall) -> bool:
    return is_resize(call) and call.attribute("mode", "nearest") != "nearest"


def resize_keeps_shape(call: NodeCall) -> bool:
    """Returns whether a Resize keeps its input's shape. torch and ONNX Runtime then copy the input at any scale."""
    crops = call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    if crops or call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        return False
    changes = _resized_axes(call)
    kept = [change for change in changes if change.size == call.first_operand.shape[change.axis]]
    if kept and (len(kept) < len(changes) or call.attribute("mode") == "cubic"):
        raise call.unsupported_error(f"a scale of {kept[0].scale:g} that keeps an axis's size, where runtimes disagree")
    return len(kept) == len(changes)


def axis_interpolations(call: NodeCall) -> list[AxisInterpolation]:
    """Returns the interpolation for each resized axis. The axis that shrinks most comes first, which saves work."""
    if call.input_dtype.kind != "f":
        raise call.unsupported_error("a blend of integers")
    if call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise call.unsupported_error("keep_aspect_ratio_policy")
    return [
        _interpolation_for_axis(call, change.axis, change.scale, change.size) for change in sorted(_resized_axes(call))
    ]


def _resized_axes(call: NodeCall) -> list[_ResizedAxis]:
    """Returns the scale and the new size of each axis whose scale is not 1."""
    axes = [axis % call.input_rank for axis in call.attribute("axes", range(call.input_rank))]
    lengths = np.array([call.first_operand.shape[axis] for axis in axes])
    sizes = call.constant_input(3)
    if sizes is not None and sizes.size:
        scales = sizes / lengths
    else:
        scales = np.asarray(call.attribute_or_input("scales", 1 if call.opset < 11 else 2), np.float32)
        sizes = (scales * lengths.astype(np.float32)).astype(np.int64)
    changes = map(_ResizedAxis, scales.tolist(), axes, sizes.tolist())
    return [change for change in changes if change.scale != 1]


def _interpolation_for_axis(call: NodeCall, axis: int, scale: float, size: int) -> AxisInterpolation:
    length, is_cubic = call.first_operand.shape[axis], call.attribute("mode") == "cubic"
    centres = _source_coordinates(call, length, scale, size)
    spread = max(1 / scale, 1) if call.attribute("antialias") else 1
    reach = math.ceil(spread * (2 if is_cubic else 1))
    check_size("The table of a Resize", 2 * reach * size, MAX_TENSOR_SIZE, "numbers")
    sources = np.floor(centres).astype(np.int64) + np.arange(1 - reach, 1 + reach)[:, None]
    distances = np.abs(sources - centres) / spread
    weights = (
        _cubic_kernel_weights(distances, call.attribute("cubic_coeff_a", -0.75))
        if is_cubic
        else np.maximum(1 - distances, 0)
    )
    inside = sources.clip(0, length - 1)
    if call.attribute("exclude_outside"):
        weights[inside != sources] = 0
    weights = (weights / weights.sum(0)).astype(call.input_dtype)
    return AxisInterpolation(axis, inside, weights.reshape(*weights.shape, *[1] * (call.input_rank - axis - 1)))


def _source_coordinates(call: NodeCall, length: int, scale: float, size: int) -> Array:
    """Returns the coordinate in the input image of each output pixel's centre."""
    pixels = np.arange(size)
    mode = call.attribute("coordinate_transformation_mode", "asymmetric" if call.opset < 11 else "half_pixel")
    if size == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return np.zeros(1)
    if mode == "align_corners":
        return pixels * (length - 1) / (size - 1)
    if mode == "asymmetric":
        return pixels / scale
    if mode in ("half_pixel", "pytorch_half_pixel"):
        return (pixels + 0.5) / scale - 0.5
    raise call.unsupported_error(f"the coordinates {mode!r}")


def _cubic_kernel_weights(distances: Array, a: float) -> Array:
    """Returns the weights of Keys' cubic interpolation kernel at these distances."""
    near = np.polyval([a + 2, -(a + 3), 0, 1], distances)
    far = np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
    return np.select([distances <= 1, distances < 2], [near, far])
