"""A live normaliser must have seen about as many observations as the model has taken steps."""

import gymnasium as gym
import pytest
from gymnasium import wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import TrainingProgress, inspect_env
from scripted_gym import Noise


def single():
    return wrappers.NormalizeObservation(Noise())


def vector():
    return wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([Noise] * 2))


@pytest.mark.parametrize(
    ("make", "count", "training", "is_frozen", "is_accepted"),
    [
        (single, 200, TrainingProgress(1024), False, False),
        (single, 200, TrainingProgress(1024), True, False),
        (single, 1000, TrainingProgress(1024), False, True),
        (single, 260, TrainingProgress(1024, environments=4), False, True),
        (vector, 260, TrainingProgress(1024, environments=4), False, False),
        (vector, 1028, TrainingProgress(1024, environments=4), False, True),
        # Training was resumed with a new normaliser, and both were saved and loaded.
        (vector, 516, TrainingProgress(9000, 4, latest_steps=512), False, True),
        (vector, 2000, TrainingProgress(9000, 4, latest_steps=512), False, False),
        # The statistics were gathered first, and then frozen for training.
        (single, 200, TrainingProgress(1024, latest_steps=1024, trained_in_exported_env=True), True, True),
        (single, 200, TrainingProgress(1024, latest_steps=1024, trained_in_exported_env=True), False, False),
        (single, 200, TrainingProgress(9000, latest_steps=64, trained_in_exported_env=True), False, True),
    ],
)
def test_the_count_is_held_against_the_steps(make, count, training, is_frozen, is_accepted):
    env = make()
    env.obs_rms.mean += 1
    env.obs_rms.count, env.update_running_mean = count, not is_frozen
    if not is_accepted:
        with pytest.raises(Refusal, match=f"seen only {count} observations.*set their `count`"):
            inspect_env(env, training=training)
        env.obs_rms.count = training.steps
    assert inspect_env(env, training=training).steps


def test_assigned_statistics_need_no_count():
    env = single()
    env.obs_rms.var *= 2
    assert "as they were assigned" in inspect_env(env, training=TrainingProgress(1024)).notes[1]
