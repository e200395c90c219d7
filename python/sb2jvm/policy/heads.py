"""Action heads. Every head's chains start from the network's result; the action is the heads side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sb2jvm.policy.layers import Chain


@dataclass(eq=False)
class Mask:
    """Where a head's mask starts: in the caller's mask (`optional` or `required`), or in the observation."""

    source: Literal["optional", "required", "observation"]
    offset: int = 0
    weighs: bool = False
    """Whether the mask's logarithm is added to the scores, so that an entry of 0.5 halves a choice's odds."""


@dataclass(eq=False)
class Choice:
    """The best of each block of scores. They are logits if `stochastic`, else values with no distribution."""

    scores: Chain
    sizes: Sequence[int]
    stochastic: bool = True
    mask: Mask | None = None
    output: Chain = ()


@dataclass(eq=False)
class Bernoulli:
    """1 for each positive logit, else 0."""

    logits: Chain
    output: Chain = ()


@dataclass(eq=False)
class Continuous:
    """The mean, or with `std` a Gaussian sample, passed through `output`: squashing, rescaling, clipping.

    `sample_output` replaces `output` for samples, where a trainer treats the two differently.
    """

    mean: Chain
    std: Chain | None = None
    output: Chain = ()
    sample_output: Chain | None = None


Head: TypeAlias = Choice | Bernoulli | Continuous
