"""Defines the action heads. Each turns the network's output into one part of the action."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sb2jvm.policy.layers import LayerList


@dataclass(eq=False)
class MaskLocation:
    """Says where a discrete head's action mask starts: at `offset` in the caller's mask, or in the observation."""

    source: Literal["optional", "required", "observation"]
    offset: int = 0
    weighs: bool = False
    """If this is true, the mask's logarithm is added to the logits, so an entry of 0.5 halves an action's odds."""


@dataclass(eq=False)
class CategoricalHead:
    """Picks discrete actions: it splits the scores into blocks of the `sizes`, and takes each block's argmax.

    The scores are logits if `stochastic` is true. Otherwise they are values, such as Q-values, with no distribution.
    """

    scores: LayerList
    sizes: Sequence[int]
    stochastic: bool = True
    mask: MaskLocation | None = None
    output: LayerList = ()


@dataclass(eq=False)
class BernoulliHead:
    """Picks MultiBinary actions: it gives 1 for each positive logit, and 0 for every other logit."""

    logits: LayerList
    output: LayerList = ()


@dataclass(eq=False)
class ContinuousHead:
    """Picks Box actions: it gives the mean, or a Gaussian sample with the standard deviation `std`.

    The `output` layers then squash, rescale or clip the action. `sample_output` replaces `output` for sampled actions,
    if the trainer treats sampled and deterministic actions differently.
    """

    mean: LayerList
    std: LayerList | None = None
    output: LayerList = ()
    sample_output: LayerList | None = None


Head: TypeAlias = CategoricalHead | BernoulliHead | ContinuousHead
