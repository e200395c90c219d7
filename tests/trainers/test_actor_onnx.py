"""These tests export ONNX actors from Python and the command line. recorded_actors/ has those of real trainers."""

import json
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
from gymnasium import spaces
from onnx import TensorProto, helper, numpy_helper

import sb2jvm
from cases import refusal, run
from jvm_worker import ENGINES, ROOT, format_for
from onnx_replay import replay
from sb2jvm import Refusal
from sb2jvm.verify.jvm import load_policy
from sb2jvm.verify.replay import verify

RECORDED = Path(__file__).parent / "recorded_actors"
CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(RECORDED.glob("*/case.json"))}
SPACES = {
    "inf": np.inf,
    "Box": lambda low, high, shape=None: spaces.Box(np.float32(low), np.float32(high), shape),
    "Dict": lambda **parts: spaces.Dict(list(parts.items())),
    "Discrete": spaces.Discrete,
    "MultiBinary": spaces.MultiBinary,
}


class UnplayableEnv(gym.Env):
    """This environment has only spaces, and fails the test if an export resets or steps it."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = eval(observation_space, SPACES), eval(action_space, SPACES)

    def reset(self, **_):
        raise AssertionError("The export reset the environment")

    def step(self, action):
        raise AssertionError("The export stepped the environment")


def apply_recorded_wrapper(env, settings):
    settings = dict(settings)
    kind = settings.pop("class")
    if kind == "NormalizeObservation":
        env = gym.wrappers.NormalizeObservation(env, settings["epsilon"])
        env.obs_rms.mean, env.obs_rms.var, env.obs_rms.count = (
            np.array(settings[key]) for key in ("mean", "var", "count")
        )
        return env
    if "clip" in settings:
        return gym.wrappers.TransformObservation(env, lambda x: np.clip(x, -settings["clip"], settings["clip"]), None)
    if "subtract" in settings:
        centre, scale = np.float32(settings["subtract"]), np.float32(settings["divide"])
        return gym.wrappers.TransformObservation(env, lambda x: (x - centre) / scale, None)
    return getattr(gym.wrappers, kind)(env, **settings)


def export_recorded_actor(name, out, wrappers=None, **changes):
    arguments = {**CASES[name]["options"], **changes}
    env = UnplayableEnv(arguments.pop("observation_space"), arguments.pop("action_space"))
    for settings in CASES[name]["wrappers"] if wrappers is None else wrappers:
        env = apply_recorded_wrapper(env, settings)
    return sb2jvm.export_actor(RECORDED / name / "actor.onnx", env, out, **arguments)


def export_command_for(name):
    options = CASES[name]["options"]
    words = ["export", RECORDED / name / "actor.onnx", "--returns", options["returns"]]
    action_space = options["action_space"]
    # skrl passes its mean action unclipped, so the action may lie outside the environment's bounds.
    if name == "skrl-ppo-scaler":
        action_space = "Box(-inf,inf,(3,))"
    words += ["--observation-space", options["observation_space"], "--action-space", action_space]
    words += [f"--state={first}={following}" for first, following in options.get("state", {}).items()]
    return [*words, "--mask-key", options["mask"]] if "mask" in options else words


def recorded_rows_of(name):
    return dict(np.load(RECORDED / name / "expected.npz"))


def assert_parity(name, out):
    rows = recorded_rows_of(name)
    np.testing.assert_allclose(replay(out, rows)["action"], rows["action"], rtol=1e-4, atol=1e-5)


def run_java_self_test(export, engine):
    with load_policy(export, engine) as policy:
        return int(policy.selfTest())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "policy.onnx"


@pytest.mark.parametrize("name", CASES)
def test_a_recorded_actor_gives_its_trainers_actions(name, jvm, out):
    export_recorded_actor(name, out)
    assert_parity(name, out)
    comparison = jvm(verify, out, recorded_rows_of(name), "JAVA")
    assert comparison.matches, str(comparison)
    assert jvm(run_java_self_test, out, "JAVA") >= 2


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case["wrappers"]])
def test_the_command_line_takes_an_actor_without_wrappers(name, out):
    result = run(*export_command_for(name), "-o", out)
    assert result.exit_code == 0, result.output
    assert_parity(name, out)


@pytest.mark.parametrize(("format", "engine"), [*((format_for(each), each) for each in ENGINES[1:]), ("jar", None)])
def test_each_format_takes_an_actor(format, engine, jvm, tmp_path):
    path = export_recorded_actor("rl-games-lstm-rescaled", tmp_path / "Actor", format=format).path
    assert jvm(verify, path, recorded_rows_of("rl-games-lstm-rescaled"), engine).matches


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("rl-games-lstm-rescaled", {"returns": "unclipped"}),
        ("rsl-rl-lstm-clipped", {"returns": "action"}),
        ("skrl-ppo-scaler", {"returns": "unclipped"}),
        ("sbx-sac-vecnormalize", {"wrappers": CASES["sbx-sac-vecnormalize"]["wrappers"][:1]}),
    ],
)
def test_recorded_rows_show_a_wrong_word_or_a_missing_wrapper(name, changes, out):
    rows = RECORDED / name / "expected.npz"
    with pytest.raises(Refusal, match=r"(?s)would differ from that of the rows.*wrapper.*word for its result"):
        export_recorded_actor(name, out, against=rows, **changes)
    assert not out.exists()
    assert "in 160 rows of expected.npz" in export_recorded_actor(name, out, against=rows).summary


def save_linear_network(path, inputs, outputs):
    """Writes an ONNX network in which each output is a linear function of some inputs, and returns its weights."""
    random, nodes, weights = np.random.default_rng(0), [], {}
    for output, (sources, size) in outputs.items():
        for source in sources:
            name = f"{source}.{output}"
            weights[name] = random.normal(size=(int(np.prod(inputs[source][1:])), size)).astype(np.float32)
            nodes.append(helper.make_node("Flatten", [source], [f"{name}.flat"]))
            nodes.append(helper.make_node("MatMul", [f"{name}.flat", name], [f"{name}.term"]))
        nodes.append(helper.make_node("Sum", [f"{source}.{output}.term" for source in sources], [output]))
    graph = helper.make_graph(
        nodes,
        "actor",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)]), path)
    return weights


def box(*shape):
    return spaces.Box(-9, 9, shape)


OBSERVATIONS = np.random.default_rng(1).normal(size=(6, 4)).astype(np.float32)


@pytest.mark.parametrize(
    ("inputs", "space", "entries"),
    [
        ({"b": ["n", 2], "a": ["n", 2]}, spaces.Dict(a=box(2), b=box(2)), [[2, 3], [0, 1]]),
        ({"x": ["n", 3], "y": ["n", 1]}, spaces.Dict(a=box(1), b=box(3)), [[1, 2, 3], [0]]),
        ({"x": ["n", 2], "y": ["n", 2]}, spaces.Tuple([box(2), box(2)]), [[0, 1], [2, 3]]),
        ({"b": [1, 2]}, spaces.Dict(a=box(2), b=box(2)), [[2, 3]]),
        ({"x": [5, 4]}, box(4), [[0, 1, 2, 3]]),
    ],
    ids=["by name", "by size", "in order", "one key", "a fixed batch"],
)
def test_each_input_takes_its_part_of_the_observation(inputs, space, entries, tmp_path, out):
    weights = save_linear_network(tmp_path / "actor.onnx", inputs, {"out": (list(inputs), 2)})
    sb2jvm.export_actor(tmp_path / "actor.onnx", (space, box(2)), out, returns="action")
    expected = sum(OBSERVATIONS[:, own] @ weights[f"{name}.out"] for name, own in zip(inputs, entries, strict=True))
    np.testing.assert_allclose(replay(out, {"obs": OBSERVATIONS})["action"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "space", "words"),
    [
        ({"x": [1, 2], "y": [1, 2]}, spaces.Dict(a=box(2), b=box(2)), "the key of its own name"),
        ({"x": [1, 4]}, spaces.Dict(a=box(2), b=box(2)), "FlattenObservation"),
        ({"x": [1, 3, 4, 5]}, box(4, 5, 3), "moves the axes"),
        ({"x": [1, 5]}, box(4), "has all the wrappers"),
        ({"x": [1, 4], "h": [1, 3]}, box(4), 'state={"input": "output"}.*fixed={"input": value}'),
    ],
)
def test_inputs_are_not_guessed(inputs, space, words, tmp_path, out):
    save_linear_network(tmp_path / "actor.onnx", inputs, {"out": (list(inputs), 2)})
    with pytest.raises(Refusal, match=words):
        sb2jvm.export_actor(tmp_path / "actor.onnx", (space, box(2)), out, returns="action")


def test_outputs_constants_and_a_mask_are_named_on_the_command_line(tmp_path, out):
    outputs = {"value": (["x"], 1), "push": (["x", "goal"], 2), "gear": (["x"], 3)}
    weights = save_linear_network(tmp_path / "actor.onnx", {"x": [1, 4], "goal": [1, 2]}, outputs)
    words = ["export", tmp_path / "actor.onnx", "-o", out, "--observation-space", "Box(-9,9,(4,))", "--mask"]
    words += ["--action-space", "Tuple(Discrete(3),Box(-1,1,(2,)))", "--returns", "values,unclipped"]
    assert "--output-name NAME" in refusal(*words)
    words += ["--output-name", "gear", "--output-name", "push"]
    assert "--fixed NAME=VALUE" in refusal(*words)
    assert "takes one number, or 2" in refusal(*words, "--fixed", "goal=1,2,3")
    assert "the file's are: x, goal" in refusal(*words, "--fixed", "aim=1")
    assert run(*words, "--fixed", "goal=0.5,-0.25").exit_code == 0

    masks = 1 - np.eye(3)[np.arange(6) % 3]
    gears = np.where(masks, OBSERVATIONS @ weights["x.gear"], -np.inf).argmax(1)
    pushes = np.clip(OBSERVATIONS @ weights["x.push"] + [0.5, -0.25] @ weights["goal.push"], -1, 1)
    actions = replay(out, {"obs": OBSERVATIONS, "mask": masks})["action"]
    np.testing.assert_allclose(actions, np.column_stack([gears, pushes]), atol=1e-5)


def test_spaces_may_be_given_as_text(out):
    actor = RECORDED / "cleanrl-dqn" / "actor.onnx"
    sb2jvm.export_actor(actor, ("Box(-inf, inf, (6,))", "Discrete(4)"), out, returns="values")
    assert_parity("cleanrl-dqn", out)


def test_weights_alone_lead_to_export_actor(tmp_path, out):
    with zipfile.ZipFile(tmp_path / "sbx.zip", "w") as archive:
        archive.writestr("data", json.dumps({"policy_class": {"__module__": "sbx.sac.policies"}}, indent=4))
        archive.writestr("_stable_baselines3_version", "2.9.2")
    assert "is from SBX" in refusal("export", tmp_path / "sbx.zip", "-o", out)
    for name in ("zip.pt", "legacy.pt"):
        weights = shutil.copy(ROOT / "tests" / "loading" / "torch_files" / name, tmp_path)
        assert "sb2jvm.export_actor" in refusal("export", weights, "-o", out, "--returns", "action")
        with pytest.raises(Refusal, match="load_state_dict"):
            sb2jvm.export_actor(weights, (box(4), box(2)), out, returns="action")
    with pytest.raises(Refusal, match="Load the weights into your network"):
        sb2jvm.export_actor({"weight": np.ones(2)}, (box(4), box(2)), out, returns="action")


def test_the_actors_own_file_is_never_replaced(tmp_path):
    save_linear_network(tmp_path / "actor.onnx", {"x": [1, 4]}, {"out": (["x"], 2)})
    content = (tmp_path / "actor.onnx").read_bytes()
    with pytest.raises(Refusal):
        sb2jvm.export_actor(
            tmp_path / "actor.onnx", (box(4), box(2)), tmp_path / "actor.onnx", returns="unit", force=True
        )
    assert (tmp_path / "actor.onnx").read_bytes() == content


def test_a_mask_has_no_entries_for_a_continuous_part_before_the_choices(tmp_path, out):
    weights = save_linear_network(tmp_path / "actor.onnx", {"x": [1, 4]}, {"out": (["x"], 7)})
    actions = spaces.Tuple([box(2), spaces.Discrete(3), spaces.Discrete(2)])
    returns = ["action", "values", "logits"]
    sb2jvm.export_actor(tmp_path / "actor.onnx", (box(4), actions), out, returns=returns, mask=True)
    gears, switches = np.arange(6) % 3, np.arange(6) % 2
    masks = np.hstack([np.eye(3)[gears], np.eye(2)[switches]])
    expected = np.column_stack([OBSERVATIONS @ weights["x.out"][:, :2], gears, switches])
    np.testing.assert_allclose(replay(out, {"obs": OBSERVATIONS, "mask": masks})["action"], expected, atol=1e-5)


def test_log_deviations_follow_the_means_of_their_own_part(tmp_path, out):
    weights = save_linear_network(tmp_path / "actor.onnx", {"x": [1, 4]}, {"out": (["x"], 7)})
    env = box(4), spaces.Tuple([spaces.Box(0, 4, (2,)), spaces.Discrete(3)])
    with pytest.raises(Refusal, match=r"mean_and_log_std=True.*RLlib's checkpoint"):
        sb2jvm.export_actor(tmp_path / "actor.onnx", env, out, returns=["tanh", "logits"])
    sb2jvm.export_actor(tmp_path / "actor.onnx", env, out, returns=["tanh", "logits"], mean_and_log_std=True)
    results = OBSERVATIONS @ weights["x.out"]
    expected = np.column_stack([2 + 2 * np.tanh(results[:, :2]), results[:, 4:].argmax(1)])
    np.testing.assert_allclose(replay(out, {"obs": OBSERVATIONS})["action"], expected, atol=1e-5)
    with pytest.raises(Refusal, match="exactly one Box"):
        two_boxes = box(4), spaces.Tuple([box(1), box(2)])
        sb2jvm.export_actor(tmp_path / "actor.onnx", two_boxes, out, returns="unit", mean_and_log_std=True)
