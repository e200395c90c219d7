"""Holds what a probe returns from the user's interpreter: the trainer's actions and the traced network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb2jvm.checking.agreement import MIN_SHARE_OF_ROWS_COMPARED, mask_episodes_until_first_drop
from sb2jvm.checking.plan import ProbePlan, consecutive_index_ranges
from sb2jvm.checking.rounding import near_ties
from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Branches, LayerList, Select
from sb2jvm.policy.spaces import MultiBinary


@dataclass(eq=False)
class ProbeResult:
    """Holds the trainer's action and the network's output for each observation of the test episodes."""

    plan: ProbePlan
    episodes: Mapping[str, Array]
    actions: Array
    outputs: Array
    report: Mapping[str, Any]
    graphs: Sequence[bytes]
    """These are the traced networks, as ONNX or frozen TensorFlow graphs, with the preferred exporter's first."""

    @property
    def network_outputs_action(self) -> bool:
        """Returns whether the network outputs the action itself, before clipping or rescaling, and not logits."""
        return bool(self.report["decides"])

    @property
    def uses_action_mask(self) -> bool:
        return bool(self.report.get("masked"))

    def rows_without_near_ties(self) -> dict[str, Array]:
        """Returns each episode's rows up to the first whose action is not finite or could be changed by rounding."""
        kept = (
            np.isfinite(self.actions).all(axis=1) & ~np.isnan(self.outputs).any(axis=1) & ~self._rows_with_near_ties()
        )
        kept = mask_episodes_until_first_drop(kept, self.episodes["episode_start"])
        if kept.mean() < MIN_SHARE_OF_ROWS_COMPARED:
            raise Refusal(
                f"The trainer gave a clear action for only {kept.sum()} of {len(kept)} observations, too few to check "
                "an export. For the others its best choices are tied, or its network gives NaN. Check that the "
                "checkpoint is a trained one, and that training did not diverge."
            )
        columns = {**self.episodes, "action": self.actions}
        return {name: column[kept] for name, column in columns.items() if name != "mask" or self.uses_action_mask}

    def _rows_with_near_ties(self) -> Array:
        tied = np.zeros(len(self.actions), bool)
        if self.network_outputs_action or not self.outputs.size:
            return tied
        if isinstance(self.plan.action_space, MultiBinary) and not self.uses_action_mask:
            return near_ties(self.outputs, axis=None)
        scores = np.where(self.episodes["mask"], self.outputs, -np.inf) if self.uses_action_mask else self.outputs
        for head in self.plan.heads:
            tied |= near_ties(scores[:, head], axis=1)
        return tied


@dataclass(eq=False)
class TracedNetwork:
    """Holds a traced network as one layer.

    The layer's input is the observation's entries at the indices `used` (all, for None), followed by the previous
    action or reward if `previous` names them.
    """

    layer: Imported
    used: list[int] | None
    previous: list[str]

    def input_selection_and_network_layers(self, sources: Mapping[str, LayerList] | None = None) -> LayerList:
        """Returns layers that gather the network's inputs and run it. `sources` give the previous action and reward."""
        observation = [] if self.used is None else [Select(self.used)]
        extras = [(sources or {})[name] for name in self.previous]
        return [Branches([observation, *extras]), self.layer] if extras else [*observation, self.layer]

    @property
    def output_selectors(self) -> list[LayerList]:
        """Returns, for each output of the network, the layers that select this output from the concatenated result."""
        return (
            [[Select(span)] for span in consecutive_index_ranges(self.layer.sizes)]
            if len(self.layer.sizes) > 1
            else [[]]
        )
