"""Tests that the digits of a float64 or int64 observation that float32 lacks reach the normaliser where they matter."""

import numpy as np
import onnx
import pytest

from cases import case
from jvm_worker import ENGINES, format_for
from onnx_replay import replay, session
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy import layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.verify.replay import verify

SECONDS = 1.7e9
CLOCKS = spaces.Box.from_shape((2,), dtype="float64")
NORMALIZE = layers.Normalize(np.float64(SECONDS + 0.3), 50.0)
OBSERVATIONS = SECONDS + np.random.default_rng(0).normal(0, 50, (6, 2))
STARTS = np.array([1, 0, 0, 0, 1, 0], bool)


def normalize_in_numpy(values):
    return (values - NORMALIZE.mean) / NORMALIZE.std


def stack_two_frames(frames):
    older = np.roll(frames, 1, axis=0) * ~STARTS[:, None]
    return np.hstack([older, frames])


MIXED = spaces.Dict({"narrow": spaces.Box.from_shape((1,)), "wide": spaces.Box.from_shape((1,), dtype="float64")})
# Each case has an observation space, preprocessing steps, and a NumPy function that gives the expected result.
ROUTES = {
    "plain": (CLOCKS, [NORMALIZE], normalize_in_numpy),
    "reordered": (CLOCKS, [layers.Select([1, 0]), NORMALIZE], lambda x: normalize_in_numpy(x[:, ::-1])),
    "stacked first": (
        CLOCKS,
        [layers.FrameStack(2, (2,)), NORMALIZE, layers.Clip(-10, 10)],
        lambda x: normalize_in_numpy(stack_two_frames(x)).clip(-10, 10),
    ),
    "whole numbers": (
        spaces.Box.from_shape((2,), dtype="int64"),
        [layers.Truncate(), NORMALIZE],
        lambda x: normalize_in_numpy(x.astype(np.int64)),
    ),
    "beside a float32 field": (
        MIXED,
        [NORMALIZE],
        lambda x: normalize_in_numpy(np.stack([x[:, 0].astype(np.float32), x[:, 1]], axis=1)),
    ),
    "beside a computed part": (
        CLOCKS,
        [layers.Branches([[], [layers.Clip(0, SECONDS - 1024)]]), NORMALIZE],
        lambda x: normalize_in_numpy(np.hstack([x, x.clip(0, SECONDS - 1024)])),
    ),
}


def policy_with_steps(space, steps, width=2):
    return Policy("NumPy", "steps", space, spaces.Box.from_shape((width,)), steps, [], [ContinuousHead([])])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("route", ROUTES)
def test_the_digits_reach_the_normaliser(jvm, route, engine, tmp_path):
    space, steps, in_numpy = ROUTES[route]
    rows = {"obs": OBSERVATIONS, "episode_start": STARTS, "action": in_numpy(OBSERVATIONS)}
    policy = policy_with_steps(space, steps, rows["action"].shape[1])
    lowered = lower_policy(policy)
    FORMATS[format_for(engine)].write(lowered.graph, Manifest.from_policy(policy, lowered, route), tmp_path / "export")
    np.testing.assert_allclose(jvm(verify, tmp_path / "export", rows, engine).actual, rows["action"], 1e-6, 1e-6)


@pytest.mark.parametrize(
    ("space", "steps"),
    [
        (spaces.Box.from_shape((2,)), [NORMALIZE]),
        (CLOCKS, [layers.Normalize(np.array([1.25, -3.0]), np.array([0.05, 2.0]))]),
        (CLOCKS, [layers.Normalize(np.float32(SECONDS), 50.0)]),
        (CLOCKS, [layers.RoundToFloat(), NORMALIZE]),
        (MIXED, [layers.Branches([[layers.Select([0]), NORMALIZE], [layers.Select([1])]])]),
    ],
    ids=["float32", "ordinary statistics", "a float32 normaliser", "rounded first", "only the float32 field"],
)
def test_any_other_file_keeps_format_1(space, steps):
    policy = policy_with_steps(space, steps)
    lowered = lower_policy(policy)
    assert list(lowered.graph.inputs) == ["obs"]
    assert Manifest.from_policy(policy, lowered, "").format == 1


@pytest.mark.parametrize(("mean", "std"), [(48.8566, 0.01), (8.322, 1e-4)], ids=["a latitude", "a body's mass"])
def test_a_small_deviation_needs_the_digits_too(mean, std):
    assert "obs_low" in lower_policy(policy_with_steps(CLOCKS, [layers.Normalize(mean, std)])).graph.inputs


def test_a_caller_that_feeds_only_obs_gets_zeros_for_it(tmp_path):
    clock = case("sb3/ppo-unix-seconds")
    model = clock.export(tmp_path / "model.onnx")
    assert {entry.key: entry.value for entry in onnx.load(model).metadata_props}["sb2jvm.format"] == "2"
    rounded = clock.rows["obs"].astype(np.float32)
    alone = session(model).run(["action"], {"obs": rounded})[0]
    np.testing.assert_allclose(alone, replay(model, {"obs": rounded})["action"], atol=1e-6)


def test_the_normaliser_keeps_the_digits_of_its_mean(tmp_path):
    """A float32 observation needs no extra digits, but the normaliser's mean lies between two float32 numbers."""
    mean, observations = np.array([1000.00003, -65.0000035]), np.array([[1000.0, -65.0]], np.float32)
    policy = policy_with_steps(spaces.Box.from_shape((2,)), [layers.Normalize(mean, 1e-4)])
    lowered = lower_policy(policy)
    FORMATS["onnx"].write(lowered.graph, Manifest.from_policy(policy, lowered, ""), tmp_path / "model.onnx")
    actions = replay(tmp_path / "model.onnx", {"obs": observations})["action"]
    np.testing.assert_allclose(actions, (observations - mean) / 1e-4, rtol=1e-5)
