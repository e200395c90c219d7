"""Finds the observations for which a network's result depends on the order that `topk` or `sort` gives equal numbers.

torch promises no order there, and on a CPU has another than an export. So such a network is exported only on evidence
that its numbers do not tie.
"""

from dataclasses import replace

import numpy as np

from sb2jvm.checking.agreement import replay
from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.lowering import lower
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.rows import Rows

_ROUND_DECIMALS = 3
_MOST_ROUND = 0.05


def rows_with_open_ties(policy: Policy, rows: Rows, held: Array, has_real_play: bool) -> Array:
    """True for each generated row that cannot be compared. Refuses unless real observations show that it is unlikely.

    `held` are the real observations that the model holds. Rows of real play have no column `edge`.
    """
    tied = _depends_on_ties(policy, rows)
    if not tied.any():
        return tied
    if "edge" not in rows:
        are_unlikely = False
    elif has_real_play:
        are_unlikely = True  # The real rows come here too.
    else:
        are_unlikely = _never_tie(held) and not (tied & ~rows["edge"]).any()
    if not are_unlikely:
        way_on = "" if has_real_play else " If the numbers never tie, pass a live model and play=env to show that."
        raise Refusal(
            "The network's result depends on which of several equal numbers `topk` or `sort` takes first, and torch "
            "has no rule for such a tie. Sort with stable=True: for `x.topk(k).indices`, write "
            f"`x.argsort(dim=-1, descending=True, stable=True)[..., :k]`.{way_on}"
        )
    # Of three equal numbers torch may take the middle one, which neither of the two orders here shows.
    return np.asarray(tied | (rows["edge"] & _have_equal_sizes(rows["obs"])))


def _depends_on_ties(policy: Policy, rows: Rows) -> Array:
    twin = list(policy.network)
    for place, layer in enumerate(twin):
        if isinstance(layer, Imported) and layer.with_ties_reversed:
            twin[place] = layer.with_ties_reversed
    if twin == list(policy.network):
        return np.zeros(len(rows["obs"]), bool)
    scores = []
    for lowered in (lower(policy), lower(replace(policy, network=twin))):
        scores.append(replay(lowered.graph, rows, lowered.network_output).scores)
    return np.asarray(~np.isclose(scores[0], scores[1], rtol=1e-4, atol=1e-5, equal_nan=True).all(axis=1))


def _never_tie(observations: Array) -> bool:
    """Whether observations hold only measurements: no two numbers of one size, and few that are round."""
    if not observations.size:
        return False
    sizes = np.abs(observations)
    is_round = sizes.astype(np.float32) == sizes.round(_ROUND_DECIMALS).astype(np.float32)
    return not _have_equal_sizes(observations).any() and is_round.mean() < _MOST_ROUND


def _have_equal_sizes(observations: Array) -> Array:
    """True for each observation that holds two numbers of one size."""
    return np.asarray((np.diff(np.sort(np.abs(observations), axis=1)) == 0).any(axis=1))
