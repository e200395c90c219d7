"""This module exports the deep networks that are timed, which real trainers made, each into its own folder."""

import subprocess
from pathlib import Path

import numpy as np

from benchmarks.export import CORPUS, trainer
from benchmarks.models import FILE_NAMES, export, write_case, write_observations
from sb2jvm.policy.arrays import Array

_TITLES = {
    "impala": "IMPALA's network, 64x64x3 random pixels",
    "resnet": "ML-Agents' ResNet, small images",
    "transformer": "Transformer, 2 layers, 16 tokens",
}


def write_all(root: Path) -> dict[str, str]:
    """Writes a folder for each model, and returns their titles."""
    if not write_case(CORPUS / "mlagents/ppo-resnet", root / "resnet"):
        raise RuntimeError("The export of ML-Agents' ResNet was refused.")
    python = trainer("sb3")
    subprocess.run([python, Path(__file__).with_name("by_hand") / "custom_networks.py", root], check=True)
    random = np.random.default_rng(0)
    traced: tuple[tuple[str, list[str], Array], ...] = (
        ("impala", ["--image-layout", "hwc"], random.integers(0, 256, (16, 64, 64, 3))),
        ("transformer", [], random.uniform(-1, 1, (16, 16, 8))),
    )
    for name, options, observations in traced:
        folder = root / name
        if not export(folder / "model.zip", folder / FILE_NAMES["onnx"], "--python", python, *options):
            raise RuntimeError(f"The export of {name} was refused.")
        write_observations(observations, folder)
    return _TITLES
