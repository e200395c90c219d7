"""Finds the mask of allowed choices that a Gymnasium environment gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.values import arrays_of, flattened

METHOD = "action_masks"
"""The name under which sb3-contrib asks an environment for its mask."""

_INFO_KEYS = ("action_masks", "action_mask")


def mask_method(env: Any) -> object:
    """Returns `action_masks` of the outermost wrapper or environment that has that attribute, or None."""
    try:
        return env.get_wrapper_attr(METHOD)
    except AttributeError:
        return None


def mask_from_method(env: object) -> Array | None:
    """Returns the mask that the environment's `action_masks` gives, or None if there is no such method."""
    method = mask_method(env)
    if method is None:
        return None
    return flat_mask(method() if callable(method) else method)


def mask_from_info(info: Mapping[str, Any]) -> Array | None:
    for key in _INFO_KEYS:
        if info.get(key) is not None:
            return flat_mask(info[key])
    return None


def flat_mask(mask: Any) -> Array:
    """One boolean for each choice. An environment may give one array, or one for each entry of the action."""
    return np.asarray(flattened(arrays_of(tuple(mask) if isinstance(mask, list) else mask)) != 0)
