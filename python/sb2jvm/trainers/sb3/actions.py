"""Describes how each Stable-Baselines3 algorithm turns its network's output into the environment's action."""

from sb2jvm.errors import Refusal
from sb2jvm.loading.pickled_objects import class_name
from sb2jvm.policy import spaces
from sb2jvm.policy.common_layers import clip_to_bounds, rescale_to_bounds
from sb2jvm.policy.description import NetworkParts
from sb2jvm.policy.heads import BernoulliHead, CategoricalHead, ContinuousHead, Head, MaskLocation
from sb2jvm.policy.layers import Activation, ElementwiseFunction, LayerList
from sb2jvm.trainers.sb3.algorithms import Algorithm
from sb2jvm.trainers.sb3.checkpoint import TRAINER_NAME, Checkpoint


def action_head(checkpoint: Checkpoint, algorithm: Algorithm, network: NetworkParts) -> Head:
    space = checkpoint.action_space
    mask = MaskLocation("required") if algorithm.name == "MaskablePPO" else None
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            return CategoricalHead(
                network.output, spaces.choice_counts(space), algorithm.family == "actor_critic", mask
            )
        case spaces.MultiBinary() if mask:  # MaskableBernoulliDistribution has two logits for each entry.
            return CategoricalHead(network.output, [2] * spaces.flat_size(space), mask=mask)
        case spaces.MultiBinary():
            return BernoulliHead(network.output)
        case spaces.Box():
            return box_action_head(space, network, *_tanh_and_rescale_flags(checkpoint, algorithm))
    raise Refusal(f"{TRAINER_NAME} cannot act in {space}.")


def box_action_head(space: spaces.Box, network: NetworkParts, tanh: bool, rescaled: bool) -> Head:
    squash: LayerList = [Activation(ElementwiseFunction.TANH)] if tanh else []
    to_bounds = rescale_to_bounds(space) if rescaled else clip_to_bounds(space)
    return ContinuousHead(network.output, network.std, [*squash, *to_bounds])


def _tanh_and_rescale_flags(checkpoint: Checkpoint, algorithm: Algorithm) -> tuple[bool, bool]:
    """Returns whether the output goes through tanh, and whether `predict` then rescales it rather than clips it."""
    if algorithm.family == "actor_critic":
        # Only gSDE's distribution applies tanh, but releases before 2.2 allowed squash_output without gSDE.
        rescaled = bool(checkpoint.policy_kwargs.get("squash_output"))
        return rescaled and bool(checkpoint.data.get("use_sde")), rescaled
    if algorithm.family == "ars":
        mlp = class_name(checkpoint.data["policy_class"]) == "ARSPolicy"
        rescaled = bool(checkpoint.policy_kwargs.get("squash_output", mlp))
        # Before 1.7, ARSPolicy ended in tanh whatever squash_output said.
        return rescaled or (mlp and checkpoint.release < (1, 7)), rescaled
    return True, True
