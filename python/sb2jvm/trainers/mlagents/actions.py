"""Describes ML-Agents' actions: the continuous ones first, then one choice for each discrete branch."""

from dataclasses import dataclass

from sb2jvm.policy import spaces
from sb2jvm.policy.heads import CategoricalHead, ContinuousHead, Head, MaskLocation
from sb2jvm.policy.layers import Activation, Affine, Clip, ElementwiseFunction, LayerList


@dataclass(eq=False)
class ActionSquashing:
    """Describes how ML-Agents clips or squashes a continuous action before the environment receives it."""

    note: str
    output: LayerList = ()
    sample_output: LayerList | None = None


CLIPPED_ACTIONS = ActionSquashing("Continuous actions are clipped to 3 and divided by 3.", [Clip(-3, 3), Affine(1 / 3)])
UNBOUNDED_ACTIONS = ActionSquashing(
    "Continuous actions are unbounded: ML-Agents before 0.22 neither clips nor scales them."
)
TANH_ACTIONS = ActionSquashing(
    "Continuous actions are the tanh of the mean: ML-Agents before 0.28 only samples, and this is its zero noise.",
    [Activation(ElementwiseFunction.TANH)],
)
# ML-Agents' TanhGaussianDistInstance applies tanh in sample(), but not in deterministic_sample().
TANH_ONLY_WHEN_SAMPLING = ActionSquashing(
    "SAC's deterministic actions can leave -1 to 1: ML-Agents since 0.28 applies tanh to samples only.",
    sample_output=[Activation(ElementwiseFunction.TANH)],
)


@dataclass(eq=False)
class GaussianLayers:
    size: int
    mean: LayerList
    std: LayerList
    squashing: ActionSquashing


@dataclass(eq=False)
class ActionOutputs:
    """Describes an agent's action outputs. The layers in `logits` compute those of all discrete branches at once."""

    gaussian: GaussianLayers | None
    logits: LayerList
    branches: tuple[int, ...]

    @property
    def action_space(self) -> spaces.Space:
        parts: dict[str, spaces.Space] = {}
        if self.gaussian:
            bound = 1 if self.gaussian.squashing.output else float("inf")
            parts["continuous"] = spaces.Box.from_shape((self.gaussian.size,), -bound, bound)
        if self.branches:
            is_single = len(self.branches) == 1
            parts["discrete"] = spaces.Discrete(self.branches[0]) if is_single else spaces.MultiDiscrete(self.branches)
        return single_space_or_dict(parts)

    @property
    def heads(self) -> list[Head]:
        heads: list[Head] = []
        if gaussian := self.gaussian:
            heads.append(
                ContinuousHead(gaussian.mean, gaussian.std, gaussian.squashing.output, gaussian.squashing.sample_output)
            )
        if self.branches:
            heads.append(CategoricalHead(self.logits, self.branches, mask=MaskLocation("optional")))
        return heads

    @property
    def summary_notes(self) -> list[str]:
        return [self.gaussian.squashing.note] if self.gaussian else []


def single_space_or_dict(parts: dict[str, spaces.Space]) -> spaces.Space:
    return spaces.Dict(parts) if len(parts) > 1 else next(iter(parts.values()))
