"""Lowers chains of layers. The neighbouring modules register one function for each kind of layer."""

import re
from collections.abc import Callable
from functools import partial, singledispatch

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.diagram import Line
from sb2jvm.policy.layers import Activation, Affine, Chain, Combine, Layer, Normalize, Reduce


@singledispatch
def lower_layer(layer: Layer, builder: Builder, x: Tensor) -> Tensor:
    raise TypeError(f"{type(layer).__name__} has no lowering")


def lower_chain(chain: Chain, builder: Builder, x: Tensor) -> Tensor:
    """Lower each layer in turn, and list it in the diagram."""
    for layer in chain:
        x = _listed(_in_words(layer), builder, partial(lower_layer, layer, builder, x))
    return x


def lower_titled(title: str, chain: Chain, builder: Builder, x: Tensor) -> Tensor:
    """Lower a chain under a line of its own in the diagram."""
    return _listed(title, builder, partial(lower_chain, chain, builder, x))


def _listed(words: str, builder: Builder, lower: Callable[[], Tensor]) -> Tensor:
    """Call `lower`, and put these words and its result's shape into the diagram, above any lines that it adds."""
    line = len(builder.diagram)
    builder.depth += 1
    result = lower()
    builder.depth -= 1
    builder.diagram.insert(line, Line(builder.depth, words, result.shape))
    return result


def _in_words(layer: Layer) -> str:
    if isinstance(layer, Activation):
        return layer.function.value
    if isinstance(layer, Combine | Reduce):
        return layer.operator.lower()
    if isinstance(layer, Affine) or (isinstance(layer, Normalize) and not layer.measured):
        return "rescale"
    return re.sub(r"(?<=.)(?=[A-Z])", " ", type(layer).__name__).lower()
