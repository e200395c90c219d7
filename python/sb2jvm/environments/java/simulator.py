"""Instances of a Java simulator that are reset and stepped together. The three environment classes share this."""

import json
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sb2jvm.environments.java.launch import Launch
from sb2jvm.environments.java.process import JavaError, JavaProcess, Request, encode, open_simulator
from sb2jvm.environments.java.records import Agent

_NO_SEED = -1
_LONG_LIMIT = 2**63


class Simulator:
    """A reset starts a new JVM if there is none: after a crash, Ctrl-C or `close`, and in a copy or a fork."""

    def __init__(self, launch: Launch, count: int = 1, threads: int = 1) -> None:
        self.launch = launch
        self._count = count
        self._threads = threads
        self._can_step = False
        self._process: JavaProcess | None
        self._process, self._description = open_simulator(launch, count, threads)
        self.agents = [Agent(*described) for described in json.loads(self._description)]

    def reset(self, seeds: Sequence[int | None]) -> bytes:
        """The record of each agent of each instance."""
        self._can_step = False
        body = encode(*map(_java_seed, seeds))
        if self._process is None or not self._process.is_running:
            self._process, description = open_simulator(self.launch, self._count, self._threads)
            if description != self._description:
                self.close()
                raise JavaError(f"The spaces of {self.launch.class_name} have changed. Make a new environment.")
        reply = self._process.call(Request.RESET, body)
        self._can_step = True
        return reply

    def step(self, actions: bytes, request: Request = Request.STEP) -> bytes:
        """The records after the step. A step that fails may leave the simulator in any state, so it needs a reset."""
        if not self._can_step or self._process is None or self._process.is_stopped:
            raise JavaError(f"{self.launch.class_name} has no episode under way. Call reset() before step().")
        self._can_step = False
        reply = self._process.call(request, actions)
        self._can_step = True
        return reply

    def close(self) -> None:
        if self._process is not None:
            self._process.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_process": None}


def _java_seed(seed: int | None) -> int:
    """A seed that fits a Java long stays as it is. NumPy's may have 128 bits, and those are hashed."""
    if seed is None:
        return _NO_SEED
    seed = operator.index(seed)
    if seed < 0:
        raise ValueError(f"A seed must not be negative, found {seed}.")
    if seed < _LONG_LIMIT:
        return seed
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) % _LONG_LIMIT
