"""Lowers the normaliser, with the precision that trainers give it."""

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.policy import layers


@lower_layer.register
def _normalize(layer: layers.Normalize, builder: Builder, x: Tensor) -> Tensor:
    # Trainers subtract in float64. The mean's float32 part goes first, which is exact near the mean, and its
    # remainder after the division, where no optimiser can merge the two.
    mean = np.asarray(layer.mean, np.float64)
    with np.errstate(all="ignore"):
        high = mean.astype(np.float32)
        remainder = (mean - high) / layer.std
    x = builder.arithmetic("Sub", x, high)
    x = builder.arithmetic("Div", x, layer.std)
    return builder.arithmetic("Sub", x, remainder)
