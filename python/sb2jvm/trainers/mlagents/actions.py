"""Describes ML-Agents' actions: the continuous ones first, then one choice for each discrete branch."""

from dataclasses import dataclass

from sb2jvm.policy import spaces
from sb2jvm.policy.heads import Choice, Continuous, Head, Mask
from sb2jvm.policy.layers import Activation, Affine, Chain, Clip, Function


@dataclass(eq=False)
class Squashing:
    """Describes how ML-Agents clips or squashes a continuous action before the environment receives it."""

    note: str
    output: Chain = ()
    sample_output: Chain | None = None


CLIPPED = Squashing("Continuous actions are clipped to 3 and divided by 3.", [Clip(-3, 3), Affine(1 / 3)])
PLAIN = Squashing("Continuous actions are unbounded: ML-Agents before 0.22 neither clips nor scales them.")
SQUASHED = Squashing(
    "Continuous actions are the tanh of the mean: ML-Agents before 0.28 only samples, and this is its zero noise.",
    [Activation(Function.TANH)],
)
# ML-Agents' TanhGaussianDistInstance applies tanh in sample(), but not in deterministic_sample().
SQUASHED_SAMPLES = Squashing(
    "SAC's deterministic actions can leave -1 to 1: ML-Agents since 0.28 applies tanh to samples only.",
    sample_output=[Activation(Function.TANH)],
)


@dataclass(eq=False)
class Gaussian:
    size: int
    mean: Chain
    std: Chain
    squashing: Squashing


@dataclass(eq=False)
class Actions:
    """Describes an agent's action outputs. The layers in `logits` compute those of all discrete branches at once."""

    gaussian: Gaussian | None
    logits: Chain
    branches: tuple[int, ...]

    @property
    def space(self) -> spaces.Space:
        parts: dict[str, spaces.Space] = {}
        if self.gaussian:
            bound = 1 if self.gaussian.squashing.output else float("inf")
            parts["continuous"] = spaces.Box.of((self.gaussian.size,), -bound, bound)
        if self.branches:
            is_single = len(self.branches) == 1
            parts["discrete"] = spaces.Discrete(self.branches[0]) if is_single else spaces.MultiDiscrete(self.branches)
        return single_space_or_dict(parts)

    @property
    def heads(self) -> list[Head]:
        heads: list[Head] = []
        if gaussian := self.gaussian:
            heads.append(
                Continuous(gaussian.mean, gaussian.std, gaussian.squashing.output, gaussian.squashing.sample_output)
            )
        if self.branches:
            heads.append(Choice(self.logits, self.branches, mask=Mask("optional")))
        return heads

    @property
    def notes(self) -> list[str]:
        return [self.gaussian.squashing.note] if self.gaussian else []


def single_space_or_dict(parts: dict[str, spaces.Space]) -> spaces.Space:
    return spaces.Dict(parts) if len(parts) > 1 else next(iter(parts.values()))
