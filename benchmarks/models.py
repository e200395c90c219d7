"""The policies that are timed. Each becomes a folder with its exports and observations."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from sb2jvm.cli import main
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.lowering import lower
from sb2jvm.options import Format
from sb2jvm.policy import chains, layers
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Choice, Continuous
from sb2jvm.policy.spaces import Box, Discrete, flat_size

_EXPORTS: dict[Format, str] = {"onnx": "policy.onnx", "savedmodel": "savedmodel"}
_OBSERVATIONS = 256
_FRAMES = 8

Random = np.random.Generator


def _weights(random: Random, fan_in: int, *shape: int) -> Array:
    return random.normal(0, fan_in**-0.5, shape)


def _dense(random: Random, inputs: int, outputs: int) -> layers.Dense:
    return layers.Dense(_weights(random, inputs, inputs, outputs), _weights(random, inputs, outputs))


def _mlp(random: Random, sizes: Sequence[int], activation: str) -> layers.Chain:
    return [
        step
        for pair in pairwise(sizes)
        for step in (_dense(random, *pair), layers.Activation(layers.Function(activation)))
    ]


def _continuous(random: Random, sizes: Sequence[int], activation: str, steps: layers.Chain = ()) -> Policy:
    """Clips as PPO does after tanh layers, and squashes as SAC and TD3 do after relu layers."""
    actions = Box.of((sizes[-1],), -1, 1)
    output = chains.clip_to(actions) if activation == "tanh" else [layers.Activation(layers.Function.TANH)]
    head = Continuous([_dense(random, *sizes[-2:])], output=output)
    return Policy("none", "random", Box.of((sizes[0],)), actions, steps, _mlp(random, sizes[:-1], activation), [head])


def _small(random: Random) -> Policy:
    normalize = layers.Normalize(random.normal(size=24), random.uniform(0.5, 2, 24))
    return _continuous(random, (24, 64, 64, 4), "tanh", [normalize, layers.Clip(-10, 10)])


def _lstm(random: Random) -> Policy:
    lstm = layers.Lstm(_weights(random, 24, 24, 256), _weights(random, 64, 64, 256), _weights(random, 64, 256))
    head = Choice([_dense(random, 64, 4)], [4])
    return Policy("none", "random", Box.of((24,)), Discrete(4), [], [lstm], [head])


def _nature_cnn(random: Random) -> Policy:
    network: list[layers.Layer] = []
    for inputs, outputs, size, stride in (4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1):
        fan_in = inputs * size * size
        kernel, bias = _weights(random, fan_in, outputs, inputs, size, size), _weights(random, fan_in, outputs)
        network += [layers.Conv(kernel, bias, (stride, stride)), layers.Activation(layers.Function.RELU)]
    network += [*chains.flatten_hwc(), *_mlp(random, (3136, 512), "relu")]
    image = Box.of((84, 84, 4), 0, 255, "uint8")
    steps = [layers.Affine(1 / 255), *chains.from_hwc(image.shape)]
    return Policy("none", "random", image, Discrete(6), steps, network, [Choice([_dense(random, 512, 6)], [6])])


@dataclass(frozen=True)
class Model:
    """`case` is a corpus case with trained weights of this shape; without it, `build` gives seeded random ones."""

    title: str
    build: Callable[[Random], Policy]
    case: str | None = None


MODELS = {
    "small": Model("24-64-64-4, tanh, normalised", _small, "public/sb2/ppo2-BipedalWalker-v2"),
    "medium": Model("28-256-256-8, relu", lambda random: _continuous(random, (28, 256, 256, 8), "relu")),
    "large": Model("376-400-300-17, relu", lambda random: _continuous(random, (376, 400, 300, 17), "relu")),
    "lstm": Model("LSTM of 64 units", _lstm),
    "cnn": Model("Nature CNN, 84x84x4", _nature_cnn),
    "tenfold": Model("376-1600-1300-17, relu", lambda random: _continuous(random, (376, 1600, 1300, 17), "relu")),
}


def write_model(model: Model, corpus: Path | None, folder: Path) -> bool:
    """Write a model's folder, and tell whether its weights are trained."""
    if corpus and model.case and (corpus / model.case).is_dir():
        if not write_case(corpus / model.case, folder):
            raise RuntimeError(f"The export of {corpus / model.case} was refused.")
        return True
    random = np.random.default_rng(0)
    policy = model.build(random)
    lowered = lower(policy)
    folder.mkdir(parents=True)
    for format, name in _EXPORTS.items():
        FORMATS[format].write(lowered.graph, Manifest.of(policy, lowered, folder.name), folder / name)
    space = policy.observation_space
    if isinstance(space, Box) and space.dtype == "uint8":
        _write_observations(random.integers(0, 256, (_FRAMES, flat_size(space))), folder)
    else:
        _write_observations(random.normal(size=(_OBSERVATIONS, flat_size(space))), folder)
    return False


def write_case(case: Path, folder: Path) -> bool:
    """Export a corpus case with its recorded observations, and tell whether that succeeded."""
    folder.mkdir(parents=True)
    if not all(export_case(case, folder / name, "--format", format) for format, name in _EXPORTS.items()):
        return False
    with np.load(case / "expected.npz") as expected:
        _write_observations(expected["obs"], folder)
    return True


def export_case(case: Path, out: Path, *options: str) -> bool:
    facts = json.loads((case / "case.json").read_text(encoding="utf-8"))
    words = ["export", str(case / facts["checkpoint"]), "-o", str(out), *facts["options"], *options]
    return CliRunner().invoke(main, words, catch_exceptions=False).exit_code == 0


def _write_observations(rows: Array, folder: Path) -> None:
    rows.astype("<f4").tofile(folder / "observations.f32")
