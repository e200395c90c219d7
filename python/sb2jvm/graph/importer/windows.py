"""Works out how the window of a convolution or a pool slides over its input."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sb2jvm.graph.importer.calls import NodeCall
from sb2jvm.limits import MAX_TENSOR_SIZE, check_size
from sb2jvm.policy.arrays import Array


@dataclass
class WindowAxis:
    """Describes how a window slides along one dimension, whose padding is `before` and `after`.

    `overhang` is how far `ceil_mode` lets the last window reach past the padding.
    """

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    overhang: int = 0
    window_count: int = 1


def window_axes(call: NodeCall) -> list[WindowAxis]:
    """Returns the kernel size, stride and padding of a convolution or a pool, for each spatial dimension."""
    sizes = call.first_operand.shape[2:]
    count = len(sizes)
    kernel = call.operands[1].shape[2:] if call.op == "Conv" else call.attribute("kernel_shape")
    strides, dilations = call.attribute("strides", [1] * count), call.attribute("dilations", [1] * count)
    pads, automatic = call.attribute("pads", [0] * 2 * count), call.attribute("auto_pad", "NOTSET")
    axes = []
    for index, size in enumerate(sizes):
        axis = WindowAxis(kernel[index], strides[index], dilations[index], pads[index], pads[count + index])
        reach = (axis.kernel - 1) * axis.dilation + 1
        if automatic.startswith("SAME"):
            total = max((math.ceil(size / axis.stride) - 1) * axis.stride + reach - size, 0)
            axis.before = math.ceil(total / 2) if automatic == "SAME_LOWER" else total // 2
            axis.after = total - axis.before
        steps, left = divmod(axis.before + size + axis.after - reach, axis.stride)
        if left and call.attribute("ceil_mode") and (steps + 1) * axis.stride < axis.before + size:
            steps, axis.overhang = steps + 1, axis.stride - left
        axis.window_count = steps + 1
        axes.append(axis)
    return axes


def inputs_by_kernel_position(
    x: Array, axes: list[WindowAxis], padding: float, overhang: float
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Yields each position within the kernel, with the input's values under that position for every window."""
    padded = [size + axis.before + axis.after + axis.overhang for size, axis in zip(x.shape[2:], axes, strict=True)]
    check_size("A padded image", math.prod([*x.shape[:2], *padded]), MAX_TENSOR_SIZE, "numbers")
    x = np.pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)], constant_values=padding)
    x = np.pad(x, [(0, 0), (0, 0), *((0, axis.overhang) for axis in axes)], constant_values=overhang)
    for position in itertools.product(*(range(axis.kernel) for axis in axes)):
        ranges = [
            slice(at * axis.dilation, at * axis.dilation + axis.window_count * axis.stride, axis.stride)
            for at, axis in zip(position, axes, strict=True)
        ]
        yield position, x[(slice(None), slice(None), *ranges)]
