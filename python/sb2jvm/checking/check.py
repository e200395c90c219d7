"""The one path for running code: play a script, take the stock network or trace the real one, and compare."""

from dataclasses import replace

import numpy as np

from sb2jvm.checking.agreement import LEAST_SHARE, agreement, difference, up_to_first_gap
from sb2jvm.checking.player import TRACE_CAUSES, Played, Player
from sb2jvm.checking.script import draw_script
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.lowering import lower
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Bernoulli, Choice, Head
from sb2jvm.policy.layers import Chain
from sb2jvm.verify.rows import Rows

_SCORE_TOLERANCE = 1e-4
# Larger numbers stand for a masked choice, and say nothing of the scale of the others.
_LARGEST_SCORE = 1e6


def checked_policy(player: Player) -> Policy:
    """The player's policy, once it gives the player's actions, with some of those stored for Java's self-test."""
    stock = player.stock_policy()
    script = draw_script(player.script_plan)
    played = player.play(script)
    if stock is not None:
        try:
            return _checked(stock, player, script, played, is_stock=True)
        except Refusal:
            if player.stock_causes:
                raise
    return _checked(player.traced_policy(), player, script, played, is_stock=False)


def _checked(policy: Policy, player: Player, script: Rows, played: Played, is_stock: bool) -> Policy:
    source, causes = player.source, TRACE_CAUSES
    scored, scores = policy, played.scores
    if is_stock:
        causes = player.stock_causes or causes
        scored, scores = _ending_in_scores(policy) if player.stock_scores else policy, scores[:, : player.stock_scores]
    lowered = lower(scored)
    usable = np.asarray(np.isfinite(played.actions).all(axis=1) & ~np.isnan(played.scores).any(axis=1))
    if "state" in lowered.graph.inputs:
        usable = up_to_first_gap(usable, script["episode_start"])
    if usable.mean() < LEAST_SHARE:
        raise Refusal(
            f"For {(~usable).sum()} of {len(usable)} observations from the observation space, {source} gives NaN or "
            "infinity. Check that training did not diverge, and that the space's bounds are right."
        )
    rows, space = {**script, "action": played.actions}, SpaceLayout.of(policy.action_space)
    agreed = agreement(lowered, space, rows, source, causes, usable, with_scores=bool(scores.size))
    # One choice may win whatever the observation, so the scores must be right too.
    if scores.size:
        ours = agreed.replayed.scores
        differing = agreed.compared & ~_scores_agree(ours, scores)
        if differing.any():
            raise difference("network's output", differing, agreed.compared, ours, scores, source, causes)
    count = agreed.compared.sum()
    note = f"Gave the action of {source} for all {count} observations that were compared."
    if player.stock_causes:
        note = f"Gave the trainer's own action for all {count} observations that were compared (--python)."
    return replace(policy, notes=[*policy.notes, note], test_rows=agreed.test_rows)


def _ending_in_scores(policy: Policy) -> Policy:
    """The same policy, but with its logits, values or mean at the network's end, where the check compares them."""
    head = policy.heads[0]
    scores: Chain
    without: Head
    if isinstance(head, Choice):
        scores, without = head.scores, replace(head, scores=())
    elif isinstance(head, Bernoulli):
        scores, without = head.logits, replace(head, logits=())
    else:
        scores, without = head.mean, replace(head, mean=(), std=None)
    return replace(policy, network=[*policy.network, *scores], heads=[without])


def _scores_agree(actual: Array, expected: Array) -> Array:
    actual, expected = (np.clip(each, -_LARGEST_SCORE, _LARGEST_SCORE) for each in (actual, expected))
    scale = np.abs(expected).max(initial=1, where=np.abs(expected) < _LARGEST_SCORE)
    return np.asarray(np.isclose(actual, expected, rtol=_SCORE_TOLERANCE, atol=_SCORE_TOLERANCE * scale).all(axis=1))
