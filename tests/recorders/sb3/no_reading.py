"""Records SB3's actions when float32's largest number marks a missing sensor reading. Runs in the sb3 environment.

    python no_reading.py CASE_FOLDER OUTPUT.csv

Each line holds an observation, then the trainer's action: NaN where it raised. The files are in Java's test resources.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import stable_baselines3

ROWS = 40
LARGEST = np.finfo(np.float32).max


def record(folder: Path) -> np.ndarray:
    algorithm = json.loads((folder / "case.json").read_text())["algorithm"]
    model = getattr(stable_baselines3, algorithm).load(folder / "model.zip")
    statistics = folder / "vecnormalize.pkl"
    normalizer = pickle.loads(statistics.read_bytes()) if statistics.exists() else None
    random = np.random.default_rng(0)
    lines = []
    for observation in np.load(folder / "expected.npz")["obs"][:ROWS].astype(np.float32):
        count = random.integers(1, len(observation) + 1)
        observation[random.permutation(len(observation))[:count]] = LARGEST * random.choice([1, -1], count)
        seen = normalizer.normalize_obs(observation) if normalizer else observation
        try:
            action, _ = model.predict(seen, deterministic=True)
        except ValueError:
            action = np.full(model.action_space.shape, np.nan)
        lines.append(np.append(observation, action))
    return np.array(lines)


if __name__ == "__main__":
    np.savetxt(sys.argv[2], record(Path(sys.argv[1])), fmt="%.9g", delimiter=",")
