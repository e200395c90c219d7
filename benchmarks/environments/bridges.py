"""Times one bridge on one simulator, and prints its steps a second: `bridges.py BRIDGE SIMULATOR CLASSPATH`.

Each bridge imports its library when it starts, since no one interpreter has them all.
"""

import itertools
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import sb2jvm

INSTANCES = 32
WARM_UP_SECONDS, ROUNDS, SECONDS_PER_ROUND = 3.0, 40, 0.1


class HandWritten(gymnasium.Env[Any, Any]):
    """This is the environment that a user would write around a Java proxy, with one call for each field of a step."""

    def __init__(self, proxy: Any, java_floats: Callable[[Any], Any], to_numpy: Callable[[Any], Any]) -> None:
        self.proxy, self.java_floats, self.to_numpy = proxy, java_floats, to_numpy
        self.layout = [
            (str(field.name()), int(field.offset()), int(field.size()), tuple(field.shape()), str(field.dtype()))
            for field in proxy.observationSpace().fields()
        ]

    def observe(self, java_array: Any) -> Any:
        flat = self.to_numpy(java_array)
        parts = {}
        for name, offset, size, shape, dtype in self.layout:
            parts[name] = flat[offset : offset + size].astype(dtype).reshape(shape)
        return parts.get("", parts)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.observe(self.proxy.reset(seed or 0)), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self.proxy.step(self.java_floats(action))
        return self.observe(step.observation()), float(step.reward()), step.terminated(), step.truncated(), {}


def with_jpype(class_name: str, classpath: str, config: dict[str, str]) -> HandWritten:
    import jpype

    jpype.startJVM(classpath=[classpath])
    simulator = jpype.JClass(class_name)
    floats = jpype.JArray(jpype.JFloat)
    return HandWritten(simulator(config) if config else simulator(), lambda action: floats([action]), np.asarray)


def with_py4j(class_name: str, classpath: str, config: dict[str, str]) -> HandWritten:
    from py4j.java_gateway import JavaGateway

    gateway = JavaGateway.launch_gateway(classpath=classpath, die_on_exit=True, enable_auth=True)
    settings = gateway.jvm.java.util.HashMap()
    settings.update(config)
    simulator = getattr(gateway.jvm, class_name)
    floats = gateway.new_array(gateway.jvm.float, 1)

    def java_floats(action: Any) -> Any:
        floats[0] = float(action)
        return floats

    def to_numpy(array: Any) -> Any:
        return np.array([array[index] for index in range(len(array))])

    return HandWritten(simulator(settings) if config else simulator(), java_floats, to_numpy)


def single(env: gymnasium.Env[Any, Any]) -> Callable[[], int]:
    """Returns a function that takes random steps in one environment, and returns how many it took."""
    actions = itertools.cycle(np.random.default_rng(0).integers(2, size=1000))
    env.reset(seed=0)

    def step() -> int:
        _, _, terminated, truncated, _ = env.step(next(actions))
        if terminated or truncated:
            env.reset()
        return 1

    return step


def vector(env: Any) -> Callable[[], int]:
    actions = itertools.cycle(np.random.default_rng(0).integers(2, size=(1000, INSTANCES)))
    env.reset()

    def step() -> int:
        env.step(next(actions))
        return INSTANCES

    return step


def start(bridge: str, simulator: str, classpath: str) -> Callable[[], int]:
    if bridge == "make_vec_env":
        from stable_baselines3.common.env_util import make_vec_env

        return vector(make_vec_env("CartPole-v1", INSTANCES))
    class_name, config = ("CartPoleEnv", {}) if simulator == "CartPole" else ("Workload", {"kind": simulator})
    if bridge.startswith("JavaVecEnv"):
        threads = 2 if bridge.endswith("threads") else 1
        return vector(sb2jvm.JavaVecEnv(class_name, INSTANCES, classpath, config, threads=threads))
    make = {"py4j": with_py4j, "JPype": with_jpype, "JavaEnv": sb2jvm.JavaEnv}[bridge]
    return single(make(class_name, classpath, config))


def steps_a_second(step: Callable[[], int], seconds: float) -> float:
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        steps += step()
    return steps / (time.perf_counter() - started)


if __name__ == "__main__":
    stepper = start(*sys.argv[1:])
    steps_a_second(stepper, WARM_UP_SECONDS)
    print(max(steps_a_second(stepper, SECONDS_PER_ROUND) for _ in range(ROUNDS)))
