"""These tests check that an option takes only values of its type, and that a path may start with `~`."""

import shutil

import numpy as np
import pytest

import sb2jvm
from cases import case, run
from onnx_replay import assert_parity
from sb2jvm.options import Options

NORMALIZED = case("sb2/ppo2-normalize-then-stack")


@pytest.mark.parametrize(
    "wrong",
    [
        {"force": "no"},
        {"sampling": 1},
        {"no_vec_normalize": "False"},
        {"frame_stack": True},
        {"frame_stack": 2.5},
        {"clip_obs": "10"},
        {"policy": 0},
        {"image_layout": ["hwc"]},
        {"vec_normalize": True},
        {"state": {"h": "next_h"}},
    ],
    ids=str,
)
def test_a_value_of_the_wrong_kind_is_an_error_and_replaces_nothing(wrong, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(TypeError, match=f"{next(iter(wrong))} is .*, but must be"):
        sb2jvm.export(NORMALIZED.checkpoint, tmp_path / "notes.txt", **wrong)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_numpys_scalars_are_taken():
    options = Options(frame_stack=np.int64(4), clip_obs=np.float32(5), mask=np.True_)
    assert [type(each) for each in (options.frame_stack, options.clip_obs, options.mask)] == [int, float, bool]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    shutil.copy(NORMALIZED.checkpoint, tmp_path / "model.zip")
    shutil.copy(NORMALIZED.folder / "vecnormalize.pkl", tmp_path / "moments.pkl")
    result = run("export", "~/model.zip", "--output=~/first.onnx", "--vec-normalize=~/moments.pkl", "--frame-stack=4")
    assert result.exit_code == 0, result.output
    assert_parity(NORMALIZED, tmp_path / "first.onnx")
    sb2jvm.export(tmp_path / "model.zip", "~/second.onnx", vec_normalize="~/moments.pkl", frame_stack=4)
    assert_parity(NORMALIZED, tmp_path / "second.onnx")
