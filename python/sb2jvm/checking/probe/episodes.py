"""Provides a Gym environment that emits prepared observations, and records the actions that it receives."""

import contextlib
from pathlib import Path
from typing import Any, Callable, Dict, List, Tuple

import numpy as np

from . import spaces


class _LastRowReached(BaseException):
    pass


class TestEpisodes:
    """Feeds generated observations to a trainer, and records its actions. After the last row it starts again."""

    def __init__(self, gym: Any, job: Dict[str, Any], folder: Path) -> None:
        self.gym = gym
        self.observation_space = spaces.space_from_json(gym, job["observation_space"])
        self.action_space = spaces.space_from_json(gym, job["action_space"])
        self.outputs: List[Any] = [[]]
        """This is the network's output for the current observation. The trainer's probe sets it at each step."""
        self.before_step: Callable[[bool], None] = lambda episode_start: None
        self._folder = folder
        self._rows = dict(np.load(str(folder / "episodes.npz")))
        self._count = len(self._rows["obs"])
        self._received: List[object] = []
        self._playing = False

    @property
    def finished(self) -> bool:
        return len(self._received) >= self._count

    def value_in_current_row(self, column: str) -> Any:
        return self._rows[column][len(self._received) % self._count]

    def observation(self) -> object:
        return spaces.value_from_flat_row(self.observation_space, self.value_in_current_row("obs"))

    def step(self, action: object) -> Tuple[Any, ...]:
        """Records the action, and returns the next observation, the reward, and whether the episode has ended."""
        # If the trainer fails, this file tells sb2jvm which row it had reached.
        (self._folder / "row").write_text(str(len(self._received) + 1))
        self.before_step(bool(self.value_in_current_row("episode_start")))
        self._received.append(
            (
                spaces.concatenate_flat(spaces.leaf_values(self.action_space, action)),
                spaces.concatenate_flat(self.outputs),
            )
        )
        if self._playing and self.finished:
            raise _LastRowReached
        return (
            self.observation(),
            float(self.value_in_current_row("prev_reward")),
            bool(self.value_in_current_row("episode_start")),
        )

    def run_episodes(self, sample: Callable[[], object]) -> None:
        """Calls the trainer's sampler, interrupts it after the last observation, and saves the recorded actions."""
        self._received, self._playing = [], True
        with contextlib.suppress(_LastRowReached):
            for _ in range(self._count):
                sample()
        if not self.finished:
            raise RuntimeError("The sampler does not step the environment")
        self.save()

    def save(self) -> None:
        for name, column in zip(("action", "outputs"), zip(*self._received)):
            np.save(str(self._folder / name), np.array(column))

    def environment(self) -> Any:
        episodes, is_gymnasium = self, self.gym.__name__ == "gymnasium"

        class TestEnv(episodes.gym.Env):  # type: ignore[name-defined]
            observation_space, action_space = episodes.observation_space, episodes.action_space

            def reset(self, *, seed: object = None, options: object = None) -> object:
                return (episodes.observation(), {}) if is_gymnasium else episodes.observation()

            def step(self, action: object) -> Tuple[Any, ...]:
                return (*episodes.step(action), False, {}) if is_gymnasium else (*episodes.step(action), {})

        return TestEnv()
