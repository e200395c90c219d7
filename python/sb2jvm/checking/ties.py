"""Finds the observations for which a network's result depends on the order that `topk` or `sort` gives equal numbers.

torch promises no order, and its order on a CPU differs from an export's. So such a network is exported only on evidence
that its numbers do not tie.
"""

from dataclasses import replace

import numpy as np

from sb2jvm.checking.agreement import run_graph_on_rows
from sb2jvm.checking.edge_cases import are_generated
from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.rows import Rows

_DECIMALS_OF_A_ROUND_VALUE = 3
_MAX_SHARE_OF_ROUND_VALUES = 0.05


def rows_that_depend_on_tie_order(policy: Policy, rows: Rows, held: Array, has_real_play: bool) -> Array:
    """Returns a mask of the generated rows whose result may depend on how `topk` or `sort` orders equal numbers.

    Raises `Refusal` unless real observations show that such ties are unlikely. `held` are the observations that the
    model kept from training.
    """
    tied = _rows_changed_by_tie_order(policy, rows)
    if not tied.any():
        return tied
    if not are_generated(rows):
        are_unlikely = False
    elif has_real_play:
        are_unlikely = True  # The rows of the real episodes are checked by another call of this function.
    else:
        is_usual_or_held = ~rows["edge"] | rows.get("strict", False)
        are_unlikely = _look_like_continuous_values(held) and not (tied & is_usual_or_held).any()
    if not are_unlikely:
        advice = "" if has_real_play else " If the numbers never tie, pass a live model and play=env to show that."
        raise Refusal(
            "The network's result depends on which of several equal numbers `topk` or `sort` takes first, and torch "
            "has no rule for such a tie. Sort with stable=True: for `x.topk(k).indices`, write "
            f"`x.argsort(dim=-1, descending=True, stable=True)[..., :k]`.{advice}"
        )
    # Of three equal numbers torch may take the middle one, which reversing the order of ties does not reveal.
    return np.asarray(tied | (rows["edge"] & _rows_with_repeated_magnitude(rows["obs"])))


def _rows_changed_by_tie_order(policy: Policy, rows: Rows) -> Array:
    twin = list(policy.network)
    for place, layer in enumerate(twin):
        if isinstance(layer, Imported) and layer.with_ties_reversed:
            twin[place] = layer.with_ties_reversed
    if twin == list(policy.network):
        return np.zeros(len(rows["obs"]), bool)
    scores = []
    for lowered in (lower_policy(policy), lower_policy(replace(policy, network=twin))):
        scores.append(run_graph_on_rows(lowered.graph, rows, lowered.network_output).scores)
    return np.asarray(~np.isclose(scores[0], scores[1], rtol=1e-4, atol=1e-5, equal_nan=True).all(axis=1))


def _look_like_continuous_values(observations: Array) -> bool:
    """Returns whether observations look like measurements: no row repeats a magnitude, and few numbers are round."""
    if not observations.size:
        return False
    sizes = np.abs(observations)
    is_round = sizes.astype(np.float32) == sizes.round(_DECIMALS_OF_A_ROUND_VALUE).astype(np.float32)
    return not _rows_with_repeated_magnitude(observations).any() and is_round.mean() < _MAX_SHARE_OF_ROUND_VALUES


def _rows_with_repeated_magnitude(observations: Array) -> Array:
    """Returns, for each observation, whether two of its entries have the same absolute value."""
    return np.asarray((np.diff(np.sort(np.abs(observations), axis=1)) == 0).any(axis=1))
