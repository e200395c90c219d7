"""Draws random weights, under which a wrong layer or a missing step changes the actions."""

from typing import Any, List, Sequence, Tuple

import numpy as np
import stable_baselines as sb
from gym.spaces import Box
from oracle import find_head, learner, run
from replay import Arrays, Random


def random_variable(name: str, shape: Tuple[int, ...], rng: Random) -> np.ndarray:
    leaf = name.rsplit("/", 1)[-1].split(":")[0]
    if leaf == "logstd":
        return rng.uniform(-1.5, 0.3, shape)
    if leaf in ("gamma", "gx", "gh", "gc"):
        return rng.uniform(0.5, 1.5, shape)
    if leaf in ("w", "wx", "wh", "kernel", "weights"):
        return rng.normal(0, 1.2 / np.sqrt(np.prod(shape[:-1])), shape)
    return rng.normal(0, 0.3, shape)


def random_moments(shape: Tuple[int, ...], rng: Random) -> Tuple[np.ndarray, np.ndarray]:
    """Returns a random mean and variance. The first variance is below DDPG's floor of 0.01."""
    variance = rng.uniform(0.4, 3.0, shape)
    variance.flat[0] = 0.004
    return rng.normal(0, 0.6, shape), variance


def randomise(model: Any, rng: Random) -> None:
    """Replaces every saved variable, so that target and value networks differ from the actor."""
    values = {name: random_variable(name, old.shape, rng) for name, old in model.get_parameters().items()}
    for scope in [name[: -len("count:0")] for name in values if name.endswith("/count:0")]:
        count = rng.uniform(500, 5000)
        mean, variance = random_moments(values[scope + "runningsum:0"].shape, rng)
        values[scope + "count:0"] = np.array(count)
        values[scope + "runningsum:0"] = mean * count
        values[scope + "runningsumsq:0"] = (variance + mean**2) * count
    model.load_parameters(values)


def calibrate(model: Any, inputs: Sequence[Any], starts: np.ndarray, rng: Random) -> None:
    """Shifts and scales the last layer so that discrete actions vary and Gaussian means sometimes leave the bounds."""
    inner, head = learner(model), find_head(model)
    output = run(model, inputs, starts)["head"]
    space = inner.action_space
    centre, spread = rng.normal(0, 0.2, output.shape[1]), 0.9
    if isinstance(inner, sb.DQN):
        output = output - output.mean(axis=1, keepdims=True)
    elif isinstance(space, Box) and hasattr(head.policy, "pdtype"):
        centre, spread = (space.low + space.high) / 2, (space.high - space.low) * 0.3
    scale = spread / output.std(axis=0)
    if not isinstance(space, Box):
        scale = scale.mean()
    values = inner.get_parameters()
    values[head.weight] = values[head.weight] * scale
    values[head.bias] = (values[head.bias] - output.mean(axis=0)) * scale + centre
    inner.load_parameters(values)


def nameless(weights: Arrays) -> List[np.ndarray]:
    """Returns the weights as releases before 2.6 saved them: in the same order, without names."""
    return list(weights.values())


def ddpg_before_2_5(weights: Arrays) -> List[np.ndarray]:
    """Returns the weights as DDPG saved them before 2.5: its networks twice over, and no statistics."""
    return [value for name, value in weights.items() if "_rms/" not in name] * 2
