"""These tests use the Java environments with Stable-Baselines3 and PettingZoo. test_trainers.py runs them."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.test import parallel_api_test
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

import sb2jvm
from sb2jvm.environments.java.playing import play_in_jvm
from sb2jvm.jvm.core import CoreSources
from sb2jvm.jvm.jdk import find_jdk, write_files_to_folder


@pytest.fixture(scope="module")
def classes():
    return os.environ["SIMULATORS"]


@pytest.fixture(scope="module")
def relay_env(classes):
    return sb2jvm.JavaParallelEnv("Relay", classes)


@pytest.mark.parametrize("name", ["Shop", "Queue"])
def test_the_checker_of_stable_baselines_passes(classes, name):
    with sb2jvm.JavaEnv(name, classes) as env:
        check_env(env)


def test_the_checker_of_pettingzoo_passes(relay_env):
    parallel_api_test(relay_env, num_cycles=10)


def test_agents_join_and_leave(relay_env):
    observations, infos = relay_env.reset(seed=7)
    assert {name: each.tolist() for name, each in observations.items()} == {"a": [0, 0, 7], "b": [0, 1, 7]}
    assert infos["b"]["action_mask"].tolist() == relay_env.action_masks()["b"].tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match=r"none for \['b'\]"):
        relay_env.step({"a": 1})
    played = []
    while relay_env.agents:
        observations, rewards, terminations, truncations, _ = relay_env.step({"a": 1, "b": 2, "c": 0})
        assert [each[1] for each in observations.values()] == ["abc".index(name) for name in rewards]
        ended = [[name for name in flags if flags[name]] for flags in (terminations, truncations)]
        played.append((rewards, *ended, relay_env.agents))
    assert played == [
        ({"a": 1, "b": 12, "c": 0}, [], [], ["a", "b", "c"]),
        ({"a": 1, "b": 12, "c": 20}, ["a"], [], ["b", "c"]),
        ({"b": 12, "c": 20}, ["c"], [], ["b"]),
        ({"b": 12}, [], ["b"], []),
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"extra": "a"}, "a Step for a, which is out of play"),
        ({"extra": "d"}, r"results for \[b, c, d\], but the agents are \[a, b, c\]"),
    ],
)
def test_a_step_for_an_agent_that_is_not_there_is_refused(classes, config, message):
    env = sb2jvm.JavaParallelEnv("Relay", classes, config)
    env.reset()
    with pytest.raises(sb2jvm.JavaError, match=message):
        for _ in range(3):
            env.step(dict.fromkeys(env.agents, 0))


def test_only_agents_with_equal_spaces_share_a_vector_environment(classes):
    env = sb2jvm.JavaParallelEnv("Relay", classes, {"unequal": True})
    assert [len(info["action_mask"]) for info in env.reset()[1].values()] == [3, 5]
    assert env.step({"a": 1, "b": 4})[1] == {"a": 1, "b": 14, "c": 0}
    with pytest.raises(sb2jvm.JavaError, match="a and b of Relay have different spaces"):
        sb2jvm.JavaVecEnv("Relay", 2, classes, {"unequal": True})


def test_a_vector_environment_plays_as_the_librarys_own_does_in_subprocesses(classes):
    def play(env):
        env.seed(11)
        played = [env.reset()]
        for _ in range(200):
            masks = np.stack(env.env_method("action_masks"))
            observations, rewards, dones, infos = env.step(masks.argmax(axis=1))
            ends = [(info["TimeLimit.truncated"], info.get("terminal_observation")) for info in infos]
            episodes = [(round(info["episode"]["r"]), info["episode"]["l"]) for info in infos if "episode" in info]
            played.append((masks, dict(observations), np.float32(rewards), dones, ends, episodes))
        env.close()
        return [dict(played[0]), *played[1:]]

    theirs = play(SubprocVecEnv([lambda: Monitor(sb2jvm.JavaEnv("Shop", classes))] * 2, start_method="fork"))
    assert data_equivalence(play(sb2jvm.JavaVecEnv("Shop", 2, classes, threads=2)), theirs, exact=True)
    assert {cut for step in theirs[1:] for cut, last in step[4] if last} == {False, True}


def test_each_agent_has_a_row_and_only_its_real_episodes_are_reported(classes):
    env = sb2jvm.JavaVecEnv("Relay", 2, classes)
    env.seed(4)
    assert env.reset()[[0, 1, 3, 4]].tolist() == [[0, 0, 4], [0, 1, 4], [0, 0, 5], [0, 1, 5]]
    steps = [env.step(np.array([1, 2, 0, 2, 1, 1])) for _ in range(4)]
    assert [step[1][3:].tolist() for step in steps] == [[2, 11, 0], [2, 11, 21], [0, 11, 21], [0, 11, 0]]
    assert [step[2][3:].tolist() for step in steps] == [[0, 0, 1], [1, 0, 0], [0, 0, 1], [1, 1, 0]]
    episodes = [
        (row, info["episode"]["r"], info["episode"]["l"], info["TimeLimit.truncated"], info["terminal_observation"][0])
        for step in steps
        for row, info in enumerate(step[3][:3])
        if "episode" in info
    ]
    assert episodes == [(0, 2, 2, False, 2), (2, 40, 2, False, 3), (1, 48, 4, True, 4)]


def test_threads_step_the_instances_side_by_side(classes):
    env = sb2jvm.JavaVecEnv("Unruly", 2, classes, threads=2)
    env.reset()
    assert len(set(env.step(np.array([11, 11]))[0][:, 1])) == 2
    with pytest.raises(sb2jvm.JavaError, match=r"Unruly: java\.lang\.IllegalStateException: The belt is stuck"):
        env.step(np.array([0, 2]))


@pytest.mark.parametrize("name", ["Shop", "Queue", "Relay"])
def test_an_export_earns_in_the_jvm_what_the_model_earns_in_python(classes, name, tmp_path):
    env = sb2jvm.JavaVecEnv(name, 1, classes)
    if name == "Shop":
        policy, env = "MultiInputPolicy", VecNormalize(env, norm_obs_keys=["price"])
    else:
        policy, env = "MlpPolicy", VecFrameStack(VecNormalize(env), 2)
    model = MaskablePPO(policy, env, n_steps=64, n_epochs=2, learning_rate=0.01, seed=0).learn(64)
    model.get_vec_normalize_env().training = False
    exported = sb2jvm.export(model, tmp_path / "model.onnx", play=env, episodes=3, sampling=True)
    assert "real episodes" in str(exported)
    expected = []
    for seed in range(5, 10):
        env.seed(seed)
        expected.append(evaluate_policy(model, env, n_eval_episodes=env.num_envs)[0])
    play = play_in_jvm(tmp_path / "model.onnx", name, classes, episodes=5, seed=5, sample=False, max_steps=9)
    assert play.returns == pytest.approx(expected)
    if name == "Shop":  # The Shop simulator throws an exception if a sampled action ignores the mask.
        drawn = play_in_jvm(tmp_path / "model.onnx", name, classes, episodes=5, seed=5, sample=True, max_steps=9)
        assert drawn.returns != play.returns


def test_the_example_of_the_docs_learns(tmp_path, monkeypatch):
    example, jdk = Path(__file__).parents[2] / "examples/stock", find_jdk()
    built = tmp_path / "src/main/resources"
    write_files_to_folder(CoreSources.from_shipped_files().compiled_classes(jdk), built)
    subprocess.run([jdk.javac, "-cp", built, "-d", built, *example.glob("src/main/java/*.java")], check=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py", str(built)])
    runpy.run_path(str(example / "train.py"))
    returns = json.loads(subprocess.check_output([jdk.home / "bin/java", "-cp", built, "Main"]))
    assert np.mean(returns) > 24  # The best constant order, one crate a day, earns 19.
