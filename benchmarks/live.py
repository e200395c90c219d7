"""Times the functions that run beside a live trainer, and prints their seconds as JSON: `live.py SCALE`.

It runs in the environment of Stable-Baselines3. The scale multiplies an export's weights, and the episodes played.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import sb2jvm

EPISODES = 5
WIDTH = 64
REPEATS = 3


def halve_speed(env: Any) -> Any:
    """Wraps Pendulum in code of the user's own, which the export must trace."""
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs * [1, 1, 0.5], env.observation_space)


def new_model(width: int) -> Any:
    env = VecNormalize(make_vec_env("Pendulum-v1", seed=0, wrapper_class=halve_speed))
    return PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0, policy_kwargs={"net_arch": [width, width]})


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_exports_from_a_callback(model: Any) -> list[float]:
    times = []

    def callback(*_: object) -> bool:
        if model.num_timesteps % model.n_steps == 0:
            times.append(seconds(lambda: sb2jvm.export(model, "model.onnx")))
        return True

    model.learn((1 + REPEATS) * model.n_steps, callback=callback)
    return times


def main() -> None:
    scale = int(sys.argv[1])
    first, *later = time_exports_from_a_callback(new_model(round(WIDTH * scale**0.5)))
    model, episodes = new_model(WIDTH).learn(64), EPISODES * scale
    env = model.get_env()
    env.training = False
    times = {
        "first export": first,
        "later export": min(later),
        "play": seconds(lambda: sb2jvm.export(model, "model.onnx", play=env, episodes=episodes)),
        "evaluate": seconds(lambda: sb2jvm.evaluate("model.onnx", "Pendulum-v1", episodes)),
        "evaluate_policy": seconds(lambda: evaluate_policy(model, env, episodes)),
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main()
