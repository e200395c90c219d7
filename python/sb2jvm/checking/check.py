"""The one path for running code: play, take the stock network or trace the real one, and compare."""

from dataclasses import replace

import numpy as np

from sb2jvm.checking.agreement import LEAST_SHARE, Agreement, Differs, agreement, up_to_first_gap
from sb2jvm.checking.edge_cases import draw_edge_cases, draw_thresholds, joined
from sb2jvm.checking.episodes import draw_test_episodes
from sb2jvm.checking.player import Played, Player, PlayFailed, RealPlay
from sb2jvm.checking.ties import rows_with_open_ties
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.lowering import Lowered, lower
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Bernoulli, Choice, Head
from sb2jvm.policy.layers import Chain
from sb2jvm.verify.rows import Rows

_EDGE_CASES_ALONE = (
    "The export is right on usual observations, and differs on large, round or tied values that the observation space "
    "allows, or late in a long episode. It computes in float32 and keeps no count that it was not shown. If your "
    "environment can emit such values, do that arithmetic in the environment."
)


def checked_policy(player: Player, real: RealPlay | None = None) -> Policy:
    """The player's policy, once it gives the player's actions on generated observations and in the `real` episodes."""
    stock = player.stock_policy()
    usual = draw_test_episodes(player.episode_plan)
    edge_cases = draw_edge_cases(player.episode_plan, real.played.rows["obs"] if real else None)
    try:
        generated = _played(player, usual, edge_cases)
    except PlayFailed:
        if real is None:
            raise
        # The space allows more than the user's code takes, so real episodes are the only judge.
        generated = None
        # A trace takes the last row that was played as its example.
        player.play({name: real.played.rows[name][: len(column)] for name, column in usual.items()})
    if stock is not None:
        try:
            return _Check(player, stock, is_stock=True).passed(generated, real)
        except Refusal:
            if player.stock_causes:
                raise
    return _Check(player, player.traced_policy(), is_stock=False).passed(generated, real)


def _played(player: Player, usual: Rows, edge_cases: Rows) -> Played:
    """Play the usual rows and the edge cases, without the episodes of those that the user's own code rejects.

    The last row is a usual one, since a trace takes that row as its example.
    """
    episodes = joined([usual, edge_cases, {name: column[:1] for name, column in usual.items()}])
    episodes["edge"] = np.arange(len(episodes["obs"])) >= len(usual["obs"])
    while True:
        try:
            return player.play(episodes)
        except PlayFailed as failure:
            numbers = np.cumsum(episodes["episode_start"])
            suspects = numbers[max(failure.row - 1, 0) : failure.row + 1]
            rejected = np.isin(numbers, suspects) & episodes["edge"] & (numbers < numbers[-1])
            if not rejected.any():
                raise
            episodes = {name: column[~rejected] for name, column in episodes.items()}


class _Check:
    """Holds one description to what its player did."""

    def __init__(self, player: Player, policy: Policy, is_stock: bool) -> None:
        self._player = player
        self._policy = policy
        self._is_stock = is_stock
        self._lowered: Lowered = lower(_ending_in_scores(policy) if is_stock and player.stock_scores else policy)

    def passed(self, generated: Played | None, real: RealPlay | None) -> Policy:
        """Only generated observations are stored for Java's self-test, since real ones are the user's data."""
        policy, held_to, test_rows = self._policy, [], {}
        if generated:
            agreed = self._agreement(generated, real is not None)
            test_rows = agreed.test_rows
            count = int(agreed.compared.sum()) + (0 if real else self._count_at_thresholds())
            held_to.append(f"{self._player.source} on {count:,} generated observations")
        if real:
            steps = int(self._agreement(real.played, True).compared.sum())
            held_to.insert(0, f"{self._player.source} in {real.episodes_in_words} ({steps:,} steps)")
            policy = replace(policy, played_observations=real.played.rows["obs"])
        return replace(policy, held_to=[*policy.held_to, *held_to], test_rows=test_rows)

    def _count_at_thresholds(self) -> int:
        """Compares on the numbers with which the graph compares, and gives the count of those observations."""
        player = self._player
        thresholds = draw_thresholds(player.episode_plan, self._lowered.graph)
        if thresholds is None:
            return 0
        some_usual = draw_test_episodes(player.episode_plan, most_rows=8)
        return int(self._agreement(_played(player, some_usual, thresholds), False).compared.sum())

    def _agreement(self, played: Played, has_real_play: bool) -> Agreement:
        player, rows = self._player, played.rows
        is_real = "edge" not in rows
        usual = np.ones(len(rows["obs"]), bool) if is_real else ~rows["edge"]
        usable = np.asarray(np.isfinite(rows["action"]).all(axis=1) & ~np.isnan(played.scores).any(axis=1))
        usable &= ~rows_with_open_ties(self._policy, rows, player.episode_plan.real_observations, has_real_play)
        if "state" in self._lowered.graph.inputs:
            usable = up_to_first_gap(usable, rows["episode_start"])
        if usable[usual].mean() < LEAST_SHARE:
            raise Refusal(
                f"For {(usual & ~usable).sum()} of {usual.sum()} observations, {player.source} gives NaN or infinity. "
                "Check that training did not diverge, and that the observation space's bounds are right."
            )
        scores = played.scores[:, : player.stock_scores] if self._is_stock else played.scores
        space = SpaceLayout.of(self._policy.action_space)
        source = f"{player.source} in real play" if is_real else player.source
        try:
            return agreement(self._lowered, space, rows, source, "", usable, scores if scores.size else None)
        except Differs as difference:
            if not (difference.differing & usual).any():
                cause = f"{_EDGE_CASES_ALONE} {player.way_on_from_edge_cases}"
            elif self._is_stock and player.stock_causes:
                cause = player.stock_causes
            else:
                cause = player.cause_of_difference(self._policy, played)
            raise Refusal(f"{difference} " + cause) from None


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
