"""Compares exports of live models with the trainer's `predict`. test_sb3_live.py runs this in the sb3 environment."""

import zlib
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from definition import NORMALIZE, TORQUES, Case, pixels, spaces, vector
from models import build, randomise_weights, refresh_statistics
from oracle import play
from replay import ReplayEnv, draw_script, wrap
from sb3_contrib import QRDQN, CrossQ, MaskablePPO, RecurrentPPO
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
)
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
# These cases are not in the corpus, since they are too large or their files alone do not determine the policy.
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
    Case("half-precision", PPO, vector(3, dtype=np.float16), TORQUES, "", fractions=True),
    Case("vector-stack-normalize", PPO, vector(3), TORQUES, "", wrappers=("stack", "normalize")),
)  # fmt: skip


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random_model(case):
    """Returns a model with random weights and normaliser statistics, and its innermost environment."""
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
    model, env = random_model(case)
    exported = sb2jvm.export(model, "model.onnx")
    assert "traced" not in exported.summary and "sb2jvm.test.action" in exported.metadata
    assert_same_actions(exported, model, env)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_each_activation(activation):
    model, env = random_model(replace(PLAIN, policy_kwargs={"activation_fn": activation}))
    assert_same_actions(sb2jvm.export(model, "model.onnx"), model, env)


@pytest.mark.parametrize(
    "changes",
    [
        {"policy_kwargs": {"activation_fn": lambda: nn.LeakyReLU(0.3)}},
        {"policy_kwargs": {"activation_fn": nn.Hardshrink}},
        {"policy": type("Mine", (PPO.policy_aliases["MlpPolicy"],), {})},
    ],
    ids=str,
)
def test_the_users_own_code_is_traced(changes):
    model, env = random_model(replace(PLAIN, **changes))
    assert_same_actions(export_by_tracing(model), model, env)


@pytest.mark.parametrize("case", [case for case in CASES if case.code and "custom" in case.name], ids=lambda c: c.name)
def test_a_custom_network_is_traced_in_place(case):
    model, env = random_model(case)
    assert_same_actions(export_by_tracing(model), model, env)


def export_by_tracing(model):
    exported = sb2jvm.export(model, "model.onnx")
    assert "traced as it runs" in exported.summary
    return exported


CHANGED = ["ppo-normalize-frame-stack", "sac-gsde", "crossq-box", "recurrent-cnn", "qrdqn-cnn", "td3-dict-image"]


@pytest.mark.parametrize("case", [case for case in (*CASES, *UNRECORDED) if case.name in CHANGED], ids=lambda c: c.name)
def test_a_forward_hook_is_traced(case):
    model, env = random_model(case)
    for module in model.policy.modules():
        if isinstance(module, nn.Linear):
            module.register_forward_hook(lambda module, inputs, result: result * 0.9 + 0.05)
    assert_same_actions(export_by_tracing(model), model, env)


@pytest.mark.parametrize(("built", "put"), [(nn.Tanh, nn.ReLU), (nn.ReLU, partial(nn.Hardtanh, 0, 1e4))])
def test_a_replaced_activation_is_traced(built, put):
    model, env = random_model(replace(PLAIN, action_space=spaces.Discrete(3), policy_kwargs={"activation_fn": built}))
    model.policy.mlp_extractor.policy_net[1] = put()
    assert_same_actions(export_by_tracing(model), model, env)


def test_a_live_policy_exports_as_its_model_does():
    for changes in ({}, {"algorithm": SAC}, {"policy_kwargs": {"activation_fn": lambda: nn.LeakyReLU(0.3)}}):
        model, env = random_model(replace(PLAIN, **changes))
        exported = sb2jvm.export(model.policy, "policy.onnx")
        assert "The model has no environment" in exported.summary
        assert_same_actions(exported, model, env)


def test_files_nearby_are_never_read(tmp_path):
    random_model(NORMALIZED)[0].get_env().save("vecnormalize.pkl")
    model, env = random_model(PLAIN)
    model.save("PPO.zip")
    for each in (model, PPO.load("PPO.zip")):
        assert_same_actions(sb2jvm.export(each, "PPO.onnx"), model, env)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["PPO.onnx", "PPO.zip", "vecnormalize.pkl"]


def test_a_loaded_model_is_not_exported_without_its_statistics():
    model, env = random_model(NORMALIZED)
    model.learn(16).save("model.zip")
    model.get_env().save("statistics")
    for loaded in (PPO.load("model.zip"), PPO.load("model.zip", env=wrap(PLAIN, env))):
        with pytest.raises(sb2jvm.Refusal, match="trained under VecNormalize"):
            sb2jvm.export(loaded)
    assert_same_actions(sb2jvm.export(PPO.load("model.zip"), vec_normalize="statistics"), model, env)


@pytest.mark.parametrize("options", [{"frame_stack": 2}, {"no_vec_normalize": True}, {"python": "python"}], ids=str)
def test_options_cannot_override_the_environment(options):
    with pytest.raises(sb2jvm.Refusal, match=next(iter(options))):
        sb2jvm.export(random_model(NORMALIZED)[0], **options)


def test_wrappers_that_only_watch_are_passed():
    model, env = random_model(NORMALIZED)
    model.set_env(VecMonitor(VecCheckNan(model.get_env())))
    assert_same_actions(sb2jvm.export(model), model, env)


class NegateObservations(VecEnvWrapper):
    def reset(self):
        return -self.venv.reset()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return -observations, *rest


@pytest.mark.parametrize("wrapper", [NegateObservations, type("VecMonitor", (VecNormalize,), {}), VecNormalize])
def test_any_vector_wrapper_goes_inside(wrapper):
    model, env = random_model(NORMALIZED)
    model.get_env().training = False
    model.set_env(wrapper(model.get_env()))
    model.learn(16)
    assert_same_actions(sb2jvm.export(model), model, env)


def play_and_record(model, env, rows="rows.npz", steps=60):
    """Plays the model under its real wrappers, and returns the rows that the first environment's Recorder saved."""
    env.env_method("clear")
    observation, state, starts = env.reset(), None, None
    for _ in range(steps):
        masks = {"action_masks": get_action_masks(env)} if isinstance(model, MaskablePPO) else {}
        action, state = model.predict(observation, state, starts, deterministic=True, **masks)
        observation, _, starts, _ = env.step(action)
    env.env_method("save", rows, indices=0)
    return dict(np.load(rows))


def assert_gives_recorded_actions(exported, rows):
    assert len(np.unique(rows["action"], axis=0)) > 1
    np.testing.assert_allclose(replay(exported.path, rows)["action"], rows["action"], rtol=1e-4, atol=1e-5)


def pendulum():
    class ScaleVelocity(gym.ObservationWrapper):
        def observation(self, observation):
            return observation / np.float32([1, 1, 8])

    env = Monitor(sb2jvm.Recorder(gym.make("Pendulum-v1", max_episode_steps=25)), "monitor.csv")
    env = gym.wrappers.NormalizeObservation(
        gym.wrappers.RescaleAction(ScaleVelocity(env), np.float32(-1), np.float32(1))
    )
    env = gym.wrappers.TransformObservation(env, lambda x: np.clip(x, -2, 2), None)
    return TimeFeatureWrapper(gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(env, 2)))


@pytest.mark.parametrize("vector_class", [DummyVecEnv, SubprocVecEnv])
def test_gymnasiums_wrappers_go_inside(vector_class):
    env = VecNormalize(vector_class([pendulum] * 2))
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=64, n_epochs=1, seed=0).learn(64)
    model.policy.action_net.weight.data *= 100
    env.training = False
    env.env_method("set_wrapper_attr", "update_running_mean", False)
    exported = sb2jvm.export(model)
    assert_gives_recorded_actions(exported, play_and_record(model, env))
    assert "ScaleVelocity, RescaleAction, NormalizeObservation" in exported.summary
    assert sb2jvm.export(model, "held.onnx", against="rows.npz").path.exists()
    outside = sb2jvm.export(model, "outside.onnx", java_replaces=vector_class.__name__)
    assert "Box(-1, 1, (1,))" in outside.summary and "float[7]" in outside.summary
    env.close()


def test_a_loaded_model_under_a_new_normaliser_is_refused():
    PPO("MlpPolicy", pendulum(), n_steps=64, n_epochs=1).learn(64).save("model.zip")
    with pytest.raises(sb2jvm.Refusal, match="NormalizeObservation has seen only 0"):
        sb2jvm.export(PPO.load("model.zip", env=pendulum()))


def test_a_mask_is_recorded_and_passed():
    env = DummyVecEnv([lambda: sb2jvm.Recorder(InvalidActionEnvDiscrete(6, 20, 3))])
    model = MaskablePPO("MlpPolicy", env, seed=0)
    assert_gives_recorded_actions(sb2jvm.export(model), play_and_record(model, env))


def test_a_subclass_may_change_training_but_not_predict():
    model, env = random_model(replace(PLAIN, algorithm=type("Idle", (PPO,), {"train": lambda self: None})))
    assert_same_actions(sb2jvm.export(model), model, env)
    type(model).predict = lambda self, *args, **kwargs: (0, None)
    with pytest.raises(sb2jvm.Refusal, match="predict of its own"):
        sb2jvm.export(model)


def test_an_action_that_is_overwritten_in_place_is_traced():
    class Shielded(PPO.policy_aliases["MlpPolicy"]):
        def _predict(self, observation, deterministic=False):
            action = super()._predict(observation, deterministic)
            action[observation[:, 0] > 0] = 2
            return action

    model, env = random_model(replace(PLAIN, policy=Shielded, action_space=spaces.Discrete(3)))
    assert_same_actions(export_by_tracing(model), model, env)


def test_a_policy_that_converts_observations_in_its_own_way_is_refused():
    class Imputing(PPO.policy_aliases["MlpPolicy"]):
        def obs_to_tensor(self, observation):
            return super().obs_to_tensor(np.where(observation == -999, 0, observation))

    with pytest.raises(sb2jvm.Refusal, match=r"`obs_to_tensor` in sb3_live_checks.py, line \d+"):
        sb2jvm.export(random_model(replace(PLAIN, policy=Imputing))[0])


def test_a_layer_added_afterwards_is_traced():
    model, env = random_model(PLAIN)
    model.policy.action_net.gate = nn.Linear(3, 3)
    model.policy.action_net.register_forward_hook(lambda layer, inputs, result: layer.gate(result))
    assert_same_actions(export_by_tracing(model), model, env)


def test_a_compiled_policy_exports():
    model, env = random_model(PLAIN)
    model.policy = torch.compile(model.policy)
    exported = sb2jvm.export(model)
    model.policy = model.policy._orig_mod
    assert_same_actions(exported, model, env)


class ExportingCallback(BaseCallback):
    def _on_step(self):
        if self.n_calls % 8 == 0:
            sb2jvm.export(self.model, "latest.onnx", sampling=True)
        return True


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("name", ["ppo-normalize-frame-stack", "crossq-box", "sac-gsde"])
def test_exporting_from_a_callback_leaves_training_as_it_was(name, hooked, tmp_path):
    def weights_after_training(callback):
        model, _ = random_model(next(case for case in CASES if case.name == name))
        if hooked:
            model.policy.register_forward_hook(lambda *arguments: None)
        return model.learn(32, callback).policy.state_dict()

    torch.testing.assert_close(
        weights_after_training(ExportingCallback()), weights_after_training(None), rtol=0, atol=0
    )
    assert (tmp_path / "latest.onnx").exists()


def test_a_callback_leaves_gymnasiums_wrappers_as_they_were():
    def weights_after_training(callback):
        return PPO("MlpPolicy", pendulum(), n_steps=16, batch_size=16, seed=0).learn(32, callback).policy.state_dict()

    torch.testing.assert_close(
        weights_after_training(ExportingCallback()), weights_after_training(None), rtol=0, atol=0
    )


def save_sac_model(env):
    SAC("MlpPolicy", env, buffer_size=100, policy_kwargs={"net_arch": [4]}, seed=0).learn(40).save("sac.zip")
    return "sac.zip"


@pytest.mark.parametrize("count", [1, 4])
def test_an_off_policy_zip_is_refused_only_if_it_had_statistics(count):
    def pendulum():
        return make_vec_env("Pendulum-v1", count, seed=0)

    assert sb2jvm.export(save_sac_model(pendulum())).path.exists()
    with pytest.raises(sb2jvm.Refusal, match="`vec_normalize`: The model was trained"):
        sb2jvm.export(save_sac_model(VecNormalize(pendulum())))
