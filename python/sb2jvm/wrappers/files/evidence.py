"""Weighs whether a file of statistics is a model's own, by what each of the two saved of the last training step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.files.statistics import Batch, Statistics, as_batch

# The trainer rounds to float32, which is off by 1e-7. Other statistics were off by 7e-3 or more in public files.
_SAME = 1e-4
# A short evaluation after training adds to the count. The zoo's models have up to 0.9% more than their steps.
_CLOSE_COUNT = 0.02
# Each time that training resumes, it resets the environments, and the statistics count that.
_FEW_RESETS = 5
# Statistics that went on for a share s of their count move a normalised value by about s * z**2, for z up to 5.
_DRIFT = 25


class Strength(IntEnum):
    AGAINST = 0
    UNKNOWN = 1
    CLOSE_STEP = 2
    SAME_STEP = 3
    PROOF = 4


class Evidence(NamedTuple):
    strength: Strength
    reason: str
    """A clause about the statistics, for a refusal's list."""


@dataclass(eq=False)
class LastStep:
    """What a Stable-Baselines3 model saved of its last training step. Stable-Baselines 2 saves none of this."""

    steps: int = 0
    environments: int = 1
    seen: Batch = field(default_factory=dict)
    """`_last_obs`: what the model saw."""
    original: Batch = field(default_factory=dict)
    """`_last_original_obs`. Under VecNormalize it is what that wrapper was given: for `seen` if the model is
    off-policy, else at the first reset. Without the wrapper, only an off-policy model has it, from the step before."""
    off_policy: bool = False
    finished: bool = False
    """Whether `learn` had returned. A callback saves the model before it takes in the step's observation."""
    early: bool = False
    """Whether the model was saved before training reached its end."""
    unwrapped: bool = False
    """Whether the model was trained, and `_last_original_obs` was never set."""

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> LastStep:
        steps, seen = int(data.get("num_timesteps") or 0), as_batch(data.get("_last_obs"))
        remaining = data.get("_current_progress_remaining")
        # ARS does not bring its progress up to date when training ends.
        unfinished = remaining is not None and remaining > 0 and "n_delta" not in data
        return cls(
            steps,
            int(data.get("n_envs") or 1),
            seen,
            as_batch(data.get("_last_original_obs")),
            off_policy="buffer_size" in data,
            finished=remaining is not None and remaining <= 0,
            early=unfinished or steps < (data.get("_total_timesteps") or 0),
            unwrapped=bool(steps or seen) and data.get("_last_original_obs", "unsaved") is None,
        )

    def is_twin_of(self, other: LastStep) -> bool:
        """Whether both models were saved at one step of one run."""
        if not self.seen or (self.steps, self.seen.keys()) != (other.steps, other.seen.keys()):
            return False
        return all(np.array_equal(rows, other.seen[path]) for path, rows in self.seen.items())


def weigh(statistics: Statistics, last: LastStep) -> Evidence:
    if statistics.blank:
        return Evidence(Strength.AGAINST, "blank, since they never saw an observation")
    if proven_frames(statistics, last):
        return Evidence(Strength.PROOF, "they give the model's last observation")
    if last.unwrapped:
        return Evidence(Strength.AGAINST, "the model was trained without VecNormalize")
    if not statistics.moments:
        return Evidence(Strength.UNKNOWN, "they normalise only rewards")
    if not last.steps:
        return Evidence(Strength.UNKNOWN, "the model's file holds nothing to check them by")
    return _by_step(statistics, last)


def proven_frames(statistics: Statistics, last: LastStep) -> int:
    """If the statistics give the model's last observation, how many frames that stacks; else 0."""
    if not last.steps:  # Any two runs with one seed start alike.
        return 0
    trials = [(statistics, statistics.last_input)]
    if last.off_policy and statistics.moments:
        trials += [(statistics, last.original), (_one_step_earlier(statistics), last.original)]
    return max(_frames_of_match(version, given, last.seen) for version, given in trials)


def resembles(statistics: Statistics, last: LastStep) -> bool | None:
    """Whether an off-policy model's last observation looks like one that these statistics normalised.

    False means that it looks like the raw observation of the step before. None means that neither is clear.
    """
    triples = _off_policy_triples(statistics, last)
    if not triples:
        return None
    from_raw = sum(np.abs(seen - raw).sum() for seen, raw, _ in triples)
    from_normalized = sum(np.abs(seen - normalized).sum() for seen, _, normalized in triples)
    if 3 * from_normalized < from_raw:
        return True
    return False if 3 * from_raw < from_normalized else None


def _by_step(statistics: Statistics, last: LastStep) -> Evidence:
    # The count starts at 1e-4. It includes the first reset, except in early releases.
    extra = np.floor(statistics.count + 0.5) - last.steps
    steps = f"saved after {statistics.count:,.0f} observations, and the model after {last.steps:,} steps"
    # What follows an early save is more training, which only a finished model is sure to have seen.
    allowed = _FEW_RESETS * last.environments + (0 if last.early else _CLOSE_COUNT * last.steps)
    if not abs(extra) <= allowed:
        return Evidence(Strength.AGAINST, steps)
    same_step = 0 <= extra <= last.environments
    drift = _DRIFT * (abs(extra) + last.environments) / last.steps
    missed = Evidence(Strength.AGAINST, f"{steps}, but they do not give the model's last observation")
    for seen, _, normalized in _off_policy_triples(statistics, last):
        if same_step or not np.allclose(normalized, seen, rtol=drift, atol=drift):
            return missed
    # The wrapper has met nothing since training ended, so its last observation would be the model's.
    untouched = last.finished and statistics.training and extra == last.environments
    if untouched and statistics.last_input and last.seen:
        return missed
    return Evidence(Strength.SAME_STEP if same_step else Strength.CLOSE_STEP, steps)


def _off_policy_triples(statistics: Statistics, last: LastStep) -> list[tuple[Array, Array, Array]]:
    """For each normalised field: what the model saw, the raw observation, and what the statistics make of that."""
    normalized = statistics.normalized(last.original) if last.off_policy else {}
    return [
        (last.seen[path].astype(np.float64), last.original[path], normalized[path])
        for path in statistics.moments
        if path in normalized and path in last.seen and last.seen[path].shape == normalized[path].shape
    ]


def _one_step_earlier(statistics: Statistics) -> Statistics:
    """Undoes `RunningMeanStd.update` for the last observations, which a callback's model has not yet taken in."""
    moments = {}
    for path, (mean, variance) in statistics.moments.items():
        rows = statistics.last_input.get(path)
        if rows is None or rows.shape[1:] != mean.shape or statistics.count <= len(rows):
            return statistics
        share = len(rows) / statistics.count
        with np.errstate(all="ignore"):
            earlier = (mean - share * rows.mean(0).astype(np.float64)) / (1 - share)
            spread = variance - share * rows.var(0).astype(np.float64)
            moments[path] = earlier, spread / (1 - share) - share * (rows.mean(0) - earlier) ** 2
    return replace(statistics, moments=moments)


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
    counts = {next(_matching_counts(normalized[path], seen[path]), 0) for path in paths}
    return counts.pop() if len(counts) == 1 else 0


def _matching_counts(frames: Array, stacks: Array) -> Iterator[int]:
    """Tries each way in which VecTransposeImage and VecFrameStack may have stood between the two."""
    layouts = [frames, frames.transpose(0, 3, 1, 2)] if frames.ndim == 4 else [frames]
    for layout in layouts:
        if layout.ndim != stacks.ndim or len(layout) != len(stacks) or stacks.size % layout.size:
            continue
        newest = stacks[tuple(slice(-size, None) for size in layout.shape)]
        with np.errstate(all="ignore"):
            stored = layout.astype(stacks.dtype)  # VecFrameStack keeps its frames in the space's type.
        if newest.shape == layout.shape and newest.any() and np.allclose(stored, newest, rtol=_SAME, atol=_SAME):
            yield stacks.size // layout.size
