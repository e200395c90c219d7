"""Tests the paths that users pass in place of the checkpoint itself, such as a folder of logs."""

import shutil
import zipfile
from pathlib import Path

import pytest

from cases import case, refusal, run
from forgeries import members, zipped
from onnx_replay import assert_parity

SB3, SB2 = case("sb3/ppo-box"), case("sb2/dqn-plain-pickle")
APPLE_DOUBLE = b"\x00\x05\x16\x07"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def export_and_check_actions(each, path):
    result = run("export", path, "-o", "out.onnx", *each.options)
    assert result.exit_code == 0, result.output
    assert_parity(each, "out.onnx")
    return result.stdout


@pytest.mark.parametrize(("each", "saved"), [(SB3, "ppo_v1.5.zip"), (SB2, "ppo_v1.5.pkl")])
def test_the_name_that_save_was_given(each, saved):
    write_file(saved, each.checkpoint.read_bytes())
    assert f"from {saved}" in export_and_check_actions(each, "ppo_v1.5")
    Path("ppo_v1.5").mkdir()
    assert f"from {saved}" in export_and_check_actions(each, "ppo_v1.5")
    assert "Stable-Baselines" in run("inspect", "ppo_v1.5").stdout


def test_a_folder_of_logs_gives_its_only_checkpoint_or_a_list():
    write_file("logs/ppo/run_1/best_model.zip", SB3.checkpoint.read_bytes())
    write_file("logs/ppo/run_1/._best_model.zip", APPLE_DOUBLE)
    write_file("logs/ppo/run_1/evaluations.npz", (SB3.folder / "expected.npz").read_bytes())
    write_file("logs/progress.csv", b"step,reward\n")
    best, final = Path("logs/ppo/run_1/best_model.zip"), Path("logs/ppo/run_2/final.zip")
    assert f"from {best}" in export_and_check_actions(SB3, "logs")
    write_file("logs/ppo/run_2/final.zip", SB3.checkpoint.read_bytes()[:-50])
    assert f":\n  {best}\n  {final}\n" in refusal("export", "logs")


@pytest.mark.parametrize("name", ["rllib/ray29-ppo-connector-filter", "mlagents/ppo-continuous"])
def test_a_checkpoint_that_is_a_folder_is_found_from_above(name):
    each = case(name)
    shutil.copytree(each.folder, "project/run", ignore=shutil.ignore_patterns("*.onnx"))
    export_and_check_actions(each, "project")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_of_the_zip(compression):
    content = {"up/model.zip": SB3.checkpoint.read_bytes(), "__MACOSX/up/._model.zip": APPLE_DOUBLE}
    write_file("upload.zip", zipped(content, compression))
    export_and_check_actions(SB3, "upload.zip")


def test_a_zip_with_the_twins_that_macos_adds():
    content = {f"model/{name}": data for name, data in members(SB3.checkpoint).items()}
    write_file("model.zip", zipped({**content, "._model": APPLE_DOUBLE, "model/._data": APPLE_DOUBLE}))
    export_and_check_actions(SB3, "model.zip")


def test_a_zip_of_a_whole_run_is_to_be_unpacked():
    write_file("run.zip", zipped({"model.zip": SB3.checkpoint.read_bytes(), "vecnormalize.pkl": b""}))
    assert "Unpack it" in refusal("export", "run.zip")
