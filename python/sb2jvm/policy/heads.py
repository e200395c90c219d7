"""The action heads. Each head turns the network's result into a part of the action, and the parts are concatenated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sb2jvm.policy.layers import Chain


@dataclass(eq=False)
class Mask:
    """A head's action mask, at `offset` in the caller's mask (`optional` or `required`) or in the observation."""

    source: Literal["optional", "required", "observation"]
    offset: int = 0
    weighs: bool = False
    """Whether the mask's logarithm is added to the scores, so that an entry of 0.5 halves a choice's odds."""


@dataclass(eq=False)
class Choice:
    """A discrete head. It splits the scores into blocks of the `sizes`, and picks the highest score in each block.

    The scores are logits if `stochastic` is true. Otherwise they are values, such as Q-values, with no distribution.
    """

    scores: Chain
    sizes: Sequence[int]
    stochastic: bool = True
    mask: Mask | None = None
    output: Chain = ()


@dataclass(eq=False)
class Bernoulli:
    """A head for MultiBinary actions. It gives 1 for each positive logit, and 0 for the others."""

    logits: Chain
    output: Chain = ()


@dataclass(eq=False)
class Continuous:
    """A head for Box actions. It gives the mean, or a Gaussian sample with the deviation `std`.

    `output` then squashes, rescales or clips that. `sample_output` replaces `output` for samples, where a trainer
    treats the two differently.
    """

    mean: Chain
    std: Chain | None = None
    output: Chain = ()
    sample_output: Chain | None = None


Head: TypeAlias = Choice | Bernoulli | Continuous
