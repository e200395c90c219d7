"""What the trainer does to every observation before a features extractor gets it."""

from sb2jvm.policy import spaces
from sb2jvm.policy.chains import each_field, one_hot
from sb2jvm.policy.layers import Chain, Normalize
from sb2jvm.trainers.sb3.checkpoint import Checkpoint


def is_image(space: spaces.Leaf) -> bool:
    """Whether the trainer's `is_image_space` takes this space for an image."""
    return (
        isinstance(space, spaces.Box)
        and (len(space.shape), space.dtype) == (3, "uint8")
        and bool((space.low == 0).all() and (space.high == 255).all())
    )


def encoding(checkpoint: Checkpoint) -> Chain:
    """The steps of the trainer's `preprocess_obs`, which scales images and makes one-hot blocks."""
    scaling = [Normalize(0, 255, measured=False)] if checkpoint.arguments.get("normalize_images", True) else []
    return each_field(
        checkpoint.observation_space, lambda field: scaling if is_image(field.space) else one_hot(field.space)
    )


def encoded_space(space: spaces.Space) -> spaces.Space:
    """The space of the observation after `encoding`, where each choice has become a one-hot block."""

    def encoded(leaf: spaces.Leaf) -> spaces.Leaf:
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            return spaces.MultiBinary(spaces.encoded_shape(leaf))
        return leaf

    return spaces.with_leaves(space, {field.path: encoded(field.space) for field in spaces.fields(space)})


def counted_from_zero(space: spaces.Space) -> spaces.Space:
    """The space without any `start`, which the trainer ignores: it takes and gives the values from 0 to n - 1."""

    def from_zero(leaf: spaces.Leaf) -> spaces.Leaf:
        if isinstance(leaf, spaces.Discrete):
            return spaces.Discrete(leaf.n)
        return spaces.MultiDiscrete(leaf.nvec) if isinstance(leaf, spaces.MultiDiscrete) else leaf

    return spaces.with_leaves(space, {field.path: from_zero(field.space) for field in spaces.fields(space)})
