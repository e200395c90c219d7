"""Checks that an export refuses oversized input quickly. Each attempt runs with capped memory and processor time."""

import io
import pickle
import struct
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

from cases import REFUSED, case
from forgeries import instance, members, with_attributes, with_variable, zipped
from onnx_replay import assert_parity
from sb2jvm.loading.input_path import InputPath

PLAIN = case("sb2/ppo2-zip-named-pkl")


def cap_memory_and_cpu():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (15, 15))


def export_with_caps(folder, files):
    (folder / "X").mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    command = [sys.executable, "-m", "sb2jvm", "export", "X.zip"]
    return subprocess.run(command, cwd=folder, preexec_fn=cap_memory_and_cpu, capture_output=True, text=True)


def exponentially_nested(kind):
    value = kind([0])
    for _ in range(60):
        value = kind([value, value])
    return value


def npy_header(shape):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def zip_claiming_three_gigabytes():
    content = bytearray(zipped(members(PLAIN.checkpoint)))
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 3 << 30)
    return bytes(content)


def files_with_policy_kwargs(payload):
    return lambda: {"X.zip": with_attributes(PLAIN.checkpoint, policy_kwargs=payload)}


def files_with_zoo_config(text):
    return lambda: {"X.zip": PLAIN.checkpoint.read_bytes(), "X/config.yml": text.encode()}


def files_with_observation_space(name, **fields):
    return lambda: {"X.zip": with_attributes(PLAIN.checkpoint, observation_space=instance(name, **fields))}


EXCESSES = {
    "a huge string": files_with_policy_kwargs(b"\x80\x04\x8e" + (1 << 40).to_bytes(8, "little")),
    "a huge bytearray": files_with_policy_kwargs(b"\x80\x05\x96" + (1 << 40).to_bytes(8, "little")),
    "endless instructions": files_with_policy_kwargs(b"\x80\x02" + b"N0" * 2_000_000 + b"N."),
    "deep lists": files_with_policy_kwargs(b"\x80\x02" + b"]" * 100_000 + b"a" * 99_999 + b"."),
    "a deep key": files_with_policy_kwargs(b"\x80\x02})" + b"\x85" * 500_000 + b"Ns."),
    "doubling lists": files_with_policy_kwargs(pickle.dumps(exponentially_nested(list))),
    "a doubling key": files_with_policy_kwargs(
        b"\x80\x02}" + pickle.dumps(exponentially_nested(tuple), 2)[2:-1] + b"Ns."
    ),
    "one text, many times": files_with_policy_kwargs(pickle.dumps(["a" * 100_000] * 100_000)),
    "one text, many copies": files_with_policy_kwargs(
        b"\x80\x02(c_codecs\nencode\nq\x01(V" + b"a" * 100_000 + b"\nVlatin1\ntq\x02" + b"h\x01h\x02R" * 100_000 + b"l."
    ),
    "a huge array": lambda: {"X.zip": with_variable(PLAIN.checkpoint, "model/pi/w:0", npy_header((10**6, 10**6)))},
    "a huge member": lambda: {"X.zip": zip_claiming_three_gigabytes()},
    "a huge Discrete": files_with_observation_space("gym.spaces.discrete.Discrete", n=10**12),
    "a huge MultiBinary": files_with_observation_space("gym.spaces.multi_binary.MultiBinary", n=[10**5] * 2),
    "a huge config": files_with_zoo_config("a: " + "b" * 5_000_000),
    "doubling aliases": files_with_zoo_config(
        "a0: &a0 [0]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
    ),
    "deep YAML": files_with_zoo_config("[" * 5_000),
    "deep JSON": lambda: {"X.zip": zipped({**members(PLAIN.checkpoint), "data": "[" * 100_000})},
}
HARMLESS = {
    "a far memo index": files_with_policy_kwargs(b"\x80\x02}r\xff\xff\xff\x7f."),
    "doubling merges": files_with_zoo_config(
        "a0: &a0 {b: 0}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}]}}\n" for i in range(60))
    ),
}


@pytest.mark.parametrize("excess", EXCESSES)
@pytest.mark.posix
def test_an_excess_is_refused_by_its_limit(excess, tmp_path):
    done = export_with_caps(tmp_path, EXCESSES[excess]())
    assert done.returncode == REFUSED, done.stderr
    assert "limit" in done.stderr


@pytest.mark.parametrize("trick", HARMLESS)
@pytest.mark.posix
def test_a_trick_that_expands_to_nothing_costs_nothing(trick, tmp_path):
    assert export_with_caps(tmp_path, HARMLESS[trick]()).returncode == 0


@pytest.mark.posix
def test_a_replay_buffer_beside_the_checkpoint_is_not_read(tmp_path):
    with (tmp_path / "buffer.pkl").open("wb") as buffer:
        buffer.write(instance("stable_baselines3.common.buffers.ReplayBuffer")[:-1])
        buffer.truncate(8 << 30)
    assert export_with_caps(tmp_path, {"X.zip": PLAIN.checkpoint.read_bytes()}).returncode == 0
    assert_parity(PLAIN, tmp_path / "X.onnx")


def test_a_pickle_of_its_own_may_hold_a_large_table(tmp_path):
    table = [[row, 0.5] for row in range(400_000)]
    (tmp_path / "params.pkl").write_bytes(pickle.dumps({"env_config": table, "evaluation": {"env_config": table}}))
    assert InputPath(tmp_path / "params.pkl").unpickled_value["env_config"] == table


def test_only_the_tensors_that_are_asked_for_are_read(tmp_path):
    weights = io.BytesIO()
    with zipfile.ZipFile(weights, "w") as inner:
        inner.writestr("archive/small", b"acts")
        inner.writestr("archive/large", bytes(50 << 20))
    (tmp_path / "model.zip").write_bytes(zipped({"policy.pth": weights.getvalue(), "data": ""}, zipfile.ZIP_STORED))
    tracemalloc.start()
    try:
        assert InputPath(tmp_path / "model.zip").archive.open_inner_zip("policy.pth").read("small") == b"acts"
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
