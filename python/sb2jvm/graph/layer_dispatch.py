"""Converts lists of layers to ONNX nodes. Other modules register the function that converts each kind of layer."""

import re
from collections.abc import Callable
from functools import partial, singledispatch

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.diagram import DiagramLine
from sb2jvm.policy.layers import Activation, Affine, BinaryOperation, Layer, LayerList, Normalize, Reduce


@singledispatch
def lower_layer(layer: Layer, builder: Builder, x: Tensor) -> Tensor:
    raise TypeError(f"{type(layer).__name__} has no lowering")


def lower_sequence(chain: LayerList, builder: Builder, x: Tensor) -> Tensor:
    """Converts each layer in turn to ONNX nodes, and adds a line for it to the diagram of the policy."""
    for layer in chain:
        x = _lower_with_diagram_line(_diagram_label(layer), builder, partial(lower_layer, layer, builder, x))
    return x


def lower_under_diagram_title(title: str, chain: LayerList, builder: Builder, x: Tensor) -> Tensor:
    """Converts the layers to ONNX nodes, and groups their lines under a title in the diagram of the policy."""
    return _lower_with_diagram_line(title, builder, partial(lower_sequence, chain, builder, x))


def _lower_with_diagram_line(label: str, builder: Builder, lower: Callable[[], Tensor]) -> Tensor:
    """Calls `lower`, and inserts a diagram line with the label and the result's shape above the lines that it added."""
    line = len(builder.diagram)
    builder.depth += 1
    result = lower()
    builder.depth -= 1
    builder.diagram.insert(line, DiagramLine(builder.depth, label, result.shape))
    return result


def _diagram_label(layer: Layer) -> str:
    if isinstance(layer, Activation):
        return layer.function.value
    if isinstance(layer, BinaryOperation | Reduce):
        return layer.operator.lower()
    if isinstance(layer, Affine) or (isinstance(layer, Normalize) and not layer.measured):
        return "rescale"
    return re.sub(r"(?<=.)(?=[A-Z])", " ", type(layer).__name__).lower()
