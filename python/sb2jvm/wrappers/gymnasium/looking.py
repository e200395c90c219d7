"""Reads a live environment, without stepping, resetting or changing it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Chain
from sb2jvm.policy.spaces import Space
from sb2jvm.tracing.plan import Moments
from sb2jvm.wrappers.gymnasium.live_spaces import described

Act: TypeAlias = Callable[[Array, int], Array]
"""From the actor's flat observation, and the number of the script's row, to the actor's flat action."""


@dataclass(eq=False)
class Wrapped:
    """What lies between the environment that Java stands in for and the actor.

    `steps` lead from `observation_space` to `actor_observation_space`, and `action_steps` from `actor_action_space`
    to `action_space`. `moments` say where Java's observations usually lie, if a normaliser shows that.
    """

    observation_space: Space
    action_space: Space
    actor_observation_space: Space
    actor_action_space: Space
    steps: Chain = ()
    action_steps: Chain = ()
    notes: Sequence[str] = ()
    moments: Moments = field(default_factory=dict)

    def play(self, script: Mapping[str, Array], act: Act) -> Array:
        """The flat action that Java's environment receives for each row of the script's `obs` and `episode_start`."""
        actions = [np.ravel(act(np.array(row, np.float64), index)) for index, row in enumerate(script["obs"])]
        return np.array(actions, np.float32)


def look_at(env: Any, java_replaces: Any = None) -> Wrapped:
    """`env` is an environment, or a pair of spaces: Gymnasium's or sb2jvm's."""
    if isinstance(env, tuple | list):
        if java_replaces is not None:
            raise Refusal("java_replaces names a wrapper, but env is a pair of spaces. Leave it out.")
        observation_space, action_space = map(described, env)
    elif env.unwrapped is env:
        observation_space, action_space = described(env.observation_space), described(env.action_space)
    else:
        raise Refusal(f"sb2jvm cannot put the wrapper {type(env).__name__} inside the export.")
    return Wrapped(observation_space, action_space, observation_space, action_space)
