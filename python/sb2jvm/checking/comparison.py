"""Checks an export against what the trainer, or a live model or actor, did with a script of observations."""

from dataclasses import replace

import numpy as np

from sb2jvm.checking.agreement import agreement, difference, up_to_first_gap
from sb2jvm.checking.probe_result import CAUSES, LEAST_SHARE, ProbeResult
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.lowering import Lowered, lower
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.rows import Rows

_SCORE_TOLERANCE = 1e-4
# Larger numbers stand for a masked choice, and say nothing of the scale of the others.
_LARGEST_SCORE = 1e6

_STOCK_CAUSES = (
    "Check the options that state facts, such as --activation, and that the interpreter has the release that trained "
    "the model, unpatched."
)


def checked(policy: Policy, recording: ProbeResult) -> Policy:
    """The policy with some of a probe's rows to store, once its graph gives the action of every row."""
    lowered = lower(policy)
    usable = recording.decisive(sequential="state" in lowered.graph.inputs)
    rows = recording.rows(np.ones_like(usable))
    traced = any(isinstance(layer, Imported) for layer in policy.network)
    scores, causes = (recording.outputs, CAUSES) if traced else (None, _STOCK_CAUSES)
    count, test_rows = _compare(policy, lowered, rows, scores, usable, "the trainer", causes)
    note = f"Gave the trainer's own action for all {count} observations that were compared (--python)."
    return replace(policy, notes=[*policy.notes, note], test_rows=test_rows)


def checked_live(
    policy: Policy, script: Rows, actions: Array, source: str, scores: Array | None = None, causes: str = CAUSES
) -> Policy:
    """The same for a script that `source` played in this process.

    `actions` are flat, as the environment received them. `scores` are what a traced network gave for each row.
    """
    lowered = lower(policy)
    usable = np.asarray(np.isfinite(actions).all(axis=1))
    if scores is not None:
        usable &= ~np.isnan(scores).any(axis=1)
    if "state" in lowered.graph.inputs:
        usable = up_to_first_gap(usable, script["episode_start"])
    if usable.mean() < LEAST_SHARE:
        raise Refusal(
            f"For {(~usable).sum()} of {len(usable)} observations from the observation space, {source} gives NaN or "
            "infinity. Check that training did not diverge, and that the space's bounds are right."
        )
    count, test_rows = _compare(policy, lowered, {**script, "action": actions}, scores, usable, source, causes)
    note = f"Gave the action of {source} for all {count} observations that were compared."
    return replace(policy, notes=[*policy.notes, note], test_rows=test_rows)


def _compare(
    policy: Policy, lowered: Lowered, rows: Rows, scores: Array | None, usable: Array, source: str, causes: str
) -> tuple[int, dict[str, Array]]:
    """The count of rows that were compared, and those to store."""
    space = SpaceLayout.of(policy.action_space)
    agreed = agreement(lowered, space, rows, source, causes, usable, with_scores=scores is not None)
    # One choice may win whatever the observation, so a trace must also get the scores right.
    if scores is not None:
        ours = agreed.replayed.scores
        differing = agreed.compared & ~_scores_agree(ours, scores)
        if differing.any():
            raise difference("network's output", differing, agreed.compared, ours, scores, source, causes)
    return int(agreed.compared.sum()), agreed.test_rows


def _scores_agree(actual: Array, expected: Array) -> Array:
    actual, expected = (np.clip(each, -_LARGEST_SCORE, _LARGEST_SCORE) for each in (actual, expected))
    scale = np.abs(expected).max(initial=1, where=np.abs(expected) < _LARGEST_SCORE)
    return np.asarray(np.isclose(actual, expected, rtol=_SCORE_TOLERANCE, atol=_SCORE_TOLERANCE * scale).all(axis=1))
