"""Holds a policy's graph to rows of the trainer's, before anything is written.

Every check at export comes here: that of `--python`, that of a live model or actor, and that of `--against`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.lowering import Lowered
from sb2jvm.graph.model import Graph
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.numpy_engine import NumpyEngine
from sb2jvm.verify.rows import Rows

LEAST_SHARE = 0.25
"""A check counts only if it could compare this share of a script's rows."""

_BATCH_ROWS = 1024
_BATCH_NUMBERS = 1 << 19
# Rounding tips few rows. Where more differ, the scores are close because the export is wrong.
_MOST_TIPPED = 0.05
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
    with_scores: bool = False,
) -> Agreement:
    """Replay the rows, and refuse a difference. `source` says whose actions they hold, and `causes` what to look for.

    Only the `usable` rows are compared; the default is all.
    """
    expected, graph = rows["action"], lowered.graph
    replayed = replay(graph, rows, lowered.network_output if with_scores else None)
    compared = np.ones(len(expected), bool) if usable is None else usable
    gaps = np.abs(replayed.actions.astype(np.float64) - expected)
    differing = compared & ~(gaps <= same_action.tolerance(space, expected[compared])).all(axis=1)

    tipped = differing & replayed.near_ties
    if tipped.sum() <= max(1, _MOST_TIPPED * compared.sum()) and (compared & ~tipped).any():
        compared = _unbroken(graph, rows, compared & ~tipped)
    if (compared & differing).any():
        raise difference("action", compared & differing, compared, replayed.actions, expected, source, causes)

    # Java's engines round differently, so a stored row needs room to spare, even if no other row is stored.
    tolerance_alone = same_action.tolerance(space, expected[None])
    roomy = compared & ~replayed.near_ties & (gaps <= tolerance_alone / 4).all(axis=1)
    return Agreement(replayed, compared, _test_rows(graph, rows, _unbroken(graph, rows, roomy)))


def difference(
    what: str, differing: Array, compared: Array, actual: Array, expected: Array, source: str, causes: str
) -> Refusal:
    first = differing.argmax()
    ours, theirs = (np.array2string(each[first], threshold=12) for each in (actual, expected))
    return Refusal(
        f"The {what} would differ from that of {source} for {differing.sum()} of {compared.sum()} observations, so "
        f"nothing was exported. For the first, number {first}, the export gives {ours} in place of {theirs}. {causes}"
    )


def up_to_first_gap(kept: Array, episode_starts: Array) -> Array:
    """The rows of each episode that come before its first row that is not kept."""
    episodes = np.split(kept, np.flatnonzero(episode_starts))
    return np.concatenate([np.logical_and.accumulate(episode) for episode in episodes])


def replay(graph: Graph, rows: Rows, scores_name: str | None = None) -> Replayed:
    choices = _choices(graph)
    names = {"action", scores_name or "action", *(name for name, _ in choices)}
    tensors, count = _tensors_by_row(graph, rows, names), len(rows["obs"])
    tied = np.zeros(count, bool)
    for name, axis in choices:
        tied |= near_ties(tensors[name], axis)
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


def _choices(graph: Graph) -> list[tuple[str, int | None]]:
    """The tensors of scores that decide a discrete choice, with its axis; None where each score's sign decides."""
    signs = {node.outputs[0]: node.inputs[0] for node in graph.nodes if node.op == "Sign"}
    choices: list[tuple[str, int | None]] = []
    for node in graph.nodes:
        if node.op == "ArgMax":
            choices.append((node.inputs[0], node.attributes["axis"]))
        elif node.op == "Relu" and node.inputs[0] in signs:
            choices.append((signs[node.inputs[0]], None))
    return choices


def near_ties(scores: Array, axis: int | None) -> Array:
    """For each row, whether rounding could change the best score along the axis; or a score's sign, for None."""
    if axis is None:
        tied = same_action.near_tie(scores, np.zeros(1))
    elif scores.shape[axis] < 2:
        tied = np.zeros_like(scores, bool)
    else:
        ranked = np.sort(scores, axis)
        tied = same_action.near_tie(ranked.take(-2, axis), ranked.take(-1, axis))
    return np.asarray(tied.reshape(len(scores), -1).any(axis=1))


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
