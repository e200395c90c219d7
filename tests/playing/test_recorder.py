"""These tests check that Python's and Java's `Recorder` save what the environment emitted and received."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from jpype import JClass

import cases
import sb2jvm
from cases import case
from environments.build import interpreter
from sb2jvm.environments.recorded_episodes import RecordedEpisodes
from sb2jvm.verify.jvm import load_policy
from sb2jvm.verify.replay import replay_get_action_arguments
from sb2jvm.verify.rows import read_rows
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import VECTOR, Noise, run

CHOICES = spaces.MultiDiscrete([2, 3])


def save_and_read_rows(recorder, path):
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
    rows, expected = save_and_read_rows(recorder, tmp_path / "rows.any"), recorder.unwrapped.recorded()
    assert rows.keys() == {*expected, "prev_reward"}
    for name in expected:
        np.testing.assert_array_equal(rows[name], expected[name])
    np.testing.assert_array_equal(rows["prev_reward"], ~expected["episode_start"])
    assert not inspect_env(recorder).steps


class EnvWithMaskMethod(Noise):
    def action_masks(self):
        return [np.arange(2) == self.time % 2, np.ones(3)]


class EnvWithMaskInInfo(Noise):
    def reset(self, **options):
        return super().reset()[0], {"action_mask": (np.int8([1, 0]), np.ones(3, np.int8))}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": (np.arange(2) == self.time % 2, np.ones(3))}


@pytest.mark.parametrize("kind", [EnvWithMaskMethod, EnvWithMaskInInfo])
def test_each_row_has_the_mask_of_its_observation(kind, tmp_path):
    recorder = sb2jvm.Recorder(kind(VECTOR, CHOICES))
    run(recorder, 3)
    masks = save_and_read_rows(recorder, tmp_path / "rows.npz")["mask"]
    np.testing.assert_array_equal(masks, [[1, 0, 1, 1, 1], [0, 1, 1, 1, 1], [1, 0, 1, 1, 1]])


def test_after_clear_the_rows_start_with_an_episode(tmp_path):
    recorder = sb2jvm.Recorder(Noise())
    run(recorder, 3)
    recorder.clear()
    recorder.step(recorder.action_space.sample())
    with pytest.raises(sb2jvm.Refusal, match="has seen no step"):
        recorder.save(tmp_path / "rows.npz")
    run(recorder, 2)
    assert save_and_read_rows(recorder, tmp_path / "rows.npz")["episode_start"].tolist() == [True, False]


class MaskingWrapper(gym.Wrapper):
    """This wrapper works like sb3-contrib's ActionMasker: it computes the mask from the environment that it wraps."""

    def action_masks(self):
        return [np.arange(2) == self.env.time % 2, np.ones(3)]


def test_the_mask_of_a_wrapper_outside_is_recorded(tmp_path):
    recorder = sb2jvm.Recorder(Noise(VECTOR, CHOICES))
    env = wrappers.RecordEpisodeStatistics(MaskingWrapper(recorder))
    run(env, 3)
    assert save_and_read_rows(recorder, tmp_path / "rows.npz")["mask"][:, 0].tolist() == [True, False, True]
    env.set_wrapper_attr("goal", 4)
    assert recorder.unwrapped.goal == copy.deepcopy(recorder).goal == 4


IMAGE = spaces.Box(0, 255, (100, 100), np.uint8)


@pytest.mark.parametrize(
    ("room", "steps", "kept"),
    [(20, 7 * 5 + 2, range(21, 37)), (5, 7, range(5)), (5, 7 + 2, [0, 1, 2, 7, 8])],
    ids=["the newest whole episodes", "the start of a long episode", "a long episode makes room row by row"],
)
def test_the_recorder_keeps_what_fits_and_says_so(room, steps, kept, tmp_path):
    recorder = sb2jvm.Recorder(Noise(IMAGE), max_bytes=room * 10_600)
    run(recorder, steps)
    with pytest.warns(UserWarning, match=f"holds {len(kept)} of the {steps} steps"):
        rows = save_and_read_rows(recorder, tmp_path / "rows.npz")
    for name, column in recorder.unwrapped.recorded().items():
        np.testing.assert_array_equal(rows[name], column[list(kept)])


def test_a_cut_episode_gains_no_rows_when_another_environment_frees_room(tmp_path):
    episodes, image = RecordedEpisodes(max_bytes=2 * 10_600), np.zeros(10_000, np.uint8)
    for env_index in (0, 1):
        episodes.start_episode(env_index, image, None)
    for env_index, action in [(1, 10), (0, 20), (0, 21)]:  # The third step does not fit into the memory limit.
        episodes.add_action(env_index, np.float32([action]), None)
    episodes.start_episode(1, image, None)
    episodes.add_action(0, np.float32([22]), None)
    with pytest.warns(UserWarning, match="holds 2 of the 4 steps"):
        assert save_and_read_rows(episodes, tmp_path / "rows.npz")["action"].ravel().tolist() == [10, 20]


def test_a_vector_environment_of_gymnasium_is_refused():
    with pytest.raises(sb2jvm.Refusal, match="a Recorder of its own"):
        sb2jvm.Recorder(gym.make_vec("CartPole-v1", 2))


def record_in_java(export, rows, path, max_bytes=None):
    """Records the given steps in Java as an application would. Returns how many steps were saved and seen."""
    with load_policy(export) as policy:
        recorder = JClass("org.sb2jvm.Recorder")(*([max_bytes] if max_bytes else []))
        runner = policy.newRunner()
        for index, arguments in enumerate(replay_get_action_arguments(runner, rows)):
            if "prev_reward" in rows:
                recorder.reward(float(rows["prev_reward"][index].item()))
            if "episode_start" in rows and rows["episode_start"][index]:
                recorder.reset()
            arrays = [*arguments, runner.getAction(*arguments)]
            recorder.add(*arrays)
            for array in arrays:  # The arrays are zeroed, since an application may reuse them after recording.
                array[:] = np.zeros_like(array)
        return int(recorder.save(JClass("java.io.File")(str(path)).toPath())), int(recorder.stepsSeen())


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("rllib/ray18-ppo-lstm-prev", np.float32),
        ("sb3/maskable-ppo-multidiscrete", np.float32),
        ("sb3/maskable-ppo-multidiscrete", np.float64),
    ],
)
def test_javas_recorder_writes_rows_that_numpy_and_verify_read(name, dtype, jvm, tmp_path):
    export, rows = case(name).export(tmp_path / "model.onnx"), case(name).rows
    rows["obs"] = rows["obs"].astype(dtype)
    count = len(rows["obs"])
    assert jvm(record_in_java, export, rows, tmp_path / "rows.npz") == (count, count)
    written = np.load(tmp_path / "rows.npz")
    assert written["obs"].itemsize == rows["obs"].itemsize
    for column in rows.keys() & {"obs", "episode_start", "prev_reward", "mask"}:
        np.testing.assert_array_equal(written[column], rows[column])
    case(name).assert_actions(written["action"])
    assert cases.run("verify", export, "--against", tmp_path / "rows.npz").exit_code == 0


@pytest.mark.parametrize(("room", "count", "kept"), [(20, 37, range(21, 37)), (5, 9, [0, 1, 2, 7, 8])])
def test_javas_recorder_keeps_what_fits(room, count, kept, jvm, tmp_path):
    model = case("sb2/td3-box")
    rows = {"obs": model.rows["obs"][:count], "episode_start": np.arange(count) % 7 == 0}
    row_bytes = 100 + model.rows["obs"][0].nbytes + model.rows["action"][0].nbytes
    counts = jvm(record_in_java, model.export(tmp_path / "model.onnx"), rows, tmp_path / "rows.npz", room * row_bytes)
    assert counts == (len(kept), count)
    for name, column in rows.items():
        np.testing.assert_array_equal(np.load(tmp_path / "rows.npz")[name], column[list(kept)])


@pytest.mark.trainers
def test_vector_environments_and_action_masker(tmp_path):
    program = Path(__file__).with_name("record_with_sb3.py")
    env = {**os.environ, "PYTHONPATH": str(Path(sb2jvm.__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    subprocess.run([interpreter("sb3"), program], cwd=tmp_path, env=env, check=True)


def test_only_the_recorder_needs_gymnasium():
    program = "import sys, sb2jvm; assert not {'gymnasium', 'cloudpickle'} & set(sys.modules); sb2jvm.Recorder"
    subprocess.run([sys.executable, "-c", program], check=True)
