"""Records the Stable-Baselines3 and sb3-contrib cases, in the sb3 or the sb3_legacy environment.

    python record.py OUTPUT_FOLDER SEED [CASE ...]

Each case trains for a few steps, gets random weights, is saved, is loaded again and then plays an environment that
replays fixed observations. The actions that it receives are the expected ones. The cases in tests/corpus have seed 1.
"""

from __future__ import annotations

import argparse
import importlib
import json
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3
import torch
from definition import LEGACY, Case
from models import ROLLOUT, build, randomise_weights, refresh_statistics
from oracle import play
from replay import Arrays, ReplayEnv, Rng, Script, draw_script, is_image, leaves, wrap
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import unwrap_vec_normalize

ROWS = 64
SPARE_ROWS = 16
CHECKPOINT_EVERY = 96
ATTEMPTS = 20


def save(case: Case, script: Script, folder: Path, rng: Rng) -> tuple[Path, Path]:
    """Writes the checkpoint, and returns its path and the path of its VecNormalize statistics."""
    vec_env = wrap(case, ReplayEnv(case, script))
    normaliser, count = unwrap_vec_normalize(vec_env), len(script.observations)
    model = build(case, vec_env, int(rng.integers(2**31)))

    if case.layout == "callback":
        callback = CheckpointCallback(CHECKPOINT_EVERY, str(folder), save_vecnormalize=True)
        for _ in range(2):
            randomise_weights(model, refresh_statistics(model, count, rng), rng)
            model.learn(CHECKPOINT_EVERY, callback, reset_num_timesteps=False)
        suffix = f"{CHECKPOINT_EVERY}_steps"
        return folder / f"rl_model_{suffix}.zip", folder / f"rl_model_vecnormalize_{suffix}.pkl"

    batch = refresh_statistics(model, count, rng)
    # Image models skip training, since optimiser state would triple the size of their files.
    model.learn(0 if any(map(is_image, leaves(case.observation_space).values())) else ROLLOUT)
    randomise_weights(model, batch, rng)
    # Release 1.6 pickles schedules as bytecode with the installation's path, so they are replaced. Loading rebuilds
    # them.
    if LEGACY:
        for name in {"clip_range", "delta_std_schedule"} & vars(model).keys():
            setattr(model, name, 0.2)
    model.save(folder / "model.zip", exclude=["lr_schedule"] if LEGACY else None)
    if normaliser:
        # ARS saves no last observation, so only the step count ties its statistics to the model.
        if case.algorithm.__name__ == "ARS":
            normaliser.obs_rms.count = model.num_timesteps
        normaliser.save(str(folder / "vecnormalize.pkl"))
    return folder / "model.zip", folder / "vecnormalize.pkl"


def is_lively(actions: np.ndarray) -> bool:
    """Returns whether no entry of the action keeps one value on three rows out of four."""
    return all(np.unique(column, return_counts=True)[1].max() < 0.75 * len(column) for column in actions.T)


def attempt(case: Case, folder: Path, rng: Rng) -> tuple[Path, Arrays] | None:
    count = ROWS if case.recurrent else ROWS + SPARE_ROWS
    script = draw_script(case, count, rng)
    checkpoint, statistics = save(case, script, folder, rng)

    env = ReplayEnv(case, script)
    model = case.algorithm.load(checkpoint, env=wrap(case, env, statistics), device="cpu")
    arrays, clear = play(model, env)
    if case.recurrent:
        arrays["episode_start"] = script.starts
    if case.layout == "statistics-lost":
        statistics.unlink()
    arrays = {key: array[clear][:ROWS] for key, array in arrays.items()}
    return (checkpoint, arrays) if len(arrays["obs"]) == ROWS and is_lively(arrays["action"]) else None


def describe(case: Case, checkpoint: Path, origin: str) -> dict[str, Any]:
    expect = "refuse" if case.layout == "statistics-lost" else "parity"
    stacking = ["--frame-stack", str(case.frames)] if "stack" in case.wrappers else []
    return {
        "framework": "stable-baselines3",
        "version": stable_baselines3.__version__,
        "algorithm": case.algorithm.__name__,
        "checkpoint": checkpoint.name,
        "options": [*stacking, *case.options],
        "expect": "needs-framework" if case.code else expect,
        **({"code": case.code.path.name} if case.code else {}),
        "observation_space": " ".join(str(case.observation_space).split()),
        "action_space": " ".join(str(case.action_space).split()),
        "recurrent": case.recurrent,
        "covers": case.covers,
        "origin": origin,
    }


def record(case: Case, output: Path, seed: int) -> None:
    folder = output / case.name
    rng = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    for _ in range(ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        result = attempt(case, folder, rng)
        if result:
            break
    else:
        raise RuntimeError(f"{case.name}: no lively network free of ties in {ATTEMPTS} attempts")
    checkpoint, arrays = result
    if case.code:
        (folder / case.code.path.name).write_text(case.code.source)
    np.savez_compressed(folder / "expected.npz", **arrays)
    description = describe(case, checkpoint, f"tests/recorders/sb3/record.py, seed {seed}")
    (folder / "case.json").write_text(json.dumps(description, indent=2) + "\n")


def main() -> None:
    table = importlib.import_module("legacy_table" if LEGACY else "table")
    by_name = {case.name: case for case in table.CASES}
    parser = argparse.ArgumentParser(description="Record Stable-Baselines3 parity cases.")
    parser.add_argument("output", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("names", nargs="*", help="cases to record (default: all)")
    args = parser.parse_args()
    unknown = set(args.names) - set(by_name)
    if unknown:
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    for name in args.names or by_name:
        record(by_name[name], args.output, args.seed)
        print(name, flush=True)


if __name__ == "__main__":
    main()
