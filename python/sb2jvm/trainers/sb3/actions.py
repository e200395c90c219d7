"""Describes how each Stable-Baselines3 algorithm turns its network's output into the environment's action."""

from sb2jvm.errors import Refusal
from sb2jvm.loading.pickled_objects import class_name
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import clip_to, rescale_to
from sb2jvm.policy.description import Network
from sb2jvm.policy.heads import Bernoulli, Choice, Continuous, Head, Mask
from sb2jvm.policy.layers import Activation, Chain, Function
from sb2jvm.trainers.sb3.algorithms import Algorithm
from sb2jvm.trainers.sb3.checkpoint import TRAINER, Checkpoint


def action_head(checkpoint: Checkpoint, algorithm: Algorithm, network: Network) -> Head:
    space = checkpoint.action_space
    mask = Mask("required") if algorithm.name == "MaskablePPO" else None
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            return Choice(network.output, spaces.choices(space), algorithm.family == "actor_critic", mask)
        case spaces.MultiBinary() if mask:  # MaskableBernoulliDistribution has two logits for each entry.
            return Choice(network.output, [2] * spaces.flat_size(space), mask=mask)
        case spaces.MultiBinary():
            return Bernoulli(network.output)
        case spaces.Box():
            return box_action_head(space, network, *_tanh_and_rescale_flags(checkpoint, algorithm))
    raise Refusal(f"{TRAINER} cannot act in {space}.")


def box_action_head(space: spaces.Box, network: Network, tanh: bool, rescaled: bool) -> Head:
    squash: Chain = [Activation(Function.TANH)] if tanh else []
    to_bounds = rescale_to(space) if rescaled else clip_to(space)
    return Continuous(network.output, network.std, [*squash, *to_bounds])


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
