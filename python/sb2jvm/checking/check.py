"""Runs the user's real policy on test observations, and accepts an export only if it gives the same actions."""

from dataclasses import replace

import numpy as np

from sb2jvm.checking.agreement import (
    MIN_SHARE_OF_ROWS_COMPARED,
    ActionsDiffer,
    Agreement,
    mask_episodes_until_first_drop,
    require_agreement,
)
from sb2jvm.checking.edge_cases import (
    are_generated,
    concatenate_rows,
    draw_edge_cases,
    draw_episode_at_thresholds,
    usual_rows,
)
from sb2jvm.checking.episodes import draw_test_episodes
from sb2jvm.checking.player import Player, PolicyFailedOnRow, RealPlay, RecordedSteps
from sb2jvm.checking.ties import rows_that_depend_on_tie_order
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.lowering import PolicyGraph, lower_policy
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import BernoulliHead, CategoricalHead, Head
from sb2jvm.policy.layers import LayerList
from sb2jvm.verify.rows import Rows

_ONLY_EDGE_CASES_DIFFER_ADVICE = (
    "The export is right on usual observations, and differs on large, tiny, round, tied or padded values that the "
    "observation space allows, on observations from training, or late in a long episode. It computes in float32, sums "
    "in its own order, and keeps no count that it was not shown. If your environment can emit such values, do that "
    "arithmetic in the environment."
)
_MIN_TRAINING_ROWS_TO_RESAMPLE = 24
_SORT_TIES_NOTE = (
    "Where `topk` or `sort` meets equal numbers, the export may act otherwise than torch. That is taken never to "
    "happen, on the evidence of {count} from training."
)


def describe_and_check(player: Player, real: RealPlay | None = None) -> Policy:
    """Returns the description of the player's policy, or raises `Refusal` if its graph would give other actions.

    The graph is compared with the player on generated observations, and on the `real` episodes if there are any.
    """
    stock = player.stock_policy()
    generated = _run_on_generated_observations(player, real)
    if stock is not None:
        try:
            return _PolicyCheck(player, stock, is_stock=True).require_same_actions(generated, real)
        except Refusal:
            if player.stock_difference_causes:  # A player that lists no such causes gets its network traced instead.
                raise
    return _PolicyCheck(player, player.traced_policy(), is_stock=False).require_same_actions(generated, real)


def _run_on_generated_observations(player: Player, real: RealPlay | None) -> RecordedSteps | None:
    """Lets the player act on generated observations. Returns None if it rejects them, leaving only real play."""
    plan = player.episode_plan
    usual = draw_test_episodes(plan)
    try:
        return _run_with_edge_cases(player, usual, draw_edge_cases(plan, real.played.rows["obs"] if real else None))
    except PolicyFailedOnRow:
        # The space allows more than the user's code accepts, as when an unbounded Box holds an embedding's index.
        if real:
            # The policy runs on some real rows, since the trace takes the last row that ran as its example input.
            player.run_episodes({name: real.played.rows[name][: len(column)] for name, column in usual.items()})
            return None
        if plan.imitates_real_observations or len(plan.real_observations) < _MIN_TRAINING_ROWS_TO_RESAMPLE:
            raise
    player.episode_plan = replace(plan, imitates_real_observations=True)
    return _run_on_generated_observations(player, None)


def _run_with_edge_cases(player: Player, usual: Rows, edge_cases: Rows) -> RecordedSteps:
    """Lets the player act on usual observations and edge cases, and drops edge cases that the user's code rejects.

    The column `edge` marks the edge cases. A usual row is repeated last, since a trace takes the last row as its
    example input.
    """
    first_usual_row = {name: column[:1] for name, column in usual.items()}
    episodes = concatenate_rows([usual, edge_cases, first_usual_row])
    episodes["edge"] = np.arange(len(episodes["obs"])) >= len(usual["obs"])
    episodes["strict"] = np.zeros(len(episodes["obs"]), bool)
    episodes["strict"][len(usual["obs"]) : -1] = edge_cases["strict"]
    while True:
        try:
            return player.run_episodes(episodes)
        except PolicyFailedOnRow as failure:
            episode_of_row = np.cumsum(episodes["episode_start"])
            suspects = episode_of_row[max(failure.row - 1, 0) : failure.row + 1]
            rejected = np.isin(episode_of_row, suspects) & episodes["edge"] & (episode_of_row < episode_of_row[-1])
            if not rejected.any():
                raise
            episodes = {name: column[~rejected] for name, column in episodes.items()}


class _PolicyCheck:
    """Compares the graph of one policy description with the actions that the real policy gave."""

    def __init__(self, player: Player, policy: Policy, is_stock: bool) -> None:
        self._player = player
        self._policy = policy
        self._is_stock = is_stock
        self._has_skipped_ties = False
        self._imported_layers = [layer for layer in policy.network if isinstance(layer, Imported)]
        self._lowered: PolicyGraph = lower_policy(
            _with_scores_as_network_output(policy) if is_stock and player.stock_score_count else policy
        )

    def require_same_actions(self, generated: RecordedSteps | None, real: RealPlay | None) -> Policy:
        """Returns the policy with a record of what was compared, or raises `Refusal` if an action differs.

        Only generated observations are stored for Java's self-test, since real observations are the user's data.
        """
        policy, source = self._policy, self._player.source
        comparisons, test_rows = [], {}
        plan = self._player.episode_plan
        self._player.has_passed_generated_observations = False
        if generated:
            agreed = self._compare_with_player(generated, has_real_play=real is not None)
            self._player.has_passed_generated_observations = True
            if not plan.imitates_real_observations:
                test_rows = agreed.test_rows
            count = int(agreed.compared.sum())
            if not real:
                count += self._compare_on_threshold_values()
            comparisons.append(f"{source} on {count:,} generated observations")
        if real:
            steps = int(self._compare_with_player(real.played, has_real_play=True).compared.sum())
            comparisons.insert(0, f"{source} in {real.episode_count_in_words} ({steps:,} steps)")
            policy = replace(policy, played_observations=real.played.rows["obs"])
        elif self._has_skipped_ties:
            count = len(plan.real_observations)
            note = _SORT_TIES_NOTE.format(count="one observation" if count == 1 else f"{count} observations")
            policy = replace(policy, notes=[*policy.notes, note])
        return replace(policy, held_to=[*policy.held_to, *comparisons], test_rows=test_rows)

    def _compare_on_threshold_values(self) -> int:
        """Compares actions on observations that equal the policy's thresholds, and returns how many were compared."""
        player = self._player
        in_code = [number for layer in self._imported_layers for number in layer.compared_numbers]
        thresholds = draw_episode_at_thresholds(player.episode_plan, self._lowered.graph, in_code)
        if thresholds is None:
            return 0
        some_usual = draw_test_episodes(player.episode_plan, most_rows=8)
        played = _run_with_edge_cases(player, some_usual, thresholds)
        return int(self._compare_with_player(played, has_real_play=False).compared.sum())

    def _compare_with_player(self, played: RecordedSteps, has_real_play: bool) -> Agreement:
        """Replays the recorded rows through the graph, and raises `Refusal` with the likely cause of a difference."""
        player, rows = self._player, played.rows
        is_real = not are_generated(rows)
        usual = usual_rows(rows)
        usable = np.asarray(np.isfinite(rows["action"]).all(axis=1) & ~np.isnan(played.scores).any(axis=1))
        evidence = player.episode_plan.real_observations
        if len(evidence) < player.fewest_observations_to_rule_out_ties:
            evidence = evidence[:0]
        tied = rows_that_depend_on_tie_order(self._policy, rows, evidence, has_real_play)
        self._has_skipped_ties |= bool(tied.any())
        usable &= ~tied
        if "state" in self._lowered.graph.inputs:
            usable = mask_episodes_until_first_drop(usable, rows["episode_start"])
        if usable[usual].mean() < MIN_SHARE_OF_ROWS_COMPARED:
            raise Refusal(
                f"For {(usual & ~usable).sum()} of {usual.sum()} observations, {player.source} gives NaN or infinity. "
                "Check that training did not diverge, and that the observation space's bounds are right."
            )
        scores = played.scores[:, : player.stock_score_count] if self._is_stock else played.scores
        space = SpaceLayout.from_space(self._policy.action_space)
        source = f"{player.source} in real play" if is_real else player.source
        # The trainers' own networks do not amplify rounding errors, but a user's `x / (x.std() + 1e-8)` does.
        strict = None if self._is_stock else rows.get("strict")
        if any(layer.computes_in_float64 for layer in self._imported_layers):
            strict = np.ones(len(usual), bool)  # The trainer has no float32 rounding that could explain a difference.
        try:
            return require_agreement(
                self._lowered, space, rows, source, "", usable, scores if scores.size else None, strict
            )
        except ActionsDiffer as difference:
            if not (difference.differing & usual).any():
                cause = f"{_ONLY_EDGE_CASES_DIFFER_ADVICE} {player.edge_case_advice}"
            elif self._is_stock and player.stock_difference_causes:
                cause = player.stock_difference_causes
            else:
                cause = player.cause_of_difference(self._policy, played)
            raise Refusal(f"{difference} " + cause) from None


def _with_scores_as_network_output(policy: Policy) -> Policy:
    """Returns the policy with its logits, Q-values or mean moved from the head into the network, to be compared."""
    head = policy.heads[0]
    scores: LayerList
    without: Head
    if isinstance(head, CategoricalHead):
        scores, without = head.scores, replace(head, scores=())
    elif isinstance(head, BernoulliHead):
        scores, without = head.logits, replace(head, logits=())
    else:
        scores, without = head.mean, replace(head, mean=(), std=None)
    return replace(policy, network=[*policy.network, *scores], heads=[without])
