"""This module tests whether differing actions come from a mistake in the recording rather than from the export."""

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.verify.mismatch import RecordingMismatch
from sb2jvm.verify.precision import diagnose_rounded_actions

# A recording that is shifted by one step does not match across episode ends, so this share of matches is enough.
_MIN_SHARE_MATCHING_AFTER_SHIFT = 0.8
# Undoing a one-step shift may leave this share of the mismatches, since it cannot restore the first or last row.
_MAX_SHARE_DIFFERING_AFTER_SHIFT = 0.1
_MIN_STEPS_TO_DETECT_SHIFT = 8

_COLUMN_DESCRIPTIONS = {
    "episode_start": "whether its own observation is an episode's first",
    "prev_reward": "the reward that came with its own observation",
    "mask": "the mask for its own observation",
}


def diagnose_recording_fault(difference: RecordingMismatch, near_ties: Array | None = None) -> str:
    """Describes a recording mistake and its remedy, or returns "". `near_ties` marks steps whose best scores tie."""
    if near_ties is not None and near_ties[: len(difference.actual)][difference.steps_where_difference_begins].all():
        return (
            "Wherever the actions begin to differ, the two best choices score within rounding of each other, so "
            "either may win. If that is common, the policy may be untrained."
        )
    shifted = _diagnose_shifted_actions(difference) or _diagnose_shifted_auxiliary_column(difference)
    return shifted or diagnose_rounded_actions(difference)


def _diagnose_shifted_actions(difference: RecordingMismatch) -> str:
    actual, expected = difference.actual, difference.expected
    # A repeated action matches its neighbour with or without a shift, so only changing actions are evidence.
    changes = ~difference.steps_with_same_action(expected[1:], expected[:-1])
    if changes.sum() < _MIN_STEPS_TO_DETECT_SHIFT:
        return ""
    matches_by_neighbour = {
        "previous": difference.steps_with_same_action(actual[:-1], expected[1:]),
        "next": difference.steps_with_same_action(actual[1:], expected[:-1]),
    }
    neighbour, matches = max(matches_by_neighbour.items(), key=lambda item: item[1].sum())
    fits_better = matches.mean() > 1 - difference.differing_steps.mean()
    if not fits_better or min(matches.mean(), matches[changes].mean()) < _MIN_SHARE_MATCHING_AFTER_SHIFT:
        return ""
    return (
        f"The rows are shifted by one step: {matches.sum():,} of {len(matches):,} hold the export's action for the "
        f"{neighbour} row. Record each action with the observation that came before it. If you did, a wrapper delays "
        "the actions or the observations."
    )


def _diagnose_shifted_auxiliary_column(difference: RecordingMismatch) -> str:
    manifest, rows = difference.manifest, difference.rows
    is_read = {"episode_start": manifest.state_size, "prev_reward": manifest.reads_reward, "mask": manifest.mask_size}
    for name, meaning in _COLUMN_DESCRIPTIONS.items():
        if not is_read[name] or len(difference.actual) < _MIN_STEPS_TO_DETECT_SHIFT:
            continue
        for shift in (1, -1):
            shifted = {**rows, name: np.roll(rows[name], shift, axis=0)}
            if name == "prev_reward":
                shifted[name] = np.where(rows["episode_start"], 0, shifted[name])
            wrong = ~difference.steps_with_same_action(difference.compute_actions(shifted), difference.expected)
            if wrong.sum() < _MAX_SHARE_DIFFERING_AFTER_SHIFT * difference.differing_steps.sum():
                return f"The array `{name}` is shifted by one step. Each row must hold {meaning}."
    return ""
