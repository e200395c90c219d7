"""Infers from a model's own file, which holds no statistics, whether the model was trained under VecNormalize.

An on-policy model shows for certain whether it had the wrapper. An off-policy model saves two observations either way:
one observation before and after the wrapper, or two successive ones. `LastTrainingStep` describes both.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import preprocessed_space
from sb2jvm.wrappers.files.last_step import LastTrainingStep, ModelFacts

_DEFAULT_CLIP_OBS = 10
_MAGNITUDE_BEYOND_ANY_CLIP = 1000


def infer_vec_normalize_use(checkpoint: Checkpoint) -> ModelFacts:
    last = checkpoint.last_training_step
    found = ModelFacts(checkpoint.observation_space, checkpoint.action_space, last)
    if last.had_no_vec_normalize:
        # A model records a newly added VecNormalize only at a reset, and before SB3 1.4 never if `set_env` added it.
        certain = checkpoint.release >= (1, 4) and not last.resumed_without_reset
        return replace(found, wrapped=False if certain else None, normalized=False)
    found.wrapped = True if was_trained_with_vec_normalize(checkpoint) else None
    if last.off_policy and any(
        _is_linear_rescaling(original, seen) for _, original, seen in _original_and_seen_observations(checkpoint)
    ):
        found.normalized = True
        found.vec_normalize_sign = "The model was trained on observations that VecNormalize rescaled."
    elif all(_is_certainly_unnormalized(field, checkpoint) for field in spaces.fields(checkpoint.observation_space)):
        found.normalized = False
    elif found.wrapped:
        found.vec_normalize_sign = "The model was trained under VecNormalize."
    elif last.off_policy and _looks_normalized(checkpoint):
        found.vec_normalize_sign = "The model's last observations and its optimiser suggest that it had a VecNormalize."
    return found


def was_trained_with_vec_normalize(checkpoint: Checkpoint) -> bool:
    """Returns whether the model was certainly trained under VecNormalize, even one that normalised only rewards."""
    last = checkpoint.last_training_step
    if checkpoint.data.get("_last_original_obs") is None:
        return False
    if not last.off_policy or not (last.steps or checkpoint.data.get("_n_updates")):
        return True
    return any(_cannot_be_successive_observations(*pair) for pair in _original_and_seen_observations(checkpoint))


def _original_and_seen_observations(checkpoint: Checkpoint) -> Iterator[tuple[spaces.Box, Array, Array]]:
    """Yields each Box field's space, with its part of `_last_original_obs` and of `_last_obs`."""
    last = checkpoint.last_training_step
    for field in spaces.fields(checkpoint.observation_space):
        original, seen = last.original.get(field.path), last.seen.get(field.path)
        if original is None or seen is None or not isinstance(field.space, spaces.Box):
            continue
        if original.shape == seen.shape and seen.shape[1:] == field.space.shape:
            yield field.space, original, seen


def _is_certainly_unnormalized(field: spaces.Field, checkpoint: Checkpoint) -> bool:
    """Returns whether the model certainly received this observation field without normalisation."""
    last = checkpoint.last_training_step
    if not isinstance(field.space, spaces.Box) or not field.size:  # VecNormalize takes only a Box.
        return True
    original, seen = last.original.get(field.path), last.seen.get(field.path)
    if original is None or seen is None or original.size != seen.size or original.dtype != seen.dtype:
        return False
    # From 1.0 on, VecNormalize outputs float32. The values are tested, since a one-frame stack may widen their dtype.
    if seen.dtype.kind != "f" or (checkpoint.release >= (1, 0) and (seen.astype(np.float32) != seen).any()):
        return True
    # A value that is far beyond any usual clip, and about as large in the raw observation, was not normalised.
    large = np.abs(seen.ravel()) > _MAGNITUDE_BEYOND_ANY_CLIP
    if (np.abs(seen.ravel() - original.ravel()) < 0.9 * np.abs(seen.ravel()))[large].any():
        return True
    return last.off_policy and original.shape == seen.shape and _have_unclipped_value_in_common(original, seen)


def _have_unclipped_value_in_common(original: Array, seen: Array) -> bool:
    """Returns whether two observations share an unclipped value, which normalising would have changed."""
    shared = (original == seen) & (seen != 0)
    only_whole_numbers = (seen == np.round(seen)).all() and (original == np.round(original)).all()
    if not only_whole_numbers:
        shared &= np.abs(seen) < np.abs(seen).max()
    return bool(shared.any())


def _cannot_be_successive_observations(space: spaces.Box, original: Array, seen: Array) -> bool:
    """Returns whether the two observations cannot be successive ones of an environment that keeps to its space."""
    if seen.dtype == np.float32 != original.dtype and original.dtype.name in (space.dtype, "uint8"):
        return True
    return (_within_bounds(original, space) and not _within_bounds(seen, space)) or _is_linear_rescaling(original, seen)


def _within_bounds(rows: Array, space: spaces.Box) -> bool:
    """Returns whether the observations are within the space's bounds or zero, which is VecFrameStack's padding."""
    return bool((((space.low <= rows) & (rows <= space.high)) | (rows == 0)).all())


def _is_linear_rescaling(original: Array, seen: Array) -> bool:
    """Returns whether each entry of `seen` is one linear function of `original` across three or more environments."""
    if len(seen) < 3:
        return False
    x, y = (rows.reshape(len(rows), -1).astype(np.float64) for rows in (original, seen))
    largest = np.abs(y).max()
    may_be_clip = np.isclose(largest, np.round(largest, 1))
    unclipped = np.abs(y) < (largest if may_be_clip else np.inf)
    # Any two points lie on a line, so an observation entry is evidence only if it takes three different values.
    distinct = 1 + (np.diff(np.sort(np.where(unclipped, x, np.nan), axis=0), axis=0) > 0).sum(0)
    informative = distinct >= 3
    if informative.sum() < 2:
        return False
    kept = unclipped[:, informative]
    x = np.where(kept, x[:, informative] - x[:, informative].mean(0, where=kept), 0)
    y = np.where(kept, y[:, informative] - y[:, informative].mean(0, where=kept), 0)
    slopes = (x * y).sum(0) / (x * x).sum(0)
    exact = np.abs(y - slopes * x).max(0) <= 1e-5 * np.abs(y).max(0)
    # An ordinary step can shift or reset all environments alike, but only normalising scales their differences.
    return bool(exact.all() and (slopes > 0).all() and (np.abs(slopes - 1) > 0.1).any())


def _looks_normalized(checkpoint: Checkpoint) -> bool:
    """Returns whether `_last_obs` is about as large as the inputs in training, while `_last_original_obs` is not.

    docs/wrappers.md says how often these thresholds were right.
    """
    last = checkpoint.last_training_step
    encoded = spaces.fields(preprocessed_space(checkpoint.observation_space))
    fields = [
        field for field in encoded if isinstance(field.space, spaces.Box) and _last_observations_hold_field(field, last)
    ]
    fields = [field for field in fields if not _is_certainly_unnormalized(field, checkpoint)]
    if not fields:
        return False
    original = np.hstack([last.original[field.path].reshape(-1, field.size) for field in fields], dtype=np.float64)
    seen = np.hstack([last.seen[field.path].reshape(-1, field.size) for field in fields], dtype=np.float64)
    if not (np.abs(seen) <= _DEFAULT_CLIP_OBS).all():
        return False
    large = np.abs(original) > _DEFAULT_CLIP_OBS
    total = np.abs(original) + np.abs(seen)
    far_apart = total.any() and np.median(np.abs(original - seen)[total > 0] / total[total > 0]) > 0.3
    if not (far_apart or large.any()):
        return False
    all_sizes = _estimate_training_input_rms(checkpoint, encoded[-1].indices.stop)
    if all_sizes is None:
        return False
    sizes = np.concatenate([all_sizes[field.offset : field.indices.stop] for field in fields])
    if (large & (np.abs(original) > 20 * sizes) & (np.abs(seen) < 5 * sizes)).any():
        return True
    used = sizes[sizes >= 1e-4]
    unit_size = used.size and 0.4 <= np.median(used) <= 2 and np.mean((used >= 0.2) & (used <= 3.5)) >= 0.85
    return bool(far_apart and unit_size)


def _last_observations_hold_field(field: spaces.Field, last: LastTrainingStep) -> bool:
    """Returns whether `_last_obs` and `_last_original_obs` both hold this field, in the shape of its space."""
    original, seen = last.original.get(field.path), last.seen.get(field.path)
    if original is None or seen is None:
        return False
    return original.shape == seen.shape and seen.shape[1:] == field.space.shape != ()


def _estimate_training_input_rms(checkpoint: Checkpoint, width: int) -> Array | None:
    """Estimates the root mean square of each network input during training, which is near 1 under VecNormalize.

    A weight's gradient is its bias's times the input, and Adam keeps the mean square of both.
    """
    match checkpoint.first_layer_squared_gradients():
        case [weight, bias] if weight.shape == (bias.size, width) and bias.sum() > 0:
            return np.asarray(np.sqrt(weight.sum(0, np.float64) / bias.sum(dtype=np.float64)))
    return None
