"""Builds the preprocessing that Stable-Baselines3 applies to every observation before the features extractor."""

from sb2jvm.policy import spaces
from sb2jvm.policy.common_layers import layers_per_field, one_hot
from sb2jvm.policy.layers import LayerList, Normalize
from sb2jvm.trainers.sb3.checkpoint import Checkpoint


def is_image(space: spaces.LeafSpace) -> bool:
    """Returns whether the trainer's `is_image_space` takes this space for an image."""
    return (
        isinstance(space, spaces.Box)
        and (len(space.shape), space.dtype) == (3, "uint8")
        and bool((space.low == 0).all() and (space.high == 255).all())
    )


def preprocessing_steps(checkpoint: Checkpoint) -> LayerList:
    """Returns the steps of the trainer's `preprocess_obs`, which scales images and one-hot encodes discrete fields."""
    scaling = [Normalize(0, 255, measured=False)] if checkpoint.policy_kwargs.get("normalize_images", True) else []
    return layers_per_field(
        checkpoint.observation_space, lambda field: scaling if is_image(field.space) else one_hot(field.space)
    )


def preprocessed_space(space: spaces.Space) -> spaces.Space:
    """Returns the observation space after preprocessing, in which each discrete field has become a one-hot block."""

    def as_one_hot_space(leaf: spaces.LeafSpace) -> spaces.LeafSpace:
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            return spaces.MultiBinary(spaces.one_hot_encoded_shape(leaf))
        return leaf

    return spaces.replace_leaf_spaces(
        space, {field.path: as_one_hot_space(field.space) for field in spaces.fields(space)}
    )


def without_discrete_start(space: spaces.Space) -> spaces.Space:
    """Returns the space without any `start` offset. The trainer ignores `start`, and uses the values 0 to n - 1."""

    def without_start(leaf: spaces.LeafSpace) -> spaces.LeafSpace:
        if isinstance(leaf, spaces.Discrete):
            return spaces.Discrete(leaf.n)
        return spaces.MultiDiscrete(leaf.nvec) if isinstance(leaf, spaces.MultiDiscrete) else leaf

    return spaces.replace_leaf_spaces(space, {field.path: without_start(field.space) for field in spaces.fields(space)})
