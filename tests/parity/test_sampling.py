"""Tests action distributions and sampled actions through the Java API, on every engine."""

from statistics import NormalDist

import numpy as np
import pytest

from cases import all_cases, case
from jvm_worker import ENGINES, format_for
from sb2jvm.verify.jvm import load_policy
from sb2jvm.verify.replay import replay_get_action_arguments

PARTS = {"probs": "probabilities", "mean": "mean", "std": "standardDeviation"}
DRAWS = 4000

each_engine = pytest.mark.parametrize("engine", ENGINES)


def export_with_sampling(case, engine, folder):
    return case.export(folder / engine, "--sampling", "--format", format_for(engine))


def distributions_in_java(export, engine, rows):
    found = []
    with load_policy(export, engine) as policy:
        runner = policy.newRunner()
        for arguments in replay_get_action_arguments(runner, rows):
            distribution = runner.getDistribution(*arguments)
            found.append({name: np.array(getattr(distribution, method)()) for name, method in PARTS.items()})
            found[-1]["action"] = np.array(runner.getAction(*arguments))
    return {name: np.array([row[name] for row in found]) for name in found[0]}


def sample_actions_in_java(export, engine, rows, seed):
    """Returns a sampled action for each observation, and the least and greatest value of each action entry."""
    with load_policy(export, engine) as policy:
        runner = policy.newRunner(seed)
        drawn = np.array(
            [np.array(runner.sampleAction(*arguments)) for arguments in replay_get_action_arguments(runner, rows)]
        )
        bounds = [(part.low(i), part.high(i)) for part in policy.actionSpace().fields() for i in range(part.size())]
        return drawn, np.array(bounds, float)


def sample_one_observation_repeatedly(jvm, case, engine, folder, row):
    rows = {name: np.repeat(values[[row]], DRAWS, axis=0) for name, values in case.rows.items()}
    return jvm(sample_actions_in_java, export_with_sampling(case, engine, folder), engine, rows, 7)


def assert_frequency(happened, probability):
    """Asserts that an event's frequency is within four standard errors of its probability, and 0 if that is 0."""
    assert abs(happened.mean() - probability) <= 4 * np.sqrt(probability * (1 - probability) / len(happened))


@each_engine
@pytest.mark.parametrize("case", [each for each in all_cases("parity") if each.rows.keys() & PARTS], ids=str)
def test_the_distribution_is_the_trainers(jvm, case, engine, tmp_path):
    rows = case.rows
    found = jvm(distributions_in_java, export_with_sampling(case, engine, tmp_path), engine, rows)
    case.assert_actions(found["action"])
    for name in rows.keys() & PARTS:
        np.testing.assert_allclose(found[name], rows[name], rtol=1e-4, atol=case.facts.get("atol", 1e-5), err_msg=name)


@each_engine
@pytest.mark.parametrize(
    ("name", "masked"),
    [
        ("sb2/acer-softsign", False),
        ("sb2/ppo2-pickle-layers-multidiscrete", False),
        ("sb2/ppo2-discrete-obs-multibinary", False),
        ("sb3/maskable-ppo-multidiscrete", True),
        ("marllib/vdppo-mlp-mask", True),
    ],
)
def test_choices_follow_the_trainers_probabilities(jvm, name, masked, engine, tmp_path):
    probabilities = case(name).rows["probs"].astype(float)
    # The test uses the observation with the most even action probabilities. With a mask, it must rule out an action.
    row = np.argmin((probabilities**2).sum(axis=1) + 100 * (masked & (probabilities > 0).all(axis=1)))
    assert (probabilities[row] == 0).any() == masked
    drawn, bounds = sample_one_observation_repeatedly(jvm, case(name), engine, tmp_path, row)
    choices = [(entry, value) for entry, (low, high) in enumerate(bounds) for value in np.arange(low, high + 1)]
    for (entry, value), probability in zip(choices, probabilities[row], strict=True):
        assert_frequency(drawn[:, entry] == value, probability)


def clip_to_bounds(values, low, high):
    return np.clip(values, low, high)


def squash_to_bounds(values, low, high):
    return low + (np.tanh(values) + 1) / 2 * (high - low)


@each_engine
@pytest.mark.parametrize(
    ("name", "finish"), [("sb2/ppo2-shared-relu-box", clip_to_bounds), ("sb2/sac-box", squash_to_bounds)]
)
def test_continuous_samples_follow_the_trainers_gaussian(jvm, name, finish, engine, tmp_path):
    rows = case(name).rows
    row = np.abs(rows["mean"]).max(axis=1).argmin()
    drawn, bounds = sample_one_observation_repeatedly(jvm, case(name), engine, tmp_path, row)
    assert (drawn >= bounds[:, 0]).all() and (drawn <= bounds[:, 1]).all()
    for entry, (low, high) in enumerate(bounds):
        gaussian = NormalDist(float(rows["mean"][row, entry]), float(rows["std"][row, entry]))
        quantiles = {share: finish(gaussian.inv_cdf(share), low, high) for share in np.arange(0.05, 1, 0.1)}
        inside = {share: value for share, value in quantiles.items() if low < value < high}
        assert len(inside) >= 2
        for share, value in inside.items():
            assert_frequency(drawn[:, entry] <= value, share)
    assert np.abs(np.corrcoef(drawn.T) - np.eye(len(bounds))).max() < 4 / np.sqrt(DRAWS)


@pytest.mark.parametrize(
    "name", ["sb2/ppo2-lstm-net-arch", "sb2/ppo2-discrete-obs-multibinary", "sb2/a2c-lnlstm-box", "sb2/sac-box"]
)
def test_a_seed_gives_the_same_actions_on_every_engine(jvm, name, tmp_path):
    exports = {engine: export_with_sampling(case(name), engine, tmp_path) for engine in ENGINES}
    first, *others = (jvm(sample_actions_in_java, exports[engine], engine, case(name).rows, 1)[0] for engine in ENGINES)
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-4, atol=1e-5)
    assert not np.allclose(jvm(sample_actions_in_java, exports["JAVA"], "JAVA", case(name).rows, 2)[0], first)
