"""Live RLlib Algorithms. test_rllib_live.py runs this file in Ray's environment.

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
    record_module.randomise(algorithm, np.random.RandomState(0))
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
    assert_acts_as_sampler(sb2jvm.export(algorithm, tmp_path / "live.onnx", policy="blue"), case, algorithm, "blue")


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
    algorithm._learner_thread = threading.Thread()  # IMPALA's, which would need remote workers here.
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
