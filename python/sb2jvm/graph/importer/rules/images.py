"""Converts convolutions, pools and resizing. The supported operators slide windows over two dimensions only."""

import numpy as np

from sb2jvm.graph.importer.calls import NodeCall, Operand
from sb2jvm.graph.importer.resampling import axis_interpolations, is_interpolating_resize, resize_keeps_shape
from sb2jvm.graph.importer.rules.layout import import_as_gather
from sb2jvm.graph.importer.translator import RuleResult, Translator, rule_for
from sb2jvm.graph.importer.windows import WindowAxis, window_axes
from sb2jvm.policy.arrays import Array, Shape


@rule_for("Conv", "MaxPool", "AveragePool")
def _import_conv_or_pool(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    if call.input_rank > 5:
        raise call.unsupported_error("more than three dimensions")
    if any(call.node.output[1:]):
        raise call.unsupported_error("the positions of its maxima")
    if call.input_rank == 5:
        return _import_conv_3d(translator, call) if call.op == "Conv" else _import_pool_3d(translator, call)
    axes = [WindowAxis(), *window_axes(call)][
        -2:
    ]  # A 1D convolution or pool runs as a 2D one on an image that is one pixel high.
    attributes = _window_attributes(axes)
    weights = []
    if call.op == "Conv":
        kernel = call.constant_input(1)
        weights = [
            kernel.reshape(len(kernel), *_chw_shape_without_batch(kernel.shape)),
            call.constant_input(2, np.zeros(len(kernel))),
        ]
        attributes.update(_conv_attributes(call, axes))
    else:
        attributes.update(_pool_attributes(call, axes))
    x, builder = (
        translator.merge_into_batch(call.first_operand, _chw_shape_without_batch(call.first_operand.shape)),
        translator.builder,
    )
    stack = builder.node(
        call.op,
        x,
        *map(builder.add_float_constant, weights),
        shape=_chw_shape_without_batch(results[0].shape),
        **attributes,
    )
    return translator.split_from_batch(stack, results[0])


def _window_attributes(axes: list[WindowAxis]) -> dict[str, int | list[int]]:
    return {
        "kernel_shape": [axis.kernel for axis in axes],
        "strides": [axis.stride for axis in axes],
        "pads": [axis.before for axis in axes] + [axis.after + axis.overhang for axis in axes],
    }


def _conv_attributes(call: NodeCall, axes: list[WindowAxis]) -> dict[str, int | list[int]]:
    return {"dilations": [axis.dilation for axis in axes], "group": call.attribute("group", 1)}


def _pool_attributes(call: NodeCall, axes: list[WindowAxis]) -> dict[str, int | list[int]]:
    if any(axis.dilation > 1 for axis in axes):
        raise call.unsupported_error("dilation")
    if any(max(axis.before, axis.after + axis.overhang) >= axis.kernel for axis in axes):
        raise call.unsupported_error("a window that lies wholly in the padding")
    if not call.attribute("count_include_pad") or not any(axis.before or axis.after for axis in axes):
        return {}
    if any(axis.overhang for axis in axes):
        raise call.unsupported_error("both ceil_mode and padding that counts")
    return {"count_include_pad": 1}


def _import_conv_3d(translator: Translator, call: NodeCall) -> Operand:
    """Converts a 3D convolution to a 2D one, whose channels are the depth slices that lie under the kernel."""
    op, x, kernel = translator.apply_operator, call.first_operand, call.constant_input(1)
    count, channels, depth, height, width = x.shape
    along, *across = window_axes(call)
    seen = (
        np.arange(along.window_count)[:, None] * along.stride + np.arange(along.kernel) * along.dilation - along.before
    )
    is_padding = (seen < 0) | (seen >= depth)
    if is_padding.any():
        # Clipping a slice of the input to 0 makes the padding without storing a constant in the file.
        blank = op("Clip", op("Slice", x, [0], [1], [2]), 0, 0)
        x = op("Concat", x, blank, axis=2)
    layers = op("Transpose", op("Gather", x, np.where(is_padding, depth, seen), axis=2), perm=[0, 2, 1, 3, 4, 5])
    images = op("Reshape", layers, [-1, channels * along.kernel, height, width])
    weights = [kernel.reshape(len(kernel), -1, *kernel.shape[3:]), *call.operands[2:]]
    result = op("Conv", images, *weights, **_window_attributes(across), **_conv_attributes(call, across))
    return op("Transpose", op("Reshape", result, [count, along.window_count, len(kernel), -1]), perm=[0, 2, 1, 3])


def _import_pool_3d(translator: Translator, call: NodeCall) -> Operand:
    """Converts a 3D pool to two 2D pools: one within each depth slice, and then one across the slices."""
    count, channels, depth, height, width = call.first_operand.shape
    along, *across = window_axes(call)

    def pool_2d(x: Operand, shape: list[int], axes: list[WindowAxis]) -> Operand:
        images = translator.apply_operator("Reshape", x, shape)
        return translator.apply_operator(call.op, images, **_window_attributes(axes), **_pool_attributes(call, axes))

    layers = pool_2d(call.first_operand, [count, channels * depth, height, width], across)
    return pool_2d(layers, [count, channels, depth, -1], [along, WindowAxis()])


@rule_for("Resize", "Upsample")
def _import_resize(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    if call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise call.unsupported_error("cropping")
    if resize_keeps_shape(call):
        return call.first_operand
    if not is_interpolating_resize(call):
        return import_as_gather(translator, call, results)
    op, x = translator.apply_operator, call.first_operand
    for axis, sources, weights in axis_interpolations(call):
        taps = zip(sources, weights, strict=True)
        terms = [op("Mul", op("Gather", x, pixels, axis=axis), shares) for pixels, shares in taps if shares.any()]
        x = op("Sum", *terms)
    return x


def _chw_shape_without_batch(shape: Shape) -> Shape:
    """Returns the channels, height and width of a batch of images. A batch of 1D signals has the height 1."""
    return shape[1:] if len(shape) == 4 else (shape[1], 1, shape[2])
