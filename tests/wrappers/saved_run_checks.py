"""Exports the folders that real training leaves, and compares with the model's actions at the time of saving.

tests/trainers/test_sb3_saved.py runs this in the sb3 environment. Each layout saves the model under test with
`TrainingRun.save`, which also keeps that moment's VecNormalize to compute the expected actions.
"""

import itertools
import os
import pickle
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import sb2jvm
from onnx_replay import replay

ARGUMENTS = {
    PPO: {"n_steps": 64, "n_epochs": 2, "batch_size": 64},
    A2C: {"n_steps": 32},
    SAC: {"buffer_size": 999, "learning_starts": 32, "train_freq": 32, "batch_size": 8},
    DQN: {"buffer_size": 999, "learning_starts": 32, "train_freq": 32},
}


class DriftingEnv(gym.Env):
    """Emits sensor readings that wander around their usual values, in episodes of 45 steps."""

    USUAL = np.array([5, -30, 0.1, 200, 0, 1])

    def __init__(self, discrete, as_dict):
        self.as_dict = as_dict
        box = gym.spaces.Box(-999, 999, (6,))
        self.observation_space = gym.spaces.Dict(a=box, b=gym.spaces.Box(-999, 999, (2,))) if as_dict else box
        self.action_space = gym.spaces.Discrete(5) if discrete else gym.spaces.Box(-9, 9, (2,))

    def observe(self):
        self.offset = 0.9 * self.offset + self.np_random.normal(0, 0.4, 6)
        readings = (self.USUAL + self.offset).astype(np.float32)
        return {"a": readings, "b": readings[:2] * 2} if self.as_dict else readings

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.offset = 0, self.np_random.normal(0, 1, 6)
        return self.observe(), {}

    def step(self, action):
        self.age += 1
        return self.observe(), self.np_random.normal(), False, self.age == 45, {}


class CallAtStep(BaseCallback):
    """Calls a function in the middle of one training step, which is when the trainer's own callbacks save."""

    def __init__(self, step, function):
        super().__init__()
        self.step, self.function = step, function

    def _on_step(self):
        if self.num_timesteps == self.step:
            self.function()
        return True


@dataclass
class TrainingRun:
    algorithm: type
    environments: int = 1
    frames: int = 1
    as_dict: bool = False

    def __str__(self):
        return f"{self.algorithm.__name__}-{self.environments}-{self.frames}-{'dict' if self.as_dict else 'box'}"

    def make_raw_env(self, count=None):
        return DummyVecEnv([lambda: DriftingEnv(self.algorithm is DQN, self.as_dict)] * (count or self.environments))

    def with_frame_stack(self, env):
        return VecFrameStack(env, self.frames) if self.frames > 1 else env

    def create_model(self, seed=0, wrapped=True, **normalize):
        time.sleep(0.01)  # The pause separates runs in time, since file times are coarser than the trainer's clock.
        self.normalizer = VecNormalize(self.make_raw_env(), **normalize) if wrapped else None
        policy, env = (
            "MultiInputPolicy" if self.as_dict else "MlpPolicy",
            self.with_frame_stack(self.normalizer or self.make_raw_env()),
        )
        sizes = {"net_arch": [8]}
        self.model = self.algorithm(policy, env, policy_kwargs=sizes, seed=seed, **ARGUMENTS[self.algorithm])
        return self.model

    def resume(self, path, normalizer, **arguments):
        self.normalizer, env = normalizer, self.with_frame_stack(normalizer or self.make_raw_env())
        if not arguments.get("force_reset", True):
            env.reset()
        self.model = self.algorithm.load(path, env, **arguments)
        return self.model

    def save(self, path="model.zip"):
        self.model.save(path)
        self.checkpoint, self.truth = path, pickle.dumps(self.normalizer)

    def save_statistics(self, path="statistics.pkl"):
        self.normalizer.save(path)

    def save_model_and_statistics(self):
        self.save()
        self.save_statistics()

    def loaded_statistics(self):
        return VecNormalize.load("statistics.pkl", self.make_raw_env())

    def play_saved_model(self):
        """Returns raw observations, and the saved model's actions for them behind its VecNormalize as saved."""
        raw, normalizer, rows = self.make_raw_env(1), pickle.loads(self.truth), []
        raw.seed(9)
        if normalizer:
            normalizer.set_venv(raw)
            normalizer.training = False
        env, model = self.with_frame_stack(normalizer or raw), self.algorithm.load(self.checkpoint)
        observation = env.reset()
        for _ in range(40):
            action = model.predict(observation, deterministic=True)[0]
            rows.append((np.hstack([part[0] for part in raw.buf_obs.values()]), np.ravel(action)))
            observation = env.step(action)[0]
        return map(np.array, zip(*rows, strict=True))


# Each function below trains and saves files that must export without asking for an option.


def saved_at_the_end(run):
    run.create_model().learn(256)
    run.save_model_and_statistics()


def saved_in_a_callback(run):
    run.create_model().learn(256, CallAtStep(100, run.save_model_and_statistics))


def saved_in_a_callback_at_the_last_step_beside_the_final_model(run):
    run.create_model().learn(256, CallAtStep(256, run.save)).save("final")
    run.save_statistics()


def saved_in_a_callback_of_a_second_learn(run):
    run.create_model().learn(256).learn(256, CallAtStep(140, run.save_model_and_statistics))


def saved_in_a_callback_after_loading(run):
    run.create_model().learn(256).save("model")
    run.save_statistics()
    run.resume("model", run.loaded_statistics()).learn(
        128, CallAtStep(300, run.save_model_and_statistics), reset_num_timesteps=False
    )


def saved_in_a_callback_under_a_new_normalizer(run):
    run.create_model().learn(256).save("model")
    run.resume("model", VecNormalize(run.make_raw_env())).learn(
        128, CallAtStep(340, run.save_model_and_statistics), reset_num_timesteps=False
    )


def saved_after_a_reset_and_a_few_dozen_steps(run):
    model = run.create_model().learn(256)
    model.env.reset()
    for _ in range(36 // run.environments):
        model.env.step([model.action_space.sample() for _ in range(run.environments)])
    run.save_model_and_statistics()


def frozen_and_evaluated(run):
    model = run.create_model().learn(256)
    run.normalizer.training = False
    evaluate_policy(model, model.env, 1, warn=False)
    run.save_model_and_statistics()


def evaluated_on_the_training_environment(run):
    model = run.create_model()
    model.learn(256, EvalCallback(model.env, eval_freq=128 // run.environments, n_eval_episodes=1, warn=False))
    run.save_model_and_statistics()


def a_copy_of_the_callbacks_own_file(run):
    model = run.create_model()
    evaluating = EvalCallback(model.env, eval_freq=50 // run.environments, n_eval_episodes=1, warn=False)
    saving = CheckpointCallback(120 // run.environments, "logs", save_vecnormalize=True)
    model.learn(256, [evaluating, saving, CallAtStep(120, run.save)])
    shutil.copyfile("logs/rl_model_120_steps.zip", "model.zip")
    shutil.copyfile("logs/rl_model_vecnormalize_120_steps.pkl", "statistics.pkl")


def the_callbacks_own_file(run):
    saving = CheckpointCallback(40 // run.environments, ".", save_vecnormalize=True)
    run.create_model().learn(128).learn(256, [saving, CallAtStep(120, lambda: run.save("rl_model_120_steps.zip"))])


def normalizer_added_on_resuming(run):
    run.create_model(wrapped=False).learn(128).save("first")
    run.resume("first", VecNormalize(run.make_raw_env()), force_reset=False).learn(256, reset_num_timesteps=False)
    run.save_model_and_statistics()


def only_rewards_normalized_and_trained_further(run):
    run.create_model(norm_obs=False).learn(128)
    run.save_statistics()
    run.model.learn(128)
    run.save()


def resumed_without_a_normalizer_beside_another_run(run):
    run.create_model(1).learn(256).save("other")
    run.save_statistics()
    run.create_model(wrapped=False).learn(128).learn(128, reset_num_timesteps=False)
    run.save()


# Each function below leaves statistics in the folder that are not the ones that the model acted with.


def trained_further_beside_frozen_statistics(run):
    run.create_model().learn(256).save("model")
    run.normalizer.training = False
    run.save_statistics()
    normalizer = run.loaded_statistics()
    normalizer.training = True
    run.resume("model", normalizer).learn(256)
    run.save()


def trained_a_little_further(run):
    run.create_model().learn(704)
    run.save_statistics()
    run.model.learn(1, reset_num_timesteps=False)
    run.save()


def overwritten_by_a_second_run(run):
    run.create_model(1).learn(256)
    run.normalizer.training = False
    run.save_model_and_statistics()
    run.create_model(2).learn(256)
    run.save()


def overwritten_by_a_shorter_run(run):
    run.create_model(1).learn(256).learn(256)
    run.save_model_and_statistics()
    run.create_model(2).learn(256)
    run.save()


def overwritten_by_a_run_that_normalizes_observations_too(run):
    run.create_model(1, norm_obs=False).learn(256)
    run.save_model_and_statistics()
    run.create_model(2).learn(256)
    run.save()


def a_callbacks_file_overwritten_by_a_second_run(run):
    run.create_model(1).learn(128, CheckpointCallback(100 // run.environments, ".", save_vecnormalize=True))
    run.create_model(2).learn(128, CallAtStep(100, lambda: run.save("rl_model_100_steps.zip")))


def a_best_model_beside_the_final_statistics(run):
    run.create_model().learn(256, CallAtStep(200, lambda: run.save("best_model.zip")))
    run.save_statistics()


def a_first_stage_beside_the_statistics_of_the_second(run):
    run.create_model().learn(256)
    run.save()
    run.model.learn(128)
    run.save_statistics()


def normalizer_added_on_resuming_and_saved_later(run):
    run.create_model(wrapped=False).learn(256).save("first")
    model = run.resume("first", VecNormalize(run.make_raw_env()), force_reset=False)
    model.learn(256, CallAtStep(340, run.save), reset_num_timesteps=False)
    run.save_statistics()


DECIDED = [
    saved_at_the_end,
    saved_in_a_callback,
    saved_in_a_callback_at_the_last_step_beside_the_final_model,
    saved_in_a_callback_of_a_second_learn,
    saved_in_a_callback_after_loading,
    saved_in_a_callback_under_a_new_normalizer,
    saved_after_a_reset_and_a_few_dozen_steps,
    frozen_and_evaluated,
    evaluated_on_the_training_environment,
    a_copy_of_the_callbacks_own_file,
    the_callbacks_own_file,
    normalizer_added_on_resuming,
    only_rewards_normalized_and_trained_further,
    resumed_without_a_normalizer_beside_another_run,
]
MISLEADING = [
    trained_further_beside_frozen_statistics,
    trained_a_little_further,
    overwritten_by_a_second_run,
    overwritten_by_a_shorter_run,
    overwritten_by_a_run_that_normalizes_observations_too,
    a_callbacks_file_overwritten_by_a_second_run,
    a_best_model_beside_the_final_statistics,
    a_first_stage_beside_the_statistics_of_the_second,
    normalizer_added_on_resuming_and_saved_later,
]


def parametrize_layouts(layouts):
    """Parametrises a test with each file layout, under SAC and under one of three on-policy runs in turn."""
    on_policy = itertools.cycle([TrainingRun(PPO), TrainingRun(A2C, 2, as_dict=True), TrainingRun(PPO, 2, frames=3)])
    pairs = [(layout, run) for layout in layouts for run in (next(on_policy), TrainingRun(SAC, 2))]
    return pytest.mark.parametrize(("layout", "run"), pairs, ids=lambda each: getattr(each, "__name__", str(each)))


@pytest.fixture(autouse=True)
def _isolated_working_folder(tmp_path, monkeypatch):
    project = tmp_path / "home" / "me" / "project"
    project.mkdir(parents=True)
    monkeypatch.chdir(project)


def export(run):
    return sb2jvm.export(run.checkpoint, "out.onnx", **({"frame_stack": run.frames} if run.frames > 1 else {}))


@parametrize_layouts(DECIDED)
def test_files_that_agree_export_at_once(layout, run):
    layout(run)
    export(run)
    observations, expected = run.play_saved_model()
    actual = replay("out.onnx", {"obs": observations, "episode_start": np.arange(len(expected)) == 0})["action"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


@parametrize_layouts(MISLEADING)
def test_other_statistics_are_never_taken(layout, run):
    layout(run)
    with pytest.raises(sb2jvm.Refusal, match=r"vec[-_]normalize"):
        export(run)
    for path in Path().rglob("*"):  # Copying or checking out files erases their times, so the test does too.
        os.utime(path, (2e9, 2e9))
    with pytest.raises(sb2jvm.Refusal, match=r"vec[-_]normalize"):
        export(run)
