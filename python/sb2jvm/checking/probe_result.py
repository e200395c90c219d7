"""What came back from a probe: the trainer's actions, and the traced network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb2jvm.checking.agreement import LEAST_SHARE, up_to_first_gap
from sb2jvm.checking.plan import Plan, spans
from sb2jvm.checking.rounding import near_ties
from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Branches, Chain, Select
from sb2jvm.policy.spaces import MultiBinary


@dataclass(eq=False)
class ProbeResult:
    """For each row of the test episodes, the action that the environment received and what the network gave for it."""

    plan: Plan
    episodes: Mapping[str, Array]
    actions: Array
    outputs: Array
    report: Mapping[str, Any]
    graphs: Sequence[bytes]
    """The traced network from each exporter, the preferred one first: ONNX, or a frozen TensorFlow graph."""

    @property
    def decides(self) -> bool:
        """Whether the outputs are the action itself, before clipping or rescaling, and not scores or parameters."""
        return bool(self.report["decides"])

    @property
    def masked(self) -> bool:
        return bool(self.report.get("masked"))

    def clear_rows(self) -> dict[str, Array]:
        """The rows whose action rounding cannot change. An episode ends at its first other row."""
        kept = np.isfinite(self.actions).all(axis=1) & ~np.isnan(self.outputs).any(axis=1) & ~self._near_ties()
        kept = up_to_first_gap(kept, self.episodes["episode_start"])
        if kept.mean() < LEAST_SHARE:
            raise Refusal(
                f"The trainer gave a clear action for only {kept.sum()} of {len(kept)} observations, too few to check "
                "an export. For the others its best choices are tied, or its network gives NaN. Check that the "
                "checkpoint is a trained one, and that training did not diverge."
            )
        columns = {**self.episodes, "action": self.actions}
        return {name: column[kept] for name, column in columns.items() if name != "mask" or self.masked}

    def _near_ties(self) -> Array:
        tied = np.zeros(len(self.actions), bool)
        if self.decides or not self.outputs.size:
            return tied
        if isinstance(self.plan.action_space, MultiBinary) and not self.masked:
            return near_ties(self.outputs, axis=None)
        scores = np.where(self.episodes["mask"], self.outputs, -np.inf) if self.masked else self.outputs
        for head in self.plan.heads:
            tied |= near_ties(scores[:, head], axis=1)
        return tied


@dataclass(eq=False)
class Traced:
    """`layer` takes the entries `used` of the observation, and then the `previous` action or reward that it reads."""

    layer: Imported
    used: list[int] | None
    previous: list[str]

    def chain(self, sources: Mapping[str, Chain] | None = None) -> Chain:
        """`sources` give the previous `action` and `reward`."""
        observation = [] if self.used is None else [Select(self.used)]
        extras = [(sources or {})[name] for name in self.previous]
        return [Branches([observation, *extras]), self.layer] if extras else [*observation, self.layer]

    @property
    def parts(self) -> list[Chain]:
        """A chain for each output, that picks it from the layer's result."""
        return [[Select(span)] for span in spans(self.layer.sizes)] if len(self.layer.sizes) > 1 else [[]]
