"""How each algorithm turns its network's output into the environment's action."""

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import clip_to, rescale_to
from sb2jvm.policy.heads import Bernoulli, Choice, Continuous, Head
from sb2jvm.policy.layers import Activation
from sb2jvm.readers.sb2.algorithms import Algorithm
from sb2jvm.readers.sb2.networks import Network


def action_head(algorithm: Algorithm, space: spaces.Space, network: Network) -> Head:
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            return Choice(network.output, spaces.choices(space), stochastic=algorithm.family == "common")
        case spaces.MultiBinary():
            return Bernoulli(network.output)
        case spaces.Box() if algorithm.family == "common":
            return Continuous(network.output, network.std, clip_to(space))
        case spaces.Box():
            return Continuous(network.output, network.std, [Activation("tanh"), *rescale_to(space)])
    raise Refusal(f"Stable-Baselines 2 cannot act in {space}.")
