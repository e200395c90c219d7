"""A Java simulator as a Gymnasium environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from sb2jvm.environments.java.launch import ClassPath, Launch
from sb2jvm.environments.java.process import JavaError
from sb2jvm.environments.java.records import info
from sb2jvm.environments.java.simulator import Simulator
from sb2jvm.policy.arrays import Array


class JavaEnv(gymnasium.Env[Any, Any]):
    """A Java `Environment` or `Simulation`, in a JVM of its own.

    `classpath` lists folders and jars, and needs no sb2jvm-core. `config` goes to the constructor, as text.
    """

    def __init__(
        self,
        class_name: str,
        classpath: ClassPath = (),
        config: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
    ) -> None:
        self._simulator = Simulator(Launch.of(class_name, classpath, config, jvm_options))
        if len(self._simulator.agents) > 1:
            self.close()
            raise JavaError(f"{class_name} has several agents. Use JavaParallelEnv, or JavaVecEnv to share one policy.")
        self._agent = self._simulator.agents[0]
        self.observation_space = self._agent.observation_space
        self.action_space = self._agent.action_space
        self._record = self._agent.blank_records(1)[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._record = record = np.frombuffer(self._simulator.reset([seed]), self._agent.record)[0]
        return self._agent.observation(record), info(record)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reply = self._simulator.step(self._agent.action_bytes(action))
        self._record = record = np.frombuffer(reply, self._agent.record)[0]
        observation = self._agent.observation(record)
        return observation, float(record["reward"]), bool(record["terminated"]), bool(record["truncated"]), info(record)

    def action_masks(self) -> Array:
        """The choices that the next action may make, as sb3-contrib asks for them."""
        return np.array(self._record["mask"])

    def close(self) -> None:
        self._simulator.close()
