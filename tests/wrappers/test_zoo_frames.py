"""Tests the frame stacks and image layouts that a model's files decide without any option."""

import pytest

from cases import case, refusal, run
from onnx_replay import assert_parity

STACK = "stable_baselines3.common.vec_env.VecFrameStack"


def case_with_zoo_config(name, folder, settings):
    """Returns a copy of a test case with an RL Zoo config beside it."""
    copy = case(name).copied_to(folder)
    (folder / copy.checkpoint.stem).mkdir()
    (folder / copy.checkpoint.stem / "config.yml").write_text(settings)
    return copy


def export_summary(copy, out, *options):
    result = run("export", copy.checkpoint, "-o", out, *options)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def frame_stack_option(name):
    options = case(name).options
    return options[options.index("--frame-stack") + 1]


@pytest.mark.parametrize(("name", "order"), [("ppo-matrix-frame-stack", "null"), ("ppo-matrix-frames-first", "first")])
def test_vec_frame_stack_among_the_zoos_vector_wrappers_goes_inside(name, order, tmp_path):
    stack = f"{{{STACK}: {{n_stack: {frame_stack_option(f'sb3/{name}')}, channels_order: {order}}}}}"
    settings = f"vec_env_wrapper: [mine.Inner, {stack}, stable_baselines3.common.vec_env.VecMonitor]"
    copy = case_with_zoo_config(f"sb3/{name}", tmp_path, settings)
    text = export_summary(copy, tmp_path / "out.onnx")
    assert_parity(copy, tmp_path / "out.onnx")
    assert "mine.Inner" in text
    assert "VecFrameStack" not in text
    if order == "first":
        assert "along the first axis" in refusal("export", copy.checkpoint, "--frame-axis", "last")


def test_a_stack_inside_another_wrapper_stays_javas_work(tmp_path):
    copy = case_with_zoo_config(
        "sb3/ppo-matrix-frame-stack", tmp_path, f"vec_env_wrapper: [{{{STACK}: {{n_stack: 2}}}}, a.B]"
    )
    text = export_summary(copy, tmp_path / "out.onnx")
    assert "VecFrameStack" in text
    assert "Stacks" not in text


@pytest.mark.parametrize("name", ["sb3/ppo-image-unscaled", "sb3/dqn-image-frame-stack"])
def test_frames_of_one_channel_need_no_layout(name, tmp_path):
    own = case(name)
    options = ["--frame-stack", frame_stack_option(name)] if "--frame-stack" in own.options else []
    export_summary(own, tmp_path / "out.onnx", *options)
    assert_parity(own, tmp_path / "out.onnx")
