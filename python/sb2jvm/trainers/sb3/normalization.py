"""What a model's own file shows of VecNormalize, whose statistics it does not hold.

An on-policy model shows for certain whether it had the wrapper. An off-policy model saves two observations either way:
one before and after the wrapper, or two in a row. `LastStep` describes them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import encoded_space
from sb2jvm.wrappers.files.last_step import LastStep, SavedModel

_USUAL_CLIP = 10
_BEYOND_ANY_CLIP = 1000


def saved_model(checkpoint: Checkpoint) -> SavedModel:
    last = checkpoint.last_step
    found = SavedModel(checkpoint.observation_space, checkpoint.action_space, last)
    if last.unwrapped:
        # A model notices a new VecNormalize only at a reset, and before 1.4 not at all if `set_env` gave it one.
        certain = checkpoint.release >= (1, 4) and not last.resumed
        return replace(found, wrapped=False if certain else None, normalized=False)
    found.wrapped = True if shows_use(checkpoint) else None
    if last.off_policy and any(_is_rescaled(original, seen) for _, original, seen in _pairs(checkpoint)):
        found.normalized = True
        found.suspicion = "The model was trained on observations that VecNormalize rescaled."
    elif all(_is_raw(field, checkpoint) for field in spaces.fields(checkpoint.observation_space)):
        found.normalized = False
    elif found.wrapped:
        found.suspicion = "The model was trained under VecNormalize."
    elif last.off_policy and _looks_normalized(checkpoint):
        found.suspicion = "The model's last observations and its optimiser suggest that it had a VecNormalize."
    return found


def shows_use(checkpoint: Checkpoint) -> bool:
    """Whether the model was certainly trained under VecNormalize, if only for rewards."""
    last = checkpoint.last_step
    if checkpoint.data.get("_last_original_obs") is None:
        return False
    if not last.off_policy or not (last.steps or checkpoint.data.get("_n_updates")):
        return True
    return any(_cannot_be_successive(*pair) for pair in _pairs(checkpoint))


def _pairs(checkpoint: Checkpoint) -> Iterator[tuple[spaces.Box, Array, Array]]:
    """Yields each Box field's space, with its part of `_last_original_obs` and of `_last_obs`."""
    last = checkpoint.last_step
    for field in spaces.fields(checkpoint.observation_space):
        original, seen = last.original.get(field.path), last.seen.get(field.path)
        if original is None or seen is None or not isinstance(field.space, spaces.Box):
            continue
        if original.shape == seen.shape and seen.shape[1:] == field.space.shape:
            yield field.space, original, seen


def _is_raw(field: spaces.Field, checkpoint: Checkpoint) -> bool:
    """Whether the model certainly saw this field as the environment gave it."""
    last = checkpoint.last_step
    if not isinstance(field.space, spaces.Box) or not field.size:  # VecNormalize takes only a Box.
        return True
    original, seen = last.original.get(field.path), last.seen.get(field.path)
    if original is None or seen is None or original.size != seen.size or original.dtype != seen.dtype:
        return False
    # From 1.0 on, VecNormalize gives float32. A stack of one frame would store that in the space's type.
    if seen.dtype.kind != "f" or (checkpoint.release >= (1, 0) and (seen.astype(np.float32) != seen).any()):
        return True
    # A value that is far beyond any usual clip, and about as large in the raw observation, was not normalised.
    large = np.abs(seen.ravel()) > _BEYOND_ANY_CLIP
    if (np.abs(seen.ravel() - original.ravel()) < 0.9 * np.abs(seen.ravel()))[large].any():
        return True
    return last.off_policy and original.shape == seen.shape and _share_an_entry(original, seen)


def _share_an_entry(original: Array, seen: Array) -> bool:
    """Whether both observations share a value, which normalising would have changed. A clipped one does not count."""
    shared = (original == seen) & (seen != 0)
    only_whole_numbers = (seen == np.round(seen)).all() and (original == np.round(original)).all()
    if not only_whole_numbers:
        shared &= np.abs(seen) < np.abs(seen).max()
    return bool(shared.any())


def _cannot_be_successive(space: spaces.Box, original: Array, seen: Array) -> bool:
    """Whether the two observations cannot be successive ones of an environment that keeps to its space."""
    if seen.dtype == np.float32 != original.dtype and original.dtype.name in (space.dtype, "uint8"):
        return True
    return (_within(original, space) and not _within(seen, space)) or _is_rescaled(original, seen)


def _within(rows: Array, space: spaces.Box) -> bool:
    """Whether the rows keep to the space's bounds. Zeros always do, since VecFrameStack pads with them."""
    return bool((((space.low <= rows) & (rows <= space.high)) | (rows == 0)).all())


def _is_rescaled(original: Array, seen: Array) -> bool:
    """Whether each entry of `seen` is the same linear function of the original in three or more environments."""
    if len(seen) < 3:
        return False
    x, y = (rows.reshape(len(rows), -1).astype(np.float64) for rows in (original, seen))
    largest = np.abs(y).max()
    may_be_clip = np.isclose(largest, np.round(largest, 1))
    unclipped = np.abs(y) < (largest if may_be_clip else np.inf)
    # Any two points lie on a line, so an entry tells only with three different values.
    distinct = 1 + (np.diff(np.sort(np.where(unclipped, x, np.nan), axis=0), axis=0) > 0).sum(0)
    telling = distinct >= 3
    if telling.sum() < 2:
        return False
    kept = unclipped[:, telling]
    x, y = (np.where(kept, rows - rows.mean(0, where=kept), 0) for rows in (x[:, telling], y[:, telling]))
    slopes = (x * y).sum(0) / (x * x).sum(0)
    exact = np.abs(y - slopes * x).max(0) <= 1e-5 * np.abs(y).max(0)
    # Steps can shift all environments alike, or reset them all alike, but they do not stretch them.
    return bool(exact.all() and (slopes > 0).all() and (np.abs(slopes - 1) > 0.1).any())


def _looks_normalized(checkpoint: Checkpoint) -> bool:
    """Whether the original observation is unlike the inputs of training, while the one that the model saw is like them.

    docs/wrappers.md says how often these thresholds were right.
    """
    last = checkpoint.last_step
    encoded = spaces.fields(encoded_space(checkpoint.observation_space))
    fields = [field for field in encoded if isinstance(field.space, spaces.Box) and _is_saved(field, last)]
    fields = [field for field in fields if not _is_raw(field, checkpoint)]
    if not fields:
        return False
    original, seen = (
        np.hstack([batch[field.path].reshape(-1, field.size) for field in fields], dtype=np.float64)
        for batch in (last.original, last.seen)
    )
    if not (np.abs(seen) <= _USUAL_CLIP).all():
        return False
    large = np.abs(original) > _USUAL_CLIP
    total = np.abs(original) + np.abs(seen)
    far_apart = total.any() and np.median(np.abs(original - seen)[total > 0] / total[total > 0]) > 0.3
    all_sizes = _input_sizes(checkpoint, encoded[-1].indices.stop) if far_apart or large.any() else None
    if all_sizes is None:
        return False
    sizes = np.concatenate([all_sizes[field.offset : field.indices.stop] for field in fields])
    if (large & (np.abs(original) > 20 * sizes) & (np.abs(seen) < 5 * sizes)).any():
        return True
    used = sizes[sizes >= 1e-4]
    unit_size = used.size and 0.4 <= np.median(used) <= 2 and np.mean((used >= 0.2) & (used <= 3.5)) >= 0.85
    return bool(far_apart and unit_size)


def _is_saved(field: spaces.Field, last: LastStep) -> bool:
    """Whether both last observations hold this field, in the shape of its space."""
    original, seen = last.original.get(field.path), last.seen.get(field.path)
    if original is None or seen is None:
        return False
    return original.shape == seen.shape and seen.shape[1:] == field.space.shape != ()


def _input_sizes(checkpoint: Checkpoint, width: int) -> Array | None:
    """The root mean square of each input in training, which is near 1 under VecNormalize.

    A weight's gradient is its bias's times the input, and Adam keeps the mean square of both.
    """
    match checkpoint.first_squared_gradients():
        case [weight, bias] if weight.shape == (bias.size, width) and bias.sum() > 0:
            return np.asarray(np.sqrt(weight.sum(0, np.float64) / bias.sum(dtype=np.float64)))
    return None
