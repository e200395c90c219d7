"""This module resets and steps instances of a Java simulator for `JavaEnv`, `JavaVecEnv` and `JavaParallelEnv`."""

import json
import operator
from collections.abc import Sequence

import numpy as np

from sb2jvm.environments.java.launch import LaunchSettings
from sb2jvm.environments.java.process import JavaError, JavaProcess, RequestKind, encode_request_body, open_simulator
from sb2jvm.environments.java.records import AgentCodec

_NO_SEED = -1
_JAVA_LONG_LIMIT = 2**63


class Simulator:
    """This drives a Java simulator. `reset` starts a new JVM after a crash, Ctrl-C, `close`, a copy or a fork."""

    def __init__(self, launch: LaunchSettings, count: int = 1, threads: int = 1) -> None:
        self.launch = launch
        self._count = count
        self._threads = threads
        self._can_step = False
        self._process: JavaProcess | None
        self._process, self._description = open_simulator(launch, count, threads)
        self.agents = [AgentCodec(*described) for described in json.loads(self._description)]

    def reset(self, seeds: Sequence[int | None]) -> bytes:
        """Resets every simulator instance, and returns the binary step record of each agent of each instance."""
        self._can_step = False
        body = encode_request_body(*map(_seed_as_java_long, seeds))
        if self._process is None or not self._process.is_running:
            self._process, description = open_simulator(self.launch, self._count, self._threads)
            if description != self._description:
                self.close()
                raise JavaError(f"The spaces of {self.launch.class_name} have changed. Make a new environment.")
        reply = self._process.send_request(RequestKind.RESET, body)
        self._can_step = True
        return reply

    def step(self, actions: bytes, request: RequestKind = RequestKind.STEP) -> bytes:
        """Steps every instance and returns the binary records. After a failed step, the simulator needs a reset."""
        if not self._can_step or self._process is None or self._process.was_stopped_by_python:
            raise JavaError(f"{self.launch.class_name} has no episode under way. Call reset() before step().")
        self._can_step = False
        reply = self._process.send_request(request, actions)
        self._can_step = True
        return reply

    def close(self) -> None:
        if self._process is not None:
            self._process.close()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_process": None}


def _seed_as_java_long(seed: int | None) -> int:
    """Converts a seed to a Java long. A seed that is too large, such as NumPy's of 128 bits, is hashed."""
    if seed is None:
        return _NO_SEED
    seed = operator.index(seed)
    if seed < 0:
        raise ValueError(f"A seed must not be negative, found {seed}.")
    if seed < _JAVA_LONG_LIMIT:
        return seed
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) % _JAVA_LONG_LIMIT
