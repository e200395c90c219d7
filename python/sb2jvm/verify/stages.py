"""Reads from the pattern of a difference at which stage it begins: before the network, in its state, or after it."""

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.difference import Difference
from sb2jvm.verify.precision import rounded_observations

# Fewer values than this fit some relation by chance.
_FEWEST_VALUES = 20
_MOST_CHANCE = 0.01
_FEWEST_EPISODES = 3
# The rows are cut into stretches. A drift makes the difference in the first or the last several times smaller.
_STRETCHES = 5
_DRIFT_FACTOR = 4


def differing_stage(difference: Difference) -> str:
    """A sentence on where the difference begins, or "" if its pattern does not tell."""
    for test in (_after_network, rounded_observations, _after_first_step, _drifting):
        if sentence := test(difference):
            return sentence
    return ""


def _after_network(difference: Difference) -> str:
    """The network is right if each recorded entry follows from the export's entry alone."""
    if np.count_nonzero(np.ptp(difference.rows["obs"].astype(np.float64), axis=0)) < 2:
        return ""  # Any two policies of one number are functions of each other.
    continuous = same_action.continuous_entries(difference.manifest.action)
    relations = []
    for entry in np.flatnonzero((difference.gaps > difference.tolerance).any(axis=0)):
        ours, theirs = difference.actual[:, entry], difference.expected[:, entry]
        if continuous[entry]:
            relation = _rescaling(ours, theirs, difference.tolerance[entry])
        else:
            relation = _renumbering(ours, theirs)
        if not relation:
            return ""
        relations.append(f"the real action[{entry}] is the export's, {relation}")
    return f"The difference seems to begin after the network: {relations[0]}." if relations else ""


def _rescaling(ours: Array, theirs: Array, tolerance: float) -> str:
    # A clip on either side hides the relation at the extremes.
    unclipped = (ours > ours.min()) & (ours < ours.max())
    inner = unclipped & (theirs > theirs.min()) & (theirs < theirs.max())
    if len(np.unique(ours[inner])) < _FEWEST_VALUES or np.ptp(ours[inner]) < 100 * tolerance:
        return ""
    low, high = theirs.min(), theirs.max()
    if (np.abs(ours.clip(low, high) - theirs) <= tolerance).all():
        return f"clipped to {low:.4g}..{high:.4g}"
    if (np.abs(ours - theirs)[unclipped] <= tolerance).all():
        return f"without the clip to {ours.min():.4g}..{ours.max():.4g}"
    factor, offset = np.polyfit(ours[inner], theirs[inner], 1)
    predicted = (factor * ours + offset).clip(low, high)
    if (np.abs(predicted - theirs)[unclipped] <= tolerance * max(1, abs(factor))).all():
        return f"times {factor:.4g}" + (f" plus {offset:.4g}" if abs(offset) > tolerance else "")
    in_our_order = theirs[unclipped][np.argsort(ours[unclipped])]
    keeps_order = (np.diff(in_our_order) >= -tolerance).all()
    # Errors that are smaller than the distance between neighbouring values keep the order too.
    is_large = np.abs(ours - theirs)[unclipped].mean() > np.ptp(ours[unclipped]) / _FEWEST_VALUES
    return "passed through a rising function, such as tanh" if keeps_order and is_large else ""


def _renumbering(ours: Array, theirs: Array) -> str:
    pairs = np.unique(np.column_stack([ours, theirs]), axis=0)
    is_one_to_one = len(pairs) == len(np.unique(ours)) == len(np.unique(theirs))
    if not is_one_to_one or len(pairs) < 2 or len(ours) < _FEWEST_VALUES * len(pairs) / 2:
        return ""
    old, new = pairs[(pairs[:, 0] != pairs[:, 1]).argmax()]
    return f"with other numbers for the choices, such as {new:g} for {old:g}"


def _after_first_step(difference: Difference) -> str:
    if "episode_start" not in difference.rows:
        return ""
    starts = difference.rows["episode_start"].ravel() != 0
    if starts.sum() < 2 or difference.differing[starts].any() or starts.all():
        return ""
    share_that_matches = 1 - difference.differing[~starts].mean()
    if share_that_matches ** starts.sum() > _MOST_CHANCE:
        return ""
    return (
        f"The first action of each of {starts.sum()} episodes matches, so the difference begins in a step that "
        "remembers earlier ones, such as a frame stack, a smoothed action or a network's memory."
    )


def _drifting(difference: Difference) -> str:
    """Statistics that drift equal the exported ones at only one end of the recording."""
    if len(difference.all_gaps) < _STRETCHES * _FEWEST_VALUES:
        return ""
    if "episode_start" in difference.rows and np.count_nonzero(difference.rows["episode_start"]) < _FEWEST_EPISODES:
        return ""  # The ends of a single episode differ from its middle anyway.
    stretches = np.array_split(difference.all_gaps.max(axis=1), _STRETCHES)
    gaps = [float(np.median(stretch)) for stretch in stretches]
    for end, gap, others in (("first", gaps[0], gaps[1:]), ("last", gaps[-1], gaps[:-1])):
        if 0 < gap < min(others) and gap * _DRIFT_FACTOR < np.median(others):
            return (
                f"The difference is about {gap:.2g} in the {end} rows and {np.median(others):.2g} elsewhere, as when a "
                "normaliser or the model was still learning."
            )
    return ""
