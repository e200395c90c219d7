"""Builds the ONNX nodes that normalise observations, with the precision of the trainers' float64 arithmetic."""

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.graph.rounding_errors import float32_rounding_error
from sb2jvm.policy import layers

_NEGLIGIBLE_ERROR_IN_STDS = 1e-5
"""Rounding an observation to float32 is harmless if it errs by at most this fraction of a standard deviation."""


@lower_layer.register
def _lower_normalize(layer: layers.Normalize, builder: Builder, x: Tensor) -> Tensor:
    # Trainers subtract the mean in float64. The graph first subtracts the mean rounded to float32, which is exact near
    # the mean. It subtracts the rest of the mean after the division, so that no optimiser merges the two.
    mean = np.asarray(layer.mean, np.float64)
    with np.errstate(all="ignore"):
        high = mean.astype(np.float32)
        remainder = (mean - high) / layer.std
        rounding = np.spacing(np.abs(high)) / 2 / np.abs(layer.std)
    # A trainer whose mean is float32 has also rounded the observation to float32, so it used no further digits.
    needs_digits = np.asarray(layer.mean).dtype != np.float32 and (rounding > _NEGLIGIBLE_ERROR_IN_STDS).any()
    low = float32_rounding_error(builder, x) if needs_digits or x.name in builder.rounding_errors else None
    x = builder.apply_with_constant("Sub", x, high)
    if low:
        x = builder.node("Add", x, low)
    x = builder.apply_with_constant("Div", x, layer.std)
    return builder.apply_with_constant("Sub", x, remainder)


@lower_layer.register
def _lower_round_to_float(layer: layers.RoundToFloat, builder: Builder, x: Tensor) -> Tensor:
    # Rounding errors are not tracked through an Identity node, so later steps get only the float32 value.
    return builder.node("Identity", x) if builder.wide_entries.any() else x
