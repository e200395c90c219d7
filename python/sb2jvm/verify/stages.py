"""This module infers from the pattern of wrong actions whether the fault is before, in or after the network."""

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.mismatch import RecordingMismatch
from sb2jvm.verify.precision import diagnose_rounded_observations

# With fewer action values than this, some relation between two sets of actions could fit by chance.
_MIN_VALUES_TO_INFER_PATTERN = 20
_MAX_PROBABILITY_OF_COINCIDENCE = 0.01
_MIN_EPISODES_FOR_DRIFT_TEST = 3
# To detect drift, the recording is cut into this many parts. Drift makes the error in the first or the last part
# several times smaller.
_SEGMENTS_FOR_DRIFT_TEST = 5
_MIN_ERROR_RATIO_FOR_DRIFT = 4


def diagnose_differing_stage(difference: RecordingMismatch) -> str:
    """Returns a sentence on the stage at which the actions begin to differ, or "" if their pattern does not tell."""
    for diagnose in (
        _diagnose_postprocessing,
        diagnose_rounded_observations,
        _diagnose_difference_in_stateful_step,
        _diagnose_drift,
    ):
        sentence = diagnose(difference)
        if sentence:
            return sentence
    return ""


def _diagnose_postprocessing(difference: RecordingMismatch) -> str:
    """Reports a fault after the network if each recorded action entry is a function of the export's entry alone."""
    if np.count_nonzero(np.ptp(difference.rows["obs"].astype(np.float64), axis=0)) < 2:
        return ""  # If only one observation entry varies, any two policies' actions look like functions of each other.
    continuous = same_action.continuous_entries(difference.manifest.action)
    relations = []
    for entry in np.flatnonzero((difference.gaps > difference.tolerance).any(axis=0)):
        exported, recorded = difference.actual[:, entry], difference.expected[:, entry]
        if continuous[entry]:
            relation = _describe_continuous_transform(exported, recorded, difference.tolerance[entry])
        else:
            relation = _describe_renumbering(exported, recorded)
        if not relation:
            return ""
        relations.append(f"the real action[{entry}] is the export's, {relation}")
    return f"The difference seems to begin after the network: {relations[0]}." if relations else ""


def _describe_continuous_transform(exported: Array, recorded: Array, tolerance: float) -> str:
    # Clipping in the export or in the recording hides the relation between the actions at their extremes.
    unclipped = (exported > exported.min()) & (exported < exported.max())
    inner = unclipped & (recorded > recorded.min()) & (recorded < recorded.max())
    if len(np.unique(exported[inner])) < _MIN_VALUES_TO_INFER_PATTERN or np.ptp(exported[inner]) < 100 * tolerance:
        return ""
    low, high = recorded.min(), recorded.max()
    if (np.abs(exported.clip(low, high) - recorded) <= tolerance).all():
        return f"clipped to {low:.4g}..{high:.4g}"
    if (np.abs(exported - recorded)[unclipped] <= tolerance).all():
        return f"without the clip to {exported.min():.4g}..{exported.max():.4g}"
    factor, offset = np.polyfit(exported[inner], recorded[inner], 1)
    predicted = (factor * exported + offset).clip(low, high)
    if (np.abs(predicted - recorded)[unclipped] <= tolerance * max(1, abs(factor))).all():
        return f"times {factor:.4g}" + (f" plus {offset:.4g}" if abs(offset) > tolerance else "")
    in_exported_order = recorded[unclipped][np.argsort(exported[unclipped])]
    keeps_order = (np.diff(in_exported_order) >= -tolerance).all()
    # Small errors also keep the actions in order, so only a large difference suggests a rising function.
    is_large = (
        np.abs(exported - recorded)[unclipped].mean() > np.ptp(exported[unclipped]) / _MIN_VALUES_TO_INFER_PATTERN
    )
    return "passed through a rising function, such as tanh" if keeps_order and is_large else ""


def _describe_renumbering(exported: Array, recorded: Array) -> str:
    pairs = np.unique(np.column_stack([exported, recorded]), axis=0)
    is_one_to_one = len(pairs) == len(np.unique(exported)) == len(np.unique(recorded))
    if not is_one_to_one or len(pairs) < 2 or len(exported) < _MIN_VALUES_TO_INFER_PATTERN * len(pairs) / 2:
        return ""
    old, new = pairs[(pairs[:, 0] != pairs[:, 1]).argmax()]
    return f"with other numbers for the choices, such as {new:g} for {old:g}"


def _diagnose_difference_in_stateful_step(difference: RecordingMismatch) -> str:
    if "episode_start" not in difference.rows:
        return ""
    starts = difference.rows["episode_start"].ravel() != 0
    if starts.sum() < 2 or difference.differing_steps[starts].any() or starts.all():
        return ""
    share_that_matches = 1 - difference.differing_steps[~starts].mean()
    if share_that_matches ** starts.sum() > _MAX_PROBABILITY_OF_COINCIDENCE:
        return ""
    return (
        f"The first action of each of {starts.sum()} episodes matches, so the difference begins in a step that "
        "remembers earlier ones, such as a frame stack, a smoothed action or a network's memory."
    )


def _diagnose_drift(difference: RecordingMismatch) -> str:
    """Reports a normaliser or model that was still learning, which makes errors small at one end of the recording."""
    if len(difference.all_gaps) < _SEGMENTS_FOR_DRIFT_TEST * _MIN_VALUES_TO_INFER_PATTERN:
        return ""
    if (
        "episode_start" in difference.rows
        and np.count_nonzero(difference.rows["episode_start"]) < _MIN_EPISODES_FOR_DRIFT_TEST
    ):
        return ""  # Too few episodes cannot show drift, since the ends of one episode differ from its middle anyway.
    stretches = np.array_split(difference.all_gaps.max(axis=1), _SEGMENTS_FOR_DRIFT_TEST)
    gaps = [float(np.median(stretch)) for stretch in stretches]
    for end, gap, others in (("first", gaps[0], gaps[1:]), ("last", gaps[-1], gaps[:-1])):
        if 0 < gap < min(others) and gap * _MIN_ERROR_RATIO_FOR_DRIFT < np.median(others):
            return (
                f"The difference is about {gap:.2g} in the {end} rows and {np.median(others):.2g} elsewhere, as when a "
                "normaliser or the model was still learning."
            )
    return ""
