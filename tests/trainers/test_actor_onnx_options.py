"""These tests export ONNX actors by command line: what is inferred, what is asked for, and stated preprocessing.

onnx_actors/ holds made-up networks that are shaped like public ones. Expected actions come from ONNX Runtime.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import sb2jvm
from cases import Case, case, refusal, run
from importer_graphs import model_of
from onnx_replay import assert_parity, replay, session
from sb2jvm.graph.importer import translator
from sb2jvm.wrappers.files.statistics import load_statistics

CASES = {path.name: Case(path) for path in sorted((Path(__file__).parent / "onnx_actors").iterdir())}
FREE_ACTIONS = ["--action-space", "Box(-inf,inf,(2,))", "--returns", "action"]
LSTM_WEIGHTS = {"w": (1, 8, 3), "r": (1, 8, 2)}


@pytest.fixture(autouse=True)
def work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_actor(shape, body, outputs=("y",), opset=16, **details):
    """Writes actor.onnx, and returns an ONNX Runtime session for that file."""
    model = model_of(shape, body, opset, **details)
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    onnx.save(model, "actor.onnx")
    return session("actor.onnx")


def export_and_get_summary(*words, path="actor.onnx"):
    result = run("export", path, "-o", "out.onnx", *words)
    assert result.exit_code == 0, result.output
    return result.stdout


def export_refusal(*words, path="actor.onnx"):
    return refusal("export", path, "-o", "out.onnx", *words)


def actions_for(observations):
    """Returns the export's actions for one episode of observations."""
    rows = {"obs": observations.reshape(len(observations), -1), "episode_start": np.arange(len(observations)) == 0}
    return replay("out.onnx", rows)["action"]


def random_observations(*shape):
    return np.random.default_rng(1).normal(size=(6, *shape)).astype(np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.reshape(expected, actual.shape), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_actions_or_its_refusal(name, tmp_path):
    each = CASES[name].copied_to(tmp_path)
    if each.expect == "parity":
        assert_parity(each, each.export("out.onnx"))
    else:
        assert each.facts["refusal_names"] in export_refusal(*each.options)


def test_the_first_refusal_shows_the_tensors_and_ends_with_a_command_that_works_once_completed(tmp_path):
    each = CASES["under-vecnormalize"].copied_to(tmp_path / "my run")
    message = export_refusal("--returns", "unclipped", path=each.checkpoint)
    assert "input  obs float32 [1, 3]\n  output actions [1, 1]" in message
    assert "--observation-space" not in message
    answers = {"SPACE": "Box(-2,2,(1,))", "FILE": each.folder / "vecnormalize.pkl"}
    program, *words = shlex.split(message.splitlines()[-1])
    assert run(*(answers.get(word, word) for word in words), "-o", "out.onnx").exit_code == 0
    assert_parity(each, "out.onnx")

    report = json.loads(run("inspect", each.checkpoint, "--returns", "unclipped", "--json").stdout)
    assert (program, list(report["missing"])) == ("sb2jvm", ["--action-space", "--vec-normalize"])
    assert report["command"] == message.splitlines()[-1].strip()
    assert "output actions [1, 1]" in run("inspect", each.checkpoint).stdout
    with pytest.raises(sb2jvm.Refusal) as raised:
        sb2jvm.export(each.checkpoint, returns="unclipped")
    assert str(raised.value).endswith(report["command"])


def test_memory_without_a_recurrent_node_is_asked_for_with_all_else():
    body = "a = MatMul(x, w) next = Add(a, h) y = MatMul(next, v)"
    save_actor([1, 3], body, ["y", "next"], more_inputs="float[1,5] h", w=(3, 5), v=(5, 2))
    message = export_refusal()
    assert "h=next" in message
    assert message.endswith(
        "--observation-space SPACE --action-space SPACE --returns WORD --output-name NAME --state IN=OUT\n"
    )


@pytest.mark.parametrize(
    ("shape", "kind"),
    [([5, 3], "float"), ([1, 3, 3, 3], "float"), (["n", "m", 3], "float"), ([1, 3], "int64")],
    ids=str,
)
def test_a_shape_that_may_hold_a_batch_an_image_or_indices_is_not_taken_for_the_observations(shape, kind):
    save_actor(shape, "f = Cast<to=1>(x) y = MatMul(f, w)", kind=kind, w=(3, 2))
    assert "--observation-space SPACE" in export_refusal(*FREE_ACTIONS)


def test_an_input_that_the_stated_observation_cannot_feed_is_asked_about_with_all_else():
    save_actor([1, 2], "y = Mul(x, gain)", more_inputs="float[1] gain")
    message = export_refusal("--observation-space", "Box(-9,9,(2,))")
    assert message.endswith("--fixed NAME=VALUE --action-space SPACE --returns WORD\n")


def test_the_graph_wires_stacked_layers_and_leaves_out_a_critics_memory():
    body = """
        kept = Mul(h, goes_on) first, second = Split(kept)
        a, first_next = GRU<hidden_size=2>(x, w, r, "", "", first) b = Squeeze(a, zero)
        y, second_next = GRU<hidden_size=2>(b, u, r, "", "", second)
        value_all, g_next = GRU<hidden_size=2>(x, w, r, "", "", g)
        h_next = Concat<axis=0>(first_next, second_next)
    """
    memories, weights = (
        "float[2,1,2] h, float[1,1,2] g, float[1] goes_on",
        {"w": (1, 6, 3), "u": (1, 6, 2), "r": (1, 6, 2), "zero": [0]},
    )
    original = save_actor([1, 1, 3], body, ["g_next", "h_next", "y"], more_inputs=memories, **weights)
    export_and_get_summary(*FREE_ACTIONS, "--fixed", "goes_on=1")
    h, expected = np.zeros((2, 1, 2), np.float32), []
    for x in random_observations(1, 1, 3):
        h, y = original.run(["h_next", "y"], {"x": x, "h": h, "g": h[:1], "goes_on": np.float32([1])})
        expected.append(y)
    assert_close(actions_for(random_observations(3)), expected)
    assert "next value as 'h_next'" in export_refusal(*FREE_ACTIONS, "--state", "h=g_next")


def test_memory_is_not_assumed_for_a_node_that_reads_a_window_of_steps():
    body = 'all, h_next, c_next = LSTM<hidden_size=2>(x, w, r, "", "", h, c) y = Tanh(h_next)'
    memories = "float[1,1,2] h, float[1,1,2] c"
    original = save_actor([4, 1, 3], body, ["y", "h_next", "c_next"], more_inputs=memories, **LSTM_WEIGHTS)
    words = ["--observation-space", "Box(-9,9,(4,3))", *FREE_ACTIONS]
    assert "reads 4 steps at once" in export_refusal(*words)
    export_and_get_summary(*words, "--fixed", "h=0", "--fixed", "c=0", "--output-name", "y")
    zeros = np.zeros((1, 1, 2), np.float32)
    expected = [original.run(["y"], {"x": x, "h": zeros, "c": zeros})[0] for x in random_observations(4, 1, 3)]
    assert_close(actions_for(random_observations(4, 3)), expected)


def test_a_recurrent_node_with_no_input_for_its_memory_is_refused():
    save_actor([1, 1, 3], "y = LSTM<hidden_size=2>(x, w, r)", **LSTM_WEIGHTS)
    assert "lost its memory" in export_refusal(*FREE_ACTIONS)


@pytest.mark.parametrize(
    ("sampling", "later"),
    [
        ("n = RandomNormalLike(mean) e = Mul(n, std) s = Add(e, mean) y = Tanh(s)", "then applies Tanh"),
        ("u = RandomUniformLike(mean) l = Log(u) g = Sub(mean, l) y = ArgMax<axis=1>(g)", "then applies ArgMax"),
        ("p = Softmax(mean) l = Log(p) y = Multinomial(l)", "'mean'.\n"),
    ],
)
def test_a_file_that_samples_names_the_inner_tensor_to_take(sampling, later):
    weights = np.arange(6.0).reshape(3, 2)
    save_actor([1, 3], f"mean = MatMul(x, w) std = Exp(mean) {sampling}", w=weights)
    for named in ([], ["--output-name", "y"]):
        message = export_refusal(*FREE_ACTIONS, *named)
        assert "drawn from: 'mean'." in message and later in message
        assert message.endswith("--returns action --output-name NAME\n")
    export_and_get_summary(*FREE_ACTIONS, "--output-name", "mean")
    assert_close(actions_for(random_observations(3)), random_observations(3) @ weights)


def test_float16_is_named_as_the_cause():
    onnx.save(model_of([1, 3], "h = Cast<to=10>(w) y = MatMul(x, h)", kind="float16", w=(3, 2)), "actor.onnx")
    assert "MatMul in float16" in export_refusal(*FREE_ACTIONS)


def test_the_export_is_compared_with_the_file_on_every_row(monkeypatch):
    """Plants an importer bug that shows only far from zero, which the importer's own check on three rows misses."""
    save_actor([1, 2], "y = Neg(x)")

    def faulty_negation_rule(translator, call, results):
        return translator.apply_operator("Mul", translator.apply_operator("Min", call.first_operand, 50), -1)

    monkeypatch.setitem(translator._RULES, "Neg", faulty_negation_rule)
    assert "differ" in export_refusal("--observation-space", "Box(-99,99,(2,))", *FREE_ACTIONS)


def stack_frames(frames, count, axis):
    """Returns the stacked observations that VecFrameStack gives for one episode of frames."""
    padded = np.concatenate([np.zeros_like(frames[: count - 1]), frames])
    return [np.concatenate(padded[step : step + count], axis) for step in range(len(frames))]


HWC = ["--image-layout", "hwc"]


@pytest.mark.parametrize(
    ("taken", "frame", "stated", "words", "axis", "moved"),
    [
        ((6,), (3,), (3,), [], -1, False),
        ((6,), (3,), (6,), [], -1, False),
        ((6,), (3,), None, [], -1, False),
        ((4, 6), (2, 6), (2, 6), [], 0, False),
        ((4, 6), (4, 3), None, ["--frame-axis", "last"], -1, False),
        ((6, 4, 5), (4, 5, 3), (4, 5, 3), HWC, -1, True),
        ((6, 4, 5), (4, 5, 3), None, HWC, -1, True),
        ((2, 4, 4), (4, 4, 1), (2, 4, 4), HWC, -1, True),
        ((3, 8, 5), (4, 5, 3), (4, 5, 3), [*HWC, "--frame-axis", "first"], 0, True),
        ((4, 5, 6), (4, 5, 3), (4, 5, 3), HWC, -1, False),
        ((6, 4, 5), (3, 4, 5), None, ["--image-layout", "chw"], 0, False),
    ],
    ids=str,
)
def test_two_frames_are_stacked_and_transposed_as_the_network_takes_them(taken, frame, stated, words, axis, moved):
    original = save_actor(["batch", *taken], "f = Flatten(x) y = MatMul(f, w)", w=(int(np.prod(taken)), 2))
    space = ["--observation-space", f"Box(-9,9,{stated})"] if stated else []
    assert f"{frame})" in export_and_get_summary(*space, *words, "--frame-stack", "2", *FREE_ACTIONS)
    stacks = [
        stack.transpose(2, 0, 1) if moved else stack for stack in stack_frames(random_observations(*frame), 2, axis)
    ]
    assert_close(
        actions_for(random_observations(*frame)), [original.run(None, {"x": stack[None].copy()})[0] for stack in stacks]
    )


def test_an_image_in_a_dict_gets_its_channels_first():
    body = "f = Flatten(x) p = MatMul(f, w) y = Add(p, speed)"
    original = save_actor([1, 3, 4, 5], body, more_inputs="float[1,2] speed", w=(60, 2))
    words = ["--observation-space", "Dict(speed=Box(-9,9,(2,)),x=Box(-9,9,(4,5,3)))", *FREE_ACTIONS]
    assert "--image-layout" in export_refusal(*words)
    export_and_get_summary(*words, *HWC)
    feeds = [
        {"speed": row[None, :2], "x": row[2:].reshape(1, 4, 5, 3).transpose(0, 3, 1, 2).copy()}
        for row in random_observations(62)
    ]
    assert_close(actions_for(random_observations(62)), [original.run(None, feed)[0] for feed in feeds])


@pytest.mark.parametrize(
    ("taken", "words", "advice"),
    [
        ((2, 3), ["--observation-space", "Box(-9,9,(3,))", "--frame-stack", "2"], "adds no axis"),
        ((4, 6), ["--frame-stack", "2"], "(2, 6) or (4, 3)"),
        ((3, 3, 3), ["--observation-space", "Box(-9,9,(3,3,3))", *HWC], "do not decide"),
        ((12, 7, 7), HWC, "(12, 7, 7) or (7, 7, 12)"),
        ((6,), HWC, "three dimensions"),
    ],
    ids=str,
)
def test_a_layout_that_is_not_decided_is_refused(taken, words, advice):
    save_actor(["batch", *taken], "f = Flatten(x) y = MatMul(f, w)", w=(int(np.prod(taken)), 2))
    assert advice in export_refusal(*words, *FREE_ACTIONS)


def test_frames_are_normalised_before_they_are_stacked():
    each = case("sb2/ppo2-normalize-then-stack")
    statistics = shutil.copy(each.folder / "vecnormalize.pkl", ".")
    original = save_actor([1, 12], "y = MatMul(x, w)", w=(12, 2))
    assert "--vec-normalize FILE" in export_refusal("--frame-stack", "3", *FREE_ACTIONS)
    assert "vecnormalize.pkl" in export_and_get_summary(
        "--frame-stack", "3", "--vec-normalize", statistics, *FREE_ACTIONS
    )
    saved = load_statistics(Path(statistics))
    mean, variance = saved.moments[()]
    frames = np.clip(
        (random_observations(4) - mean) / np.sqrt(variance + saved.epsilon), -saved.clip, saved.clip
    ).astype(np.float32)
    assert_close(
        actions_for(random_observations(4)),
        [original.run(None, {"x": stack[None]})[0] for stack in stack_frames(frames, 3, -1)],
    )


def test_an_image_is_normalised_with_statistics_that_have_their_channels_last():
    statistics = case("sb3/ppo-normalize-image").folder / "vecnormalize.pkl"
    saved = load_statistics(statistics)
    mean, variance = saved.moments[()]
    height, width, channels = mean.shape
    original = save_actor([1, channels, height, width], "y = GlobalAveragePool(x)")
    spaces = ["--observation-space", f"Box(0,255,{mean.shape})", "--action-space", f"Box(-inf,inf,({channels},))"]
    export_and_get_summary(*spaces, *HWC, "--vec-normalize", statistics, "--returns", "action")
    images = np.random.default_rng(0).integers(0, 256, (3, *mean.shape)).astype(np.float32)
    normalized = np.clip((images - mean) / np.sqrt(variance + saved.epsilon), -saved.clip, saved.clip)
    feeds = [{"x": np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)} for image in normalized]
    assert_close(actions_for(images), [original.run(None, feed)[0] for feed in feeds])


def test_an_option_for_a_step_is_not_simply_to_be_left_out():
    checkpoint = case("mlagents/ppo-continuous").checkpoint
    assert "Java must do it" in export_refusal("--frame-stack", "2", path=checkpoint)
    assert "Leave it out." in export_refusal("--activation", "relu", path=checkpoint)


def test_a_folder_stands_for_its_only_actor():
    Path("run").mkdir()
    shutil.copy(Path(__file__).parents[1] / "loading" / "torch_files" / "zip.pt", "run/actor.pt")
    assert "torch.load('run/actor.pt'" in export_refusal(path="run")
    shutil.copy(CASES["opset-8"].checkpoint, "run")
    assert "Pass one of them:\n  run/actor.onnx\n  run/actor.pt" in export_refusal(path="run")
