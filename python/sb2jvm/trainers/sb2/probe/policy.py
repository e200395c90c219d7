"""Loads a Stable-Baselines 2 model in the user's interpreter, runs it on test episodes, and traces its network."""

import shutil
from pathlib import Path
from typing import Any, Dict, List, Tuple

import cloudpickle
import gym
import stable_baselines
from stable_baselines.common import vec_env
from stable_baselines.common.base_class import BaseRLModel

from ....checking.probe import tensorflow_graphs
from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.tensors import NetworkTensors
from ....checking.probe.user_code import CheckpointUnpickler, KnownFailure, UserCode
from ....wrappers.probe.vector_wrappers import wrap

# These settings replace the saved ones on loading, to give a recurrent policy a batch of one and shrink buffers.
_INFERENCE_SETTINGS = {
    "n_envs": 1,
    "nminibatches": 1,
    "n_steps": 2,
    "buffer_size": 2,
    "learning_rate": 1e-4,
    "cliprange": 0.2,
    "cliprange_vf": None,
    "n_cpu_tf_sess": 1,
    "tensorboard_log": None,
    "verbose": 0,
}


def run(job: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    loader, episodes = CheckpointUnpickler(UserCode(job["code"])), TestEpisodes(gym, job, folder)
    model = _load_model(job, folder, loader)
    policy = getattr(model, job["policy"])
    outputs, decides = _output_tensors(model, policy, job["family"])
    network = NetworkTensors([policy.obs_ph], outputs)
    fed = tensorflow_graphs.record_session_runs(model.sess, network, episodes)

    environment = episodes.environment()
    if job["her"]:
        environment = stable_baselines.her.HERGoalEnvWrapper(environment)
    environment = wrap(vec_env, environment, job["wrappers"], loader)
    observation, state = environment.reset(), None
    while not episodes.finished:
        action, state = model.predict(
            observation, state, [episodes.value_in_current_row("episode_start")], deterministic=True
        )
        observation = environment.step(action)[0]
    episodes.save()

    report: Dict[str, Any] = {"decides": decides}
    if job["trace"]:
        fixed = {}
        if getattr(policy, "recurrent", False):
            network = network._replace(
                state=[policy.states_ph], next_state=[policy.snew], initial_state=[policy.initial_state]
            )
            fixed = {policy.dones_ph.op.name: [0.0]}
        report["network"] = tensorflow_graphs.save_frozen_graph(model.sess, network, fed, fixed, folder)
    return report


def _load_model(job: Dict[str, Any], folder: Path, loader: CheckpointUnpickler) -> Any:
    if not hasattr(stable_baselines, job["algorithm"]):
        raise KnownFailure(f"This Stable-Baselines has no {job['algorithm']}. Install mpi4py beside it.")
    read = BaseRLModel._load_from_file

    def load_with_inference_settings(*arguments: object, **keywords: object) -> Tuple[Dict[str, object], object]:
        data, weights = read(*arguments, **keywords)
        loader.code.load()
        replaced = {key: value for key, value in _INFERENCE_SETTINGS.items() if key in data}
        return {**data, **replaced}, weights

    BaseRLModel._load_from_file = staticmethod(load_with_inference_settings)
    cloudpickle.load, cloudpickle.loads = loader.load, loader.loads
    path = job["checkpoint"]
    if Path(path).is_dir():
        path = shutil.make_archive(str(folder / "model"), "zip", path)
    return getattr(stable_baselines, job["algorithm"]).load(path)


def _output_tensors(model: Any, policy: Any, family: str) -> Tuple[List[Any], bool]:
    """Returns the tensors to trace, and whether they are the action itself rather than a distribution's parameters."""
    if family == "deepq":
        return [policy.q_values], False
    if family == "common":
        distribution = policy.proba_distribution
        if not type(distribution).__module__.startswith("stable_baselines."):
            return [policy.deterministic_action], True
        if isinstance(model.action_space, gym.spaces.Box):
            return [distribution.mean, distribution.std], False
        return [distribution.flatparam()], False
    if family == "sac":
        action = policy.deterministic_policy
        if action.op.type == "Tanh" and action.op.inputs[0] is policy.act_mu and policy.std is not None:
            return [policy.act_mu, policy.std], False
        return [action], True
    if family == "ddpg":
        return [model.actor_tf], True
    return [policy.policy], True
