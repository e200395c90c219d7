"""The taps note what Java's level emits and receives in real play. The innermost environment says what is expected."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from sb2jvm.wrappers.live.play_recording import recording_real_play
from scripted_gym import EPISODE, VECTOR, Noise, Smooth, doubled, normalized, run

STEPS = 2 * EPISODE + 3
WIDE = spaces.Dict(place=spaces.Box(-3, 3, (2,), np.float64), gear=spaces.Discrete(3))


def assert_same_rows(rows, expected):
    assert len(rows["obs"]) > EPISODE
    for name, column in expected.items():
        np.testing.assert_array_equal(rows[name], column[-len(rows["obs"]) :])
    np.testing.assert_array_equal(rows["reward"], 1)


def test_the_rows_are_unrounded_and_the_taps_go_away():
    env = wrappers.FlattenObservation(doubled(Noise(WIDE)))
    with recording_real_play(env, inspect_env(env)) as tap:
        run(env, STEPS)
        (rows,) = tap.rows()
    assert_same_rows(rows, env.unwrapped.recorded())
    assert list(rows["step"]) == list(range(STEPS))
    assert not {"step", "reset"} & {*vars(env), *vars(env.unwrapped)}


def test_an_array_that_is_reused_is_copied_at_once():
    class Reusing(Noise):
        state = np.zeros(4, np.float32)

        def _emit(self):
            self.state[:] = super()._emit()
            return self.state

    env = Reusing()
    with recording_real_play(env, inspect_env(env)) as tap:
        run(env, STEPS)
        assert_same_rows(tap.rows()[0], env.recorded())


def test_normalisers_are_frozen_and_left_as_they_were_even_after_an_error():
    env = normalized()
    statistics, returns = env.env.obs_rms, env.return_rms
    before = statistics.mean.copy(), statistics.count, returns.count, np.copy(env.discounted_reward)
    with pytest.raises(ZeroDivisionError), recording_real_play(env, inspect_env(env)):
        seen = run(env, STEPS)[0]
        1 / 0  # noqa: B018
    expected = (env.unwrapped.recorded()["obs"] - statistics.mean) / np.sqrt(statistics.var + 1e-8)
    np.testing.assert_allclose(seen, expected, atol=1e-5)
    assert env.env.obs_rms is statistics and env.env.update_running_mean and "update" not in vars(statistics)
    np.testing.assert_equal((statistics.mean, statistics.count, returns.count, env.discounted_reward), before)


def test_each_side_is_noted_at_its_own_level():
    env = Smooth(normalized())
    with recording_real_play(env, inspect_env(env, {"action": "Smooth"})) as tap:
        done = run(env, STEPS)[1]
        assert_same_rows(tap.rows()[0], {**env.unwrapped.recorded(), "action": done})


def test_another_environment_may_differ_in_its_monitors():
    trained = doubled(wrappers.RecordEpisodeStatistics(Smooth(Noise())))
    smooth = Smooth(wrappers.TimeLimit(Noise(), 99))
    env = wrappers.TimeLimit(doubled(smooth), 99)
    with recording_real_play(env, inspect_env(trained, trained.env)) as tap:
        done = run(env, STEPS)[1]
        assert_same_rows(tap.rows()[0], {**env.unwrapped.recorded(), "action": done * 2})


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (Noise(), "`play` has none, and the exported environment has TransformAction"),
        (doubled(Smooth(Noise())), "`play` has TransformAction, Smooth,"),
        (doubled(Noise(spaces.Box(-3, 3, (5,)))), r"observation space of its Noise is Box\(-3, 3, \(5,\)\)"),
        (doubled(Noise(VECTOR, spaces.Box(-1, 1, (3,)))), "action space"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(env, reason):
    with pytest.raises(Refusal, match=reason), recording_real_play(env, inspect_env(doubled(Noise()))):
        pass


def test_a_wrapper_that_steps_twice_is_found_out():
    scope = {"gym": gym}
    exec("class Skip(gym.Wrapper):\n def step(self, a):\n  self.env.step(a)\n  return self.env.step(a)", scope)
    env = scope["Skip"](Noise())
    with (
        recording_real_play(env, inspect_env(env, played=True)) as tap,
        pytest.raises(Refusal, match="several for one action"),
    ):
        run(env, 2)
        tap.rows()


def plain_member(seed):
    return doubled(Noise(seed=seed))


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, partial(gym.vector.AsyncVectorEnv, context="fork")])
@pytest.mark.parametrize(("member", "judged"), [(plain_member, [0, 1]), (normalized, [0])])
def test_the_members_of_a_vector_environment(kind, member, judged):
    envs = kind([partial(member, seed) for seed in range(2)])
    actions = np.random.default_rng(0).normal(size=(STEPS, 2, 3)).astype(np.float32)
    for java_replaces in (None, {"action": envs}, envs) if member is plain_member else (None,):
        with recording_real_play(envs, inspect_env(envs, java_replaces)) as tap:
            envs.reset()
            for each in actions:
                envs.step(each)
            assert tap.members == judged
            for number, rows in zip(judged, tap.rows(), strict=True):
                assert EPISODE not in rows["step"] and len(rows["step"]) == STEPS - 2
                taken = actions[rows["step"], number] * (1 if java_replaces else 2)
                assert_same_rows(rows, {**envs.call("recorded")[number], "action": taken})
    assert not any("sb2jvm" in name for name in envs.call("__dir__")[0])
    envs.close()
