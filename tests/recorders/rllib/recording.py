"""Writes a case, for the RLlib and MARLlib recorders. Runs on Python 3.7 to 3.11.

A recorder restores a checkpoint and lets RLlib's own sampler play the scripted environment. The actions that the
environment is handed are the expected ones. `compute_action` is not used, because in some releases it skips steps
that the sampler applies.

Pickled code holds the paths of the recorder and of Ray, so record from a neutral folder and interpreter path.
"""

import argparse
import contextlib
import json
import random
import shutil
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from lively import image_of
from offline_ray import RAY, ray
from scripted import flatten, leaves, spaces

CORPUS = Path(__file__).resolve().parents[2] / "corpus" / "rllib"
TIE = 1e-3
ATTEMPTS = 30


class Dull(Exception):
    """Signals that the random weights give actions too uniform for a good test."""


def expected_arrays(obs_space, act_space, obs, actions, outputs, head, start=None):
    """Returns the arrays that a test case stores in `expected.npz`.

    `outputs` holds the action distribution's inputs and `head` says how to read them: "policy",
    "squashed" (SAC), "q" or "deterministic". `start` is given for recurrent cases.
    """
    dtype = np.uint8 if image_of(obs_space) else np.float32
    if any(leaf.dtype == np.float64 for _, leaf in leaves(obs_space)):
        dtype = np.float64
    arrays = {
        "obs": np.array([flatten(obs_space, row) for row in obs]).astype(dtype),
        "action": np.array(actions, np.float32),
    }
    extra = {"probs": [], "mean": [], "std": []}
    keep = np.ones(len(obs), bool)
    if head != "deterministic":
        outputs = np.array(outputs, np.float64).reshape(len(obs), -1)
    parts = leaves(act_space)
    columns = np.cumsum([0] + [int(np.prod(leaf.shape)) for _, leaf in parts])
    at = 0
    for (_, leaf), column in sorted(zip(parts, columns)):  # RLlib orders the network's outputs by sorted keys.
        if isinstance(leaf, spaces.Box):
            size = leaf.low.size
            values = arrays["action"][:, column : column + size]
            bounded = np.mean((values <= leaf.low + 1e-6) | (values >= leaf.high - 1e-6))
            span = np.nan_to_num(leaf.high - leaf.low, posinf=1)
            if bounded > 0.4 or np.min(values.std(0) / span) < 0.04:
                raise Dull("continuous actions saturate or barely move")
            beyond = np.any((values < leaf.low) | (values > leaf.high))
            if head == "policy" and bounded < 0.02 and not beyond:
                raise Dull("no action reaches a bound")
            if head != "deterministic":
                log_std = outputs[:, at + size : at + 2 * size]
                extra["mean"].append(outputs[:, at : at + size])
                extra["std"].append(np.exp(log_std.clip(-20, 2) if head == "squashed" else log_std))
            at += 2 * size
            continue
        for size in leaf.nvec if isinstance(leaf, spaces.MultiDiscrete) else [leaf.n]:
            logits, chosen = outputs[:, at : at + size], arrays["action"][:, column]
            best = np.sort(logits, 1)
            keep &= best[:, -1] - best[:, -2] >= TIE
            assert np.array_equal(logits.argmax(1)[keep], chosen[keep]), "rows are out of step"
            if np.bincount(chosen.astype(int)).max() > 0.75 * len(obs):
                raise Dull("one choice dominates")
            if head != "q":
                odds = np.exp(logits - best[:, -1:])
                extra["probs"].append(odds / odds.sum(1, keepdims=True))
            at, column = at + size, column + 1
    arrays.update({k: np.hstack(v).astype(np.float32) for k, v in extra.items() if v})
    if start is None:
        return {key: value[keep] for key, value in arrays.items()}
    if not keep.all():
        raise Dull("a near tie inside an episode")
    return dict(arrays, episode_start=start)


def write_params(trial, config):
    """Writes params.json and params.pkl with Tune's own logger."""
    from ray.tune import logger

    trial.mkdir(parents=True, exist_ok=True)
    if RAY < (2, 0):
        logger.JsonLogger(config, str(trial)).close()
        (trial / "result.json").unlink()
    else:
        stand_in = type("Trial", (), {"local_path": str(trial), "logdir": str(trial)})()
        logger.JsonLoggerCallback().update_config(stand_in, config)


def quiet_logger(folder):
    from ray.tune.logger import NoopLogger

    return lambda config: NoopLogger(config, str(folder))


def write_case(folder, arrays, checkpoint, obs_space, act_space, origin, code=None, traced=False, **facts):
    """Writes a test case to its folder. `code` names the file of user code in that folder."""
    case = dict(facts, checkpoint=Path(checkpoint).relative_to(folder).as_posix())
    case["expect"] = "needs-framework" if code or traced else "parity"
    if code:
        case["code"] = code
    case.update(
        observation_space=" ".join(str(obs_space).split()),
        action_space=" ".join(str(act_space).split()),
        recurrent="episode_start" in arrays,
        origin=origin,
    )
    (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n")
    np.savez_compressed(str(folder / "expected.npz"), **arrays)


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def main(cases, record):
    """Records those test cases of a table that belong to the installed Ray release."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("output", type=Path, help="the family's folder")
    parser.add_argument("seed", type=int)
    parser.add_argument("names", nargs="*", help="cases to record; all by default")
    args = parser.parse_args()
    cases = [case for case in cases if case.ray == ray.__version__]
    unknown = set(args.names) - {case.name for case in cases}
    if unknown:
        parser.error(f"no such case for Ray {ray.__version__}: {sorted(unknown)}")
    origin = {"recorder": f"recorders/rllib/{Path(sys.argv[0]).name}", "seed": args.seed}
    for case in cases:
        if args.names and case.name not in args.names:
            continue
        folder = args.output.resolve() / case.name
        # A file of user code exists only in its case's folder.
        code = getattr(case, "code", None) and (CORPUS / case.name / case.code).read_bytes()
        for attempt in range(ATTEMPTS):
            shutil.rmtree(str(folder), ignore_errors=True)
            folder.mkdir(parents=True)
            if code:
                (folder / case.code).write_bytes(code)
            seed = zlib.crc32(f"{case.name} {args.seed} {attempt}".encode())
            random.seed(seed)
            np.random.seed(seed)
            try:
                record(case, folder, np.random.RandomState(seed), origin)
            except Dull as reason:
                print(f"redrawing {case.name}: {reason}", flush=True)
            else:
                print(f"recorded {case.name}", flush=True)
                break
        else:
            sys.exit(f"{case.name}: no lively weights in {ATTEMPTS} attempts")
