"""Tests the export of live RLlib Algorithms. test_rllib_live.py runs this file in Ray's environment.

The expected actions are those that the Algorithm's own sampler then hands to the recorders' scripted environment.
"""

from offline_ray import ray

# isort: split
import pickle
import random
import threading

import numpy as np
import pytest
import record_module
import record_policy
import scripted
import torch
from policy_cases import CASES as POLICY_CASES
from policy_cases import WIDE
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.models.modelv2 import ModelV2
from ray.tune.trainable import trainable

import sb2jvm
from cases import CORPUS
from onnx_replay import replay


def new_script(case):
    pair = scripted.parse_space(case.obs), scripted.parse_space(case.act)
    agents = dict.fromkeys(case.policies or ["default_policy"], pair)
    return scripted.Script(agents, np.random.RandomState(0), narrow=WIDE in case.obs)


def trained_on_new_stack(name, folder):
    case = next(each for each in record_module.CASES if each.name == name)
    trainable.DEFAULT_STORAGE_PATH = str(folder)
    new_script(case)
    algorithm = record_module.make_config(case, CORPUS / "rllib" / name).build_algo()
    algorithm.train()
    algorithm.env_runner._weights_seq_no = -1  # An env runner ignores weights that are no newer than its own.
    record_module.randomise(algorithm, np.random.RandomState(0))
    record_module.randomise(algorithm, np.random.RandomState(1))  # Only the learner gets these, as during training.
    return case, algorithm


def trained_on_old_stack(name, folder):
    case = next(each for each in POLICY_CASES if each.name == name)
    config = record_policy.user_config(case, new_script(case).agents)
    algorithm = record_policy.build(case.algorithm, {**config, "explore": False}, folder)
    algorithm.train()
    policy = algorithm.get_policy()
    policy.set_weights(record_policy.lively.random_weights(policy.get_weights(), np.random.RandomState(0), True))
    return case, algorithm


def assert_acts_as_sampler(export, case, algorithm, agent="default_policy"):
    script, runner = new_script(case), record_policy.local_worker(algorithm)
    if isinstance(case, record_module.Case):
        runner._needs_initial_reset = True
        script.play(lambda: runner.sample(num_timesteps=scripted.ROWS, explore=False))
    else:  # This sampler cannot be reset, so the first round only brings it back to the script's start.
        script.play(runner.sample)
        while len(script.received) < 2 * scripted.ROWS:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(scripted.RunningStat, "push", lambda *arguments: None)
                runner.sample()
        script.received = script.received[scripted.ROWS :]
    rows = {
        "obs": np.array([scripted.flatten(script.agents[agent][0], each) for each in script.obs[agent]]),
        "episode_start": script.start,
        "prev_reward": np.where(script.start, 0, np.roll(script.reward, 1)),
    }
    expected = np.array([step[agent] for step in script.received[: scripted.ROWS]])
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(replay(export.path, rows)["action"], expected, rtol=1e-4, atol=1e-5)


def process_state(network):
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    modes = [module.training for module in network.modules()]
    weights = [(each.detach().numpy(), each.requires_grad) for each in network.parameters()]
    return pickle.dumps([generators, modes, weights]), ModelV2.__call__, torch.nan_to_num, scripted.RunningStat.push


@pytest.mark.parametrize(
    ("name", "traced"),
    [("module-ppo-filter", False), ("module-dqn-dueling", False), ("module-ppo-custom-lstm", True)],
)
def test_an_algorithm_on_the_new_stack(name, traced, tmp_path):
    case, algorithm = trained_on_new_stack(name, tmp_path)
    connectors, steps = algorithm.env_runner._env_to_module, len(scripted.Script.current.received)
    before = process_state(algorithm.get_module()), connectors.get_state()
    export = sb2jvm.export(algorithm, tmp_path / "live.onnx")
    np.testing.assert_equal((process_state(algorithm.get_module()), connectors.get_state()), before)
    assert len(scripted.Script.current.received) == steps
    assert ("was traced" in export.summary) == traced
    assert any(key.startswith("sb2jvm.test") for key in export.metadata)
    assert_acts_as_sampler(export, case, algorithm)
    algorithm.train()


def test_one_module_of_several(tmp_path):
    case, algorithm = trained_on_new_stack("module-ppo-multi-agent-filter", tmp_path)
    with pytest.raises(sb2jvm.Refusal, match="`policy`: blue, red"):
        sb2jvm.export(algorithm, tmp_path / "live.onnx")
    with pytest.raises(sb2jvm.Refusal, match="`activation`"):
        sb2jvm.export(algorithm, tmp_path / "live.onnx", policy="blue", activation="relu")
    export = sb2jvm.export(algorithm, tmp_path / "live.onnx", policy="blue")
    assert "Java stands in for ReplayMultiAgentEnv" in export.summary
    assert "Do the work of" not in export.summary
    assert_acts_as_sampler(export, case, algorithm, "blue")


def test_a_change_that_no_checkpoint_shows_is_traced(tmp_path):
    case, algorithm = trained_on_new_stack("module-ppo-filter", tmp_path)
    algorithm.get_module().encoder.actor_encoder.net.register_forward_hook(lambda module, given, result: -result)
    export = sb2jvm.export(algorithm, tmp_path / "live.onnx")
    assert "was traced" in export.summary
    assert_acts_as_sampler(export, case, algorithm)


@pytest.mark.parametrize(("name", "traced"), [("ray261-ppo-old-stack", False), ("ray29-ppo-torch-attention", True)])
def test_an_algorithm_on_the_old_stack(name, traced, tmp_path):
    case, algorithm = trained_on_old_stack(name, tmp_path)
    policy = algorithm.get_policy()
    before = process_state(policy.model), policy.global_timestep, policy.agent_connectors.to_state()
    export = sb2jvm.export(algorithm, tmp_path / "live.onnx")
    after = process_state(policy.model), policy.global_timestep, policy.agent_connectors.to_state()
    np.testing.assert_equal(after, before)
    assert ("was traced" in export.summary) == traced
    assert_acts_as_sampler(export, case, algorithm)
    algorithm.train()


def test_a_policy_that_learns_in_a_thread_is_checked_in_another_process(tmp_path):
    case, algorithm = trained_on_old_stack("ray261-ppo-old-stack", tmp_path)
    algorithm._learner_thread = threading.Thread()  # This imitates IMPALA, which would need remote workers.
    export = sb2jvm.export(algorithm, tmp_path / "live.onnx")
    assert "the trainer on" in export.summary
    assert_acts_as_sampler(export, case, algorithm)
    next(algorithm.get_policy().model.children()).register_forward_hook(lambda *arguments: None)
    with pytest.raises(sb2jvm.Refusal, match="has a hook"):
        sb2jvm.export(algorithm, tmp_path / "live.onnx")


def test_a_normaliser_goes_inside_unless_it_did_not_train_the_algorithm(tmp_path, monkeypatch):
    scripted.register_env("wrapped", lambda settings: scripted.gym.wrappers.NormalizeObservation(scripted.ReplayEnv()))
    monkeypatch.setattr(scripted, "ENV_NAME", "wrapped")
    case, algorithm = trained_on_new_stack("module-ppo-layer-norm", tmp_path)
    export = sb2jvm.export(algorithm, tmp_path / "live.onnx")
    assert "from there outwards: NormalizeObservation" in export.summary
    (env,) = algorithm.env_runner.env.unwrapped.envs
    env.set_wrapper_attr("update_running_mean", False)
    assert_acts_as_sampler(export, case, algorithm)
    env.get_wrapper_attr("obs_rms").count = 3
    with pytest.raises(sb2jvm.Refusal, match="has seen only 3 observations"):
        sb2jvm.export(algorithm, tmp_path / "live.onnx")


def test_checkpoint_objects_stand_for_their_folders(tmp_path):
    _, algorithm = trained_on_new_stack("module-ppo-filter", tmp_path)
    result = algorithm.save(str(tmp_path / "checkpoint"))
    expected = sb2jvm.export(tmp_path / "checkpoint", tmp_path / "path.onnx").path.read_bytes()
    for each in (result, result.checkpoint, ray.tune.Result({}, result.checkpoint, None, str(tmp_path))):
        assert sb2jvm.export(each, tmp_path / "object.onnx").path.read_bytes() == expected
    with pytest.raises(sb2jvm.Refusal, match="has no checkpoint"):
        sb2jvm.export(ray.tune.Result({}, None, None, str(tmp_path)))


BOX = scripted.parse_space("Box(-2,2,(3,))")
ACTIONS = scripted.parse_space("Box(-1,1,(2,))")
GOAL = np.zeros(3, np.float32)


class Drift(scripted.gym.Env):
    observation_space, action_space = BOX, ACTIONS

    def reset(self, *, seed=None, options=None):
        return BOX.sample(), {}

    def step(self, action):
        return BOX.sample(), 0.0, False, False, {}


class Doubling(scripted.gym.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class MovingGoal(Drift):
    def reset(self, *, seed=None, options=None):
        GOAL[:] = BOX.sample()
        return super().reset()


class GoalModule(DefaultPPOTorchRLModule):
    def _forward(self, batch, **keywords):
        return super()._forward({**batch, "obs": batch["obs"] - torch.as_tensor(GOAL)}, **keywords)


def untrained(make_env, folder, policies=None, module=None, new_stack=True):
    """Builds PPO on a small network. `policies` maps each agent to its policy's id."""
    trainable.DEFAULT_STORAGE_PATH = str(folder)
    scripted.register_env("made", make_env)
    config = PPOConfig().environment("made", disable_env_checking=True).env_runners(num_env_runners=0)
    if new_stack:
        config.rl_module(rl_module_spec=module and RLModuleSpec(module), model_config={"fcnet_hiddens": [8]})
    else:
        config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        config.training(model={"fcnet_hiddens": [8]})
    if policies:
        config.multi_agent(policies=set(policies.values()), policy_mapping_fn=lambda agent, *_, **__: policies[agent])
    return config.build_algo()


def words_of_summary(algorithm, folder, **options):
    return " ".join(sb2jvm.export(algorithm, folder / "live.onnx", **options).summary.split())


def test_the_summary_names_the_wrappers_inside_make_multi_agent(tmp_path):
    algorithm = untrained(make_multi_agent(lambda settings: Doubling(Drift())), tmp_path, {0: "shared"})
    summary = words_of_summary(algorithm, tmp_path)
    assert "Java stands in for MultiEnv and all within it" in summary
    assert summary.count("Do the work of") == summary.count("Do the work of Doubling") == 1
    with pytest.raises(sb2jvm.Refusal, match="Leave java_replaces out"):
        words_of_summary(algorithm, tmp_path, java_replaces="Drift")


def test_the_summary_names_a_grouping_wrapper_on_the_old_stack(tmp_path):
    def make_env(settings):
        env = make_multi_agent(lambda settings: Doubling(Drift()))({"num_agents": 2})
        pair = scripted.spaces.Tuple
        return env.with_agent_groups({"team": [0, 1]}, pair([BOX, BOX]), pair([ACTIONS, ACTIONS]))

    summary = words_of_summary(untrained(make_env, tmp_path, new_stack=False), tmp_path)
    assert "Do the work of Doubling" in summary
    assert "Do the work of GroupAgentsWrapper" in summary


def parallel_env():
    """Returns a PettingZoo environment of two trucks, and of a crane with a wider observation."""
    pettingzoo = pytest.importorskip("pettingzoo")

    class Yard(pettingzoo.ParallelEnv):
        metadata, render_mode = {}, None
        agents = possible_agents = ["crane", "truck_0", "truck_1"]  # noqa: RUF012

        def observation_space(self, agent):
            return scripted.parse_space("Box(-2,2,(5,))") if agent == "crane" else BOX

        def action_space(self, agent):
            return ACTIONS

        def reset(self, seed=None, options=None):
            return {agent: self.observation_space(agent).sample() for agent in self.agents}, {}

    return Yard()


@pytest.mark.parametrize("new_stack", [True, False])
def test_supersuit_wrappers_go_inside_for_the_agents_of_one_policy(new_stack, tmp_path):
    supersuit = pytest.importorskip("supersuit")
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

    def make_env(settings):
        return ParallelPettingZooEnv(supersuit.observation_lambda_v0(parallel_env(), lambda obs, space: -obs / 2))

    policies = {"crane": "crane", "truck_0": "truck", "truck_1": "truck"}
    algorithm = untrained(make_env, tmp_path, policies, new_stack=new_stack)
    inside = sb2jvm.export(algorithm, tmp_path / "inside.onnx", policy="truck")
    assert "from there outwards: observation_lambda_v0" in " ".join(inside.summary.split())
    summary = words_of_summary(algorithm, tmp_path, policy="truck", java_replaces="ParallelPettingZooEnv")
    assert "Java stands in for ParallelPettingZooEnv" in summary
    assert "Do the work of observation_lambda_v0" in summary
    rows = np.random.RandomState(0).uniform(-2, 2, (8, 3))
    expected = replay(tmp_path / "live.onnx", {"obs": -rows / 2})["action"]
    np.testing.assert_allclose(replay(inside.path, {"obs": rows})["action"], expected, rtol=1e-4, atol=1e-7)


def test_a_module_may_read_a_global_only_if_the_environment_leaves_it_alone(tmp_path):
    assert "was traced" in words_of_summary(untrained(lambda settings: Drift(), tmp_path, module=GoalModule), tmp_path)
    with pytest.raises(sb2jvm.Refusal, match=r"uses `GOAL`, which MovingGoal\.reset may change"):
        words_of_summary(untrained(lambda settings: MovingGoal(), tmp_path, module=GoalModule), tmp_path)
