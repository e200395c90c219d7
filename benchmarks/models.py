"""This module builds the policies that are timed, and writes each one's exports and observations to a folder."""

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
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.options import Format
from sb2jvm.policy import common_layers, layers
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead, ContinuousHead
from sb2jvm.policy.spaces import Box, Discrete, flat_size

FILE_NAMES: dict[Format, str] = {"onnx": "policy.onnx", "savedmodel": "savedmodel"}
_OBSERVATIONS = 1024
_NOISE_FRAMES = 16
_GAME_FRAMES = 128
_STACKED_FRAMES = 4

Random = np.random.Generator


def _weights(random: Random, fan_in: int, *shape: int) -> Array:
    return random.normal(0, fan_in**-0.5, shape)


def _dense(random: Random, inputs: int, outputs: int) -> layers.Dense:
    return layers.Dense(_weights(random, inputs, inputs, outputs), _weights(random, inputs, outputs))


def _mlp(random: Random, sizes: Sequence[int], activation: str) -> layers.LayerList:
    return [
        step
        for pair in pairwise(sizes)
        for step in (_dense(random, *pair), layers.Activation(layers.ElementwiseFunction(activation)))
    ]


def _continuous(random: Random, sizes: Sequence[int], activation: str, steps: layers.LayerList = ()) -> Policy:
    """Returns a policy for Box actions. It clips them after tanh layers, like PPO, or squashes after relu, like SAC."""
    actions = Box.from_shape((sizes[-1],), -1, 1)
    output = (
        common_layers.clip_to_bounds(actions)
        if activation == "tanh"
        else [layers.Activation(layers.ElementwiseFunction.TANH)]
    )
    head = ContinuousHead([_dense(random, *sizes[-2:])], output=output)
    return Policy(
        "none", "random", Box.from_shape((sizes[0],)), actions, steps, _mlp(random, sizes[:-1], activation), [head]
    )


def _small(random: Random) -> Policy:
    normalize = layers.Normalize(random.normal(size=24), random.uniform(0.5, 2, 24))
    return _continuous(random, (24, 64, 64, 4), "tanh", [normalize, layers.Clip(-10, 10)])


def _lstm(random: Random) -> Policy:
    lstm = layers.Lstm(_weights(random, 24, 24, 256), _weights(random, 64, 64, 256), _weights(random, 64, 256))
    head = CategoricalHead([_dense(random, 64, 4)], [4])
    return Policy("none", "random", Box.from_shape((24,)), Discrete(4), [], [lstm], [head])


def _nature_cnn(random: Random) -> Policy:
    network: list[layers.Layer] = []
    for inputs, outputs, size, stride in (4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1):
        fan_in = inputs * size * size
        kernel, bias = _weights(random, fan_in, outputs, inputs, size, size), _weights(random, fan_in, outputs)
        network += [layers.Conv(kernel, bias, (stride, stride)), layers.Activation(layers.ElementwiseFunction.RELU)]
    network += [*common_layers.flatten_chw_in_hwc_order(), *_mlp(random, (3136, 512), "relu")]
    image = Box.from_shape((84, 84, 4), 0, 255, "uint8")
    # The pixels are rounded down first, since a real export does that to match the trainer's cast to bytes.
    steps = [
        layers.Activation(layers.ElementwiseFunction.FLOOR),
        layers.Affine(1 / 255),
        *common_layers.flat_hwc_to_chw(image.shape),
    ]
    return Policy(
        "none", "random", image, Discrete(6), steps, network, [CategoricalHead([_dense(random, 512, 6)], [6])]
    )


def _relu(*sizes: int) -> Callable[[Random], Policy]:
    return lambda random: _continuous(random, sizes, "relu")


def _normal(random: Random, size: int) -> Array:
    return random.normal(size=(_OBSERVATIONS, size))


def _noise(random: Random, size: int) -> Array:
    return random.integers(0, 256, (_NOISE_FRAMES, size))


def _bouncing_ball(random: Random, size: int) -> Array:
    """Generates frames of a ball that crosses a still background."""
    frames = np.repeat(random.integers(0, 256, (1, 84, 84)), _GAME_FRAMES + _STACKED_FRAMES, axis=0)
    for step, frame in enumerate(frames):
        top, left = abs(3 * step % 160 - 80), abs(5 * step % 160 - 80)
        frame[top : top + 4, left : left + 4] = 255
    return _stack(frames)


def _stack(frames: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(frames, _STACKED_FRAMES, axis=0)
    return np.array(windows[:_GAME_FRAMES])


@dataclass(frozen=True)
class Model:
    """This is a network to time, with trained weights and real observations where those are available.

    `case` is a corpus case with trained weights, and `recorded` is a file of real observations. Without them, `build`
    gives seeded random weights, and `generate` gives observations.
    """

    network: str
    build: Callable[[Random], Policy]
    case: str | None = None
    recorded: str | None = None
    generate: Callable[[Random, int], Array] = _normal

    def trained_case(self, corpus: Path | None) -> Path | None:
        return corpus / self.case if corpus and self.case else None


_SAC = "public/sb3/sac-Hopper-v3"
_MODELS = {
    "tanh": Model("24-64-64-4 tanh", _small, "public/sb2/ppo2-BipedalWalker-v2", "ppo2-BipedalWalker-v2.npz"),
    "sac": Model("11-256-256-3 relu", _relu(11, 256, 256, 3), _SAC, "sac-Hopper-v3.npz"),
    "sac-noise": Model("11-256-256-3 relu", _relu(11, 256, 256, 3), _SAC),
    "td3": Model(
        "24-400-300-4 relu", _relu(24, 400, 300, 4), "public/sb2/td3-BipedalWalker-v2", "td3-BipedalWalker-v2.npz"
    ),
    "wide": Model("376-400-300-17 relu", _relu(376, 400, 300, 17)),
    "lstm": Model("LSTM of 64", _lstm),
    "game": Model("Nature CNN", _nature_cnn, recorded="breakout-frames.npz", generate=_bouncing_ball),
    "noise": Model("Nature CNN", _nature_cnn, generate=_noise),
}
_GENERATED: dict[Callable[[Random, int], Array], str] = {
    _normal: "random inputs",
    _noise: "random pixels",
    _bouncing_ball: "frames of a bouncing ball",
}


def write_all(root: Path, corpus: Path | None, recordings: Path | None) -> dict[str, str]:
    """Writes a folder for each model, and returns titles that say which weights and observations each got."""
    titles = {}
    for name, model in _MODELS.items():
        folder = root / name
        folder.mkdir()
        random = np.random.default_rng(0)
        policy = model.build(random)
        case = model.trained_case(corpus)
        _write_policy(policy, case, "onnx", folder / FILE_NAMES["onnx"])
        if recordings and model.recorded:
            with np.load(recordings / model.recorded) as saved:
                is_game = "frames" in saved
                write_observations(_stack(saved["frames"]) if is_game else saved["obs"], folder)
            observations = "game frames" if is_game else "real inputs"
        else:
            write_observations(model.generate(random, flat_size(policy.observation_space)), folder)
            observations = _GENERATED[model.generate]
        titles[name] = f"{'trained' if case else 'untrained'} {model.network}, {observations}"
    return titles


def write_saved_model(root: Path, name: str, corpus: Path | None) -> None:
    """Adds a SavedModel to the folder that `write_all` made for a model."""
    model = _MODELS[name]
    policy = model.build(np.random.default_rng(0))
    _write_policy(policy, model.trained_case(corpus), "savedmodel", root / name / FILE_NAMES["savedmodel"])


def _write_policy(policy: Policy, case: Path | None, format: Format, out: Path) -> None:
    if case is None:
        lowered = lower_policy(policy)
        FORMATS[format].write(lowered.graph, Manifest.from_policy(policy, lowered, out.parent.name), out)
    elif not export_case(case, out, "--format", format):
        raise RuntimeError(f"The export of {case} was refused.")


def write_case(case: Path, folder: Path) -> bool:
    """Exports a corpus case with its recorded observations, and tells whether that succeeded."""
    folder.mkdir()
    if not export_case(case, folder / FILE_NAMES["onnx"]):
        return False
    with np.load(case / "expected.npz") as expected:
        write_observations(expected["obs"], folder)
    return True


def export_case(case: Path, out: Path, *options: str) -> bool:
    facts = json.loads((case / "case.json").read_text(encoding="utf-8"))
    return export(case / facts["checkpoint"], out, *facts["options"], *options)


def export(checkpoint: Path, out: Path, *options: str) -> bool:
    words = ["export", str(checkpoint), "-o", str(out), *options]
    return CliRunner().invoke(main, words, catch_exceptions=False).exit_code == 0


def write_observations(rows: Array, folder: Path) -> None:
    rows.astype("<f4").tofile(folder / "observations.f32")
