"""Records Unity ML-Agents test cases, for any release from 0.20 on. Unity itself is not needed.

    $(python tests/environments/build.py mlagents) ml_agents.py OUTPUT_FOLDER SEED [CASE ...]

That records the cases of 1.1. The older releases share the environment `mlagents0`; for each of them:

    pip install --no-deps --target RELEASE mlagents==0.22.0 mlagents-envs==0.22.0
    PYTHONPATH=RELEASE $(python tests/environments/build.py mlagents0) ml_agents.py OUTPUT_FOLDER SEED

A real trainer gets random weights and saves. A second one resumes from checkpoint.pt, and the expected actions are
what its policy hands to the environment: deterministic ones from 0.28 on, and before that its samples with no noise.
"""

import argparse
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
from ml_agents_cases import CASES
from ml_agents_trainer import BEHAVIOR, RUN, VERSION, Agent

ROWS = 64
EPISODE_STARTS = (0, 23, 41)
TIE_MARGIN = 1e-3
ATTEMPTS = 20
OUTLIERS = np.arange(ROWS) % 16 == 5


def draw_sensor(shape, rng, off_centre):
    if len(shape) == 3:
        images = np.zeros((ROWS, *shape))
        for image in images:
            for _ in range(14):
                corners = [sorted(rng.choice(size + 1, 2, replace=False)) for size in shape]
                image[tuple(slice(*pair) for pair in corners)] = rng.integers(256) / 255
        return images.astype(np.float32)
    values = rng.normal(size=(ROWS, *shape))
    values[OUTLIERS] *= 6  # These outliers reach the normaliser's clipping limit.
    if len(shape) == 2:
        present = np.arange(shape[0]) < rng.integers(1, shape[0] + 1, (ROWS, 1))
        values *= present[:, :, None]
    elif off_centre:
        values = (values + rng.normal(0, 2, shape)) * np.exp(rng.uniform(-2, 2, shape))
    return values.astype(np.float32)


def draw_masks(branches, rng):
    masks = []
    for size in branches:
        masks.append(rng.random((ROWS, size)) < 0.6)
        masks[-1][np.arange(ROWS), rng.integers(size, size=ROWS)] = True
    return masks


def randomise(agent, sensors, masks, rng):
    """Draws the actor's weights and statistics, then scales the heads so that the actions vary."""
    for name, array in agent.weights():
        matrix = array.ndim > 1 and not name.endswith("log_sigma")
        array[:] = rng.normal(0, 1.6 / np.sqrt(array[0].size) if matrix else 0.3, array.shape)
    for normalizer, values in agent.normalizers(sensors):
        steps, usual = int(rng.integers(1000, 100000)), values[~OUTLIERS]
        normalizer.normalization_steps.fill_(steps)
        normalizer.running_mean.numpy()[:] = usual.mean(0) + usual.std(0) * rng.normal(0, 0.3, usual.shape[1])
        normalizer.running_variance.numpy()[:] = usual.var(0) * steps
    encoding = agent.act(sensors, masks, range(ROWS))["encoding"]
    for name, weight, bias in agent.heads():
        weight *= ((0.5 if name.endswith("log_sigma") else 1.8) / (encoding @ weight.T).std(0, ddof=1))[:, None]
        bias[:] = rng.normal(0, 0.2, len(bias)) - (encoding @ weight.T).mean(0)


def play(agent, sensors, masks):
    """Runs the policy on the episodes. Each episode has a new agent id, under which the policy keeps its memory."""
    steps = []
    for row in range(ROWS):
        episode = np.searchsorted(EPISODE_STARTS, row, "right")
        steps.append(agent.act(*([each[row : row + 1] for each in part] for part in (sensors, masks)), [episode]))
    return {key: np.vstack([step[key] for step in steps]) for key in steps[0] if key != "encoding"}


def is_lively(actions):
    """Returns whether the actions vary enough: no entry keeps one value on three rows out of four."""
    return all(np.unique(column, return_counts=True)[1].max() < 0.75 * len(column) for column in actions.T)


def attempt(case, run, rng):
    masks = draw_masks(case.branches, rng)
    sensors = [draw_sensor(shape, rng, case.network.get("normalize")) for shape in case.sensors]
    agent = Agent(case, run, resume=False)
    randomise(agent, sensors, masks, rng)
    agent.save()

    arrays = play(Agent(case, run, resume=True), sensors, masks)
    if np.min(arrays.pop("margin", np.inf)) < TIE_MARGIN or not is_lively(arrays["action"]):
        return None
    arrays["obs"] = np.hstack([values.reshape(ROWS, -1) for values in sensors])
    if masks:
        arrays["mask"] = np.hstack(masks).astype(np.float32)
    if case.recurrent:
        arrays["episode_start"] = np.isin(np.arange(ROWS), EPISODE_STARTS)
    return arrays


def describe(case, checkpoint, seed):
    shapes = ["x".join(map(str, shape)) for shape in case.sensors]
    shapes_are_lost = not case.onnx and any(len(shape) == 3 for shape in case.sensors)
    return {
        "framework": "mlagents",
        "version": case.release,
        "algorithm": case.trainer.upper(),
        "checkpoint": checkpoint.as_posix(),
        "options": ["--sensor-shapes", ",".join(shapes)] if shapes_are_lost else [],
        "expect": case.expect,
        "observation_space": f"sensors {', '.join(shapes)}",
        "action_space": f"Continuous: {case.continuous}, Discrete: {case.branches}",
        "recurrent": case.recurrent,
        "covers": case.covers,
        "origin": f"recorders/ml_agents.py, seed {seed}",
    }


def record(case, folder, seed):
    run = folder / "results" / RUN
    rng = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    for _ in range(ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        run.mkdir(parents=True)
        arrays = attempt(case, run, rng)
        if arrays:
            break
    else:
        raise RuntimeError(f"{case.name}: no lively network free of ties in {ATTEMPTS} attempts")

    checkpoint = run / (f"{BEHAVIOR}.onnx" if case.onnx else f"{BEHAVIOR}/checkpoint.pt")
    kept = {checkpoint} if case.onnx else {checkpoint, checkpoint.parent, run / "configuration.yaml"}
    for path in sorted(set(run.rglob("*")) - kept, reverse=True):
        (path.rmdir if path.is_dir() else path.unlink)()
    np.savez_compressed(folder / "expected.npz", **arrays)
    (folder / "case.json").write_text(json.dumps(describe(case, checkpoint.relative_to(folder), seed), indent=2) + "\n")


def main():
    cases = {case.name: case for case in CASES if case.release == VERSION}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("names", nargs="*", help="cases to record (default: all of this release)")
    args = parser.parse_args()
    for name in args.names or cases:
        record(cases[name], args.output / name, args.seed)
        print(name, flush=True)


if __name__ == "__main__":
    main()
