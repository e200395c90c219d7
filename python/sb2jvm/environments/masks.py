"""This module finds the action mask that a Gymnasium environment gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.values import arrays_of, concatenate_flat

MASK_METHOD_NAME = "action_masks"
"""sb3-contrib calls the environment's method of this name to get the action mask."""

_MASK_KEYS_IN_INFO = ("action_masks", "action_mask")


def mask_from_env_method(env: Any) -> Array | None:
    """Returns the mask from `action_masks` of the outermost wrapper or environment that has it, or else None."""
    try:
        method = env.get_wrapper_attr(MASK_METHOD_NAME)
    except AttributeError:
        return None
    return flatten_mask(method() if callable(method) else method)


def mask_from_info(info: Mapping[str, object]) -> Array | None:
    for key in _MASK_KEYS_IN_INFO:
        if info.get(key) is not None:
            return flatten_mask(info[key])
    return None


def flatten_mask(mask: object) -> Array:
    """Returns a mask as one flat boolean array. An environment may give one array, or one for each action entry."""
    return np.asarray(concatenate_flat(arrays_of(tuple(mask) if isinstance(mask, list) else mask)) != 0)
