"""Tests the handling of files that are no checkpoint, are damaged, or try to run code."""

import gzip
import io
import pickle
import sys
import zipfile
from collections import defaultdict

import numpy as np
import pytest

from cases import all_cases, case, refusal, run
from forgeries import call, instance, members, npy, with_attributes, with_variable, zipped
from onnx_replay import assert_parity
from sb2jvm.errors import Refusal
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.loading.pickles import unpickle
from sb2jvm.loading.text import load_json, load_yaml

ZIP, PICKLE = case("sb2/ppo2-zip-named-pkl"), case("sb2/dqn-plain-pickle")
WEIGHT = "model/pi_fc0/w:0"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def with_flipped_bit(content, index):
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


BAD_FILES = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "HTML page": b"\n<!DOCTYPE html><html><title>404</title></html>",
    "compressed archive": gzip.compress(PICKLE.checkpoint.read_bytes()),
    "is not a checkpoint": b"step,reward\n1,2\n",
    "Pass the file from": zipped({"notes.txt": "nothing"}),
    "replay buffer": instance("stable_baselines3.common.buffers.ReplayBuffer", observations=np.zeros((9, 4))),
    "--vec-normalize": (case("sb2/ppo2-vecnormalize-clip").folder / "vecnormalize.pkl").read_bytes(),
    "truncated": ZIP.checkpoint.read_bytes()[:-100],
    "ends too soon": PICKLE.checkpoint.read_bytes()[:-100],
    "Bad CRC": with_flipped_bit(ZIP.checkpoint.read_bytes(), 20_000),
    "has no member parameter_list": zipped({"data": "{}", "parameters": ""}),
    "diverged": with_variable(ZIP.checkpoint, WEIGHT, npy(np.full((6, 64), np.nan, np.float32))),
    "NaN or infinity": with_variable(ZIP.checkpoint, WEIGHT, npy(np.full((6, 64), 1e300))),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(cause, folder):
    (folder / "my modèle.pkl").write_bytes(BAD_FILES[cause])
    assert cause in refusal("export", "my modèle.pkl")
    assert len(list(folder.iterdir())) == 1


def test_a_missing_file_and_an_empty_folder_are_named(folder):
    assert "absent.zip: No such file" in refusal("export", "absent.zip")
    assert "no checkpoint" in refusal("export", folder)


@pytest.mark.parametrize("each", [each for each in all_cases("parity") if each.checkpoint.is_file()], ids=str)
def test_a_truncated_checkpoint_is_refused(each, folder):
    copy = each.copied_to(folder)
    copy.checkpoint.write_bytes(each.checkpoint.read_bytes()[: each.checkpoint.stat().st_size // 3])
    assert "truncated" in refusal("export", copy.checkpoint, "-o", "out.onnx", *copy.options)


class FileCreatingPickle:
    """Creates the file `made` when a real unpickler loads it."""

    def __reduce__(self):
        return open, ("made", "w")


CALLS = [
    pickle.dumps(FileCreatingPickle()),
    call("builtins.exec", "open('made', 'w')"),
    call("pickle.loads", pickle.dumps(FileCreatingPickle())),
    call("numpy.load", "made"),
    call("importlib.import_module", "wave"),
    b"\x80\x02(Vmade\nVw\nibuiltins\nopen\n.",
    b"\x80\x02(cbuiltins\nopen\nVmade\nVw\no.",
]


@pytest.mark.parametrize("payload", CALLS)
def test_a_pickle_runs_and_imports_nothing(payload, folder):
    assert isinstance(unpickle(payload, "payload"), PickledObject)
    (folder / "model").write_bytes(with_attributes(ZIP.checkpoint, learning_rate=payload))
    assert run("export", "model").exit_code == 0
    assert_parity(ZIP, "model.onnx")
    for attribute in ("policy", "policy_kwargs", "observation_space"):
        (folder / "model").write_bytes(with_attributes(ZIP.checkpoint, **{attribute: payload}))
        refusal("export", "model", "-o", "model.onnx")
    refusal("export", ZIP.checkpoint, "--vec-normalize", write_file(folder / "statistics", payload))
    assert not (folder / "made").exists()
    assert "wave" not in sys.modules


def write_file(path, content):
    path.write_bytes(content)
    return path


def test_object_arrays_stay_inert(folder):
    array = np.array([FileCreatingPickle()], object)
    assert isinstance(unpickle(pickle.dumps(array), "array")[0], PickledObject)
    refusal("export", write_file(folder / "model", with_variable(ZIP.checkpoint, WEIGHT, npy(array))))
    assert not (folder / "made").exists()


@pytest.mark.parametrize("protocol", [3, 5])
def test_bytes_cannot_pass_for_object_pointers(protocol):
    forged = pickle.dumps(np.ones(2, np.int64), protocol).replace(b"i8", b"O8")
    with pytest.raises(Refusal):
        unpickle(forged, "array")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_containers_come_back_as_they_were(protocol):
    arrays = [np.arange(6.0).reshape(2, 3).T, np.arange(3, dtype=">i4"), np.zeros((0, 2)), np.array(True)]
    loaded, rest = unpickle(pickle.dumps([arrays, {"a": (np.float32(0.5), {1}, b"", None)}], protocol), "values")
    assert rest == {"a": (0.5, {1}, b"", None)}
    for found, expected in zip(loaded, arrays, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_yaml_tags_run_nothing(folder):
    text = b"a: !!python/object/apply:builtins.open [made, w]\nb: !!python/module:wave\n"
    assert load_yaml(write_file(folder / "config.yml", text)) == {"a": ["made", "w"], "b": "module:wave"}
    assert not (folder / "made").exists()


def test_zip_member_paths_reach_no_file(folder):
    inner = folder / "inner"
    inner.mkdir()
    write_file(inner / "model", zipped({**members(ZIP.checkpoint), "../made": "x", str(folder / "made"): "x"}))
    assert run("export", inner / "model").exit_code == 0
    assert not (folder / "made").exists()

    write_file(folder / "outside.npy", members(io.BytesIO(members(ZIP.checkpoint)["parameters"]))[f"{WEIGHT}.npy"])
    write_file(inner / "model", zipped({**members(ZIP.checkpoint), "parameter_list": '["../outside"]'}))
    assert "no member ../outside.npy" in refusal("export", inner / "model", "-o", "model.onnx")


def test_an_unusual_compression_is_named(folder):
    assert "Unpack it" in refusal("export", write_file(folder / "m", zipped(members(ZIP.checkpoint), zipfile.ZIP_LZMA)))


class DictSubclass(dict):
    pass


class ListSubclass(list):
    pass


@pytest.mark.parametrize("protocol", [1, 2, 4])
def test_a_subclass_of_a_container_comes_back_as_that_container(protocol):
    settings = DictSubclass(hiddens=ListSubclass([64, 32]), one=ListSubclass([1]), counts=defaultdict(int, a=1))
    expected = {"hiddens": [64, 32], "one": [1], "counts": {"a": 1}}
    assert unpickle(pickle.dumps([settings, settings], protocol), "settings") == [expected, expected]


@pytest.mark.parametrize(("load", "text"), [(load_yaml, "a: 1\nb: 2\nc: d: e\n"), (load_json, '{\n"a": 1,\n"b" 2}')])
def test_a_syntax_error_is_named_with_its_line(load, text, folder):
    with pytest.raises(Refusal, match="settings has a syntax error in line 3"):
        load(write_file(folder / "settings", text.encode()))
