"""Judges whether a VecNormalize file belongs to a model, by comparing what each saved of the last training step."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.wrappers.files.last_step import LastTrainingStep
from sb2jvm.wrappers.files.statistics import ObservationsByField, Statistics

# These tolerances lie between float32's rounding (1e-7) and the error of wrong statistics in public files (7e-3 up).
_EXACT_MATCH_TOLERANCE, _CLOSE_MATCH_TOLERANCE = 1e-4, 2e-3
_MAX_STEPS_APART_FOR_A_MATCH = 60
# Updating statistics for a further share s of their count moves a normalised value z by about s * z**2, with z <= 5.
_MAX_DRIFT_PER_SHARE_OF_COUNT = 25
_MAX_SECONDS_APART_IF_SAVED_TOGETHER = 5


class StatisticsFit(IntEnum):
    """Ranks how well a file of VecNormalize statistics fits a model, from the worst fit to the best."""

    IMPOSSIBLE = 0
    OTHER_SHAPE = 1
    CONTRADICTED = 2
    OTHER_STEP = 3
    UNKNOWN = 4
    CLOSE_STEP = 5
    SAME_STEP = 6
    EXACT = 7


def rate_statistics(statistics: Statistics, last: LastTrainingStep) -> tuple[StatisticsFit, str]:
    """Returns how well the statistics fit the model, and why. The last observation outweighs the step counts."""
    if statistics.is_blank:
        return StatisticsFit.CONTRADICTED, "blank, since they never saw an observation"
    if frame_count_if_last_obs_matches(statistics, last):
        return StatisticsFit.EXACT, "they give the model's last observation"
    largest = _largest_normalized_input(statistics, last)
    if largest > statistics.clip * (1 + _EXACT_MATCH_TOLERANCE) and not statistics.bare:
        return StatisticsFit.IMPOSSIBLE, f"they clip to {statistics.clip:g}, but the model last saw {largest:,.6g}"
    if last.had_no_vec_normalize and not last.resumed_without_reset:
        return StatisticsFit.CONTRADICTED, "the model was trained without VecNormalize"
    if not last.steps:
        return StatisticsFit.UNKNOWN, "the model's file holds nothing to check them by"

    # VecNormalize may have counted the model's `num_timesteps`, the steps of its last `learn`, or of all its training.
    counts = last.steps, last.learn_steps, last.earlier_steps + last.learn_steps
    steps = min(counts, key=lambda count: abs(statistics.steps - count))
    later_by = statistics.steps - steps
    observations = statistics.count or statistics.steps
    reason = f"saved after {observations:,.0f} observations, and the model after {steps:,} steps"
    before_training = statistics.steps == last.earlier_steps > 0 and not last.had_no_vec_normalize
    older_file = statistics.saved_at < last.started_at <= last.saved_at
    # A VecNormalize that normalises only rewards affects no action, so it may have been saved when training began.
    if (before_training and statistics.moments) or (older_file and not before_training):
        return StatisticsFit.CONTRADICTED, f"{reason}, and before the model's last training began"
    if later_by == 0 and not before_training and _cannot_produce_last_observation(statistics, last):
        return StatisticsFit.CONTRADICTED, f"{reason}, but they do not give the model's last observation"
    if not statistics.moments:
        return StatisticsFit.UNKNOWN, "they normalise only rewards"
    if later_by > 0 and _extra_steps_were_evaluations(statistics, last, later_by):
        return StatisticsFit.CLOSE_STEP, reason
    if views := _last_obs_seen_raw_and_normalized(statistics, last):
        seen, _, normalized = views
        reason += f"; they move its last observation by up to {np.abs(normalized - seen).max():.2g} deviations"
    return _fit_by_step_distance(statistics, last, later_by), reason


def frame_count_if_last_obs_matches(statistics: Statistics, last: LastTrainingStep) -> int:
    """Returns how many frames the model's last observation stacks if the statistics reproduce it, and otherwise 0."""
    if not last.steps:  # An untrained model proves nothing, since any two runs with one seed start alike.
        return 0
    trials = [(statistics, statistics.last_input)]
    if last.off_policy and statistics.moments:
        trials += [(statistics, last.original), (statistics.before_last_update(), last.original)]
    return max(_frame_count_if_newest_matches(version, raw, last.seen) for version, raw in trials)


def looks_normalized_by(statistics: Statistics, last: LastTrainingStep) -> bool | None:
    """Returns whether an off-policy model's last observation looks like one that these statistics normalised.

    False means that it looks like a raw observation, one step after the saved original. None means neither is clear.
    """
    if views := _last_obs_seen_raw_and_normalized(statistics, last):
        seen, raw, normalized = views
        from_raw, from_normalized = np.abs(seen - raw).sum(), np.abs(seen - normalized).sum()
        if 3 * min(from_raw, from_normalized) < max(from_raw, from_normalized):
            return bool(from_normalized < from_raw)
    return None


def _fit_by_step_distance(statistics: Statistics, last: LastTrainingStep, later_by: int) -> StatisticsFit:
    """Rates the fit by the steps between the two saves, and by the change to an off-policy model's last observation."""
    allowed = max(5 * last.environments, min(_MAX_STEPS_APART_FOR_A_MATCH, last.steps // 20))
    # After training ended, VecNormalize may have counted evaluation steps. The RL Zoo's counts are up to 0.9% higher.
    if later_by > 0 and not last.saved_mid_training:
        allowed = max(allowed, _MAX_STEPS_APART_FOR_A_MATCH, last.steps // 50)
    close = abs(later_by) <= allowed
    if views := _last_obs_seen_raw_and_normalized(statistics, last):
        seen, _, normalized = views
        drift = _MAX_DRIFT_PER_SHARE_OF_COUNT * (abs(later_by) + 5 * last.environments) / max(statistics.steps, 1)
        moved_too_far = close and not np.allclose(normalized, seen, rtol=drift, atol=drift)
        if moved_too_far or looks_normalized_by(statistics, last) is False:
            return StatisticsFit.CONTRADICTED
        # The observation can outweigh the count, since a resumed off-policy model may not show its total steps.
        close = close or np.allclose(normalized, seen, rtol=0, atol=_CLOSE_MATCH_TOLERANCE)
    if not close:
        return StatisticsFit.OTHER_STEP
    return StatisticsFit.CLOSE_STEP if later_by else StatisticsFit.SAME_STEP


def _extra_steps_were_evaluations(statistics: Statistics, last: LastTrainingStep, later_by: int) -> bool:
    """Returns whether the statistics' extra steps were evaluations, and the statistics were saved with the model."""
    saved_apart = abs(statistics.saved_at - last.saved_at) > _MAX_SECONDS_APART_IF_SAVED_TOGETHER
    if last.saved_mid_training or statistics.resets < 2 or saved_apart:
        return False
    if last.off_policy:  # An evaluation at the last training step leaves its last raw observation in the model.
        return all(np.array_equal(rows, statistics.last_input.get(path, ())) for path, rows in last.original.items())
    return bool(last.rollout_steps and later_by % last.rollout_steps)  # Further training would add whole rollouts.


def _cannot_produce_last_observation(statistics: Statistics, last: LastTrainingStep) -> bool:
    """Returns whether statistics with the model's step count cannot have produced the model's last observation."""
    if not (last.off_policy or last.rollout_steps) or not (last.seen and statistics.last_input and statistics.resets):
        return False
    untouched = not last.saved_mid_training and statistics.resets == 1
    if not (statistics.training or untouched):  # A frozen VecNormalize's last update cannot be undone.
        return False
    # The right statistics would match exactly if they were unused since training, or if the model is off-policy.
    if (statistics.training and untouched) or _last_obs_seen_raw_and_normalized(statistics, last):
        return True
    return not any(
        _can_normalize_to_newest_frame(each, last.seen) for each in (statistics, statistics.before_last_update())
    )


def _can_normalize_to_newest_frame(statistics: Statistics, seen: ObservationsByField) -> bool:
    """Returns whether any raw observation of the environment's dtype normalises to exactly the newest frame in `seen`.

    A float32 has few values, so statistics that are slightly off miss most of them.
    """
    for path, (mean, variance) in statistics.moments.items():
        example, deviation = statistics.last_input.get(path), np.sqrt(variance + statistics.epsilon)
        if example is None or path not in seen or seen[path].dtype.name not in ("float32", "float64"):
            continue
        reached = []
        for newest in _newest_frames(seen[path], mean.shape):
            raw = newest * deviation + mean
            nearest = raw.astype(example.dtype) if example.dtype.kind == "f" else np.rint(raw)
            rounding = 0.6 * np.spacing(np.abs(newest).astype(np.float32)) + 1e-9
            clipped = np.abs(newest) >= np.float32(statistics.clip)
            reached.append((clipped | (np.abs((nearest - mean) / deviation - newest) <= rounding)).all())
        if reached and not any(reached):
            return False
    return True


def _largest_normalized_input(statistics: Statistics, last: LastTrainingStep) -> float:
    """Returns the largest normalised float in the model's last observation. Integers may have wrapped around."""
    fields = [rows for path, rows in last.seen.items() if path in statistics.moments and rows.dtype.kind == "f"]
    return max((float(np.abs(rows).max()) for rows in fields), default=0.0)


def _last_obs_seen_raw_and_normalized(
    statistics: Statistics, last: LastTrainingStep
) -> tuple[Array, Array, Array] | None:
    """Returns an off-policy model's `_last_obs`, its raw original, and that original normalised, as flat arrays."""
    normalized = statistics.normalize(last.original) if last.off_policy else {}
    shared = statistics.moments.keys() & normalized.keys() & last.seen.keys()
    paths = [path for path in sorted(shared) if last.seen[path].shape == normalized[path].shape]
    if not paths:
        return None

    def flatten_fields(batch: ObservationsByField) -> Array:
        return np.hstack([batch[path].ravel() for path in paths], dtype=np.float64)

    return flatten_fields(last.seen), flatten_fields(last.original), flatten_fields(normalized)


def _frame_count_if_newest_matches(statistics: Statistics, raw: ObservationsByField, seen: ObservationsByField) -> int:
    """Returns the number of frames in `seen` if its newest frame equals the normalised `raw`, and otherwise 0."""
    normalized = statistics.normalize(raw)
    paths = statistics.moments.keys() or seen.keys()
    if not paths or not paths <= normalized.keys() & seen.keys():
        return 0
    # Zeros and clipped values prove nothing: any statistics give them for a constant or an extreme entry.
    sizes = np.concatenate([np.abs(normalized[path].astype(np.float64)).ravel() for path in paths])
    if not ((sizes > 100 * _EXACT_MATCH_TOLERANCE) & (sizes != statistics.clip)).any():
        return 0
    counts = set()
    for path in paths:
        with np.errstate(all="ignore"):
            stored = normalized[path].astype(seen[path].dtype)  # VecFrameStack keeps its frames in the space's type.
        frames = [each for each in _newest_frames(seen[path], stored.shape[1:]) if len(each) == len(stored)]
        matches = any(
            each.any() and np.allclose(stored, each, rtol=_EXACT_MATCH_TOLERANCE, atol=_EXACT_MATCH_TOLERANCE)
            for each in frames
        )
        counts.add(seen[path].size // stored.size if matches else 0)
    return counts.pop() if len(counts) == 1 else 0


def _newest_frames(stacks: Array, frame: Shape) -> Iterator[Array]:
    """Yields the newest frame of each stack, for each layout that VecTransposeImage and VecFrameStack can produce."""
    layouts = [stacks, stacks.transpose(0, 2, 3, 1)] if stacks.ndim == 4 else [stacks]
    for layout in layouts:
        if layout.ndim == len(frame) + 1 and layout[0].size % np.prod(frame) == 0:
            newest = layout[(slice(None), *(slice(-size, None) for size in frame))]
            if newest.shape[1:] == frame:
                yield newest
