"""Convolutions and pools. One-dimensional ones become images that are one pixel high."""

from typing import Any

import numpy as np

from sb2jvm.graph.importer.calls import Call
from sb2jvm.graph.importer.translator import Outcome, Translator, rule
from sb2jvm.graph.importer.windows import Axis, window
from sb2jvm.policy.arrays import Array, Shape


@rule("Conv", "MaxPool", "AveragePool")
def _slide(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    if call.rank > 4:
        raise call.unsupported("more than two dimensions")
    axes = [Axis(), *window(call)][-2:]
    attributes: dict[str, Any] = {
        "kernel_shape": [axis.kernel for axis in axes],
        "strides": [axis.stride for axis in axes],
        "pads": [axis.before for axis in axes] + [axis.after + axis.overhang for axis in axes],
    }
    weights = []
    if call.op == "Conv":
        kernel = call.constant(1)
        weights = [kernel.reshape(len(kernel), *_image(kernel.shape)), call.constant(2, np.zeros(len(kernel)))]
        attributes.update(dilations=[axis.dilation for axis in axes], group=call.attribute("group", 1))
    elif any(axis.dilation > 1 for axis in axes):
        raise call.unsupported("dilation")
    elif call.attribute("count_include_pad") and any(axis.before or axis.after for axis in axes):
        if any(axis.overhang for axis in axes):
            raise call.unsupported("both ceil_mode and padding that counts")
        attributes["count_include_pad"] = 1
    x, builder = translator.stacked(call.x, _image(call.x.shape)), translator.builder
    stack = builder.node(call.op, x, *map(builder.floats, weights), shape=_image(results[0].shape), **attributes)
    return translator.unstacked(stack, results[0])


def _image(shape: Shape) -> Shape:
    """Channels, height and width."""
    return (shape[1], *(1, *shape[2:])[-2:])
