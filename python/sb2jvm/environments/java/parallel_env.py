"""This module presents a Java simulator as a PettingZoo environment."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from sb2jvm.environments.java.launch import ClassPath, LaunchSettings
from sb2jvm.environments.java.records import info_with_mask
from sb2jvm.environments.java.simulator import Simulator
from sb2jvm.policy.arrays import Array

ValuesByAgent: TypeAlias = dict[str, Any]


class JavaParallelEnv(ParallelEnv):
    """This PettingZoo environment runs a Java `ParallelEnvironment` in its own JVM. It takes `JavaEnv`'s arguments."""

    render_mode = None

    def __init__(
        self,
        class_name: str,
        classpath: ClassPath = (),
        config: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
    ) -> None:
        self._simulator = Simulator(LaunchSettings.from_arguments(class_name, classpath, config, jvm_options))
        self._agents = {agent.name: agent for agent in self._simulator.agents}
        self._records = {name: agent.blank_step_records(1)[0] for name, agent in self._agents.items()}
        self.metadata = {"name": class_name, "render_modes": []}
        self.possible_agents = list(self._agents)
        self.agents: list[str] = []
        self.observation_spaces = {name: agent.observation_space for name, agent in self._agents.items()}
        self.action_spaces = {name: agent.action_space for name, agent in self._agents.items()}

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[ValuesByAgent, ValuesByAgent]:
        self._update_records_from_reply(self._simulator.reset([seed]))
        observations = {name: self._agents[name].decode_observation(self._records[name]) for name in self.agents}
        return observations, {name: info_with_mask(self._records[name]) for name in self.agents}

    def step(
        self, actions: Mapping[str, object]
    ) -> tuple[ValuesByAgent, ValuesByAgent, ValuesByAgent, ValuesByAgent, ValuesByAgent]:
        """Steps all active agents. An action for an agent that is not active is ignored."""
        acting = set(self.agents)
        self._update_records_from_reply(self._simulator.step(self._encode_all_actions(actions, acting)))
        observations, rewards, terminations, truncations, infos = {}, {}, {}, {}, {}
        for name, record in self._records.items():
            if name in acting or record["in_play"]:
                observations[name] = self._agents[name].decode_observation(record)
                rewards[name] = float(record["reward"])
                terminations[name] = bool(record["terminated"])
                truncations[name] = bool(record["truncated"])
                infos[name] = info_with_mask(record)
        return observations, rewards, terminations, truncations, infos

    def action_masks(self) -> dict[str, Array]:
        """Returns, for each active agent, the mask of the choices that its next action may make."""
        return {name: np.array(self._records[name]["mask"]) for name in self.agents}

    def close(self) -> None:
        self._simulator.close()

    def _encode_all_actions(self, actions: Mapping[str, object], acting: set[str]) -> bytes:
        if missing := acting - actions.keys():
            raise ValueError(f"Each agent in play needs an action, and there is none for {sorted(missing)}.")
        parts = []
        for name, agent in self._agents.items():
            if name in acting:
                parts.append(agent.encode_actions(actions[name]))
            else:
                parts.append(np.zeros(agent.action_size, np.float32).tobytes())
        return b"".join(parts)

    def _update_records_from_reply(self, reply: bytes) -> None:
        offset = 0
        for name, agent in self._agents.items():
            self._records[name] = np.frombuffer(reply, agent.step_record_dtype, 1, offset)[0]
            offset += agent.step_record_dtype.itemsize
        self.agents = [name for name, record in self._records.items() if record["in_play"]]
