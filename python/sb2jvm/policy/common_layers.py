"""Builds short lists of layers that several trainers need, such as one-hot encoding and action rescaling."""

from collections.abc import Callable

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.layers import Affine, Branches, Clip, LayerList, OneHot, Reshape, Select, Transpose
from sb2jvm.policy.spaces import Box, Discrete, Field, LeafSpace, MultiDiscrete, Space, choice_counts, fields


def layers_per_field(space: Space, chain_for: Callable[[Field], LayerList]) -> LayerList:
    """Returns layers that process each part of a Dict or Tuple value separately, and concatenate the results."""
    parts = [(field, chain_for(field)) for field in fields(space)]
    if len(parts) == 1:
        return parts[0][1]
    if not any(chain for _, chain in parts):
        return []
    names = [".".join(field.path) for field, _ in parts]
    return [Branches([[Select(field.indices), *chain] for field, chain in parts], names)]


def one_hot(space: LeafSpace) -> LayerList:
    """Returns the layers that one-hot encode a Discrete or MultiDiscrete value. Other spaces need no layer."""
    return [OneHot(choice_counts(space))] if isinstance(space, Discrete | MultiDiscrete) else []


def flat_hwc_to_chw(shape: tuple[int, ...]) -> LayerList:
    """Returns layers that turn a flattened channels-last image into the channels-first form of convolutions."""
    return [Reshape(shape), Transpose((2, 0, 1))]


def flatten_chw_in_hwc_order() -> LayerList:
    """Returns layers that flatten a channels-first image in the order height, width, channels."""
    return [Transpose((1, 2, 0)), Reshape()]


def clip_to_bounds(space: Box) -> LayerList:
    return [Clip(space.low.ravel(), space.high.ravel())]


def rescale_to_bounds(space: Box) -> LayerList:
    """Returns layers that map an action from the range -1..1 onto the bounds of the action space."""
    if not space.bounded:
        raise Refusal(f"The trainer rescales actions to the bounds of {space}, and those are infinite.")
    low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
    if (low == -high).all():
        return [Affine(high)]
    # Like the trainers, these layers add to the lower bound, which keeps a tiny lower bound precise.
    return [Affine(1, 1), Affine((high - low) / 2, low)]
