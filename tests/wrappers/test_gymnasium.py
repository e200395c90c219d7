"""Gymnasium's own wrappers go inside an export. The real wrappers say what is expected."""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.wrappers import vector

from jvm_worker import ENGINES, format_for
from sb2jvm import Refusal
from sb2jvm.checking.agreement import run_graph_on_rows
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import from_keys, to_keys
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.diagram import one_line_summary
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead, MaskLocation
from sb2jvm.verify.replay import verify
from sb2jvm.wrappers.live import inspect_env, snapshot_env_wrappers
from scripted_gym import EPISODE, TORQUES, VECTOR, Noise, as_policy, assert_matches, assert_reproduced, flat, run

ROBOT = spaces.Dict(
    [
        ("wheel", spaces.Box(1, 2, (2,))),
        ("gear", spaces.Discrete(3, start=1)),
        ("arm", spaces.Box(-5, -1, (2, 2), np.float64)),
        ("lights", spaces.MultiBinary(2)),
        ("dials", spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 5]])),
    ]
)
PAIR = spaces.Tuple([VECTOR, spaces.Discrete(3)])
PIXELS = spaces.Box(0, 255, (4, 5, 3), np.uint8)


def normalized(env):
    env = wrappers.NormalizeObservation(env, epsilon=1e-2)
    run(env, 40)
    env.update_running_mean = False
    return env


def timed(env, **settings):
    return wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 9), **settings)


def cleanrl(env):
    env = wrappers.ClipAction(wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(env)))
    env = wrappers.TransformObservation(normalized(env), lambda x: np.clip(x, -1.2, 1.2), None)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


def stack(count, padding="reset"):
    return partial(wrappers.FrameStackObservation, stack_size=count, padding_type=padding)


STACKS = {
    "flatten-dict": (ROBOT, wrappers.FlattenObservation),
    "flatten-nested": (spaces.Dict(a=PAIR, b=PIXELS), wrappers.FlattenObservation),
    "filter-dict": (ROBOT, partial(wrappers.FilterObservation, filter_keys=["lights", "arm"])),
    "filter-tuple": (PAIR, partial(wrappers.FilterObservation, filter_keys=[1, 0])),
    "reshape": (VECTOR, partial(wrappers.ReshapeObservation, shape=(2, 2))),
    "rescale": (VECTOR, partial(wrappers.RescaleObservation, min_obs=0, max_obs=np.float32([1, 2, 3, 4]))),
    "to-float": (PIXELS, partial(wrappers.DtypeObservation, dtype=np.float32)),
    "to-half": (VECTOR, partial(wrappers.DtypeObservation, dtype=np.float16)),
    "to-int": (VECTOR, partial(wrappers.DtypeObservation, dtype=np.int32)),
    "normalize": (VECTOR, normalized),
    "normalize-pixels": (PIXELS, normalized),
    "stack-first": (VECTOR, stack(3)),
    "stack-zero": (ROBOT, stack(3, "zero")),
    "stack-dict-first": (ROBOT, stack(2)),
    "stack-custom": (VECTOR, stack(4, np.float32([1, 2, 3, -1]))),
    "stack-of-one": (VECTOR, stack(1)),
    "stack-of-stacks": (VECTOR, stack(2), normalized, stack(3), wrappers.FlattenObservation),
    "stack-discrete": (PAIR, stack(2), wrappers.FlattenObservation),
    "delay": (ROBOT, partial(wrappers.DelayObservation, delay=2)),
    "no-delay": (VECTOR, partial(wrappers.DelayObservation, delay=0)),
    "time": (VECTOR, timed),
    "time-share": (ROBOT, partial(timed, normalize_time=True)),
    "time-dict": (ROBOT, partial(timed, flatten=False, dict_time_key="clock")),
    "time-tuple": (PAIR, partial(timed, flatten=False), stack(2)),
    "bins": (VECTOR, partial(wrappers.DiscretizeObservation, bins=(3, 1, 4, 7))),
    "multi-bins": (VECTOR, partial(wrappers.DiscretizeObservation, bins=5, multidiscrete=True)),
    "clip-action": (VECTOR, wrappers.ClipAction),
    "rescale-action": (VECTOR, partial(wrappers.RescaleAction, min_action=-1, max_action=1), wrappers.ClipAction),
    "action-bins": (VECTOR, partial(wrappers.DiscretizeAction, bins=(3, 7, 5))),
    "multi-action-bins": (VECTOR, partial(wrappers.DiscretizeAction, bins=4, multidiscrete=True)),
    "transform-action": (VECTOR, partial(wrappers.TransformAction, func=lambda a: a[::-1] / 2, action_space=None)),
    "cleanrl": (ROBOT, cleanrl),
}


def built(name):
    space, *makers = STACKS[name]
    env = Noise(space)
    for make in makers:
        env = make(env)
    return env


@pytest.mark.parametrize("name", STACKS)
def test_the_steps_do_what_the_wrappers_do(name):
    assert_reproduced(built(name))


def test_each_new_step_runs_on_every_engine(jvm, tmp_path):
    def features(x):
        x = x.reshape(2, -1)
        parts = [
            np.where(x > 0.5, x**3, np.sin(x)),
            x.max(0),
            x.sum(1),
            np.float32(x) // 0.7,
            np.log(abs(x) + 1),
            x[0] == x[1],
        ]
        return np.concatenate([part.ravel() for part in [*parts, np.minimum(x[0], x[1]) / (np.cos(x[0]) + 2)]])

    env = stack(3)(wrappers.DelayObservation(timed(Noise(ROBOT), normalize_time=True), 2))
    env = wrappers.TransformObservation(wrappers.ReshapeObservation(env, (69,)), lambda x: features(x[1:]), VECTOR)
    seen, _ = run(env, 20)
    wrapped = inspect_env(env)
    policy = as_policy(wrapped.observation_space, wrapped.steps, seen.shape[1])
    assert_runs_on_every_engine(policy, {**env.unwrapped.recorded(), "action": seen}, jvm, tmp_path)


def assert_runs_on_every_engine(policy, rows, jvm, folder, sampling=False):
    lowered = lower_policy(policy, sampling)
    for format in ("onnx", "savedmodel"):
        FORMATS[format].write(lowered.graph, Manifest.from_policy(policy, lowered, "steps"), folder / format)
    for engine in ENGINES:
        comparison = jvm(verify, folder / format_for(engine), rows, engine)
        assert comparison.matches, comparison


def test_java_takes_a_mask_of_the_choices_before_an_action_wrapper(jvm, tmp_path):
    env = wrappers.DiscretizeAction(Noise(), bins=(2, 1, 2))
    scores = np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32)
    allowed = np.arange(80).reshape(20, 4) % 3 > 0
    actions = [env.action(choice) for choice in np.where(allowed, scores, -np.inf).argmax(1)]
    wrapped, head = inspect_env(env), CategoricalHead([], [4], mask=MaskLocation("required"))
    policy = Policy("none", "steps", wrapped.observation_space, wrapped.action_space, [], [], [head])
    policy.action_steps = wrapped.action_steps
    rows = {"obs": scores, "mask": allowed, "action": np.array(actions)}
    assert_runs_on_every_engine(policy, rows, jvm, tmp_path, sampling=True)


def test_fields_keep_their_names_and_the_summary_lists_the_wrappers():
    wrapped = inspect_env(built("cleanrl"))
    assert str(wrapped.observation_space).startswith("Dict(wheel=Box(1, 2, (2,)), gear=Discrete(3, start=1), arm=")
    inside = "FlattenObservation, ClipAction, NormalizeObservation, TransformObservation."
    assert wrapped.notes[0].endswith(inside)
    words = [line.words for line in lower_policy(as_policy(wrapped.observation_space, wrapped.steps, 22)).diagram]
    assert [each for each in words if each.startswith("field")] == [f"field {key}" for key in ROBOT]


@pytest.mark.parametrize("key", ["two\nlines", " dense 3 ", "argmax of", "\x1b[2J\u2028"])
def test_any_key_stays_on_its_line_of_the_diagram(key):
    wrapped = inspect_env(wrappers.FlattenObservation(Noise(spaces.Dict({key: spaces.Discrete(2), "z": VECTOR}))))
    policy = as_policy(wrapped.observation_space, wrapped.steps, 6)
    manifest = Manifest.from_policy(policy, lower_policy(policy), "steps")
    assert all(str(line).isprintable() for line in manifest.diagram)
    assert from_keys(to_keys(manifest), "steps").diagram == manifest.diagram
    assert one_line_summary(manifest.diagram) == "one hot"


def test_the_script_follows_the_statistics():
    env = normalized(wrappers.FlattenObservation(Noise(ROBOT)))
    mean, deviation = inspect_env(env).moments[("arm",)]
    np.testing.assert_array_equal(mean, env.obs_rms.mean[5:9])
    np.testing.assert_allclose(deviation**2, env.obs_rms.var[5:9] + 1e-2, rtol=1e-6)


def test_a_large_float64_keeps_its_signal():
    clock = spaces.Box(1.7e9, 1.7e9 + 4, (2,), np.float64)
    env = wrappers.NormalizeObservation(stack(2)(Noise(clock)))
    env.obs_rms.mean, env.obs_rms.var, env.update_running_mean = np.full((2, 2), 1.7e9 + 2), np.ones((2, 2)), False
    assert_reproduced(env)
    assert_reproduced(wrappers.TransformObservation(Noise(clock), lambda x: x / 1.0 - 1.7e9, None))
    assert_reproduced(wrappers.TransformObservation(Noise(clock), lambda x: x * 0.5 - 0.85e9, None))
    assert_reproduced(wrappers.TransformObservation(Noise(clock), lambda x: x.astype("f4") - np.float64(1.7e9), None))


def test_looking_changes_no_statistics():
    env = normalized(Noise())
    env.update_running_mean = True
    before = env.obs_rms.mean.copy(), env.obs_rms.count
    inspect_env(env).run_episodes(env.unwrapped.recorded(), lambda observation, row: np.ones(3))
    np.testing.assert_equal((env.obs_rms.mean, env.obs_rms.count), before)
    assert env.update_running_mean


@pytest.mark.parametrize("steps", [0, 10])
def test_a_new_normaliser_is_refused(steps):
    env = wrappers.NormalizeObservation(Noise())
    run(env, steps)
    with pytest.raises(Refusal, match="NormalizeObservation has seen only"):
        inspect_env(env)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (wrappers.GrayscaleObservation, "GrayscaleObservation"),
        (wrappers.MaxAndSkipObservation, "MaxAndSkipObservation"),
        (partial(wrappers.StickyAction, repeat_action_probability=0.01), "StickyAction"),
        (lambda env: wrappers.RepeatAction(wrappers.GrayscaleObservation(env), 2), "RepeatAction"),
    ],
)
def test_the_refusal_names_the_wrapper_that_java_must_replace(make, name):
    inner = make(Noise(PIXELS))
    env = stack(2)(inner)
    with pytest.raises(Refusal, match=f'wrapper {name} cannot go inside.*java_replaces="{name}"'):
        inspect_env(env)
    for choice in (name, inner, type(inner)):
        wrapped = inspect_env(env, choice)
        assert wrapped.observation_space.shape == inner.observation_space.shape
        assert wrapped.notes[0].endswith("outwards: FrameStackObservation.")


def test_java_replaces_must_name_one_level():
    env = wrappers.ClipAction(wrappers.ClipAction(Noise()))
    with pytest.raises(Refusal, match="That consists of ClipAction, ClipAction, Noise"):
        inspect_env(env, "Clip")
    with pytest.raises(Refusal, match="2 wrappers named ClipAction"):
        inspect_env(env, "ClipAction")
    assert not inspect_env(env, env).action_steps


def test_an_adapter_of_another_kind_must_be_named():
    adapter = SimpleNamespace(observation_space=VECTOR, action_space=TORQUES, env=wrappers.ClipAction(Noise()))
    with pytest.raises(Refusal, match='java_replaces="SimpleNamespace"'):
        inspect_env(adapter)
    assert not inspect_env(adapter, "SimpleNamespace").action_steps
    with pytest.raises(Refusal, match="has no spaces"):
        inspect_env("Pendulum-v1")


def test_a_table_of_actions_does_not_hide_a_nan():
    wrapped = inspect_env(built("action-bins"))
    graph = lower_policy(as_policy(wrapped.actor_action_space, wrapped.action_steps, 3)).graph
    assert np.isnan(run_graph_on_rows(graph, {"obs": np.float32([[np.nan]])}).actions).all()


def test_the_wrappers_of_make_change_nothing():
    wrapped = inspect_env(wrappers.Autoreset(wrappers.ClipReward(gym.make("Pendulum-v1"), 0, 1)))
    assert (wrapped.steps, wrapped.action_steps) == ([], [])
    assert "PendulumEnv" in wrapped.notes[0]


def member(seed):
    class Doubled(gym.ObservationWrapper):
        def observation(self, observation):
            return np.float32(observation * 2)

    return cleanrl(Doubled(Noise(seed=seed)))


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, partial(gym.vector.AsyncVectorEnv, context="fork")])
def test_a_vector_environment_with_its_wrappers(kind):
    core = kind([partial(member, seed) for seed in range(3)])
    envs = vector.NormalizeObservation(vector.NormalizeReward(vector.ReshapeObservation(core, (2, 2))))
    envs.obs_rms.mean, envs.update_running_mean = np.float32([[1, 2], [3, 4]]), False
    envs = vector.TransformObservation(vector.RescaleAction(envs, -np.inf, np.inf), lambda x: np.tanh(x[:, ::-1]))
    envs = vector.TransformAction(vector.ClipReward(envs, 0, 1), lambda actions: actions * 3)
    wrapped = inspect_env(envs)
    assert "environment 0" in wrapped.notes[-1]

    observations, seen, done = envs.reset()[0], [], np.random.default_rng(0).normal(size=(EPISODE, 3, 3))
    for actions in done.astype(np.float32):
        seen.append(flat(VECTOR, observations[0]))
        observations = envs.step(actions)[0]
    rows = {name: column[-EPISODE:] for name, column in core.call("recorded")[0].items()}
    assert not any("sb2jvm" in name for name in core.call("__dir__")[0])
    core.close()
    assert_matches(wrapped, rows, np.array(seen), done[:, 0])


def test_an_object_chooses_the_member_whose_statistics_count():
    envs = gym.vector.SyncVectorEnv([partial(member, seed) for seed in range(2)])
    chosen = envs.envs[1]
    steps = inspect_env(envs, chosen.unwrapped).steps
    np.testing.assert_array_equal(steps[-2].mean, chosen.get_wrapper_attr("obs_rms").mean)


def test_members_that_differ_are_refused():
    def scaled(factor):
        return wrappers.TransformAction(Noise(), lambda action: action * factor, TORQUES)

    with pytest.raises(Refusal, match="environment 2 do not compute"):
        inspect_env(gym.vector.SyncVectorEnv([partial(scaled, factor) for factor in (2, 2, 3)]))


def test_a_vector_wrapper_must_keep_the_members_apart():
    envs = vector.TransformObservation(gym.vector.SyncVectorEnv([Noise] * 2), lambda x: x - x.mean(0))
    with pytest.raises(Refusal, match="mixes the values of several environments"):
        inspect_env(envs)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_grid_is_cast_as_the_vector_environment_stores_it(dtype):
    envs = gym.vector.SyncVectorEnv([partial(Noise, spaces.Box(0, 9, (2, 2), dtype))])
    rows = {"obs": np.array([[-1, 2.5, 130, -1.5]]), "episode_start": [True], "action": np.ones((1, 3))}
    assert_matches(inspect_env(envs), rows, rows["obs"].astype(np.int64).astype(dtype), rows["action"])


class Mission(Noise):
    """Emits a text beside its numbers, as MiniGrid does."""

    def __init__(self):
        super().__init__(spaces.Dict(gear=spaces.Discrete(3), image=PIXELS))
        self.observation_space = spaces.Dict({**self.observation_space, "mission": spaces.Text(8)})

    def _emit(self):
        return {**super()._emit(), "mission": "go"}


def test_a_text_that_no_wrapper_reads_is_dropped():
    env = Mission()
    env = wrappers.TransformObservation(env, lambda x: {**x, "gear": 2 - x["gear"]}, env.observation_space)
    wrapped = assert_reproduced(wrappers.FlattenObservation(wrappers.FilterObservation(env, ["gear", "image"])))
    assert list(wrapped.observation_space.spaces) == ["gear", "image"]


@pytest.mark.parametrize(
    "use", [len, lambda text: text == "go", lambda text: text.count("o"), lambda text: "o" in text]
)
def test_a_text_that_is_read_is_refused(use):
    env = wrappers.TransformObservation(Mission(), lambda x: x["image"] * use(x["mission"]), PIXELS)
    with pytest.raises(Refusal, match=r'reads the field `mission`.*java_replaces="TransformObservation"'):
        inspect_env(env)


def test_a_snapshot_brings_new_classes_and_leaves_ours_alone():
    class Scaled(gym.ObservationWrapper):
        factor = 2

        def observation(self, observation):
            return observation * self.factor

    env = Scaled(Noise())
    seen, done = run(env, 10)
    taken, method = snapshot_env_wrappers(env), Scaled.observation
    Scaled.factor = 3
    assert_matches(inspect_env(taken), env.unwrapped.recorded(), seen, done)
    assert (Scaled.factor, Scaled.observation) == (3, method)
