"""Convolutions, pools and resizing. The operator set slides windows over two dimensions only."""

from typing import Any

import numpy as np

from sb2jvm.graph.importer.calls import Call, Operand
from sb2jvm.graph.importer.resampling import blends, is_blending, keeps_size
from sb2jvm.graph.importer.rules.layout import rearrange
from sb2jvm.graph.importer.translator import Outcome, Translator, rule
from sb2jvm.graph.importer.windows import Axis, window
from sb2jvm.policy.arrays import Array, Shape


@rule("Conv", "MaxPool", "AveragePool")
def _slide(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    if call.rank > 5:
        raise call.unsupported("more than three dimensions")
    if any(call.node.output[1:]):
        raise call.unsupported("the positions of its maxima")
    if call.rank == 5:
        return _convolve_volume(translator, call) if call.op == "Conv" else _pool_volume(translator, call)
    axes = [Axis(), *window(call)][-2:]  # A sequence is an image that is one pixel high.
    attributes = _window_attributes(axes)
    weights = []
    if call.op == "Conv":
        kernel = call.constant(1)
        weights = [kernel.reshape(len(kernel), *_image(kernel.shape)), call.constant(2, np.zeros(len(kernel)))]
        attributes.update(_kernel_attributes(call, axes))
    else:
        attributes.update(_pool_attributes(call, axes))
    x, builder = translator.stacked(call.x, _image(call.x.shape)), translator.builder
    stack = builder.node(call.op, x, *map(builder.floats, weights), shape=_image(results[0].shape), **attributes)
    return translator.unstacked(stack, results[0])


def _window_attributes(axes: list[Axis]) -> dict[str, Any]:
    return {
        "kernel_shape": [axis.kernel for axis in axes],
        "strides": [axis.stride for axis in axes],
        "pads": [axis.before for axis in axes] + [axis.after + axis.overhang for axis in axes],
    }


def _kernel_attributes(call: Call, axes: list[Axis]) -> dict[str, Any]:
    return {"dilations": [axis.dilation for axis in axes], "group": call.attribute("group", 1)}


def _pool_attributes(call: Call, axes: list[Axis]) -> dict[str, Any]:
    if any(axis.dilation > 1 for axis in axes):
        raise call.unsupported("dilation")
    if any(max(axis.before, axis.after + axis.overhang) >= axis.kernel for axis in axes):
        raise call.unsupported("a window that lies wholly in the padding")
    if not call.attribute("count_include_pad") or not any(axis.before or axis.after for axis in axes):
        return {}
    if any(axis.overhang for axis in axes):
        raise call.unsupported("both ceil_mode and padding that counts")
    return {"count_include_pad": 1}


def _convolve_volume(translator: Translator, call: Call) -> Operand:
    """Each layer of the result convolves one image, whose channels are the input's layers under the kernel."""
    op, x, kernel = translator.op, call.x, call.constant(1)
    count, channels, depth, height, width = x.shape
    along, *across = window(call)
    seen = np.arange(along.places)[:, None] * along.stride + np.arange(along.kernel) * along.dilation - along.before
    is_padding = (seen < 0) | (seen >= depth)
    if is_padding.any():
        blank = op("Clip", op("Slice", x, [0], [1], [2]), 0, 0)  # These zeros need no room in the file.
        x = op("Concat", x, blank, axis=2)
    layers = op("Transpose", op("Gather", x, np.where(is_padding, depth, seen), axis=2), perm=[0, 2, 1, 3, 4, 5])
    images = op("Reshape", layers, [-1, channels * along.kernel, height, width])
    weights = [kernel.reshape(len(kernel), -1, *kernel.shape[3:]), *call.operands[2:]]
    result = op("Conv", images, *weights, **_window_attributes(across), **_kernel_attributes(call, across))
    return op("Transpose", op("Reshape", result, [count, along.places, len(kernel), -1]), perm=[0, 2, 1, 3])


def _pool_volume(translator: Translator, call: Call) -> Operand:
    """A maximum or a mean over a box is one over each layer, and then one across the layers."""
    count, channels, depth, height, width = call.x.shape
    along, *across = window(call)

    def pool(x: Operand, shape: list[int], axes: list[Axis]) -> Operand:
        images = translator.op("Reshape", x, shape)
        return translator.op(call.op, images, **_window_attributes(axes), **_pool_attributes(call, axes))

    layers = pool(call.x, [count, channels * depth, height, width], across)
    return pool(layers, [count, channels, depth, -1], [along, Axis()])


@rule("Resize", "Upsample")
def _resize(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    if call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise call.unsupported("cropping")
    if keeps_size(call):
        return call.x
    if not is_blending(call):
        return rearrange(translator, call, results)
    op, x = translator.op, call.x
    for axis, sources, weights in blends(call):
        taps = zip(sources, weights, strict=True)
        terms = [op("Mul", op("Gather", x, pixels, axis=axis), shares) for pixels, shares in taps if shares.any()]
        x = op("Sum", *terms)
    return x


def _image(shape: Shape) -> Shape:
    """The channels, height and width of a batch of images or of sequences."""
    return (shape[1], *(1, *shape[2:])[-2:])
