"""An environment that emits the given observations, and keeps the actions that it receives."""

import contextlib
from pathlib import Path
from typing import Any, Callable, Dict, List

import numpy as np

from . import spaces


class _Finished(BaseException):
    pass


class TestEpisodes:
    """Plays generated observations to a trainer, and keeps its actions. After the last row it starts again."""

    def __init__(self, gym: Any, job: Dict[str, Any], folder: Path) -> None:
        self.gym = gym
        self.observation_space = spaces.build(gym, job["observation_space"])
        self.action_space = spaces.build(gym, job["action_space"])
        self.outputs: List[Any] = [[]]
        """What the network gave for the present row. The probe keeps it up to date."""
        self.before_step: Callable[[bool], None] = lambda episode_start: None
        self._folder = folder
        self._rows = dict(np.load(str(folder / "episodes.npz")))
        self._count = len(self._rows["obs"])
        self._received: List[Any] = []
        self._playing = False

    @property
    def finished(self) -> bool:
        return len(self._received) >= self._count

    def present(self, column: str) -> Any:
        return self._rows[column][len(self._received) % self._count]

    def observation(self) -> Any:
        return spaces.from_row(self.observation_space, self.present("obs"))

    def step(self, action: Any) -> Any:
        """The next observation, the reward, and whether the episode is over."""
        (self._folder / "row").write_text(str(len(self._received) + 1))  # If the trainer fails, this tells where.
        self.before_step(bool(self.present("episode_start")))
        self._received.append((spaces.flat(spaces.leaves(self.action_space, action)), spaces.flat(self.outputs)))
        if self._playing and self.finished:
            raise _Finished
        return self.observation(), float(self.present("prev_reward")), bool(self.present("episode_start"))

    def play(self, sample: Callable[[], Any]) -> None:
        """Call a sampler, which would go on for thousands of steps, until the last row; and save."""
        self._received, self._playing = [], True
        with contextlib.suppress(_Finished):
            for _ in range(self._count):
                sample()
        if not self.finished:
            raise RuntimeError("The sampler does not step the environment")
        self.save()

    def recorded(self) -> List[Any]:
        """The actions that were received, and the network's outputs for them."""
        return [np.array(column) for column in zip(*self._received)]

    def save(self) -> None:
        for name, column in zip(("action", "outputs"), self.recorded()):
            np.save(str(self._folder / name), column)

    def environment(self) -> Any:
        episodes, modern = self, self.gym.__name__ == "gymnasium"

        class TestEnv(episodes.gym.Env):  # type: ignore[name-defined]
            observation_space, action_space = episodes.observation_space, episodes.action_space

            def reset(self, *, seed: Any = None, options: Any = None) -> Any:
                return (episodes.observation(), {}) if modern else episodes.observation()

            def step(self, action: Any) -> Any:
                return (*episodes.step(action), False, {}) if modern else (*episodes.step(action), {})

        return TestEnv()
