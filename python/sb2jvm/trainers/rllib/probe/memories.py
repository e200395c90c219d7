"""What a policy gets from earlier steps, in torch or in TensorFlow: its memories, actions and rewards."""

import importlib
from typing import Any, Callable, Dict, List, Sequence

import numpy as np

from ....checking.probe.script import Script


class Windows:
    """Measures the windows of previous actions and rewards, while a script plays. `read` gives the present ones.

    With connectors, attention's windows end one step early: the newest entry is that of two steps ago.
    """

    def __init__(self, script: Script, read: Callable[[], Dict[str, Any]]) -> None:
        self._read = read
        self._step = 0
        self._sizes: Dict[str, int] = {}
        self._first_filled: Dict[str, int] = {}
        script.before_step = self._note

    def report(self) -> Dict[str, Dict[str, int]]:
        """For the `action` and the `reward`: how many numbers the window has, and by how many steps it is late."""
        return {
            role: {"size": size, "delay": 1 if self._first_filled.get(role, 0) > 1 else 0}
            for role, size in self._sizes.items()
        }

    def _note(self, episode_start: bool) -> None:
        self._step = 0 if episode_start else self._step + 1
        for role, window in self._read().items():
            values = np.asarray(window.cpu() if hasattr(window, "detach") else window)
            self._sizes[role] = values.size
            if values.any():
                self._first_filled[role] = min(self._step, self._first_filled.get(role, self._step))


def following(state: Sequence[Any], given: Sequence[Any]) -> List[Any]:
    """`given` is what the model gave. Attention gives one step, which the sampler adds to a window of the last few."""
    return [_slid(old, new) if len(old.shape) > len(new.shape) else new for old, new in zip(state, given)]


def _slid(window: Any, newest: Any) -> Any:
    parts = [window[:, 1:], newest[:, None]]
    if hasattr(window, "detach"):
        return importlib.import_module("torch").cat(parts, 1)
    return importlib.import_module("tensorflow").concat(parts, 1)
