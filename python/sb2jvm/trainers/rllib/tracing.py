"""Prepares the job with which the user's interpreter restores, runs and traces an RLlib checkpoint."""

import io
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sb2jvm.checking.plan import MeanAndStdByField, ProbePlan, consecutive_index_ranges
from sb2jvm.loading.pickled_objects import PickledName, PickledObject
from sb2jvm.policy import spaces
from sb2jvm.trainers.rllib import classes, policy_files
from sb2jvm.trainers.rllib.actions import distribution_input_count
from sb2jvm.trainers.rllib.connector_files import PIPELINE_FOLDERS
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.inferred_settings import critic_shares_layers, inferred_settings
from sb2jvm.trainers.rllib.observations import InputPreprocessing, build_input_preprocessing
from sb2jvm.trainers.rllib.probe.settings import IGNORED_SETTINGS_PATTERN
from sb2jvm.trainers.rllib.saved_policy import Config, merge_configs
from sb2jvm.trainers.rllib.spaces import sorted_fields

_PROBE_FOLDER = Path(__file__).parent / "probe"

# These RLlib trainers can build each kind of policy. If there are several, the saved settings pick one.
_CANDIDATE_TRAINERS_BY_ALGORITHM = {
    "actor-critic": ["PPO", "PG", "A2C", "IMPALA", "APPO", "MARWIL"],
    "A3C": ["A2C"],
    "AsyncPPO": ["APPO"],
    "CQL": ["SAC"],
    "DQN": ["DQN", "R2D2"],
    "VTrace": ["IMPALA"],
}


def candidate_algorithms(context: PolicyContext) -> list[str]:
    return _CANDIDATE_TRAINERS_BY_ALGORITHM.get(context.algorithm, [context.algorithm])


def make_tracing_plan(context: PolicyContext, algorithms: list[str]) -> ProbePlan:
    """Returns the job for the user's interpreter. `algorithms` name the trainers that may have built the policy."""
    saved = context.saved
    files: dict[str, bytes] = {}
    if saved.new_stack:
        probe, job = _PROBE_FOLDER / "module.py", _job_for_rl_module(context)
    else:
        probe = _PROBE_FOLDER / "policy.py"
        job, files = _job_for_policy_api(context, algorithms)
    job["checkpoint"] = os.path.abspath(saved.file)
    job["imports"] = _needed_imports(context)
    observations, actions = context.observation_space, context.action_space
    moments = _filter_mean_and_std(context, build_input_preprocessing(context, traced=True))
    return ProbePlan(context.trainer, probe, observations, actions, job, _logit_ranges(context), moments, files)


def _needed_imports(context: PolicyContext) -> list[str]:
    """Returns the modules that the pickled classes and settings name. Unpickling imports no other user module."""
    saved = context.saved
    settings = [value for key, value in context.config.items() if not IGNORED_SETTINGS_PATTERN.fullmatch(key)]
    modules = set()
    for each in classes.walk_pickled_values([saved.policy_class, settings, saved.built_from]):
        if isinstance(each, PickledName):
            modules.add(each.module)
        elif isinstance(each, PickledObject) and each.name == "subimport":
            modules.add(each.args[0])
    return sorted(modules)


def _job_for_rl_module(context: PolicyContext) -> dict[str, object]:
    saved = context.saved
    assert saved.connectors
    folders = dict.fromkeys(path.parent for path in saved.side_files)
    observation_steps = {"FlattenObservations": saved.connectors.flatten, "MeanStdFilter": saved.filter is not None}
    return {
        "pipelines": [os.path.abspath(folder) for folder in folders if folder.name in PIPELINE_FOLDERS],
        "agent": saved.agent,
        "observation_steps": [name for name, used in observation_steps.items() if used],
        "action_steps": saved.connectors.action_steps,
    }


def _job_for_policy_api(context: PolicyContext, algorithms: list[str]) -> tuple[dict[str, object], dict[str, bytes]]:
    saved, weights = context.saved, io.BytesIO()
    named = saved.weights if isinstance(saved.weights, Mapping) else dict(enumerate(saved.weights))
    np.savez(weights, *named.values())

    def find_saved_file(*names: str) -> str | None:
        for path in saved.side_files:
            if Path(path).name in names:
                return os.path.abspath(path)
        return None

    job: dict[str, object] = {
        "policy": saved.policy,
        "params": find_saved_file("params.pkl", "params.json"),
        "settings": None if saved.config is not None else _settings_without_params_file(context),
        "filters": find_saved_file(policy_files.ALGORITHM_STATE_FILE),
        "weights": [*named],
        "algorithms": algorithms,
        "noisy": bool(context.config.get("noisy")),
        "shares_layers": critic_shares_layers(saved),
        "family": context.family,
        "eager": context.config.get("framework") in ("tf2", "tfe") or context.config.get("eager") is True,
        "own_class": classes.has_user_code(saved.policy_class),
        "own_distribution": classes.user_acting_method(saved.policy_class) == "action_distribution_fn",
        "width": sum(distribution_input_count(context, field.space) for field in spaces.fields(context.action_space)),
    }
    return job, {"weights.npz": weights.getvalue()}


def _settings_without_params_file(context: PolicyContext) -> Config:
    """Returns settings for a checkpoint that saved none: the user's stated activation and the weights' layer sizes."""
    model = {key: context.model_config[key] for key in ("fcnet_activation", "conv_activation")}
    stated = {"model": model, "actor_hidden_activation": context.config["actor_hidden_activation"]}
    return merge_configs(inferred_settings(context.saved), stated)


def _logit_ranges(context: PolicyContext) -> list[range]:
    """Returns the range of network outputs that holds the logits of each discrete action."""
    heads = []
    leaves = [field.space for field in sorted_fields(context.action_space)]
    for leaf, place in zip(
        leaves, consecutive_index_ranges(distribution_input_count(context, leaf) for leaf in leaves), strict=True
    ):
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            heads += [place[span.start : span.stop] for span in consecutive_index_ranges(spaces.choice_counts(leaf))]
    return heads


def _filter_mean_and_std(context: PolicyContext, inputs: InputPreprocessing) -> MeanAndStdByField:
    """Returns the observation filter's mean and standard deviation for each Box of the observation."""
    if not (saved := context.saved.filter):
        return {}
    deviation = np.sqrt(np.abs(saved.squared_deviation_sum) / saved.count)
    moments = {}
    for field in spaces.fields(context.observation_space):
        if isinstance(field.space, spaces.Box):
            entries = inputs.ranges_by_field[field.path]
            moments[field.path] = (saved.mean[entries], deviation[entries])
    return moments
