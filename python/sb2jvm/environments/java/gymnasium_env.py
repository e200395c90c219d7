"""This module presents a Java simulator as a Gymnasium environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from sb2jvm.environments.java.launch import ClassPath, LaunchSettings
from sb2jvm.environments.java.process import JavaError
from sb2jvm.environments.java.records import info_with_mask
from sb2jvm.environments.java.simulator import Simulator
from sb2jvm.policy.arrays import Array


class JavaEnv(gymnasium.Env[Any, Any]):
    """This Gymnasium environment runs a Java `Environment` or `Simulation` in a JVM of its own.

    `classpath` lists folders and jars, and needs no sb2jvm-core. `config` goes to the constructor, as text.
    """

    def __init__(
        self,
        class_name: str,
        classpath: ClassPath = (),
        config: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
    ) -> None:
        self._simulator = Simulator(LaunchSettings.from_arguments(class_name, classpath, config, jvm_options))
        if len(self._simulator.agents) > 1:
            self.close()
            raise JavaError(f"{class_name} has several agents. Use JavaParallelEnv, or JavaVecEnv to share one policy.")
        self._agent = self._simulator.agents[0]
        self.observation_space = self._agent.observation_space
        self.action_space = self._agent.action_space
        self._record = self._agent.blank_step_records(1)[0]

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Any, dict[str, Array]]:
        super().reset(seed=seed)
        self._record = record = np.frombuffer(self._simulator.reset([seed]), self._agent.step_record_dtype)[0]
        return self._agent.decode_observation(record), info_with_mask(record)

    def step(self, action: object) -> tuple[Any, float, bool, bool, dict[str, Array]]:
        reply = self._simulator.step(self._agent.encode_actions(action))
        self._record = record = np.frombuffer(reply, self._agent.step_record_dtype)[0]
        observation, info = self._agent.decode_observation(record), info_with_mask(record)
        return observation, float(record["reward"]), bool(record["terminated"]), bool(record["truncated"]), info

    def action_masks(self) -> Array:
        """Returns the mask of the choices that the next action may make. sb3-contrib calls this method."""
        return np.array(self._record["mask"])

    def close(self) -> None:
        self._simulator.close()
