"""Describes how each Stable-Baselines 2 algorithm turns its network's output into the environment's action."""

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.common_layers import clip_to_bounds, rescale_to_bounds
from sb2jvm.policy.description import NetworkParts
from sb2jvm.policy.heads import BernoulliHead, CategoricalHead, ContinuousHead, Head
from sb2jvm.policy.layers import Activation, Clip, ElementwiseFunction, LayerList
from sb2jvm.trainers.sb2.algorithms import Algorithm


def action_head(algorithm: Algorithm, space: spaces.Space, network: NetworkParts) -> Head:
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            return CategoricalHead(network.output, spaces.choice_counts(space), stochastic=algorithm.family == "common")
        case spaces.MultiBinary():
            return BernoulliHead(network.output)
        case spaces.Box():
            squash = [] if algorithm.family == "common" else [Activation(ElementwiseFunction.TANH)]
            return ContinuousHead(network.output, network.std, [*squash, *_clip_or_rescale_to_bounds(algorithm, space)])
    raise Refusal(f"Stable-Baselines 2 cannot act in {space}.")


def head_for_traced_action(algorithm: Algorithm, space: spaces.Space) -> Head:
    """Returns the clipping and rescaling that `predict` applies when a traced network outputs the action itself."""
    if not isinstance(space, spaces.Box):
        return ContinuousHead([])
    clip = [Clip(-1, 1)] if algorithm.family == "ddpg" else []
    return ContinuousHead([], None, [*clip, *_clip_or_rescale_to_bounds(algorithm, space)])


def _clip_or_rescale_to_bounds(algorithm: Algorithm, space: spaces.Box) -> LayerList:
    """Returns the layers that bound an action: on-policy algorithms clip, and SAC, TD3 and DDPG rescale from -1..1."""
    return clip_to_bounds(space) if algorithm.family == "common" else rescale_to_bounds(space)
