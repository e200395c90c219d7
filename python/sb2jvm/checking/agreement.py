"""Compares the actions of a policy's graph with actions that the trainer gave, before anything is written.

The checks of `--python`, of a live model or actor, and of `--against` all use this module.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sb2jvm.checking.edge_cases import usual_rows
from sb2jvm.checking.rounding import find_discrete_choices, near_ties, with_perturbed_sums
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.lowering import PolicyGraph
from sb2jvm.graph.model import Graph
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.numpy_engine import NumpyEngine
from sb2jvm.verify.rows import Rows

MIN_SHARE_OF_ROWS_COMPARED = 0.25
"""A check is valid only if at least this share of the test observations could be compared."""

_MAX_ROWS_PER_BATCH = 1024
_MAX_NUMBERS_PER_BATCH = 1 << 19
# Rounding changes the action of few rows. If a larger share differs, the export is taken to be wrong.
_MAX_SHARE_CHANGED_BY_ROUNDING = 0.05
_PERTURBED_RUN_COUNT = 4
# A few perturbed runs show only the typical rounding error, so this multiple of that error is allowed.
_ROUNDING_ERROR_SAFETY_FACTOR = 8
# On a row marked `strict`, rounding may excuse at most this multiple of the tolerance: about 1% of the result.
_MAX_TOLERANCES_EXCUSED_IF_STRICT = 100
_SCORE_TOLERANCE = 1e-4
# A logit beyond this size marks a masked action, and must not widen the tolerance for the other logits.
_MASKED_LOGIT_MAGNITUDE = 1e6
_MAX_SELF_TEST_ROWS = 8
_MAX_SELF_TEST_NUMBERS = 1 << 14


@dataclass(eq=False)
class ReplayResult:
    """Holds what the exported graph computed for each observation."""

    actions: Array
    scores: Array
    """This is the network's output for each row. It has no columns unless the caller asked for that output."""
    near_ties: Array
    """This is true for each row in which rounding could change an argmax or a sign test in the graph."""


class ActionsDiffer(Refusal):
    """Reports that the graph gives another action or network output for the rows at which `differing` is true."""

    def __init__(self, message: str, differing: Array) -> None:
        super().__init__(message)
        self.differing = differing


@dataclass(eq=False)
class Agreement:
    """Records that the graph gave the trainer's action for each row at which `compared` is true."""

    compared: Array
    test_rows: dict[str, Array]
    """These few observations and actions are stored in the export, for Java's `selfTest` to replay."""


def require_agreement(
    lowered: PolicyGraph,
    space: SpaceLayout,
    rows: Rows,
    source: str,
    causes: str,
    usable: Array | None = None,
    scores: Array | None = None,
    strict: Array | None = None,
) -> Agreement:
    """Runs the graph on the rows' observations, and raises `ActionsDiffer` unless it gives the rows' actions.

    For the message, `source` names whose actions the rows hold, and `causes` says what to look for. Only the `usable`
    rows are compared; the default is all. The network's output must also equal the trainer's `scores` if those are
    given, since one action may win for every observation. The optional column `edge` marks edge cases.
    On the rows at which `strict` is true, rounding does not excuse a large difference.
    """
    expected, graph = rows["action"], lowered.graph
    scores_name = None if scores is None else lowered.network_output
    replayed = run_graph_on_rows(graph, rows, scores_name)
    compared = np.ones(len(expected), bool) if usable is None else usable
    usual = compared & usual_rows(rows)
    # A huge action in an edge case must not widen the tolerance for the other rows.
    row_tolerance = same_action.tolerance(space, expected[None])
    tolerance = np.fmax(same_action.tolerance(space, expected[usual]), row_tolerance)
    theirs = expected
    if scores is not None:
        scores = scores.clip(-_MASKED_LOGIT_MAGNITUDE, _MASKED_LOGIT_MAGNITUDE)
        theirs, tolerance = np.hstack([expected, scores]), np.hstack([tolerance, _score_tolerance(scores, usual)])
    ours = _actions_and_scores(replayed)
    gaps, width = np.abs(ours - theirs), expected.shape[1]
    differing = compared & ~(gaps <= tolerance).all(axis=1)

    if differing.any():
        others = [
            run_graph_on_rows(with_perturbed_sums(lowered, seed), rows, scores_name)
            for seed in range(_PERTURBED_RUN_COUNT)
        ]
        spread = np.max([np.abs(_actions_and_scores(other) - ours) for other in others], axis=0)
        by_rounding = gaps <= tolerance + _ROUNDING_ERROR_SAFETY_FACTOR * spread
        if strict is not None:
            by_rounding[strict] &= (gaps <= _MAX_TOLERANCES_EXCUSED_IF_STRICT * tolerance)[strict]
        by_rounding[replayed.near_ties, :width] = True
        excused = differing & by_rounding.all(axis=1)
        kept = _drop_episode_tails_if_stateful(graph, rows, compared & ~excused)
        if "state" in graph.inputs:  # Once rounding changes an action, the episode's later rows are not counted.
            excused &= np.roll(kept, 1) | (rows["episode_start"].ravel() != 0)
        if (excused & usual).sum() <= max(1, _MAX_SHARE_CHANGED_BY_ROUNDING * usual.sum()) and (usual & kept).any():
            compared = kept
        differing &= compared
    if differing.any():
        first = differing.argmax()
        if (differing & usual).any():
            first = (differing & usual).argmax()
        what, columns = "action", slice(width)
        if (gaps[first, columns] <= tolerance[first, columns]).all():
            what, columns = "network's output", slice(width, None)
        raise ActionsDiffer(
            f"The {what} would differ from that of {source} for {differing.sum()} of {compared.sum()} observations, so "
            f"nothing was exported. For number {first}, {_format_numbers(rows['obs'][first])}, the export gives "
            f"{_format_numbers(ours[first, columns])} in place of {_format_numbers(theirs[first, columns])}. "
            f"{causes}".strip(),
            differing,
        )

    # Java's engines round differently, so only rows well within the tolerance are stored for the self-test.
    storable = compared & usual & ~replayed.near_ties & (gaps[:, :width] <= row_tolerance / 4).all(axis=1)
    return Agreement(
        compared, _select_self_test_rows(graph, rows, _drop_episode_tails_if_stateful(graph, rows, storable))
    )


def _actions_and_scores(replayed: ReplayResult) -> Array:
    return np.hstack(
        [replayed.actions, replayed.scores.clip(-_MASKED_LOGIT_MAGNITUDE, _MASKED_LOGIT_MAGNITUDE)], dtype=np.float64
    )


def _score_tolerance(scores: Array, usual: Array) -> Array:
    """Returns each network output's tolerance, which grows with the largest output of its row or of a usual row."""
    sizes = np.abs(scores)
    largest = sizes.max(axis=1, keepdims=True, initial=1, where=sizes < _MASKED_LOGIT_MAGNITUDE)
    return np.asarray(_SCORE_TOLERANCE * (sizes + np.maximum(largest, largest[usual].max())))


def _format_numbers(numbers: Array) -> str:
    return np.array2string(numbers, threshold=12, max_line_width=1000, formatter={"all": "{:.9g}".format})


def mask_episodes_until_first_drop(kept: Array, episode_starts: Array) -> Array:
    """Returns a mask of the rows that come before the first row of their episode at which `kept` is false."""
    episodes = np.split(kept, np.flatnonzero(episode_starts))
    return np.concatenate([np.logical_and.accumulate(episode) for episode in episodes])


def run_graph_on_rows(graph: Graph, rows: Rows, scores_name: str | None = None) -> ReplayResult:
    choices = find_discrete_choices(graph)
    names = {"action", scores_name or "action", *(choice.scores for choice in choices)}
    tensors, count = _compute_tensors_by_row(graph, rows, names), len(rows["obs"])
    tied = np.zeros(count, bool)
    for choice in choices:
        tied |= near_ties(tensors[choice.scores], choice.axis, with_equal=choice.follows_product)
    scores = tensors[scores_name].reshape(count, -1) if scores_name else np.empty((count, 0))
    return ReplayResult(tensors["action"], scores, tied)


def _compute_tensors_by_row(graph: Graph, rows: Rows, names: set[str]) -> dict[str, Array]:
    """Returns the named tensors for every row. Episodes run as a batch, which is quick and also tests batching."""
    engine, order = NumpyEngine(graph), []
    found: dict[str, list[Array]] = {name: [] for name in names}
    for starts, lengths in _batches_of_episodes(graph, rows):
        state = np.zeros((len(starts), graph.inputs.get("state", 0)), np.float32)
        for step in range(lengths[0]):
            indices = starts[lengths > step] + step
            tensors = engine.run({**_graph_inputs(graph, rows, indices), "state": state[: len(indices)]})
            state = tensors.get("next_state", state)
            order.append(indices)
            for name, parts in found.items():
                parts.append(tensors[name].copy())  # Without the copy, a view could keep a larger tensor alive.
    by_row = np.argsort(np.concatenate(order))
    return {name: np.concatenate(parts)[by_row] for name, parts in found.items()}


def _batches_of_episodes(graph: Graph, rows: Rows) -> Iterator[tuple[Array, Array]]:
    """Yields the first rows and lengths of batches of episodes, longest first. Without state, a row is an episode."""
    count = len(rows["obs"])
    starts = np.union1d([0], np.flatnonzero(rows["episode_start"])) if "state" in graph.inputs else np.arange(count)
    lengths = np.diff(starts, append=count)
    order = np.argsort(-lengths, kind="stable")
    size = int(np.clip(_MAX_NUMBERS_PER_BATCH // sum(graph.inputs.values()), 2, _MAX_ROWS_PER_BATCH))
    for first in range(0, len(order), size):
        batch = order[first : first + size]
        yield starts[batch], lengths[batch]


def observations_as_graph_inputs(graph: Graph, observations: Array) -> dict[str, Array]:
    """Returns the observations rounded to float32 as `obs`, and the rounding error as `obs_low` if the graph has it."""
    inputs = {"obs": observations.astype(np.float32)}
    if "obs_low" in graph.inputs:
        inputs["obs_low"] = (observations.astype(np.float64) - inputs["obs"]).astype(np.float32)
    return inputs


def _graph_inputs(graph: Graph, rows: Rows, indices: Array) -> dict[str, Array]:
    """Returns the graph's inputs for the rows at these indices, except for the recurrent state."""
    inputs = observations_as_graph_inputs(graph, rows["obs"][indices])
    if "mask" in graph.inputs:
        allowed = rows["mask"][indices] != 0 if "mask" in rows else np.ones((len(indices), graph.inputs["mask"]))
        inputs["mask"] = allowed.astype(np.float32)
    if "prev_reward" in graph.inputs:
        inputs["prev_reward"] = rows["prev_reward"][indices].reshape(-1, 1).astype(np.float32)
    return inputs


def _drop_episode_tails_if_stateful(graph: Graph, rows: Rows, kept: Array) -> Array:
    """Returns `kept`, without the rest of an episode after a dropped row if the graph has recurrent state."""
    return mask_episodes_until_first_drop(kept, rows["episode_start"]) if "state" in graph.inputs else kept


def _select_self_test_rows(graph: Graph, rows: Rows, storable: Array) -> dict[str, Array]:
    sequential = "state" in graph.inputs
    count = np.clip(_MAX_SELF_TEST_NUMBERS // graph.inputs["obs"], 2 if sequential else 1, _MAX_SELF_TEST_ROWS)
    indices = np.flatnonzero(storable)[:count]
    stored = {**_graph_inputs(graph, rows, indices), "action": rows["action"][indices]}
    if sequential:
        stored["episode_start"] = rows["episode_start"][indices]
    return stored
