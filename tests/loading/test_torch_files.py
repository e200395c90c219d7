"""Tests reading torch files and state dicts without torch. tests/recorders/torch_files.py wrote the two files."""

from pathlib import Path

import numpy as np
import pytest

from forgeries import members, zipped
from sb2jvm import Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.torch import load_torch
from sb2jvm.trainers.torch_weights import TorchWeights

ZIP, LEGACY = (Path(__file__).parent / "torch_files" / name for name in ("zip.pt", "legacy.pt"))
GRID = np.arange(24.0).reshape(4, 6) - 5
EXPECTED = {
    **dict.fromkeys(["grid", "parameter", "float16", "bfloat16", "float64", "int64"], GRID),
    "view": GRID[1:, ::2].T,
    "expanded": np.full(3, -5),
    "scalar": GRID[2, 3],
    "empty": np.zeros((0, 3)),
}


def zip_with_tensor_view(offset, shape, strides, count=24, key="0"):
    """Returns a torch zip with one tensor, which views the test grid's storage at this offset, shape and strides."""

    def int_opcodes(values):
        return "".join(f"I{value}\n" for value in values)

    storage = f"(Vstorage\nctorch\nFloatStorage\nV{key}\nVcpu\nI{count}\ntQ"
    view = f"I{offset}\n({int_opcodes(shape)}t({int_opcodes(strides)}t"
    tensor = f"ctorch._utils\n_rebuild_tensor_v2\n({storage}{view}tR."
    return zipped({**members(ZIP), "zip/data.pkl": tensor})


@pytest.mark.parametrize("path", [ZIP, LEGACY], ids=lambda path: path.stem)
@pytest.mark.parametrize("opened", [InputPath, Path.read_bytes])
def test_tensors_come_back_as_they_were(path, opened):
    tensors = load_torch(opened(path))
    assert tensors.keys() == EXPECTED.keys()
    for name, expected in EXPECTED.items():
        assert tensors[name].shape == tensors[name].array().shape == expected.shape
        np.testing.assert_array_equal(tensors[name].array(), expected, name)


def test_a_view_may_end_on_the_last_number():
    np.testing.assert_array_equal(load_torch(zip_with_tensor_view(17, [2], [6])).array(), [12, 18])


@pytest.mark.parametrize(
    ("view", "words"),
    [
        ((18, [2], [6]), "beyond its storage"),
        ((-1, [2], [1]), "out of range"),
        ((5, [2], [-6]), "out of range"),
        ((0, [2, 2], [1]), "malformed"),
        ((0, [100], [1], 100), "96 bytes, not 400"),
        ((0, [1 << 20, 1 << 20], [0, 0]), "the limit"),
        ((0, [1], [1], 1 << 40), "the limit"),
        ((0, [1], [1], 24, "../data.pkl"), "no member"),
    ],
)
def test_a_tensor_cannot_reach_past_its_bytes_or_the_limit(view, words):
    with pytest.raises(Refusal, match=words):
        load_torch(zip_with_tensor_view(*view)).array()


def test_a_storage_is_not_read_until_it_is_needed():
    tensors = load_torch(zipped({name: data for name, data in members(ZIP).items() if name != "zip/data/0"}))
    np.testing.assert_array_equal(tensors["float16"].array(), GRID)


@pytest.mark.parametrize("path", [ZIP, LEGACY], ids=lambda path: path.stem)
def test_a_truncated_file_is_refused(path):
    data = path.read_bytes()
    for length in range(0, len(data), 37):
        with pytest.raises(Refusal):
            [tensor.array() for tensor in load_torch(data[:length]).values()]


def test_layers_are_in_numeric_order_and_unused_tensors_are_known():
    weights = TorchWeights({"net.10.weight": GRID * 2, "net.2.weight": GRID, "net.2.gate": GRID, "critic.w": GRID})
    first, second = (layer.dense() for layer in weights.submodule("net").numbered_submodules())
    np.testing.assert_array_equal([first.weight, second.weight], [GRID.T, GRID.T * 2])
    assert weights.unused_tensor_names(ignoring="critic") == ["net.2.gate"]


@pytest.mark.parametrize(("tensors", "words"), [({}, "no tensor net.weight"), ({"net.weight": GRID[0]}, "shaped")])
def test_a_missing_or_misshapen_tensor_is_named(tensors, words):
    with pytest.raises(Refusal, match=words):
        TorchWeights(tensors).submodule("net").dense()
