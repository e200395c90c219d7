"""What a model's last observations show of VecNormalize, whose statistics the zip does not hold.

`_last_obs` is what the model saw last. Under VecNormalize, `_last_original_obs` is what that wrapper was given. Without
it, an on-policy model leaves the attribute empty, but an off-policy one keeps the observation of the step before.
"""

from typing import Any

import numpy as np

from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.sb3.checkpoint import Checkpoint


def original_observations(checkpoint: Checkpoint, field: spaces.Field) -> Array | None:
    """One field of `_last_original_obs`, with a row for each environment."""
    return _part(checkpoint.data.get("_last_original_obs"), field)


def shows_none(checkpoint: Checkpoint) -> bool:
    """Whether the model was certainly trained without VecNormalize."""
    return bool(checkpoint.data.get("num_timesteps")) and checkpoint.data.get("_last_original_obs", "unsaved") is None


def shows_use(checkpoint: Checkpoint) -> bool:
    """Whether the model was certainly trained under VecNormalize, if only for rewards."""
    data = checkpoint.data
    if data.get("_last_original_obs") is None:
        return False
    if "buffer_size" not in data or not (data.get("num_timesteps") or data.get("_n_updates")):
        return True
    for field in spaces.fields(checkpoint.observation_space):
        original, seen = original_observations(checkpoint, field), _part(data.get("_last_obs"), field)
        if original is not None and _cannot_be_successive(original, seen, field.space):
            return True
    return False


def _part(observation: Any, field: spaces.Field) -> Array | None:
    part = observation.get(field.path[0]) if field.path and isinstance(observation, dict) else observation
    return part if isinstance(part, np.ndarray) else None


def _cannot_be_successive(original: Array, seen: Array | None, space: spaces.Leaf) -> bool:
    """Whether no environment that keeps to its space could have given one after the other."""
    if not isinstance(space, spaces.Box) or seen is None or seen.shape != original.shape:
        return False
    if seen.dtype == np.float32 != original.dtype and original.dtype.name in (space.dtype, "uint8"):
        return True
    return (_within(original, space) and not _within(seen, space)) or _is_rescaled(original, seen)


def _within(rows: Array, space: spaces.Box) -> bool:
    """Zeros always count, since VecFrameStack pads with them."""
    return bool((((space.low <= rows) & (rows <= space.high)) | (rows == 0)).all())


def _is_rescaled(original: Array, seen: Array) -> bool:
    """Whether each entry of `seen` is the same linear function of the original in three or more environments."""
    x, y = (rows.reshape(len(rows), -1).astype(np.float64) for rows in (original, seen))
    telling = np.count_nonzero(np.diff(np.sort(x, axis=0), axis=0), axis=0) >= 2
    x, y = (rows[:, telling] - rows[:, telling].mean(0) for rows in (x, y))
    slopes = (x * y).sum(0) / (x * x).sum(0)
    exact = np.abs(y - slopes * x).max(0) <= 1e-5 * np.abs(y).max(0)
    # Steps can shift all environments alike, or reset them all alike, but they do not stretch them.
    return telling.sum() > 1 and bool(exact.all() and (slopes > 0).all() and (np.abs(slopes - 1) > 0.1).any())
