"""Lowers chains of layers. The neighbouring modules register one function for each kind of layer."""

import re
from functools import singledispatch

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.policy.layers import Activation, Chain, Layer


@singledispatch
def lower_layer(layer: Layer, builder: Builder, x: Tensor) -> Tensor:
    raise TypeError(f"{type(layer).__name__} has no lowering")


def lower_chain(chain: Chain, builder: Builder, x: Tensor) -> Tensor:
    """Lower each layer in turn, and list it in the diagram."""
    for layer in chain:
        line = len(builder.diagram)
        builder.depth += 1
        x = lower_layer(layer, builder, x)
        builder.depth -= 1
        builder.diagram.insert(line, (builder.depth, _in_words(layer), x.shape))
    return x


def lower_titled(title: str, chain: Chain, builder: Builder, x: Tensor) -> Tensor:
    """Lower a chain under a line of its own in the diagram."""
    line = len(builder.diagram)
    builder.depth += 1
    x = lower_chain(chain, builder, x)
    builder.depth -= 1
    builder.diagram.insert(line, (builder.depth, title, x.shape))
    return x


def _in_words(layer: Layer) -> str:
    if isinstance(layer, Activation):
        return layer.name
    return re.sub(r"(?<=.)(?=[A-Z])", " ", type(layer).__name__).lower()
