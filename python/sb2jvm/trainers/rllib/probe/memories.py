"""Handles the inputs that a policy gets from earlier steps: its recurrent state, and previous actions and rewards."""

import importlib
from typing import Any, Callable, Dict, List, Sequence

import numpy as np

from ....checking.probe.episodes import TestEpisodes


class HistoryWindowMeter:
    """Measures a model's inputs of recent actions and rewards during test episodes. `read` returns those inputs.

    With connectors, attention's windows end one step early: the newest entry is that of two steps ago.
    """

    def __init__(self, episodes: TestEpisodes, read: Callable[[], Dict[str, Any]]) -> None:
        self._read = read
        self._step = 0
        self._sizes: Dict[str, int] = {}
        self._first_filled: Dict[str, int] = {}
        episodes.before_step = self._measure_step

    def sizes_and_delays(self) -> Dict[str, Dict[str, int]]:
        """Returns the size of the model's inputs of recent actions and rewards, and the steps by which each lags."""
        windows = {}
        for role, size in self._sizes.items():
            lags = self._first_filled.get(role, 0) > 1
            windows[role] = {"size": size, "delay": int(lags)}
        return windows

    def _measure_step(self, episode_start: bool) -> None:
        self._step = 0 if episode_start else self._step + 1
        for role, window in self._read().items():
            values = np.asarray(window.cpu() if hasattr(window, "detach") else window)
            self._sizes[role] = values.size
            if values.any():
                self._first_filled[role] = min(self._step, self._first_filled.get(role, self._step))


def next_state(state: Sequence[Any], returned: Sequence[Any]) -> List[Any]:
    """Returns the recurrent state for the next step, from the model's input `state` and the state it `returned`."""
    tensors = []
    for old, new in zip(state, returned):
        if len(old.shape) > len(new.shape):  # An attention model returns only the newest step of its memory.
            new = _append_to_window(old, new)
        tensors.append(new)
    return tensors


def _append_to_window(window: Any, newest: Any) -> Any:
    parts = [window[:, 1:], newest[:, None]]
    if hasattr(window, "detach"):
        return importlib.import_module("torch").cat(parts, 1)
    return importlib.import_module("tensorflow").concat(parts, 1)
