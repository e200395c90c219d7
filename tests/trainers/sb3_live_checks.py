"""`sb2jvm.export` against the real trainer's `predict`. test_sb3_live.py runs this in the sb3 environment."""

import zlib
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from definition import NORMALIZE, TORQUES, Case, pixels, spaces, vector
from models import build, randomise_weights, refresh_statistics
from oracle import play
from replay import ReplayEnv, draw_script, wrap
from sb3_contrib import QRDQN, CrossQ, RecurrentPPO
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecCheckNan, VecEnvWrapper, VecMonitor, VecNormalize
from table import CASES, SMALL_CNN
from torch import nn

import sb2jvm
from onnx_replay import replay

ROWS = 48
PLAIN = Case("plain", PPO, vector(5), TORQUES, "")
NORMALIZED = replace(PLAIN, wrappers=NORMALIZE)
ACTIVATIONS = [
    *(nn.ReLU6, nn.Sigmoid, nn.SELU, nn.Softsign, nn.Hardswish, nn.Hardsigmoid, nn.LogSigmoid, nn.Softplus),
    *(nn.Identity, nn.CELU, nn.RReLU, nn.Hardtanh, nn.Softshrink, nn.Tanhshrink),
    partial(nn.ReLU, inplace=True),
    partial(nn.ELU, alpha=0.4),
    partial(nn.CELU, 2.0),
    partial(nn.RReLU, 0.3, upper=0.9),
    partial(nn.Hardtanh, -0.5, max_val=2),
    partial(nn.Softshrink, 0.2),
]
CAMERA = spaces.Dict({"camera": pixels(36, 40, 3), "gear": spaces.Discrete(3)})
UNSCALED = {**SMALL_CNN, "normalize_images": False}
# Too large to keep as files, or not decided by files.
UNRECORDED = (
    Case("td3-dict-image", TD3, CAMERA, TORQUES, "", "MultiInputPolicy"),
    Case("sac-shared-cnn", SAC, pixels(36, 40, 3), TORQUES, "", "CnnPolicy", {"share_features_extractor": True}),
    Case("qrdqn-cnn", QRDQN, pixels(3, 36, 40), spaces.Discrete(3), "", "CnnPolicy", SMALL_CNN),
    Case("recurrent-cnn", RecurrentPPO, pixels(36, 40, 1), TORQUES, "", "CnnLstmPolicy", {"lstm_hidden_size": 8}),
    Case("crossq-no-batch-norm", CrossQ, vector(5), TORQUES, "", policy_kwargs={"batch_norm": False}),
    Case("normalized-cnn", PPO, pixels(36, 40, 3), TORQUES, "", "CnnPolicy", UNSCALED,
         wrappers=("transpose", "stack", "normalize")),
    Case("frames-on-either-axis", PPO, vector(1, 36, 40), TORQUES, "", "CnnPolicy", UNSCALED,
         wrappers=("stack",), channels_order="first"),
    Case("frames-stacked-on-the-height", PPO, pixels(6, 8, 3), TORQUES, "",
         wrappers=("stack",), channels_order="first"),
    Case("narrowest-in-width", PPO, pixels(9, 4, 6), TORQUES, ""),
    Case("vector-stack-normalize", PPO, vector(3), TORQUES, "", wrappers=("stack", "normalize")),
)  # fmt: skip


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepared(case):
    """A model with random weights and statistics, and its innermost environment."""
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    env = ReplayEnv(case, draw_script(case, ROWS, rng))
    model = build(case, wrap(case, env), seed=0)
    randomise_weights(model, refresh_statistics(model, ROWS, rng), rng)
    return model, env


def assert_same_actions(exported, model, env):
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().training = False
    rows, clear = play(model, env)
    actions = replay(exported.path, {**rows, "episode_start": env.script.starts})["action"]
    assert clear.mean() > 0.8
    assert len(np.unique(rows["action"], axis=0)) > 1
    np.testing.assert_allclose(actions[clear], rows["action"][clear], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("case", [case for case in (*CASES, *UNRECORDED) if not case.code], ids=lambda case: case.name)
def test_a_live_model_needs_no_options(case):
    model, env = prepared(case)
    assert_same_actions(sb2jvm.export(model, "model.onnx"), model, env)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_each_activation(activation):
    model, env = prepared(replace(PLAIN, policy_kwargs={"activation_fn": activation}))
    assert_same_actions(sb2jvm.export(model, "model.onnx"), model, env)


@pytest.mark.parametrize(
    "changes",
    [
        {"policy_kwargs": {"activation_fn": lambda: nn.LeakyReLU(0.3)}},
        {"policy_kwargs": {"activation_fn": nn.Hardshrink}},
        {"policy_kwargs": {"activation_fn": partial(nn.Softplus, threshold=1)}},
        {"policy": type("Mine", (PPO.policy_aliases["MlpPolicy"],), {})},
    ],
    ids=str,
)
def test_the_users_own_code_is_refused(changes):
    with pytest.raises(sb2jvm.Refusal, match=r"(saved with its code|Hardshrink|Softplus|Mine).*--python"):
        sb2jvm.export(prepared(replace(PLAIN, **changes))[0])


def test_files_nearby_are_never_read(tmp_path):
    prepared(NORMALIZED)[0].get_env().save("vecnormalize.pkl")
    model, env = prepared(PLAIN)
    model.save("PPO.zip")
    for each in (model, PPO.load("PPO.zip")):
        assert_same_actions(sb2jvm.export(each, "PPO.onnx"), model, env)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["PPO.onnx", "PPO.zip", "vecnormalize.pkl"]


def test_a_loaded_model_is_not_exported_without_its_statistics():
    model, env = prepared(NORMALIZED)
    model.learn(16).save("model.zip")
    model.get_env().save("statistics")
    for loaded in (PPO.load("model.zip"), PPO.load("model.zip", env=wrap(PLAIN, env))):
        with pytest.raises(sb2jvm.Refusal, match="trained under VecNormalize"):
            sb2jvm.export(loaded)
    assert_same_actions(sb2jvm.export(PPO.load("model.zip"), vec_normalize="statistics"), model, env)


@pytest.mark.parametrize("options", [{"frame_stack": 2}, {"no_vec_normalize": True}, {"python": "python"}], ids=str)
def test_options_cannot_override_the_environment(options):
    with pytest.raises(sb2jvm.Refusal, match=next(iter(options))):
        sb2jvm.export(prepared(NORMALIZED)[0], **options)


def test_wrappers_that_only_watch_are_passed():
    model, env = prepared(NORMALIZED)
    model.set_env(VecMonitor(VecCheckNan(model.get_env())))
    assert_same_actions(sb2jvm.export(model), model, env)


class Mirror(VecEnvWrapper):
    def reset(self):
        return -self.venv.reset()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return -observations, *rest


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        (Mirror, "the wrapper Mirror"),
        (type("VecMonitor", (VecNormalize,), {}), "the wrapper VecMonitor"),
        (VecNormalize, "a second VecNormalize"),
    ],
)
def test_other_wrappers_are_refused(wrapper, words):
    model, _ = prepared(NORMALIZED)
    model.set_env(wrapper(model.get_env()))
    with pytest.raises(sb2jvm.Refusal, match=words):
        sb2jvm.export(model)


def test_a_subclass_may_change_training_but_not_predict():
    model, env = prepared(replace(PLAIN, algorithm=type("Idle", (PPO,), {"train": lambda self: None})))
    assert_same_actions(sb2jvm.export(model), model, env)
    type(model).predict = lambda self, *args, **kwargs: (0, None)
    with pytest.raises(sb2jvm.Refusal, match="predict of its own"):
        sb2jvm.export(model)


def test_a_layer_added_afterwards_is_refused():
    model, _ = prepared(PLAIN)
    model.policy.action_net.gate = nn.Linear(3, 3)
    with pytest.raises(sb2jvm.Refusal, match=r"action_net\.gate\.weight"):
        sb2jvm.export(model)


def test_a_compiled_policy_exports():
    model, env = prepared(PLAIN)
    model.policy = torch.compile(model.policy)
    exported = sb2jvm.export(model)
    model.policy = model.policy._orig_mod
    assert_same_actions(exported, model, env)


class Exporter(BaseCallback):
    def _on_step(self):
        if self.n_calls % 8 == 0:
            sb2jvm.export(self.model, "latest.onnx", sampling=True)
        return True


@pytest.mark.parametrize("name", ["ppo-normalize-frame-stack", "crossq-box", "sac-gsde"])
def test_exporting_from_a_callback_leaves_training_as_it_was(name, tmp_path):
    def trained(callback):
        model, _ = prepared(next(case for case in CASES if case.name == name))
        return model.learn(32, callback).policy.state_dict()

    torch.testing.assert_close(trained(Exporter()), trained(None), rtol=0, atol=0)
    assert (tmp_path / "latest.onnx").exists()


def off_policy_zip(env):
    SAC("MlpPolicy", env, buffer_size=100, policy_kwargs={"net_arch": [4]}, seed=0).learn(40).save("sac.zip")
    return "sac.zip"


@pytest.mark.parametrize("count", [1, 4])
def test_an_off_policy_zip_is_refused_only_if_it_had_statistics(count):
    def pendulum():
        return make_vec_env("Pendulum-v1", count, seed=0)

    assert sb2jvm.export(off_policy_zip(pendulum())).path.exists()
    with pytest.raises(sb2jvm.Refusal, match="trained under VecNormalize"):
        sb2jvm.export(off_policy_zip(VecNormalize(pendulum())))
