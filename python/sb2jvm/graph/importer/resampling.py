"""Which pixels a linear or cubic Resize blends, and with what weights."""

import math
from typing import NamedTuple

import numpy as np

from sb2jvm.graph.importer.calls import Call
from sb2jvm.limits import MAX_TENSOR_SIZE, check_size
from sb2jvm.policy.arrays import Array


class Blend(NamedTuple):
    """Along `axis`, pixel `i` of the result is the sum over `t` of `weights[t, i] * x[sources[t, i]]`.

    Each `weights[t]` is shaped to broadcast along the later axes.
    """

    axis: int
    sources: Array
    weights: Array


class _Change(NamedTuple):
    """What a Resize does to one axis."""

    scale: float
    axis: int
    size: int


def is_resize(call: Call) -> bool:
    return call.op in ("Resize", "Upsample")


def is_blending(call: Call) -> bool:
    return is_resize(call) and call.attribute("mode", "nearest") != "nearest"


def keeps_size(call: Call) -> bool:
    """Whether a Resize's result has the shape of its input, which torch and ONNX Runtime then copy at any scale."""
    crops = call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    if crops or call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        return False
    changes = _changes(call)
    kept = [change for change in changes if change.size == call.x.shape[change.axis]]
    if kept and (len(kept) < len(changes) or call.attribute("mode") == "cubic"):
        raise call.unsupported(f"a scale of {kept[0].scale:g} that keeps an axis's size, where runtimes disagree")
    return len(kept) == len(changes)


def blends(call: Call) -> list[Blend]:
    """A blend for each axis that changes. Those that shrink most come first, which leaves least work for the rest."""
    if call.dtype.kind != "f":
        raise call.unsupported("a blend of integers")
    if call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise call.unsupported("keep_aspect_ratio_policy")
    return [_blend(call, change.axis, change.scale, change.size) for change in sorted(_changes(call))]


def _changes(call: Call) -> list[_Change]:
    """The axes whose scale is not 1."""
    axes = [axis % call.rank for axis in call.attribute("axes", range(call.rank))]
    lengths = np.array([call.x.shape[axis] for axis in axes])
    sizes = call.constant(3)
    if sizes is not None and sizes.size:
        scales = sizes / lengths
    else:
        scales = np.asarray(call.parameter("scales", 1 if call.opset < 11 else 2), np.float32)
        sizes = (scales * lengths.astype(np.float32)).astype(np.int64)
    changes = map(_Change, scales.tolist(), axes, sizes.tolist())
    return [change for change in changes if change.scale != 1]


def _blend(call: Call, axis: int, scale: float, size: int) -> Blend:
    length, is_cubic = call.x.shape[axis], call.attribute("mode") == "cubic"
    centres = _centres(call, length, scale, size)
    spread = max(1 / scale, 1) if call.attribute("antialias") else 1
    reach = math.ceil(spread * (2 if is_cubic else 1))
    check_size("The table of a Resize", 2 * reach * size, MAX_TENSOR_SIZE, "numbers")
    sources = np.floor(centres).astype(np.int64) + np.arange(1 - reach, 1 + reach)[:, None]
    distances = np.abs(sources - centres) / spread
    weights = _cubic(distances, call.attribute("cubic_coeff_a", -0.75)) if is_cubic else np.maximum(1 - distances, 0)
    inside = sources.clip(0, length - 1)
    if call.attribute("exclude_outside"):
        weights[inside != sources] = 0
    weights = (weights / weights.sum(0)).astype(call.dtype)
    return Blend(axis, inside, weights.reshape(*weights.shape, *[1] * (call.rank - axis - 1)))


def _centres(call: Call, length: int, scale: float, size: int) -> Array:
    """Where each pixel of the result lies in the input."""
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
    raise call.unsupported(f"the coordinates {mode!r}")


def _cubic(distances: Array, a: float) -> Array:
    """Keys' convolution kernel."""
    near = np.polyval([a + 2, -(a + 3), 0, 1], distances)
    far = np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
    return np.select([distances <= 1, distances < 2], [near, far])
