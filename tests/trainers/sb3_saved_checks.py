"""Tests files that the real Stable-Baselines3 has just saved. test_sb3_saved.py runs this in the sb3 environment."""

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TQC, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.torch_layers import FlattenExtractor

import sb2jvm
from onnx_replay import replay

BOX, DISCRETE = "Pendulum-v1", "Acrobot-v1"
POLICIES = [
    (PPO, BOX, {}, {"activation_fn": torch.nn.ELU}),
    (PPO, BOX, {"use_sde": True}, {"squash_output": True}),
    (A2C, DISCRETE, {}, {}),
    (MaskablePPO, DISCRETE, {}, {}),
    (RecurrentPPO, BOX, {}, {"lstm_hidden_size": 4}),
    (SAC, BOX, {"buffer_size": 9}, {}),
    (SAC, BOX, {"buffer_size": 9, "use_sde": True}, {"clip_mean": 0.3}),
    (TQC, BOX, {"buffer_size": 9}, {}),
    (CrossQ, BOX, {"buffer_size": 9}, {"batch_norm_eps": 0.5}),
    (TD3, BOX, {"buffer_size": 9}, {}),
    (DQN, DISCRETE, {"buffer_size": 9}, {}),
    (QRDQN, DISCRETE, {"buffer_size": 9}, {"n_quantiles": 3}),
    (ARS, DISCRETE, {}, {}),
]


def build_model(algorithm, env, arguments=None, **policy_kwargs):
    name = "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"
    return algorithm(name, env, policy_kwargs={"net_arch": [8], **policy_kwargs}, seed=0, **arguments or {})


def metadata_text(path):
    return " ".join(f"{entry.key}={entry.value}" for entry in onnx.load(path).metadata_props)


@pytest.mark.parametrize(("algorithm", "env", "arguments", "policy_kwargs"), POLICIES)
def test_the_file_of_policy_save_gives_the_models_actions(algorithm, env, arguments, policy_kwargs, tmp_path):
    model = build_model(algorithm, env, arguments, **policy_kwargs)
    for parameter in model.policy.parameters():
        parameter.data.normal_(0, 0.5)
    model.policy.save(tmp_path / "policy")
    sb2jvm.export(tmp_path / "policy", tmp_path / "out.onnx")

    observations = np.random.default_rng(0).uniform(-1, 1, (24, *model.observation_space.shape)).astype(np.float32)
    expected, state = [], None
    for observation in observations:
        action, state = model.predict(observation, state, deterministic=True)
        expected.append(np.ravel(action))
    assert len(np.unique(expected)) > 1
    actual = replay(tmp_path / "out.onnx", {"obs": observations, "episode_start": np.arange(24) == 0})["action"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    assert ("MaskablePPO" in metadata_text(tmp_path / "out.onnx")) == (algorithm is MaskablePPO)


class OwnExtractor(FlattenExtractor):
    pass


@pytest.mark.parametrize(
    ("network", "words"),
    [
        (lambda: build_model(ARS, BOX).policy, "whether ARS squashed"),
        (
            lambda: build_model(PPO, BOX, features_extractor_class=OwnExtractor).policy,
            "load this policy with its own class",
        ),
        (lambda: build_model(SAC, BOX, {"buffer_size": 9}).actor, "one network of a policy"),
    ],
)
def test_a_policy_file_that_does_not_decide_the_action_is_refused(network, words, tmp_path):
    network().save(tmp_path / "policy")
    with pytest.raises(sb2jvm.Refusal, match=words):
        sb2jvm.export(tmp_path / "policy", tmp_path / "out.onnx")


def test_a_live_model_gives_the_return_that_training_logged(tmp_path):
    model = build_model(PPO, gym.make("CartPole-v1"), {"n_steps": 128, "n_epochs": 1})
    sb2jvm.export(model, tmp_path / "new.onnx")
    assert "never trained" in metadata_text(tmp_path / "new.onnx")
    assert "training_return" not in metadata_text(tmp_path / "new.onnx")

    sb2jvm.export(model.learn(128), tmp_path / "trained.onnx")
    keys = {entry.key: entry.value for entry in onnx.load(tmp_path / "trained.onnx").metadata_props}
    logged = np.mean(model.get_env().env_method("get_episode_rewards")[0])
    assert float(keys["sb2jvm.training_return"]) == pytest.approx(logged)
    assert "never trained" not in metadata_text(tmp_path / "trained.onnx")
