"""Where float32 would change a wrapper's result, the graph is exact or the wrapper is refused."""

import numpy as np
import pytest
from gymnasium import spaces, wrappers
from test_gymnasium import assert_runs_on_every_engine

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import Noise, as_policy, assert_reproduced, run

DOUBLES = spaces.Box(-np.inf, np.inf, (4,), np.float64)
FLOATS = spaces.Box(-np.inf, np.inf, (4,), np.float32)
LONGS = spaces.Box(0, 2**62, (4,), np.int64)
RANDOM = np.random.default_rng(0)


def on_a_map():
    return np.tile([6.9e5, 5.3e6], 2) + RANDOM.normal(size=4)


def moments():
    return 1.7e9 + RANDOM.uniform(0, 1e6) + RANDOM.uniform(0, 100, 4)


def seconds():
    return 1_700_000_000 // 3600 * 3600 + 3600 * RANDOM.integers(0, 99) + RANDOM.integers(-2, 3, 4)


def tenths():
    return RANDOM.integers(-10, 11, 4) / 10


def whole():
    return RANDOM.integers(-2, 10, 4)


def emitting(space, draw, function):
    env = Noise(space)
    env.emitting.sample = lambda: draw().astype(space.dtype)
    return wrappers.TransformObservation(env, function, None)


def without_nan(x):
    with np.errstate(all="ignore"):
        ratio = x[:2] / x[2:]
        return np.hstack([ratio >= 1, ratio <= 1, np.where(x[2:] != 0, ratio, 0), np.nan_to_num(ratio).clip(-5, 5)])


@pytest.mark.parametrize(
    ("space", "draw", "function"),
    [
        (DOUBLES, on_a_map, lambda x: x[2:] - x[:2]),
        (DOUBLES, on_a_map, lambda x: x[2:] / 10 - x[:2] / 10),
        (DOUBLES, on_a_map, lambda x: -x[:2] + x[2:]),
        (DOUBLES, on_a_map, lambda x: np.array([float(x[2]) - float(x[0]), np.linalg.norm(x[2:] - x[:2])])),
        (DOUBLES, on_a_map, lambda x: x.reshape(2, 2) - x.reshape(2, 2).mean(axis=0)),
        (DOUBLES, on_a_map, lambda x: np.hstack([x[2:] > x[:2], x[1] >= 5.3e6, x[3] < 5300000.1])),
        (DOUBLES, on_a_map, lambda x: np.clip(x, 6.9e5, 5.3e6)[2:] - x[:2]),
        (
            DOUBLES,
            on_a_map,
            lambda x: np.hstack([x[2:] / x[:2] - 1, np.diff(np.log(x[::2])), np.log(x[3] / x[1])]) * 1e5,
        ),
        (LONGS, lambda: seconds() * 1000 + whole(), lambda x: x // 1000 % 60),
        (DOUBLES, moments, lambda x: np.array([int(x[0]) % 86400 // 3600, int(x[1]) % 2])),
        (DOUBLES, moments, lambda x: x[:1] + (x[1] - x[2]) * 0.5 - x[3]),
        (DOUBLES, moments, lambda x: np.clip(x[0] - x[1:], -60, 60) / 60),
        (DOUBLES, moments, lambda x: np.hstack([x % 3600 / 3600, x / 3600 % 24 / 24, x // 3600 % 24])),
        (DOUBLES, moments, lambda x: np.hstack([np.sin(2 * np.pi * x / 86400), np.cos(x / 7.3 + 1), np.sin(x)])),
        (DOUBLES, moments, lambda x: ((x + np.pi) % (2 * np.pi) - np.pi) / np.pi),
        (LONGS, seconds, lambda x: np.hstack([x % 3600, x // 3600 % 24, x[1:] - x[0], x[1:] == x[0], (x + 7) % 60])),
        (DOUBLES, lambda: tenths() / 100, lambda x: np.hstack([x / 3600 % 24, x // 3600 % 24])),
        (LONGS, seconds, lambda x: (x + 7200) // 3600 % 24),
        (DOUBLES, lambda: seconds() * 1000.0, lambda x: np.hstack([x / 1000 // 3600, (x / 1000 + 7200) // 3600]) % 24),
        (DOUBLES, lambda: seconds() * 1000.0, lambda x: np.hstack([x / 1000 // 3600 % 24, x / 1000 // 60 % 60])),
        (FLOATS, whole, lambda x: np.hstack([x // 0.2, x % 0.2, x // -0.3, np.fmod(x, 0.7)])),
        (FLOATS, whole, lambda x: np.hstack([(x * 40).astype(np.int32).astype(np.int8), np.arctan2(x[:2], x[2:])])),
        (FLOATS, lambda: whole() % 2, without_nan),
        (FLOATS, tenths, lambda x: np.hstack([np.floor(x * 10), x.round(), np.digitize(x, np.linspace(-1, 1, 21))])),
        (FLOATS, lambda: whole() % 2, lambda x: np.hstack([x.argmax(), x.argmin(), x >= 0, x <= 0])),
        (DOUBLES, tenths, lambda x: np.hstack([np.digitize(x, np.linspace(-1, 1, 21)), x >= 0.7, x > 0.3, x == 0.1])),
        (DOUBLES, tenths, lambda x: np.hstack([np.floor(x), np.round(x * 2), x // 0.5])),
    ],
)
def test_the_graph_keeps_the_digits_that_matter(space, draw, function):
    assert_reproduced(emitting(space, draw, function), steps=60)


@pytest.mark.parametrize(
    ("space", "function", "reason"),
    [
        (DOUBLES, lambda x: (x * 100).astype(int), "rounds a float64 result"),
        (DOUBLES, lambda x: np.floor((x + 0.1) / 0.1), "rounds a float64 result"),
        (DOUBLES, lambda x: x // 0.2, "divides in float64"),
        (DOUBLES, lambda x: x % 0.1, "divides in float64"),
        (spaces.Box(0, 2**31 - 1, (4,), np.int64), lambda x: x[0] // 2 ** np.arange(31) % 2, r"past 2\^24"),
    ],
)
def test_rounding_that_round_values_would_tip_needs_real_play(space, function, reason):
    env = emitting(space, whole, function)
    with pytest.raises(Refusal, match=f"{reason}.*play=env"):
        inspect_env(env)
    assert inspect_env(env, played=True).steps


def test_every_engine_keeps_the_digits(jvm, tmp_path):
    def features(x):
        gaps = x[1:] - x.mean()
        angles = np.append(np.arctan2(gaps, x[0] - x[1]), np.sin(x / 7.3))
        return np.hstack([gaps / 100, angles, x % 60 / 60, x // 60 % 7, x[1:] >= x[0], gaps.argmax(), x[0] - x[1] >= 0])

    env = emitting(DOUBLES, moments, features)
    seen, _ = run(env, 20)
    wrapped = inspect_env(env)
    policy = as_policy(wrapped.observation_space, wrapped.steps, seen.shape[1])
    assert_runs_on_every_engine(policy, {**env.unwrapped.recorded(), "action": seen}, jvm, tmp_path)


@pytest.mark.parametrize("function", [np.log1p, np.expm1])
@pytest.mark.parametrize("size", [1e-6, 1e-2, 0.2])
def test_small_changes_keep_their_digits(function, size):
    assert_reproduced(emitting(FLOATS, lambda: RANDOM.uniform(-size, size, 4), lambda x: function(x) / size))


def test_the_median_of_an_even_and_of_an_odd_count():
    assert_reproduced(emitting(FLOATS, tenths, lambda x: x - np.median(x) + np.median(x[1:])))
