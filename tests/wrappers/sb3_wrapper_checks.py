"""The walk and the taps on Stable-Baselines3's own classes. test_sb3_wrappers.py runs this in the sb3 environment."""

import base64
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import supersuit as ss
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)
from test_pettingzoo import Together

import sb2jvm
from onnx_replay import replay
from sb2jvm.wrappers.live import TrainingProgress, inspect_env
from sb2jvm.wrappers.live.play_recording import recording_real_play
from scripted_gym import EPISODE, VECTOR, Noise, doubled

STEPS = 2 * EPISODE + 3


def trained(env):
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1).learn(64)
    model.policy.action_net.weight.data *= 100
    return model


def played(model, java_replaces=None):
    """The tapped rows of the last member."""
    env = model.get_env()
    with recording_real_play(env, inspect_env(env, java_replaces)) as tap:
        observations = env.reset()
        for _ in range(STEPS):
            observations = env.step(model.predict(observations, deterministic=True)[0])[0]
        return tap.rows()[-1]


def assert_plays_alike(exported, rows):
    assert len(rows["obs"]) == STEPS and len(np.unique(rows["action"], axis=0)) > 1
    np.testing.assert_allclose(replay(exported.path, rows)["action"], rows["action"], rtol=1e-4, atol=1e-5)


class Logged(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        for index, (observation, info) in enumerate(zip(observations, infos, strict=True)):
            if dones[index] and observation[0] > 0:
                rewards[index] += info["level"]
                info["last"] = observation
        return observations, rewards, dones, infos


@pytest.mark.parametrize("vector_class", [DummyVecEnv, partial(SubprocVecEnv, start_method="fork")])
def test_the_taps_in_a_vec_env(vector_class, tmp_path):
    vector = vector_class([lambda: Monitor(doubled(Noise())), lambda: doubled(Noise(seed=1))])
    env = VecNormalize(Logged(vector))
    model = trained(env)
    before = env.obs_rms.count, env.ret_rms.count, env.returns.copy(), env.get_original_obs()
    for java_replaces, factor in ((None, 1), (type(vector), 2)):
        rows = played(model, java_replaces)
        expected = {name: column[-STEPS:] for name, column in vector.env_method("recorded")[1].items()}
        np.testing.assert_equal(
            {name: rows[name] for name in expected}, {**expected, "action": expected["action"] / factor}
        )
        assert_plays_alike(sb2jvm.export(model, tmp_path / "model.onnx", java_replaces=java_replaces), rows)
    np.testing.assert_equal((env.obs_rms.count, env.ret_rms.count, env.returns, env.get_original_obs()), before)
    assert env.training and "TransformAction" in inspect_env(env, type(vector)).java_work[0]
    env.close()


def test_one_agent_of_a_pettingzoo_environment(tmp_path):
    agents = ss.frame_stack_v1(ss.normalize_obs_v0(ss.scale_actions_v0(Together(), 0.9)), 2)
    vector = ss.concat_vec_envs_v1(ss.pettingzoo_env_to_vec_env_v1(agents), 2, base_class="stable_baselines3")
    model = trained(VecNormalize(VecMonitor(vector)))
    exported = sb2jvm.export(model, tmp_path / "model.onnx")
    assert "scale_actions_v0, normalize_obs_v0, frame_stack_v1, VecNormalize" in exported.summary
    rows = played(model)
    expected = vector.venv.vec_envs[-1].par_env.unwrapped.games["blue_0"].recorded()
    np.testing.assert_equal(rows["obs"], expected["obs"][-STEPS:])
    assert_plays_alike(exported, rows)
    outside = sb2jvm.export(model, tmp_path / "outside.onnx", java_replaces="ConcatVecEnv")
    assert_plays_alike(outside, played(model, "ConcatVecEnv"))


class Curious(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + self.network(torch.as_tensor(observation)[None]).item(), *rest


class Network(torch.nn.Module):
    def __init__(self, *first):
        super().__init__()
        self.body = torch.nn.Sequential(*first, torch.nn.Linear(4, 1), torch.nn.ReLU(inplace=True))

    def forward(self, observation):
        return self.body(observation)


def test_a_network_may_read_the_observation_for_a_reward():
    env = Curious(Noise())
    env.network = Network(torch.nn.Flatten())
    assert not inspect_env(env).steps
    env.network = Network(torch.nn.ReLU(inplace=True))
    with pytest.raises(sb2jvm.Refusal, match="Curious cannot go inside"):
        inspect_env(env)


def test_a_normaliser_that_was_rebuilt_for_evaluation_is_refused(tmp_path):
    def env():
        return gym.wrappers.NormalizeObservation(Noise())

    def inspect(model):
        return inspect_env(model.get_env(), training=TrainingProgress.from_sb3_model(model))

    model = trained(DummyVecEnv([env] * 4)).learn(512)
    assert inspect(model).steps
    model.save(tmp_path / "model.zip")
    loaded = PPO.load(tmp_path / "model.zip", env())
    normalizer = loaded.get_env().envs[0].env
    for _ in range(60):
        normalizer.reset()
    with pytest.raises(sb2jvm.Refusal, match="seen only 60 observations, where training showed it about 128"):
        inspect(loaded)
    normalizer.obs_rms = model.get_env().envs[0].obs_rms
    assert inspect(loaded).steps


class Mapping(VecEnvWrapper):
    """Applies a function to each batch of observations, and keeps a return for each environment."""

    def __init__(self, venv, function):
        super().__init__(venv)
        self.function, self.returns, self.episodes = function, np.zeros(venv.num_envs), 0

    def reset(self):
        return self.function(self, self.venv.reset())

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.returns = self.returns + rewards
        self.returns[dones] = 0
        self.episodes += sum("terminal_observation" in info for info in infos)
        return self.function(self, observations), rewards, dones, infos


def test_a_vector_wrapper_may_keep_a_number_for_each_environment():
    wrapped = inspect_env(Mapping(DummyVecEnv([Noise] * 3), lambda self, batch: batch / 2))
    seen = []
    script = {"obs": np.arange(8.0).reshape(2, 4) / 4, "episode_start": np.array([True, False])}
    wrapped.run_episodes(script, lambda observation, row: seen.append(observation) or np.ones(3))
    np.testing.assert_array_equal(seen, script["obs"] / 2)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda self, batch: batch - np.roll(batch, 1, axis=0) / 2, "mixes its environments' values"),
        (lambda self, batch: batch + np.arange(self.num_envs)[:, None], "treats them differently"),
        (lambda self, batch: batch / (1 + self.episodes), "keeps `episodes`"),
    ],
)
def test_a_vector_wrapper_that_needs_more_than_one_environments_step_is_refused(function, cause):
    with pytest.raises(sb2jvm.Refusal, match=cause):
        inspect_env(Mapping(DummyVecEnv([Noise] * 3), function))


def test_a_step_that_an_outer_wrapper_bypasses_is_refused():
    class Halving(Mapping):
        def step(self, actions):
            return super().step(actions / 2)

    env = Halving(DummyVecEnv([Noise]), lambda self, batch: batch)
    assert inspect_env(env).action_steps
    with pytest.raises(sb2jvm.Refusal, match="bypass"):
        inspect_env(VecMonitor(env))


class Moving(Noise):
    def __init__(self):
        super().__init__()
        self.offset, self.limits = np.zeros(4, np.float32), np.ones(4, np.float32)

    def reset(self, **options):
        self.offset[:] = self.emitting.sample()
        return super().reset(**options)


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space, function):
        super().__init__(space, 4)
        self.function = function

    def forward(self, observations):
        return self.function(observations)


def export_with(env, function, out, policy="MlpPolicy"):
    settings = {"features_extractor_class": Extractor, "features_extractor_kwargs": {"function": function}}
    model = PPO(policy, env, policy_kwargs=settings, seed=0)
    model.policy.action_net.weight.data *= 100
    return sb2jvm.export(model, out)


def test_a_network_may_read_only_what_the_environment_leaves_constant(tmp_path):
    env, out, layer = Moving(), tmp_path / "policy.onnx", torch.nn.Linear(4, 3)
    offset = env.offset
    for function in (lambda x: x - torch.tensor(env.offset), lambda x: x - torch.tensor(offset)):
        with pytest.raises(sb2jvm.Refusal, match=r"uses `offset`, which Moving\.reset may change"):
            export_with(env, function, out)
    shared = torch.from_numpy(env.offset)
    with pytest.raises(sb2jvm.Refusal, match=r"uses `shared`, which Moving\.reset may change"):
        export_with(env, lambda x: x - shared, out)
    with pytest.raises(sb2jvm.Refusal, match="uses `offset`"):
        sb2jvm.export_actor(lambda x: layer(x - torch.tensor(env.offset)), env, out, returns="action")
    assert export_with(env, lambda x: x / torch.tensor(env.limits), out).path.exists()


@pytest.mark.parametrize("mix", [lambda x: x - x.mean(0) / 2, lambda x: x / x.abs().max().clamp(min=1e-3)])
def test_a_network_that_mixes_its_batch_is_refused_with_several_environments(mix, tmp_path):
    with pytest.raises(sb2jvm.Refusal, match="depends on the others in its batch"):
        export_with(DummyVecEnv([Noise] * 2), mix, tmp_path / "policy.onnx")
    assert export_with(Noise(), mix, tmp_path / "policy.onnx").path.exists()


def test_an_actor_that_mixes_its_batch_is_refused_with_several_environments(tmp_path):
    out, layer = tmp_path / "policy.onnx", torch.nn.Linear(4, 3)
    with pytest.raises(sb2jvm.Refusal, match="depends on the others in its batch"):
        sb2jvm.export_actor(lambda x: layer(x / x.abs().max()), DummyVecEnv([Noise] * 3), out, returns="action")
    assert sb2jvm.export_actor(layer, DummyVecEnv([Noise] * 3), out, returns="action").path.exists()


@pytest.mark.parametrize("kind", [torch.nn.GRUCell, torch.nn.GRU])
def test_a_recurrent_actor_that_mixes_its_batch_is_refused_too(kind, tmp_path):
    def export(scale):
        def actor(x, memory):
            memory = layer(x / scale(x), memory) if kind is torch.nn.GRUCell else layer((x / scale(x))[None], memory)[1]
            return memory.reshape(-1, 3), memory

        first = torch.zeros((1, 3) if kind is torch.nn.GRUCell else (1, 1, 3))
        env = DummyVecEnv([Noise] * 3)
        return sb2jvm.export_actor(actor, env, tmp_path / "policy.onnx", returns="action", state=[first])

    layer = kind(4, 3)
    with pytest.raises(sb2jvm.Refusal, match="depends on the others in its batch"):
        export(lambda x: x.abs().mean() + 1)
    assert export(lambda x: 3).path.exists()


def test_a_wrapper_that_changes_dones_is_refused_only_under_a_recurrent_policy(tmp_path):
    class EndsOnLoss(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            observations, rewards, dones, infos = self.venv.step_wait()
            return observations, rewards, dones | (rewards < 0), infos

    out, env = tmp_path / "policy.onnx", EndsOnLoss(DummyVecEnv([Noise]))
    with pytest.raises(sb2jvm.Refusal, match="changes `dones`"):
        sb2jvm.export(RecurrentPPO("MlpLstmPolicy", env), out)
    assert sb2jvm.export(PPO("MlpPolicy", env), out).path.exists()
    assert sb2jvm.export(RecurrentPPO("MlpLstmPolicy", VecMonitor(DummyVecEnv([Noise]))), out).path.exists()


def test_a_network_may_not_write_into_a_frame_stacks_buffer(tmp_path):
    def export(env):
        model = PPO("MlpPolicy", env, seed=0)
        model.policy.features_extractor.register_forward_hook(lambda module, inputs, x: x.div_(5))
        return sb2jvm.export(model, tmp_path / "policy.onnx")

    with pytest.raises(sb2jvm.Refusal, match="changes its input in place"):
        export(VecFrameStack(DummyVecEnv([Noise]), 3))
    assert export(DummyVecEnv([Noise])).path.exists()


@pytest.mark.parametrize(("algorithm", "name"), [(PPO, "MlpPolicy"), (RecurrentPPO, "MlpLstmPolicy")])
def test_a_forward_that_trains_on_other_actions_than_predict_gives_is_refused(algorithm, name, tmp_path):
    class Braking(algorithm.policy_aliases[name]):
        strength = 1.0

        def forward(self, observation, *arguments, **keywords):
            action, *rest = super().forward(observation, *arguments, **keywords)
            return action - self.strength * (observation[:, :1] > 2.5), *rest

    model, out = algorithm(Braking, Noise(), seed=0), tmp_path / "policy.onnx"
    with pytest.raises(
        sb2jvm.Refusal, match=r"own `forward` in sb3_wrapper_checks.py, line \d+, which acts in training"
    ):
        sb2jvm.export(model, out)
    model.policy.strength = 0.0
    assert sb2jvm.export(model, out).path.exists()


def test_a_forward_is_taken_if_it_only_samples_or_if_predict_calls_it(tmp_path):
    class Sampling(PPO.policy_aliases["MlpPolicy"]):
        def forward(self, observation, deterministic=False):
            return super().forward(observation)

    class Shifted(PPO.policy_aliases["MlpPolicy"]):
        def forward(self, observation, deterministic=False):
            action, *rest = super().forward(observation, deterministic)
            return action + 0.5, *rest

        def _predict(self, observation, deterministic=False):
            return self(observation, deterministic=deterministic)[0]

    for kind in (Sampling, Shifted):
        model = PPO(kind, Noise(), seed=0)
        exported = sb2jvm.export(model, tmp_path / "policy.onnx")
        rows = played(model)
        np.testing.assert_allclose(replay(exported.path, rows)["action"], rows["action"], atol=1e-5)


def test_an_actor_may_not_read_the_environment_through_a_partial_or_a_getter(tmp_path):
    def with_offset(x, env):
        return layer(x - torch.tensor(env.offset))

    def with_raw_observation(x):
        return layer(x - torch.tensor(normalizer.get_original_obs()))

    out, layer, env = tmp_path / "policy.onnx", torch.nn.Linear(4, 3), Moving()
    with pytest.raises(sb2jvm.Refusal, match="uses `offset`"):
        sb2jvm.export_actor(partial(with_offset, env=env), env, out, returns="action")
    normalizer = VecNormalize(DummyVecEnv([Noise]))
    for _ in range(40):
        normalizer.reset()
    with pytest.raises(sb2jvm.Refusal, match="uses `old_obs`"):
        sb2jvm.export_actor(with_raw_observation, normalizer, out, returns="action")


def test_a_frozen_weight_that_a_wrapper_sets_is_no_constant(tmp_path):
    class TaskNetwork(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x + self.task)

    class TellsTask(gym.Wrapper):
        def reset(self, **options):
            network.task.copy_(torch.randn(4))
            return self.env.reset(**options)

    network = TaskNetwork(4, 3)
    network.task = torch.nn.Parameter(torch.zeros(4), requires_grad=False)
    with pytest.raises(sb2jvm.Refusal, match="uses `task`"):
        sb2jvm.export_actor(network, TellsTask(Noise()), tmp_path / "policy.onnx", returns="action")


def test_a_module_outside_the_policy_acts_in_its_own_mode(tmp_path):
    encoder = torch.nn.BatchNorm1d(1)

    def encode(x):
        return encoder(x[:, None])[:, 0]

    with pytest.raises(sb2jvm.Refusal, match="statistics of the batch"):
        export_with(Noise(), encode, tmp_path / "policy.onnx")
    assert encoder.training and not encoder.num_batches_tracked
    encoder.eval()
    assert export_with(Noise(), encode, tmp_path / "policy.onnx").path.exists()


def test_a_write_into_a_frame_stack_is_found_through_a_monitor():
    class HalvesInPlace(VecEnvWrapper):
        def reset(self):
            observations = self.venv.reset()
            observations *= 0.5
            return observations

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            observations *= 0.5
            return observations, *rest

    with pytest.raises(sb2jvm.Refusal, match="writes into the state of a wrapper within it"):
        inspect_env(HalvesInPlace(VecMonitor(VecFrameStack(DummyVecEnv([Noise]), 3))))


def test_a_network_may_not_rely_on_an_order_of_keys_that_is_not_the_spaces(tmp_path):
    def split(batch):
        return {"place": batch[..., :2], "goal": batch[..., 2:]}

    def concatenate(parts):
        return torch.cat(list(parts.values()), 1)

    class Splits(VecEnvWrapper):
        def reset(self):
            return split(self.venv.reset())

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return split(observations), *rest

    out, half, layer = tmp_path / "policy.onnx", gym.spaces.Box(-3, 3, (2,)), torch.nn.Linear(4, 3)
    space = gym.spaces.Dict({"place": half, "goal": half})
    env = gym.wrappers.TransformObservation(Noise(), split, space)
    with pytest.raises(sb2jvm.Refusal, match="order of the observation's keys"):
        sb2jvm.export_actor(lambda parts: layer(concatenate(parts)), env, out, returns="action")
    with pytest.raises(sb2jvm.Refusal, match="order of the observation's keys"):
        export_with(Splits(DummyVecEnv([Noise]), space), concatenate, out, "MultiInputPolicy")


def test_an_actor_may_rely_on_the_order_of_keys_only_under_a_vector_environment(tmp_path):
    space, layer = gym.spaces.Dict(goal=VECTOR, place=VECTOR), torch.nn.Linear(8, 3)

    def export(env):
        def actor(parts):
            return layer(torch.cat(list(parts.values()), 1))

        return sb2jvm.export_actor(actor, env, tmp_path / "policy.onnx", returns="action")

    with pytest.raises(sb2jvm.Refusal, match="order of the observation's keys"):
        export(Noise(space))
    assert export(DummyVecEnv([partial(Noise, space)])).path.exists()


def test_real_play_alone_judges_a_wrapper_that_takes_less_than_its_space_allows(tmp_path):
    def strict(observation):
        assert observation.max() <= 3
        return observation / 3

    loose = Noise()
    loose.observation_space = gym.spaces.Box(-99, 99, (4,))
    env, out = gym.wrappers.TransformObservation(loose, strict, None), tmp_path / "policy.onnx"
    settings = {"features_extractor_class": Extractor, "features_extractor_kwargs": {"function": torch.sin}}
    model = PPO("MlpPolicy", env, policy_kwargs=settings, seed=0)
    model.policy.action_net.weight.data *= 100
    with pytest.raises(sb2jvm.Refusal, match=r"made-up observations.*play=env"):
        sb2jvm.export(model, out)
    exported = sb2jvm.export(model, out, play=env)
    assert "generated" not in exported.summary
    rows = loose.recorded()
    stored = np.frombuffer(base64.b64decode(exported.metadata["sb2jvm.test.obs"]), np.float32)
    assert not np.isin(stored, rows["obs"].astype(np.float32)).any()
    np.testing.assert_allclose(replay(out, rows)["action"], rows["action"], rtol=1e-4, atol=1e-4)


def halved_second(action):
    command = action.copy()
    command[1] /= 2
    return command


@pytest.mark.parametrize(
    ("space", "function"),
    [
        (gym.spaces.MultiBinary(3), halved_second),
        (gym.spaces.MultiDiscrete([3, 3, 3], dtype=np.uint8), lambda action: (action - 1).astype(np.float32)),
    ],
)
def test_wrappers_get_actions_in_the_type_that_predict_gives(space, function, tmp_path):
    model = trained(gym.wrappers.TransformAction(Noise(), function, space))
    assert_plays_alike(sb2jvm.export(model, tmp_path / "policy.onnx"), played(model))


class LifeLost(Logged):
    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards, dones | (rewards < 0), infos


class HalvingInPlace(Logged):
    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        observations /= 2
        return observations, *rest


def test_a_wrapper_that_disturbs_a_frame_stack_needs_real_play():
    inspect_env(LifeLost(DummyVecEnv([Noise])))
    assert inspect_env(VecFrameStack(Logged(DummyVecEnv([Noise])), 2)).steps
    with pytest.raises(sb2jvm.Refusal, match=r"changes `dones`.*play=env"):
        inspect_env(VecFrameStack(LifeLost(DummyVecEnv([Noise])), 2))
    with pytest.raises(sb2jvm.Refusal, match=r"writes into the state of a wrapper within it.*play=env"):
        inspect_env(HalvingInPlace(VecFrameStack(DummyVecEnv([Noise]), 2)))


class Routes(Noise):
    def step(self, action):
        self.goal = float(action[0])
        return super().step(action)

    def get_goal(self):
        return self.goal


def through_a_hook(model, env):
    model.policy.action_net.register_forward_hook(lambda layer, inputs, output: output + env.goal)


def through_a_bound_method(model, env):
    get_goal = env.get_goal
    model.policy.action_net.register_forward_hook(lambda layer, inputs, output: output + get_goal())


def through_get_attr(model, env):
    vector = model.get_env()
    model.policy.action_net.register_forward_hook(lambda layer, inputs, output: output + vector.get_attr("goal")[0])


def through_a_method_that_only_the_trainer_calls(model, env):
    class Shifted(type(model.policy)):
        def _get_action_dist_from_latent(self, latent):
            return super()._get_action_dist_from_latent(latent + env.goal)

    model.policy.__class__ = Shifted


@pytest.mark.parametrize(
    "connect", [through_a_hook, through_a_bound_method, through_get_attr, through_a_method_that_only_the_trainer_calls]
)
def test_a_network_that_reaches_the_environments_state_needs_real_play(connect, tmp_path):
    env = Routes()
    model = trained(env)
    connect(model, env)
    with pytest.raises(sb2jvm.Refusal, match=r"uses `goal`, which Routes.step may change.*play=env"):
        sb2jvm.export(model, tmp_path / "policy.onnx")


class ZScore(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, space.shape[0])

    def forward(self, prices):
        return (prices - prices.mean(1, keepdim=True)) / (prices.std(1, keepdim=True) + 1e-8)


def test_a_z_score_is_refused_only_where_training_saw_it_divide_rounding_errors(tmp_path):
    def trained_on(env):
        return PPO("MlpPolicy", env, n_steps=64, n_epochs=1, policy_kwargs={"features_extractor_class": ZScore}).learn(
            64
        )

    window = gym.spaces.Box(1, 2, (19,))
    sb2jvm.export(trained_on(Noise(window)), tmp_path / "moving.onnx")
    still_market, random = Noise(window), np.random.default_rng(0)
    still_market.emitting.sample = lambda: np.full(19, random.uniform(1, 2), np.float32)
    with pytest.raises(sb2jvm.Refusal, match="would differ"):
        sb2jvm.export(trained_on(still_market), tmp_path / "still.onnx")
