"""Lowers the normaliser, with the precision that trainers give it."""

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.low_parts import low_part
from sb2jvm.policy import layers

_HARMLESS_ROUNDING = 1e-5
"""The share of a deviation that rounding an observation to float32 may cost."""


@lower_layer.register
def _normalize(layer: layers.Normalize, builder: Builder, x: Tensor) -> Tensor:
    # Trainers subtract the mean in float64. Here its float32 part is subtracted first, which is exact near the mean.
    # Its remainder is subtracted after the division, so that no engine's optimiser can merge the two subtractions.
    mean = np.asarray(layer.mean, np.float64)
    with np.errstate(all="ignore"):
        high = mean.astype(np.float32)
        remainder = (mean - high) / layer.std
        rounding = np.spacing(np.abs(high)) / 2 / np.abs(layer.std)
    # A trainer whose mean is float32 has rounded the observation too.
    needs_digits = np.asarray(layer.mean).dtype != np.float32 and (rounding > _HARMLESS_ROUNDING).any()
    low = low_part(builder, x) if needs_digits or x.name in builder.low_parts else None
    x = builder.arithmetic("Sub", x, high)
    if low:
        x = builder.node("Add", x, low)
    x = builder.arithmetic("Div", x, layer.std)
    return builder.arithmetic("Sub", x, remainder)


@lower_layer.register
def _round_to_float(layer: layers.RoundToFloat, builder: Builder, x: Tensor) -> Tensor:
    # `low_part` does not follow an Identity, so later steps get only the float32 value.
    return builder.node("Identity", x) if builder.wide_entries.any() else x
