"""This script exports the cases that the JUnit tests use. Gradle runs it as `java_fixtures.py FOLDER`.

Each fixture holds its exports in both formats, and the trainer's recorded rows as CSV.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from cases import case

# The fixtures' names match the constants of the enum in Fixture.java.
FIXTURES = {
    "categorical": "sb2/ppo2-zip-named-pkl",
    "bernoulli": "sb2/ppo2-discrete-obs-multibinary",
    "gaussian": "sb2/ppo2-shared-relu-box",
    "squashed": "sb2/sac-box",
    "deterministic": "sb2/td3-box",
    "recurrent": "sb2/a2c-lnlstm-box",
    "dict": "sb3/trpo-dict",
    "required_mask": "sb3/maskable-ppo-multidiscrete",
    "optional_mask": "mlagents/ppo-hybrid-normalize",
    "observed_mask": "marllib/vdppo-mlp-mask",
    "rewarded": "rllib/ray18-ppo-lstm-prev",
    "tanh": "sb3/ppo-box",
    "relu": "sb3/dqn-box",
    "clipped": "sb3/ddpg-normalize",
    "stacked": "sb2/a2c-stack-then-normalize",
}


def write_fixture(source, folder):
    rows = source.rows
    sampling = ["--sampling"] if "probs" in rows or "mean" in rows else []
    folder.mkdir(parents=True)
    source.export(folder / "plain.onnx")
    source.export(folder / "model.onnx", *sampling)
    source.export(folder / "savedmodel", "--format", "savedmodel", *sampling)
    for name, column in rows.items():
        np.savetxt(folder / f"{name}.csv", column.astype(np.float32), fmt="%.9g", delimiter=",")


if __name__ == "__main__":
    output = Path(sys.argv[1])
    shutil.rmtree(output, ignore_errors=True)
    for fixture, name in FIXTURES.items():
        write_fixture(case(name), output / fixture)
