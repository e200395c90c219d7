"""This module presents many instances of a Java simulator as a Stable-Baselines3 vector environment."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from sb2jvm.environments.java.launch import ClassPath, LaunchSettings
from sb2jvm.environments.java.process import JavaError, RequestKind
from sb2jvm.environments.java.simulator import Simulator
from sb2jvm.policy.arrays import Array

EnvIndices: TypeAlias = int | Iterable[int] | None


class JavaVecEnv(VecEnv):
    """This `VecEnv` runs `n_envs` instances of a Java simulator in one JVM, and steps them on `threads` threads.

    The other arguments are those of `JavaEnv`. Like `make_vec_env`, it reports each episode as `Monitor` does.

    Each agent of a `ParallelEnvironment` gets a row of its own, so that all share one policy. While an agent is out of
    play, its row repeats its last observation with no reward, and that stretch is reported as no episode.
    """

    render_mode = None

    def __init__(
        self,
        class_name: str,
        n_envs: int = 1,
        classpath: ClassPath = (),
        config: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
        threads: int = 1,
    ) -> None:
        if not isinstance(n_envs, int | np.integer) or n_envs < 1 or threads < 1:
            raise ValueError(f"n_envs and threads must be whole numbers from 1, found {n_envs!r} and {threads!r}.")
        launch = LaunchSettings.from_arguments(class_name, classpath, config, jvm_options)
        self._simulator = Simulator(launch, n_envs, threads)
        self._instances = n_envs
        self._agent, *others = self._simulator.agents
        shared_spaces = self._agent.observation_space, self._agent.action_space
        for other in others:
            if (other.observation_space, other.action_space) != shared_spaces:
                self.close()
                raise JavaError(
                    f"The agents {self._agent.name} and {other.name} of {class_name} have different spaces, "
                    "so they cannot share a policy. Use JavaParallelEnv."
                )
        rows = n_envs * len(self._simulator.agents)
        super().__init__(rows, self._agent.observation_space, self._agent.action_space)
        self._records = self._agent.blank_step_records(rows)
        self._returns = np.zeros(rows)
        self._lengths = np.zeros(rows, np.int64)
        self._started = time.time()
        self._actions = b""
        self._next_seeds: Sequence[int | None] = [None] * rows

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seeds: Sequence[int | None] = super().seed(seed)
        self._next_seeds = seeds
        return seeds

    def reset(self) -> Any:
        reply = self._simulator.reset(self._next_seeds[: self._instances])
        self._next_seeds = [None] * self.num_envs
        self._records = np.frombuffer(reply, self._agent.step_record_dtype)
        self._returns[:] = 0
        self._lengths[:] = 0
        return self._agent.decode_observation(self._records)

    def step_async(self, actions: Array) -> None:
        if self.action_space.shape is None and not isinstance(actions, Mapping):
            # Stable-Baselines3 has no batch of Dict or Tuple actions, so its callers pass one action for each row.
            self._actions = b"".join(map(self._agent.encode_actions, actions))
        else:
            self._actions = self._agent.encode_actions(actions, self.num_envs)

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, object]]]:
        received = np.frombuffer(
            self._simulator.step(self._actions, RequestKind.STEP_AND_RESET), self._agent.step_record_dtype
        )
        records, final_records = received[: self.num_envs], received[self.num_envs :]
        acted = self._records["in_play"]
        self._records = records
        self._returns += records["reward"]
        self._lengths += acted
        dones = records["terminated"] | records["truncated"]
        infos: list[dict[str, object]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        for row, final_record in zip(dones.nonzero()[0].tolist(), final_records, strict=True):
            infos[row] = self._finish_episode(row, final_record)
        # An agent that becomes active is marked done once, so that frame stacks and recurrent states start afresh.
        for row in (records["in_play"] > acted).nonzero()[0].tolist():
            dones[row] = True
            infos[row]["terminal_observation"] = self._agent.decode_observation(records[row])
        return self._agent.decode_observation(records), records["reward"].astype(np.float32), dones, infos

    def _finish_episode(self, row: int, final_record: Array) -> dict[str, object]:
        """Resets one row's episode totals, and returns the info that `DummyVecEnv` and `Monitor` give at that point."""
        episode = {"r": float(self._returns[row]), "l": int(self._lengths[row]), "t": time.time() - self._started}
        self._returns[row] = self._lengths[row] = 0
        return {
            "episode": episode,
            "terminal_observation": self._agent.decode_observation(final_record),
            "TimeLimit.truncated": not final_record["terminated"],
        }

    def action_masks(self) -> Array:
        """Returns, for each environment row, the mask of the choices that its next action may make."""
        return np.array(self._records["mask"])

    def env_method(self, method_name: str, *args: object, indices: EnvIndices = None, **kwargs: object) -> list[Array]:
        if method_name != "action_masks":
            raise AttributeError(f"A Java simulator offers Python only the method action_masks, not {method_name}.")
        masks = self.action_masks()
        return [masks[row] for row in self._selected_env_indices(indices)]

    def get_attr(self, attr_name: str, indices: EnvIndices = None) -> list[object]:
        return [getattr(self, attr_name) for _ in self._selected_env_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: EnvIndices = None) -> None:
        raise AttributeError(f"Python cannot set {attr_name} on a Java simulator. Pass it in the config.")

    def env_is_wrapped(self, wrapper_class: type, indices: EnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._selected_env_indices(indices)]

    def close(self) -> None:
        self._simulator.close()

    def _selected_env_indices(self, indices: EnvIndices) -> Iterable[int]:
        if indices is None:
            return range(self.num_envs)
        return [indices] if isinstance(indices, int) else indices
