"""`sb2jvm.Recorder` saves what the environment emitted and received."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces, wrappers

import sb2jvm
from sb2jvm.verify.rows import read_rows
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import VECTOR, Noise, run

CHOICES = spaces.MultiDiscrete([2, 3])


def saved(recorder, path):
    recorder.save(path)
    return read_rows(path)


@pytest.mark.parametrize(
    "space",
    [
        VECTOR,
        spaces.Discrete(4, start=-1),
        spaces.Box(0, 255, (2, 3, 3), np.uint8),
        spaces.Dict([("when", spaces.Box(1e9, 1e9 + 1, (), np.float64)), ("rest", spaces.Tuple([VECTOR, CHOICES]))]),
    ],
    ids=str,
)
def test_the_rows_are_what_the_environment_saw(space, tmp_path):
    recorder = sb2jvm.Recorder(Noise(space, spaces.Dict(move=VECTOR, press=CHOICES)))
    run(wrappers.FlattenObservation(recorder), 17)
    rows, expected = saved(recorder, tmp_path / "rows.any"), recorder.unwrapped.recorded()
    assert rows.keys() == {*expected, "prev_reward"}
    for name in expected:
        np.testing.assert_array_equal(rows[name], expected[name])
    np.testing.assert_array_equal(rows["prev_reward"], ~expected["episode_start"])
    assert not inspect_env(recorder).steps


class Asked(Noise):
    def action_masks(self):
        return [np.arange(2) == self.time % 2, np.ones(3)]


class Told(Noise):
    def reset(self, **options):
        return super().reset()[0], {"action_mask": (np.int8([1, 0]), np.ones(3, np.int8))}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": (np.arange(2) == self.time % 2, np.ones(3))}


@pytest.mark.parametrize("kind", [Asked, Told])
def test_each_row_has_the_mask_of_its_observation(kind, tmp_path):
    recorder = sb2jvm.Recorder(kind(VECTOR, CHOICES))
    run(recorder, 3)
    masks = saved(recorder, tmp_path / "rows.npz")["mask"]
    np.testing.assert_array_equal(masks, [[1, 0, 1, 1, 1], [0, 1, 1, 1, 1], [1, 0, 1, 1, 1]])


def test_after_clear_the_rows_start_with_an_episode(tmp_path):
    recorder = sb2jvm.Recorder(Noise())
    run(recorder, 3)
    recorder.clear()
    recorder.step(recorder.action_space.sample())
    with pytest.raises(sb2jvm.Refusal, match="has seen no step"):
        recorder.save(tmp_path / "rows.npz")
    run(recorder, 2)
    assert saved(recorder, tmp_path / "rows.npz")["episode_start"].tolist() == [True, False]


def test_only_the_recorder_needs_gymnasium():
    program = "import sys, sb2jvm; assert not {'gymnasium', 'cloudpickle'} & set(sys.modules); sb2jvm.Recorder"
    subprocess.run([sys.executable, "-c", program], check=True)
