import json

import pytest

from cases import case, refusal, run

HER = case("sb2/her-sac")
NORMALIZED = case("sb2/ppo2-normalize-then-stack")


def inspect_as_json(*words):
    result = run("inspect", "--json", *words)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_fields_have_their_offsets():
    report = inspect_as_json(HER.checkpoint)
    assert (report["trainer"], report["algorithm"]) == ("Stable-Baselines 2", "HER with SAC")
    fields = [(field["name"], field["offset"], field["size"]) for field in report["observation"]["fields"]]
    assert fields == [("achieved_goal", 0, 3), ("desired_goal", 3, 3), ("observation", 6, 5)]
    assert "[6..10] observation" in run("inspect", HER.checkpoint).stdout


def test_the_diagram_has_each_step_with_its_size():
    report = inspect_as_json(NORMALIZED.checkpoint, *NORMALIZED.options)
    lines = [" ".join(line.split()) for line in report["diagram"]]
    assert lines[:6] == ["observation 4", "normalize 4", "clip 4", "frame stack 16", "dense 20", "tanh 20"]
    assert (report["side_files"], report["state_size"]) == (["vecnormalize.pkl"], 12)


@pytest.mark.posix
@pytest.mark.parametrize("format", ["onnx", "savedmodel"])
def test_an_export_reads_like_its_checkpoint(format, tmp_path):
    copy = NORMALIZED.copied_to(tmp_path)
    (tmp_path / "vecnormalize.pkl").rename(tmp_path / " é\\u0041 😀.pkl")
    exported = copy.export(tmp_path / "out", "--format", format)
    assert inspect_as_json(exported) == inspect_as_json(copy.checkpoint, *copy.options)


def test_missing_facts_are_listed():
    report = inspect_as_json(case("rllib/ray080-ppo-default").checkpoint)
    assert report["trainer"] == "RLlib"
    assert {"--observation-space", "--action-space"} <= report["missing"].keys()


def test_several_policies_are_listed():
    report = inspect_as_json(case("rllib/ray086-ppo-multi-agent").checkpoint)
    assert (report["trainer"], report["missing"]) == ("RLlib", {"--policy": "bus, car, truck"})


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("sb2/ppo2-vecnormalize-clip", "normalize, clip, dense 20, tanh, dense 16, tanh, dense 2, clip"),
        ("rllib/ray18-ppo-tuples-clip", "one hot, one hot, dense 16, tanh, dense 12, tanh, dense 7, argmax, clip"),
        ("mlagents/ppo-memory", "lstm 6, dense 2, clip, rescale, dense 3, masked argmax"),
    ],
)
def test_the_steps_are_in_the_order_that_they_run(name, steps):
    assert f" {steps}\n" in run("inspect", case(name).checkpoint).stdout


@pytest.mark.parametrize(
    ("name", "option"), [("ppo2-custom-policy", "--python"), ("ppo2-normalize-then-stack", "--vec-normalize")]
)
def test_a_checkpoint_that_needs_more_still_shows_its_trainer(name, option):
    report = inspect_as_json(case(f"sb2/{name}").checkpoint)
    assert (report["trainer"], report["algorithm"]) == ("Stable-Baselines 2", "PPO2")
    assert option in report["missing"]


def test_a_damaged_export_is_refused(tmp_path):
    exported = HER.export(tmp_path / "out.onnx")
    content = bytearray(exported.read_bytes())
    content[len(content) // 3] ^= 1
    exported.write_bytes(content)
    assert "checksum" in refusal("inspect", exported)
