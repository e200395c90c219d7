"""Weighs whether a file of statistics is a model's own, by what each of the two saved of the last training step."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.wrappers.files.last_step import LastStep
from sb2jvm.wrappers.files.statistics import Batch, Statistics

# The trainer rounds to float32, which is off by 1e-7. Other statistics were off by 7e-3 or more in public files.
_SAME, _NEARLY_SAME = 1e-4, 2e-3
_FEW_DOZEN = 60
# Statistics that went on for a share s of their count move a normalised value by about s * z**2, for z up to 5.
_DRIFT = 25
_SECONDS_BETWEEN_SAVES = 5


class Match(IntEnum):
    """How well statistics fit a model, from the worst to the best."""

    IMPOSSIBLE = 0
    OTHER_SHAPE = 1
    CONTRADICTED = 2
    OTHER_STEP = 3
    UNKNOWN = 4
    CLOSE_STEP = 5
    SAME_STEP = 6
    PROVEN = 7


def weigh(statistics: Statistics, last: LastStep) -> tuple[Match, str]:
    """How well the statistics fit, and a clause that says why. Counts of steps never overrule the last observation."""
    if statistics.blank:
        return Match.CONTRADICTED, "blank, since they never saw an observation"
    if proven_frames(statistics, last):
        return Match.PROVEN, "they give the model's last observation"
    if (largest := _largest_input(statistics, last)) > statistics.clip * (1 + _SAME) and not statistics.bare:
        return Match.IMPOSSIBLE, f"they clip to {statistics.clip:g}, but the model last saw {largest:,.6g}"
    if last.unwrapped and not last.resumed:
        return Match.CONTRADICTED, "the model was trained without VecNormalize"
    if not last.steps:
        return Match.UNKNOWN, "the model's file holds nothing to check them by"

    # The wrapper may have counted the model's own steps, those of its last `learn`, or those of all its training.
    counts = last.steps, last.learn_steps, last.earlier_steps + last.learn_steps
    steps = min(counts, key=lambda count: abs(statistics.steps - count))
    later_by = statistics.steps - steps
    observations = statistics.count or statistics.steps
    reason = f"saved after {observations:,.0f} observations, and the model after {steps:,} steps"
    before_training = statistics.steps == last.earlier_steps > 0 and not last.unwrapped
    older_file = statistics.saved_at < last.started_at <= last.saved_at
    # A wrapper that normalises only rewards acts alike at every step of the training that went on under it.
    if (before_training and statistics.moments) or (older_file and not before_training):
        return Match.CONTRADICTED, f"{reason}, and before the model's last training began"
    if later_by == 0 and not before_training and _miss_last_observation(statistics, last):
        return Match.CONTRADICTED, f"{reason}, but they do not give the model's last observation"
    if not statistics.moments:
        return Match.UNKNOWN, "they normalise only rewards"
    if later_by > 0 and _counted_evaluations(statistics, last, later_by):
        return Match.CLOSE_STEP, reason
    if views := _off_policy_views(statistics, last):
        seen, _, normalized = views
        reason += f"; they move its last observation by up to {np.abs(normalized - seen).max():.2g} deviations"
    return _match_by_distance(statistics, last, later_by), reason


def proven_frames(statistics: Statistics, last: LastStep) -> int:
    """If the statistics give the model's last observation, how many frames that stacks; else 0."""
    if not last.steps:  # Any two runs with one seed start alike.
        return 0
    trials = [(statistics, statistics.last_input)]
    if last.off_policy and statistics.moments:
        trials += [(statistics, last.original), (statistics.one_step_earlier(), last.original)]
    return max(_frames_of_match(version, given, last.seen) for version, given in trials)


def looks_normalized_by(statistics: Statistics, last: LastStep) -> bool | None:
    """Whether an off-policy model's last observation looks like one that these statistics normalised.

    False means that it looks like the raw observation of the step before. None means that neither is clear.
    """
    if views := _off_policy_views(statistics, last):
        seen, raw, normalized = views
        from_raw, from_normalized = np.abs(seen - raw).sum(), np.abs(seen - normalized).sum()
        if 3 * min(from_raw, from_normalized) < max(from_raw, from_normalized):
            return bool(from_normalized < from_raw)
    return None


def _match_by_distance(statistics: Statistics, last: LastStep, later_by: int) -> Match:
    """The match by the steps between the two saves, and by how far an off-policy model's last observation moves."""
    allowed = max(5 * last.environments, min(_FEW_DOZEN, last.steps // 20))
    if later_by > 0 and not last.early:  # The wrapper has only played since. The zoo's counts are up to 0.9% higher.
        allowed = max(allowed, _FEW_DOZEN, last.steps // 50)
    close = abs(later_by) <= allowed
    if views := _off_policy_views(statistics, last):
        seen, _, normalized = views
        drift = _DRIFT * (abs(later_by) + 5 * last.environments) / max(statistics.steps, 1)
        moved_too_far = close and not np.allclose(normalized, seen, rtol=drift, atol=drift)
        if moved_too_far or looks_normalized_by(statistics, last) is False:
            return Match.CONTRADICTED
        # After resuming, an off-policy model may not show how many steps it has had in all.
        close = close or np.allclose(normalized, seen, rtol=0, atol=_NEARLY_SAME)
    if not close:
        return Match.OTHER_STEP
    return Match.CLOSE_STEP if later_by else Match.SAME_STEP


def _counted_evaluations(statistics: Statistics, last: LastStep, later_by: int) -> bool:
    """Whether the further steps were evaluations on the training environment, and the two files were saved together."""
    if last.early or statistics.resets < 2 or abs(statistics.saved_at - last.saved_at) > _SECONDS_BETWEEN_SAVES:
        return False
    if last.off_policy:  # An evaluation at the last step leaves its own raw observation in the model.
        return all(np.array_equal(rows, statistics.last_input.get(path, ())) for path, rows in last.original.items())
    return bool(last.rollout_steps and later_by % last.rollout_steps)  # More training comes in whole rollouts.


def _miss_last_observation(statistics: Statistics, last: LastStep) -> bool:
    """Whether statistics of the model's own step, which are not proven, cannot have given what the model saw."""
    if not (last.off_policy or last.rollout_steps) or not (last.seen and statistics.last_input and statistics.resets):
        return False
    untouched = not last.early and statistics.resets == 1
    if not (statistics.training or untouched):  # The observation from which to go one step back is lost.
        return False
    if (statistics.training and untouched) or _off_policy_views(statistics, last):  # The proof would have held.
        return True
    return not (_can_give(statistics, last.seen) or _can_give(statistics.one_step_earlier(), last.seen))


def _can_give(statistics: Statistics, seen: Batch) -> bool:
    """Whether any observation of the environment's type gives the newest frame in `seen`, to the last digit.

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


def _largest_input(statistics: Statistics, last: LastStep) -> float:
    """The largest value that the model last saw in a normalised field. Whole numbers may have wrapped around."""
    fields = [rows for path, rows in last.seen.items() if path in statistics.moments and rows.dtype.kind == "f"]
    return max((float(np.abs(rows).max()) for rows in fields), default=0.0)


def _off_policy_views(statistics: Statistics, last: LastStep) -> tuple[Array, ...]:
    """What an off-policy model saw last, the raw observation, and what the statistics make of that, each flat."""
    normalized = statistics.normalized(last.original) if last.off_policy else {}
    shared = statistics.moments.keys() & normalized.keys() & last.seen.keys()
    paths = [path for path in sorted(shared) if last.seen[path].shape == normalized[path].shape]
    batches = (last.seen, last.original, normalized) if paths else ()
    return tuple(np.hstack([batch[path].ravel() for path in paths], dtype=np.float64) for batch in batches)


def _frames_of_match(statistics: Statistics, given: Batch, seen: Batch) -> int:
    """The count of frames in `seen`, if the newest is `given` once normalised; else 0."""
    normalized = statistics.normalized(given)
    paths = statistics.moments.keys() or seen.keys()
    if not paths or not paths <= normalized.keys() & seen.keys():
        return 0
    # Any statistics give zero for an entry that never changes, and the clip for one that is far out.
    sizes = np.concatenate([np.abs(normalized[path].astype(np.float64)).ravel() for path in paths])
    if not ((sizes > 100 * _SAME) & (sizes != statistics.clip)).any():
        return 0
    counts = set()
    for path in paths:
        with np.errstate(all="ignore"):
            stored = normalized[path].astype(seen[path].dtype)  # VecFrameStack keeps its frames in the space's type.
        frames = [each for each in _newest_frames(seen[path], stored.shape[1:]) if len(each) == len(stored)]
        matches = any(each.any() and np.allclose(stored, each, rtol=_SAME, atol=_SAME) for each in frames)
        counts.add(seen[path].size // stored.size if matches else 0)
    return counts.pop() if len(counts) == 1 else 0


def _newest_frames(stacks: Array, frame: Shape) -> Iterator[Array]:
    """The newest frame of each stack, for each way in which VecTransposeImage and VecFrameStack may have made it."""
    for layout in [stacks, stacks.transpose(0, 2, 3, 1)] if stacks.ndim == 4 else [stacks]:
        if layout.ndim == len(frame) + 1 and layout[0].size % np.prod(frame) == 0:
            newest = layout[(slice(None), *(slice(-size, None) for size in frame))]
            if newest.shape[1:] == frame:
                yield newest
