"""A policy in the user's own process, behind the wrappers of a live environment."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sb2jvm.checking.player import Played, Player
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.rows import Rows
from sb2jvm.wrappers.live import Wrapped


@dataclass(eq=False)
class Decision:
    """One step of a policy: its flat action, its network's output, and what it remembers for the next step."""

    action: Array
    scores: Array
    memory: Any = None


class LivePlayer(Player):
    """A route supplies `act` and its descriptions, in the spaces that the outermost wrapper shows."""

    def __init__(self, wrapped: Wrapped) -> None:
        self.wrapped = wrapped

    @abstractmethod
    def act(self, observation: Array, memory: Any, mask: Array, reward: float) -> Decision:
        """Decide on a flat observation. `memory` is None at an episode's start, and `reward` is the last step's."""

    def play(self, script: Rows) -> Played:
        decisions: list[Decision] = []

        def act(observation: Array, row: int) -> Array:
            memory = None if script["episode_start"][row] else decisions[-1].memory
            decisions.append(self.act(observation, memory, script["mask"][row], float(script["prev_reward"][row])))
            return decisions[-1].action

        actions = self.wrapped.play(script, act)
        return Played(actions, np.array([decision.scores for decision in decisions]))

    def behind_wrappers(self, policy: Policy) -> Policy:
        wrapped = self.wrapped
        return replace(
            policy,
            observation_space=wrapped.observation_space,
            action_space=wrapped.action_space,
            steps=[*wrapped.steps, *policy.steps],
            action_steps=wrapped.action_steps,
            notes=[*wrapped.notes, *policy.notes],
        )
