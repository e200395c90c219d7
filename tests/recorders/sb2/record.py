"""Records the Stable-Baselines 2 cases, in the sb2 or the sb2_py36 environment.

    python record.py OUTPUT_FOLDER SEED [CASE ...]

Each case builds a tiny model, replaces every weight with a random one, saves it, loads it again, and writes down
what `predict` returns behind the real wrappers. The cases in tests/corpus have seed 0.
"""

import argparse
import importlib
import json
import shutil
import sys
import zlib
from pathlib import Path
from typing import Any, Callable, Dict

import numpy as np
import stable_baselines as sb
from case import Case
from oracle import expected_arrays, find_head, learner
from replay import Arrays, Random, Replay, draw, episode_starts, is_image, policy_inputs
from stable_baselines.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack, VecNormalize
from user_code import Own, load_code
from weights import calibrate, random_moments, randomise

VECTOR_EPISODES = (24, 9, 31)
IMAGE_EPISODES = (10, 5, 9)
STATISTICS_FILE = "vecnormalize.pkl"

# These constructor arguments keep the training graph small, and do not affect the policy.
SMALL: Dict[str, Dict[str, Any]] = {
    "PPO2": {"n_steps": 2, "nminibatches": 1},
    "A2C": {"n_steps": 2},
    "ACER": {"n_steps": 2},
    "ACKTR": {"n_steps": 2},
}


def write_case(folder: Path, description: Dict[str, Any], arrays: Arrays) -> None:
    (folder / "case.json").write_text(json.dumps(description, indent=2) + "\n")
    np.savez_compressed(str(folder / "expected.npz"), **arrays)


def build(case: Case, env: Any) -> Any:
    names = load_code(case.code) if case.code else {}

    def resolve(value: Any) -> Any:
        return names[value.name] if isinstance(value, Own) else value

    kwargs = {**SMALL.get(case.algorithm, {}), **(case.model_kwargs or {})}
    kwargs = {key: resolve(value) for key, value in kwargs.items()}
    if case.policy_kwargs:
        kwargs["policy_kwargs"] = {key: resolve(value) for key, value in case.policy_kwargs.items()}
    return getattr(sb, case.algorithm)(resolve(case.policy), env, n_cpu_tf_sess=1, **kwargs)


def wrappers(case: Case, folder: Path, rng: Random) -> Callable[[VecEnv], VecEnv]:
    """Returns the case's wrapper stack. Its first use saves random statistics; every use loads them."""
    path = folder / STATISTICS_FILE

    def wrap(env: VecEnv) -> VecEnv:
        if case.frame_stack and case.stack_first:
            env = VecFrameStack(env, case.frame_stack)
        if case.normalize is not None:
            if not path.exists():
                fresh = VecNormalize(env, **case.normalize)
                for moments in (fresh.obs_rms, fresh.ret_rms):
                    moments.mean, moments.var = random_moments(moments.mean.shape or (1,), rng)
                    moments.count = rng.uniform(500, 5000)
                fresh.ret_rms.mean, fresh.ret_rms.var = fresh.ret_rms.mean[0], fresh.ret_rms.var[0]
                fresh.save(str(path))
            env = VecNormalize.load(str(path), env)
            env.training = False
        if case.frame_stack and not case.stack_first:
            env = VecFrameStack(env, case.frame_stack)
        return env

    return wrap


def save(model: Any, case: Case, path: str) -> None:
    model.save(path, cloudpickle=case.cloudpickle)
    if case.old_layout:
        data, weights = model._load_from_file(path)
        data = {key: value for key, value in data.items() if key not in ("seed", "n_cpu_tf_sess")}
        model._save_to_file_cloudpickle(path, data, case.old_layout(weights))


def record(case: Case, output: Path, seed: int) -> Arrays:
    rng = Random([seed, zlib.crc32(case.name.encode())])
    folder = output / case.name
    if folder.exists():
        shutil.rmtree(str(folder))
    folder.mkdir(parents=True)
    starts = episode_starts(IMAGE_EPISODES if is_image(case.observation_space) else VECTOR_EPISODES)
    wrap = wrappers(case, folder, rng)

    def replay() -> Replay:
        return Replay(case.observation_space, case.action_space, draw(case.observation_space, len(starts), rng), starts)

    her = case.algorithm == "HER"
    model = build(case, replay() if her else wrap(DummyVecEnv([replay] * case.n_envs)))
    randomise(learner(model), rng)
    calibrate(model, policy_inputs(replay(), wrap), starts, rng)
    save(model, case, str(folder / case.checkpoint))

    # A checkpoint that the export must refuse cannot be loaded again, so the live model gives its actions.
    if case.expect != "refuse":
        learner(model).sess.close()
        model = type(model).load(str(folder / case.checkpoint), env=replay() if her else None)
    recurrent = find_head(model).policy.recurrent or case.frame_stack > 0
    arrays = expected_arrays(model, replay(), wrap, recurrent)
    learner(model).sess.close()

    description = {
        "framework": "stable-baselines",
        "version": sb.__version__,
        "algorithm": case.algorithm,
        "checkpoint": case.checkpoint,
        "options": ["--frame-stack", str(case.frame_stack)] if case.frame_stack else [],
        "expect": case.expect,
        "observation_space": str(case.observation_space),
        "action_space": str(case.action_space),
        "recurrent": recurrent,
        "covers": case.covers,
        "origin": {"recorder": "recorders/sb2/record.py", "seed": seed},
    }
    if case.old_layout:
        description["origin"]["note"] = "weights rewritten as the nameless list of older versions"
    if case.code and case.expect == "needs-framework":
        description["code"] = case.code.module + ".py"
        (folder / description["code"]).write_text(case.code.source)
    write_case(folder, description, arrays)
    return arrays


def main() -> None:
    table = importlib.import_module("table_py36" if sys.version_info[:2] == (3, 6) else "table")
    by_name = {case.name: case for case in table.CASES}
    parser = argparse.ArgumentParser(description="Record Stable-Baselines 2 parity cases.")
    parser.add_argument("output", type=Path, help="folder that gets one subfolder a case")
    parser.add_argument("seed", type=int)
    parser.add_argument("names", nargs="*", metavar="case", help="default: all")
    args = parser.parse_args()
    unknown = sorted(set(args.names) - set(by_name))
    if unknown:
        parser.error("no such case: {}; choose from {}".format(", ".join(unknown), ", ".join(by_name)))
    for name in args.names or by_name:
        actions = record(by_name[name], args.output, args.seed)["action"]
        print(f"{name}: {len(actions)} rows, {len(np.unique(actions, axis=0))} distinct actions", flush=True)


if __name__ == "__main__":
    main()
