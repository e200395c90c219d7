"""These tests check that `evaluate` plays an export in a Gymnasium environment."""

import shutil
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces as gym_spaces

import sb2jvm
from cases import case, refusal, run
from java_simulators import compile_simulators_into
from sb2jvm.checking.probe.spaces import value_from_flat_row
from sb2jvm.exporting import write_export
from sb2jvm.formats.table import read_manifest
from sb2jvm.jvm.cache import cache_folder
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.options import OutputOptions
from sb2jvm.policy import layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead
from scripted_gym import Noise, flat


def leaf_space(kind, low, high):
    if kind == "box":
        return gym_spaces.Box(low, high, dtype=np.float64)
    if kind == "discrete":
        return gym_spaces.Discrete(int(high - low + 1), start=int(low))
    return gym_spaces.MultiBinary(low.shape) if kind == "multi_binary" else gym_spaces.MultiDiscrete(high - low + 1)


def gym_space_in_both_key_orders(layout):
    """Returns the export's space in Gymnasium twice: as it is, and with a Dict's keys reversed, as an env may have
    them.
    """
    parts = []
    for field in layout.fields:
        low, high = (np.broadcast_to(bound, field.size).reshape(field.shape) for bound in (field.low, field.high))
        parts.append((field.name, leaf_space(field.kind, low.astype(float), high.astype(float))))
    if len(parts) == 1:
        return parts[0][1], parts[0][1]
    return gym_spaces.Dict(parts), gym_spaces.Dict(parts[::-1])


class RecordedRowsEnv(gym.Env):
    """This environment replays recorded observations, rewards and masks, and stores the actions that it gets."""

    def __init__(self, export, rows):
        manifest = read_manifest(export)
        self.flat_observations, self.observation_space = gym_space_in_both_key_orders(manifest.observation)
        self.flat_actions, self.action_space = gym_space_in_both_key_orders(manifest.action)
        self.rows, self.actions, self.seeds = rows, [], []
        self.starts = [*rows.get("episode_start", np.arange(len(rows["obs"])) == 0), True]
        self.rewards = [*np.ravel(rows.get("prev_reward", np.ones(len(rows["obs"])))), 1]

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return self.next_observation_and_info()

    def step(self, action):
        self.actions.append(flat(self.flat_actions, action))
        row = len(self.actions)
        observation, info = self.next_observation_and_info()
        return observation, self.rewards[row], False, self.starts[row], info

    def next_observation_and_info(self):
        row = len(self.actions) % len(self.rows["obs"])
        info = {"action_mask": self.rows["mask"][row]} if "mask" in self.rows else {}
        return value_from_flat_row(self.flat_observations, self.rows["obs"][row]), info


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sb2/a2c-lnlstm-box", ["--sampling"]),
        ("sb2/a2c-lnlstm-box", ["--format", "jar", "--class-name", "a.b.Agent"]),
        ("sb2/a2c-lnlstm-box", ["--format", "savedmodel"]),
        ("sb2/ppo2-cnn", []),
        ("sb2/ppo2-discrete-obs-multibinary", ["--sampling"]),
        ("sb3/trpo-dict", []),
        ("sb3/maskable-ppo-multidiscrete", []),
        ("mlagents/ppo-hybrid-normalize", []),
        ("marllib/vdppo-mlp-mask", []),
        ("rllib/ray18-ppo-lstm-prev", []),
    ],
)
def test_the_environment_gets_the_trainers_actions(name, words, tmp_path):
    export = case(name).export(tmp_path / "renamed", *words)
    env = RecordedRowsEnv(export, case(name).rows)
    episodes = sum(env.starts[:-1])
    evaluation = sb2jvm.evaluate(export, env, episodes, seed=7)
    case(name).assert_actions(env.actions)
    assert env.seeds == list(range(7, 7 + episodes))
    assert evaluation.lengths == np.diff(np.flatnonzero(env.starts)).tolist()
    assert sum(evaluation.returns) == pytest.approx(sum(env.rewards[1:]), abs=1e-4)


def test_digits_beyond_a_float_reach_the_policy(tmp_path):
    now = 1.7e9
    space = spaces.Box.from_shape((2,), dtype="float64")
    steps = [layers.Normalize(np.full(2, now), np.ones(2))]
    policy = Policy("", "", space, spaces.Discrete(2), steps, [], [CategoricalHead([], [2])])
    export = write_export(policy, OutputOptions(tmp_path / "model.onnx"), "", "", [])
    env = RecordedRowsEnv(export.path, {"obs": now + np.array([[1.0, 2], [2, 1]])})
    sb2jvm.evaluate(export, env, 1)
    assert np.ravel(env.actions).tolist() == [1, 0]


def test_samples_follow_the_trainers_probabilities_and_the_seed(tmp_path):
    model = case("sb2/ppo2-zip-named-pkl")
    export = model.export(tmp_path / "model.onnx", "--sampling")
    row = model.rows["probs"].max(axis=1).argmin()

    def sampled_actions(seed):
        env = RecordedRowsEnv(export, {"obs": np.tile(model.rows["obs"][row], (1500, 1))})
        sb2jvm.evaluate(export, env, 1, seed, sample=True)
        return np.ravel(env.actions).astype(int)

    probabilities, first = model.rows["probs"][row], sampled_actions(0)
    np.testing.assert_allclose(np.bincount(first, minlength=len(probabilities)) / 1500, probabilities, atol=0.04)
    assert (sampled_actions(0) == first).all() and (sampled_actions(1) != first).any()


def cartpole_balancing_policy(steps=()):
    """Returns a CartPole policy that pushes the cart towards the side to which the pole falls."""
    space = read_space(gym.make("CartPole-v1").observation_space)
    lean = np.float32([0.1, 0.5, 10, 2])
    network = [layers.Dense(np.column_stack([-lean, lean]), np.zeros(2, np.float32))]
    return Policy("", "", space, spaces.Discrete(2), steps, network, [CategoricalHead([], [2])], training_return=431.5)


@pytest.fixture
def cartpole(tmp_path):
    return write_export(cartpole_balancing_policy(), OutputOptions(tmp_path / "cartpole.onnx"), "", "", []).path


def test_at_least_gates_on_the_mean_return(cartpole, tmp_path):
    result = run("evaluate", cartpole, "--env", "CartPole-v1", "--episodes", 2, "--at-least", 500)
    assert result.exit_code == 0, result.output
    assert "Episode 2 of 2: return 500 in 500 steps" in result.stderr
    for words in ["mean return  500", "431.5, over its last episodes, with sampled actions", "found nothing"]:
        assert words in result.stdout
    blind = replace(cartpole_balancing_policy([layers.Affine(1, 1)]), training_return=None)
    export = write_export(blind, OutputOptions(tmp_path / "blind.onnx"), "", "", []).path
    result = run("evaluate", export, "--env", "CartPole-v1", "--at-least", 100)
    assert result.exit_code == 1
    assert "is below 100" in result.stdout and "in training" not in result.stdout


def test_the_mean_and_the_spread_are_those_of_the_returns(tmp_path):
    export = write_export(
        cartpole_balancing_policy([layers.Affine(1, 1)]), OutputOptions(tmp_path / "blind.onnx"), "", "", []
    )
    evaluation = sb2jvm.evaluate(export, "CartPole-v1")
    assert len(evaluation.returns) == 10 and evaluation.std > 0
    assert (evaluation.mean, evaluation.std) == pytest.approx((np.mean(evaluation.returns), np.std(evaluation.returns)))


def test_a_users_function_makes_the_environment_and_the_check_finds_its_degrees(cartpole, tmp_path):
    (tmp_path / "port.py").write_text(
        "import gymnasium as gym\n"
        "def make():\n"
        "    return gym.wrappers.TransformObservation(gym.make('CartPole-v1'), lambda x: x * [1, 1, 57.3, 1], None)\n"
    )
    program = "import sys; sys.path.remove(''); sys.modules['jpype'] = None; from sb2jvm.cli import main; main()"
    command = [sys.executable, "-c", program, "evaluate", cartpole, "--env", "port:make", "--episodes", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "observation[2]" in done.stdout and "Degrees in place of radians" in done.stdout


def test_a_java_simulator_plays_in_a_jvm(cartpole, tmp_path):
    command = ["evaluate", cartpole, "--classpath", compile_simulators_into(tmp_path / "classes"), "--episodes", 2]
    result = run(*command, "--java-env", "CartPoleEnv", "--at-least", 501)
    assert result.exit_code == 1, result.output
    assert "Episode 2 of 2: return 500 in 500 steps" in result.stderr
    for words in ["mean return  500", "in training  431.5", "found nothing", "is below 501"]:
        assert words in result.stdout


def test_a_tilde_is_the_home_folder(cartpole, tmp_path, monkeypatch):
    compile_simulators_into(tmp_path / "classes")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_folder().parent))
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    shutil.copy(cartpole, tmp_path / "policy.onnx")
    recorder = sb2jvm.Recorder(gym.make("CartPole-v1"))
    assert list(sb2jvm.evaluate("~/policy.onnx", recorder, episodes=1).returns) == [500]
    recorder.save("~/rows.npz")
    assert (tmp_path / "rows.npz").is_file()
    result = run("evaluate", "~/policy.onnx", "--java-env=CartPoleEnv", "--classpath=~/classes", "--episodes=1")
    assert "mean return  500" in result.stdout, result.output


def test_it_needs_no_jdk(cartpole, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    result = run("evaluate", cartpole, "--env", "CartPole-v1", "--episodes", 1)
    assert result.exit_code == 0 and "mean return  500" in result.stdout and "needs a JDK" in result.stdout


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "Pass either"),
        (["--env", "Pendulum-v1"], "observation space is Box([-1, -1, -8], [1, 1, 8], (3,)), and the export's is"),
        (["--env", "NoSuch-v0"], "Cannot make the environment NoSuch-v0"),
        (["--env", "absent:make"], "No module named 'absent'"),
        (["--env", "json:make"], "json has no function make"),
        (["--env", "builtins:dict"], "Expected one Gymnasium environment, and got a dict"),
        (["--env", "CartPole-v1", "--max-steps", 499], "has not ended after 499 steps"),
        (["--env", "CartPole-v1", "--sample"], "Export it again with --sampling"),
        (["--env", "CartPole-v1", "--classpath", "."], "belong to --java-env"),
        (["--java-env", "Shop", "--config", "robots"], "KEY=VALUE"),
    ],
)
def test_a_mistake_in_the_command_is_named(words, expected, cartpole):
    assert expected in refusal("evaluate", cartpole, *words)


class FaultyThirdStepEnv(Noise):
    """This environment corrupts its third step, by passing that step's result through the function `fault`."""

    def __init__(self, fault=None, action_space=None):
        super().__init__(action_space=action_space or gym_spaces.Discrete(2))
        self.fault = fault

    def step(self, action):
        result = super().step(action)
        return self.fault(*result) if self.time == 3 else result


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (
            FaultyThirdStepEnv(lambda *result: 1 / 0),
            "after 2 steps of the episode with the seed 0.*step raised ZeroDivisionError",
        ),
        (FaultyThirdStepEnv(lambda obs, *rest: (obs * [1, np.nan, 1, 1], *rest)), r"observation\[1\] is nan"),
        (FaultyThirdStepEnv(lambda obs, *rest: (obs[:1], *rest)), "does not fit the environment's own space"),
        (FaultyThirdStepEnv(lambda obs, reward, *rest: (obs, None, *rest)), "reward is None"),
        (FaultyThirdStepEnv(lambda *result: result[:4]), "five values"),
        (FaultyThirdStepEnv(action_space=gym_spaces.Discrete(3)), r"action space is Discrete\(3\)"),
        (gym.make_vec("CartPole-v1", 2), "Expected one Gymnasium environment"),
    ],
)
def test_a_faulty_environment_is_named(env, expected, cartpole):
    with pytest.raises(sb2jvm.Refusal, match=expected):
        sb2jvm.evaluate(cartpole, env)


def test_other_bounds_of_an_action_and_another_image_layout_do_not_fit(tmp_path):
    model = case("sb2/td3-box")
    export = model.export(tmp_path / "model.onnx")
    env = RecordedRowsEnv(export, model.rows)
    low, high = env.action_space.low, env.action_space.high
    for bounds in [(low - 1, high), (low, high + 1)]:
        env.action_space = gym_spaces.Box(*bounds, dtype=np.float64)
        with pytest.raises(sb2jvm.Refusal, match="action space is"):
            sb2jvm.evaluate(export, env)
    model = case("sb2/ppo2-cnn")
    env = RecordedRowsEnv(model.export(export), model.rows)
    env.observation_space = gym_spaces.Box(0, 255, env.observation_space.shape[::-1])
    with pytest.raises(sb2jvm.Refusal, match="observation space is"):
        sb2jvm.evaluate(export, env)


def test_what_java_would_refuse_is_refused(tmp_path):
    masked, discrete = case("sb3/maskable-ppo-multidiscrete"), case("sb2/ppo2-discrete-obs-multibinary")
    for model, rows, expected in [
        (masked, {"obs": masked.rows["obs"]}, "never acts without a mask"),
        (masked, {**masked.rows, "mask": masked.rows["mask"] * 0}, "allows no choice"),
        (masked, {**masked.rows, "mask": masked.rows["mask"][:, 1:]}, "The mask has"),
        (discrete, {"obs": discrete.rows["obs"] + 99}, "which the observation space does not hold"),
    ]:
        export = model.export(tmp_path / "model.onnx")
        with pytest.raises(sb2jvm.Refusal, match=expected):
            sb2jvm.evaluate(export, RecordedRowsEnv(export, rows))
