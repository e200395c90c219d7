"""How each algorithm turns its network's output into the environment's action."""

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import clip_to, rescale_to
from sb2jvm.policy.description import Network
from sb2jvm.policy.heads import Bernoulli, Choice, Continuous, Head
from sb2jvm.policy.layers import Activation, Chain, Clip, Function
from sb2jvm.trainers.sb2.algorithms import Algorithm


def action_head(algorithm: Algorithm, space: spaces.Space, network: Network) -> Head:
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            return Choice(network.output, spaces.choices(space), stochastic=algorithm.family == "common")
        case spaces.MultiBinary():
            return Bernoulli(network.output)
        case spaces.Box():
            squash = [] if algorithm.family == "common" else [Activation(Function.TANH)]
            return Continuous(network.output, network.std, [*squash, *_to_bounds(algorithm, space)])
    raise Refusal(f"Stable-Baselines 2 cannot act in {space}.")


def decided_head(algorithm: Algorithm, space: spaces.Space) -> Head:
    """What `predict` does to the action of a traced policy that picks its own."""
    if not isinstance(space, spaces.Box):
        return Continuous([])
    clip = [Clip(-1, 1)] if algorithm.family == "ddpg" else []
    return Continuous([], None, [*clip, *_to_bounds(algorithm, space)])


def _to_bounds(algorithm: Algorithm, space: spaces.Box) -> Chain:
    """The on-policy algorithms clip an action. SAC, TD3 and DDPG map it from -1..1 onto the bounds."""
    return clip_to(space) if algorithm.family == "common" else rescale_to(space)
