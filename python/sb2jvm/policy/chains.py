"""Short chains that several trainers share."""

from collections.abc import Callable

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.layers import Affine, Branches, Chain, Clip, OneHot, Reshape, Select, Transpose
from sb2jvm.policy.spaces import Box, Discrete, Field, Leaf, MultiDiscrete, Space, choices, fields


def each_field(space: Space, chain_for: Callable[[Field], Chain]) -> Chain:
    """Apply a chain of its own to every leaf of a flat value, and join the results in order."""
    parts = [(field, chain_for(field)) for field in fields(space)]
    if len(parts) == 1:
        return parts[0][1]
    if not any(chain for _, chain in parts):
        return []
    names = [".".join(field.path) for field, _ in parts]
    return [Branches([[Select(field.indices), *chain] for field, chain in parts], names)]


def one_hot(space: Leaf) -> Chain:
    """Encode a Discrete or MultiDiscrete value as one-hot blocks. Values of other spaces pass unchanged."""
    return [OneHot(choices(space))] if isinstance(space, Discrete | MultiDiscrete) else []


def from_hwc(shape: tuple[int, ...]) -> Chain:
    """Turn a flat image of this height, width and channels into the CHW image that convolutions take."""
    return [Reshape(shape), Transpose((2, 0, 1))]


def flatten_hwc() -> Chain:
    """Flatten a CHW image in the order height, width, channels."""
    return [Transpose((1, 2, 0)), Reshape()]


def clip_to(space: Box) -> Chain:
    return [Clip(space.low.ravel(), space.high.ravel())]


def rescale_to(space: Box) -> Chain:
    """Map -1..1 onto the bounds."""
    if not space.bounded:
        raise Refusal(f"The trainer rescales actions to the bounds of {space}, and those are infinite.")
    low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
    if (low == -high).all():
        return [Affine(high)]
    # Counting from the lower bound, as the trainers do, keeps its digits where it is much the smaller one.
    return [Affine(1, 1), Affine((high - low) / 2, low)]
