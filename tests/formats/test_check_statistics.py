"""Tests the statistics that an export carries, with which Java checks that observations look like those of training."""

import pickle
import re

import numpy as np
import onnx
import pytest
from gymnasium import spaces as gym_spaces
from gymnasium import wrappers

from cases import case
from java_programs import compile_main, literal, run_main, run_statements
from sb2jvm.formats.check_statistics import observation_statistics_tables
from sb2jvm.formats.table import read_manifest
from sb2jvm.policy import layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import Noise, as_policy, run


def exported_training_statistics(name, folder):
    """Exports a test case, and returns the indices, means and deviations of its observation's entries in training."""
    tables = read_manifest(case(name).export(folder / "model.onnx")).check_tables
    return tables["training"].T if "training" in tables else None


class PickledObjectStub:
    """Replaces each of a trainer's classes during unpickling, so that the pickle loads without the trainer."""

    def __init__(self, *arguments):
        pass

    def __setstate__(self, state):
        self.state = state


class StubbingUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        is_array = module.startswith("numpy") and "random" not in module
        return (
            super().find_class(module, name) if is_array or module in ("collections", "_codecs") else PickledObjectStub
        )


def vecnormalize_mean_and_std(name, key=None):
    """Returns the mean and the standard deviation that a test case's saved VecNormalize holds."""
    with (case(name).folder / "vecnormalize.pkl").open("rb") as file:
        running = StubbingUnpickler(file).load().state["obs_rms"]
    moments = (running[key] if key else running).state
    return moments["mean"], np.sqrt(moments["var"] + 1e-8)


@pytest.mark.parametrize(
    ("name", "size"),
    [("sb2/a2c-lnlstm-box", 6), ("sb2/ppo2-normalize-then-stack", 4), ("sb2/a2c-stack-then-normalize", 3)],
)
def test_vec_normalize_gives_the_newest_frames_statistics(name, size, tmp_path):
    mean, std = vecnormalize_mean_and_std(name)
    np.testing.assert_allclose(
        exported_training_statistics(name, tmp_path), [range(size), mean[-size:], std[-size:]], rtol=1e-5
    )


def test_each_key_of_a_dict_gets_its_own_statistics(tmp_path):
    index, mean, _ = exported_training_statistics("sb3/sac-her", tmp_path)
    fields = read_manifest(tmp_path / "model.onnx").observation.fields
    assert index.tolist() == list(range(9))
    expected = np.concatenate([vecnormalize_mean_and_std("sb3/sac-her", field.name)[0] for field in fields])
    np.testing.assert_allclose(mean, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["ppo-hybrid-normalize", "ppo-visual", "ppo-memory-0.20"])
def test_the_normaliser_is_found_inside_unitys_onnx_file(name, tmp_path):
    weights = onnx.load(case(f"mlagents/{name}-onnx").checkpoint).graph.initializer
    means = [onnx.numpy_helper.to_array(each) for each in weights if each.name.endswith("running_mean")]
    index, mean, _ = exported_training_statistics(f"mlagents/{name}-onnx", tmp_path)
    assert mean.tolist() == np.concatenate(means).tolist()
    assert index.tolist() == exported_training_statistics(f"mlagents/{name}", tmp_path)[0].tolist()


@pytest.mark.parametrize(
    "name", ["rllib/module-appo-lstm-previous", "rllib/ray29-ppo-connector-filter", "sb2/her-ddpg"]
)
def test_every_box_entry_of_other_trainers_has_statistics(name, tmp_path):
    index, _, _ = exported_training_statistics(name, tmp_path)
    fields = read_manifest(tmp_path / "model.onnx").observation.fields
    boxes = [range(field.offset, field.offset + field.size) for field in fields if field.kind == "box"]
    assert index.tolist() == [entry for box in boxes for entry in box]


@pytest.mark.parametrize("name", ["sb2/sac-box", "sb2/ppo2-cnn", "sb3/ppo-normalize-image"])
def test_images_and_policies_without_a_normaliser_have_none(name, tmp_path):
    assert exported_training_statistics(name, tmp_path) is None


def test_live_wrappers_give_the_moments_of_the_bare_environments_observations():
    bare = Noise(gym_spaces.Dict(gear=gym_spaces.Discrete(3), wheel=gym_spaces.Box(1, 5, (2,), np.float64)))
    env = wrappers.TimeAwareObservation(wrappers.TimeLimit(wrappers.FlattenObservation(bare), 9))
    env = wrappers.TransformObservation(env, lambda x: (x * 4).astype(np.float32), None)
    env = wrappers.NormalizeObservation(env)
    run(env, 200)
    env.update_running_mean = False
    wheels = bare.recorded()["obs"][:, 1:]
    wrapped = inspect_env(env)
    table = observation_statistics_tables(as_policy(wrapped.observation_space, wrapped.steps, 6))["training"]
    np.testing.assert_allclose(table.T, [[1, 2], wheels.mean(axis=0), wheels.std(axis=0)], rtol=0.05)


def statistics_for_steps(*steps, recorded=None):
    space = spaces.Box(np.full(3, -9.0), np.full(3, 9.0), "float32")
    return observation_statistics_tables(
        Policy("", "", space, spaces.Discrete(2), steps, [], [], played_observations=recorded)
    )


def normalizer_with_means(*means, **options):
    return layers.Normalize(np.array(means, float), np.array(means, float) / 10, **options)


def test_statistics_are_traced_through_one_hot_parts_reordering_and_scaling():
    parts = layers.Branches([[layers.Select([1]), layers.OneHot([2])], [layers.Select([2, 0]), layers.Affine(2, 10)]])
    np.testing.assert_allclose(
        statistics_for_steps(parts, normalizer_with_means(1, 2, 30, 50))["training"], [[0, 20, 2.5], [2, 10, 1.5]]
    )


def test_only_the_first_measured_normaliser_counts():
    fixed = layers.Normalize(0, 10, measured=False)
    table = statistics_for_steps(fixed, normalizer_with_means(1, 2, 3), normalizer_with_means(7, 8, 9))["training"]
    np.testing.assert_allclose(table[:, 1], [10, 20, 30])
    assert not statistics_for_steps(normalizer_with_means(1, 2, 3, measured=False))
    assert not statistics_for_steps(layers.Clip(-1, 1), normalizer_with_means(1, 2, 3))
    assert not statistics_for_steps(layers.Normalize(np.zeros(3), np.ones(3)))


def test_recorded_rows_are_worth_as_much_as_they_are_independent():
    random = np.random.default_rng(0)
    goal_of_two_episodes = np.repeat([3.0, 4.0], 500)
    rows = np.column_stack([random.normal(5, 2, 1000), goal_of_two_episodes, np.ones(1000)])
    noise, goal, constant = statistics_for_steps(recorded=rows)["recorded"]
    np.testing.assert_allclose(noise[[0, 1, 2, 5, 6, 7]], [0, 5, 2, 5, 1, 1000], rtol=0.1)
    np.testing.assert_allclose(noise[3:5], [rows[:, 0].min(), rows[:, 0].max()], atol=0.5)
    np.testing.assert_allclose(goal, [1, 0, 0, 0, 4, 0, 0.001, 1], rtol=0.01)
    assert constant.tolist() == [2, 0, 0, 1, 1, 0, 0, 0]


def test_the_statistics_give_no_recorded_value_away():
    random = np.random.default_rng(0)
    salaries_of_two_customers = np.repeat([52_310.0, 52_975.0], 30)
    rows = np.column_stack([random.normal(5, 2, 60), salaries_of_two_customers, np.full(60, -43.7)])
    table = statistics_for_steps(recorded=rows)["recorded"]
    assert not np.isclose(np.abs(table.reshape(-1, 1)), np.abs(rows.ravel()), rtol=1e-4).any()
    assert table[1:, 1:6].tolist() == [[0, 0, 32768, 65536, 0], [0, 0, -64, -32, 0]]
    assert (table[:, 3] <= rows.min(axis=0)).all() and (table[:, 4] >= rows.max(axis=0)).all()
    assert not statistics_for_steps(recorded=rows[:49])
    assert not statistics_for_steps(recorded=np.tile(rows[:2], (100, 1)))


def test_a_jar_finds_a_wrong_field_by_the_trainers_statistics(tmp_path):
    jar = case("sb3/sac-her").export(tmp_path / "reach.jar", "--format", "jar")
    fields = read_manifest(jar).observation.fields
    mean, std = np.concatenate([vecnormalize_mean_and_std("sb3/sac-her", field.name) for field in fields], axis=1)
    statements = f"""
        double[] mean = {literal(mean, "double")}, std = {literal(std, "double")}, row = new double[9];
        Reach.ObservationCheck right = Reach.newObservationCheck(), wrong = Reach.newObservationCheck();
        Random random = new Random(0);
        for (int step = 0; step < 300; step++) {{
            Arrays.setAll(row, i -> mean[i] + std[i] * random.nextGaussian());
            right.add(row);
            row[4] += 20 * std[4];
            wrong.add(row);
        }}
        System.out.println(right.findings());
        for (Reach.ObservationFinding each : wrong.findings()) System.out.println(each.index() + " " + each.field());
    """
    assert run_statements(statements, tmp_path, jar) == ["[]", "4 observation"]


def test_a_policy_that_only_acts_loads_nothing_of_the_check(tmp_path):
    jar = case("sb3/sac-her").export(tmp_path / "reach.jar", "--format", "jar")
    compile_main("new Reach().getAction(new float[9]);", tmp_path, jar)
    loaded = "\n".join(run_main(tmp_path, jar, flags=["-verbose:class"]))
    assert ".PolicyRunner " in loaded
    assert not re.search(r"[.$](ObservationCheck|ObservationFinding|EntryStats|Moments) ", loaded)
