"""Records short real training runs, with the files that the trainer's callbacks leave.

    python record_runs.py tests/wrappers/runs

The tests lay these files out in folders, and check which statistics an export takes.
"""

import shutil
import sys
from pathlib import Path

import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

STEPS, EARLY, ENVIRONMENTS = 1024, 400, 2
SETTINGS = {
    PPO: ("Pendulum-v1", {"n_steps": 128, "n_epochs": 1}),
    DQN: ("MountainCar-v0", {"buffer_size": STEPS, "train_freq": 8, "learning_starts": 64}),
}


class SaveOnce(BaseCallback):
    """Saves the model and its statistics in the middle of a step, as CheckpointCallback and EvalCallback do."""

    def __init__(self, stem):
        super().__init__()
        self.stem = stem

    def _on_step(self):
        if self.num_timesteps == EARLY:
            save(self.model, f"{self.stem}_early")
        return True


def save(model, stem):
    model.save(f"{stem}.zip")
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().save(f"{stem}.pkl")


def train(algorithm, stem, seed, callback=None, wrapped=True, **normalize):
    name, arguments = SETTINGS[algorithm]
    env = make_vec_env(name, ENVIRONMENTS)
    env = VecNormalize(env, **normalize) if wrapped else env
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [4]}, seed=seed, **arguments)
    save(model.learn(STEPS, callback), stem)
    return model


def record(algorithm, folder):
    folder.mkdir(parents=True)
    model = train(algorithm, folder / "first", 1, SaveOnce(folder / "first"))
    train(algorithm, folder / "second", 2, SaveOnce(folder / "second"))
    train(algorithm, folder / "rewards", 3, SaveOnce(folder / "rewards"), norm_obs=False)
    train(algorithm, folder / "plain", 4, wrapped=False)

    # Frozen statistics play an episode and are saved again, as happens on upload to the Hugging Face Hub.
    frozen = VecNormalize.load(str(folder / "first.pkl"), make_vec_env(SETTINGS[algorithm][0]))
    frozen.training = False
    evaluate_policy(model, frozen, 1)
    frozen.save(str(folder / "first_frozen.pkl"))

    # The statistics go on learning for a few steps after the model was saved.
    env = model.get_env()
    for _ in range(4):
        env.step([env.action_space.sample() for _ in range(ENVIRONMENTS)])
    env.save(str(folder / "first_later.pkl"))

    # Training goes on, and counts its steps from zero again.
    save(model.learn(256), folder / "first_resumed")


if __name__ == "__main__":
    torch.set_num_threads(1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    for each in SETTINGS:
        record(each, Path(sys.argv[1], each.__name__.lower()))
