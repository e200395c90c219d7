"""Holds a policy's graph to rows of the trainer's, before anything is written.

Every check at export comes here: that of `--python`, that of a live model or actor, and that of `--against`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sb2jvm.checking.rounding import choices_of, near_ties, rounded_otherwise
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.lowering import Lowered
from sb2jvm.graph.model import Graph
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.numpy_engine import NumpyEngine
from sb2jvm.verify.rows import Rows

LEAST_SHARE = 0.25
"""A check counts only if it could compare this share of the test episodes' rows."""

_BATCH_ROWS = 1024
_BATCH_NUMBERS = 1 << 19
# Rounding tips few rows. Where more differ, the scores are close because the export is wrong.
_MOST_TIPPED = 0.05
_OTHER_ROUNDINGS = 4
# A few other roundings show the order of magnitude of what rounding can do, and not its worst.
_ROUNDING_MARGIN = 8
_SCORE_TOLERANCE = 1e-4
# Larger numbers stand for a masked choice, and say nothing of the scale of the others.
_LARGEST_SCORE = 1e6
_STORED_ROWS = 8
_STORED_NUMBERS = 1 << 14


@dataclass(eq=False)
class Replayed:
    """What the graph gave for each row."""

    actions: Array
    scores: Array
    """The network's output, where it was asked for."""
    near_ties: Array
    """True where rounding could change one of the graph's discrete choices."""


class Differs(Refusal):
    """The graph gives another action, or other scores, for the rows at which `differing` is true."""

    def __init__(self, message: str, differing: Array, replayed: Replayed) -> None:
        super().__init__(message)
        self.differing = differing
        self.replayed = replayed


@dataclass(eq=False)
class Agreement:
    """The graph gave the trainer's action for each row at which `compared` is true."""

    replayed: Replayed
    compared: Array
    test_rows: dict[str, Array]
    """A few of the rows, for Java's `selfTest`."""


def agreement(
    lowered: Lowered,
    space: SpaceLayout,
    rows: Rows,
    source: str,
    causes: str,
    usable: Array | None = None,
    scores: Array | None = None,
) -> Agreement:
    """Replay the rows, and refuse a difference. `source` says whose actions they hold, and `causes` what to look for.

    Only the `usable` rows are compared; the default is all. One choice may win whatever the observation, so the
    network's output must equal the trainer's `scores` too, where those are known. The rows' column `edge` marks edge
    cases, if there are any.
    """
    expected, graph = rows["action"], lowered.graph
    scores_name = None if scores is None else lowered.network_output
    replayed = replay(graph, rows, scores_name)
    compared = np.ones(len(expected), bool) if usable is None else usable
    usual = compared & ~rows["edge"] if "edge" in rows else compared
    # A huge result in an edge case must not widen the tolerance for the other rows.
    tolerance_alone = same_action.tolerance(space, expected[None])
    tolerance = np.fmax(same_action.tolerance(space, expected[usual]), tolerance_alone)
    theirs = expected
    if scores is not None:
        scores = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        theirs, tolerance = np.hstack([expected, scores]), np.hstack([tolerance, _score_tolerance(scores, usual)])
    ours = _results(replayed)
    gaps, width = np.abs(ours - theirs), expected.shape[1]
    differing = compared & ~(gaps <= tolerance).all(axis=1)

    if differing.any():
        others = [replay(rounded_otherwise(lowered, seed), rows, scores_name) for seed in range(_OTHER_ROUNDINGS)]
        spread = np.max([np.abs(_results(other) - ours) for other in others], axis=0)
        by_rounding = gaps <= tolerance + _ROUNDING_MARGIN * spread
        by_rounding[replayed.near_ties, :width] = True
        tipped = differing & by_rounding.all(axis=1)
        kept = _unbroken(graph, rows, compared & ~tipped)
        if "state" in graph.inputs:  # The rows after a tipped one only inherit its difference.
            tipped &= np.roll(kept, 1) | (rows["episode_start"].ravel() != 0)
        if (tipped & usual).sum() <= max(1, _MOST_TIPPED * usual.sum()) and (usual & kept).any():
            compared = kept
        differing &= compared
    if differing.any():
        first = (differing & usual if (differing & usual).any() else differing).argmax()
        what, columns = "action", slice(width)
        if (gaps[first, columns] <= tolerance[first, columns]).all():
            what, columns = "network's output", slice(width, None)
        raise Differs(
            f"The {what} would differ from that of {source} for {differing.sum()} of {compared.sum()} observations, so "
            f"nothing was exported. For number {first}, {_shown(rows['obs'][first])}, the export gives "
            f"{_shown(ours[first, columns])} in place of {_shown(theirs[first, columns])}. {causes}".strip(),
            differing,
            replayed,
        )

    # Java's engines round differently, so a stored row needs room to spare, even if no other row is stored.
    roomy = compared & usual & ~replayed.near_ties & (gaps[:, :width] <= tolerance_alone / 4).all(axis=1)
    return Agreement(replayed, compared, _test_rows(graph, rows, _unbroken(graph, rows, roomy)))


def _results(replayed: Replayed) -> Array:
    """The action and then the scores of each row."""
    return np.hstack([replayed.actions, replayed.scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)], dtype=np.float64)


def _score_tolerance(scores: Array, usual: Array) -> Array:
    """A score's rounding follows the largest score of the usual rows, or of its own row if that is larger."""
    sizes = np.abs(scores)
    largest = sizes.max(axis=1, keepdims=True, initial=1, where=sizes < _LARGEST_SCORE)
    return np.asarray(_SCORE_TOLERANCE * (sizes + np.maximum(largest, largest[usual].max())))


def _shown(numbers: Array) -> str:
    return np.array2string(numbers, threshold=12, max_line_width=1000, formatter={"all": "{:.9g}".format})


def up_to_first_gap(kept: Array, episode_starts: Array) -> Array:
    """The rows of each episode that come before its first row that is not kept."""
    episodes = np.split(kept, np.flatnonzero(episode_starts))
    return np.concatenate([np.logical_and.accumulate(episode) for episode in episodes])


def replay(graph: Graph, rows: Rows, scores_name: str | None = None) -> Replayed:
    choices = choices_of(graph)
    names = {"action", scores_name or "action", *(choice.scores for choice in choices)}
    tensors, count = _tensors_by_row(graph, rows, names), len(rows["obs"])
    tied = np.zeros(count, bool)
    for choice in choices:
        tied |= near_ties(tensors[choice.scores], choice.axis, with_equal=choice.follows_product)
    scores = tensors[scores_name].reshape(count, -1) if scores_name else np.empty((count, 0))
    return Replayed(tensors["action"], scores, tied)


def _tensors_by_row(graph: Graph, rows: Rows, names: set[str]) -> dict[str, Array]:
    """Episodes run side by side, which is quick and also tries the free batch."""
    engine, order = NumpyEngine(graph), []
    found: dict[str, list[Array]] = {name: [] for name in names}
    for starts, lengths in _batches_of_episodes(graph, rows):
        state = np.zeros((len(starts), graph.inputs.get("state", 0)), np.float32)
        for step in range(lengths[0]):
            indices = starts[lengths > step] + step
            tensors = engine.run({**_inputs(graph, rows, indices), "state": state[: len(indices)]})
            state = tensors.get("next_state", state)
            order.append(indices)
            for name, parts in found.items():
                parts.append(tensors[name].copy())  # A view would keep a larger tensor alive.
    by_row = np.argsort(np.concatenate(order))
    return {name: np.concatenate(parts)[by_row] for name, parts in found.items()}


def _batches_of_episodes(graph: Graph, rows: Rows) -> Iterator[tuple[Array, Array]]:
    """Each episode's first row and length, the longest first. Without state, each row is an episode."""
    count = len(rows["obs"])
    starts = np.union1d([0], np.flatnonzero(rows["episode_start"])) if "state" in graph.inputs else np.arange(count)
    lengths = np.diff(starts, append=count)
    order = np.argsort(-lengths, kind="stable")
    size = int(np.clip(_BATCH_NUMBERS // sum(graph.inputs.values()), 2, _BATCH_ROWS))
    for first in range(0, len(order), size):
        batch = order[first : first + size]
        yield starts[batch], lengths[batch]


def _inputs(graph: Graph, rows: Rows, indices: Array) -> dict[str, Array]:
    """The graph's inputs for these rows, but for its state."""
    observations = rows["obs"][indices]
    inputs = {"obs": observations.astype(np.float32)}
    if "obs_low" in graph.inputs:
        inputs["obs_low"] = (observations.astype(np.float64) - inputs["obs"]).astype(np.float32)
    if "mask" in graph.inputs:
        allowed = rows["mask"][indices] != 0 if "mask" in rows else np.ones((len(indices), graph.inputs["mask"]))
        inputs["mask"] = allowed.astype(np.float32)
    if "prev_reward" in graph.inputs:
        inputs["prev_reward"] = rows["prev_reward"][indices].reshape(-1, 1).astype(np.float32)
    return inputs


def _unbroken(graph: Graph, rows: Rows, kept: Array) -> Array:
    """With state, a row depends on all the rows before it in its episode."""
    return up_to_first_gap(kept, rows["episode_start"]) if "state" in graph.inputs else kept


def _test_rows(graph: Graph, rows: Rows, fit: Array) -> dict[str, Array]:
    sequential = "state" in graph.inputs
    count = np.clip(_STORED_NUMBERS // graph.inputs["obs"], 2 if sequential else 1, _STORED_ROWS)
    indices = np.flatnonzero(fit)[:count]
    stored = {**_inputs(graph, rows, indices), "action": rows["action"][indices]}
    if sequential:
        stored["episode_start"] = rows["episode_start"][indices]
    return stored
