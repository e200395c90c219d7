"""Makes the plan by which a probe loads and plays an RLlib checkpoint."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.checking.plan import Moments, Plan, spans
from sb2jvm.loading.pickled_objects import Global, PickledObject
from sb2jvm.policy import spaces
from sb2jvm.trainers.rllib import classes, policy_files
from sb2jvm.trainers.rllib.actions import output_size
from sb2jvm.trainers.rllib.connector_files import PIPELINES
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.inferred_settings import inferred_settings, shares_stock_layers
from sb2jvm.trainers.rllib.observations import Inputs, network_inputs
from sb2jvm.trainers.rllib.probe.settings import IDLE
from sb2jvm.trainers.rllib.saved_policy import Config, merged
from sb2jvm.trainers.rllib.spaces import sorted_fields

_PROBES = Path(__file__).parent / "probe"

# The trainers that can build each kind of policy. Where there are several, the saved settings choose.
_TRAINERS = {
    "actor-critic": ["PPO", "PG", "A2C", "IMPALA", "APPO", "MARWIL"],
    "A3C": ["A2C"],
    "AsyncPPO": ["APPO"],
    "CQL": ["SAC"],
    "DQN": ["DQN", "R2D2"],
    "VTrace": ["IMPALA"],
}


def algorithms_for(context: PolicyContext) -> list[str]:
    return _TRAINERS.get(context.algorithm, [context.algorithm])


def plan(context: PolicyContext, algorithms: list[str]) -> Plan:
    """The probe's plan for this policy. `algorithms` are the names of RLlib's trainers that may have built it."""
    saved = context.saved
    files: dict[str, bytes] = {}
    if saved.new_stack:
        probe, job = _PROBES / "module.py", _module_job(context)
    else:
        probe = _PROBES / "policy.py"
        job, files = _policy_job(context, algorithms)
    job["checkpoint"] = os.path.abspath(saved.file)
    job["imports"] = _needed_imports(context)
    observations, actions = context.observation_space, context.action_space
    moments = _moments(context, network_inputs(context, traced=True))
    return Plan(context.trainer, probe, observations, actions, job, _heads(context), moments, files)


def _needed_imports(context: PolicyContext) -> list[str]:
    """The modules that the network's pickled classes and settings name. A probe imports no other of the user's."""
    saved = context.saved
    settings = [value for key, value in context.config.items() if not IDLE.fullmatch(key)]
    modules = set()
    for each in classes.reachable([saved.maker, settings, saved.built_from]):
        if isinstance(each, Global):
            modules.add(each.module)
        elif isinstance(each, PickledObject) and each.name == "subimport":
            modules.add(each.args[0])
    return sorted(modules)


def _module_job(context: PolicyContext) -> dict[str, Any]:
    saved = context.saved
    assert saved.connectors
    folders = dict.fromkeys(path.parent for path in saved.side_files)
    observation_steps = {"FlattenObservations": saved.connectors.flatten, "MeanStdFilter": saved.filter is not None}
    return {
        "pipelines": [os.path.abspath(folder) for folder in folders if folder.name in PIPELINES],
        "agent": saved.agent,
        "observation_steps": [name for name, used in observation_steps.items() if used],
        "action_steps": saved.connectors.action_steps,
    }


def _policy_job(context: PolicyContext, algorithms: list[str]) -> tuple[dict[str, Any], dict[str, bytes]]:
    saved, weights = context.saved, io.BytesIO()
    named = saved.weights if isinstance(saved.weights, Mapping) else dict(enumerate(saved.weights))
    np.savez(weights, *named.values())

    def side_file(*names: str) -> str | None:
        for path in saved.side_files:
            if Path(path).name in names:
                return os.path.abspath(path)
        return None

    job = {
        "policy": saved.policy,
        "params": side_file("params.pkl", "params.json"),
        "settings": None if saved.config is not None else _stated_settings(context),
        "filters": side_file(policy_files.ALGORITHM_STATE),
        "weights": [*named],
        "algorithms": algorithms,
        "noisy": bool(context.config.get("noisy")),
        "shares_layers": shares_stock_layers(saved),
        "family": context.family,
        "eager": context.config.get("framework") in ("tf2", "tfe") or context.config.get("eager") is True,
        "own_class": classes.is_users(saved.maker),
        "own_distribution": classes.acting_override(saved.maker) == "action_distribution_fn",
        "width": sum(output_size(context, field.space) for field in spaces.fields(context.action_space)),
    }
    return job, {"weights.npz": weights.getvalue()}


def _stated_settings(context: PolicyContext) -> Config:
    """Settings for a checkpoint that saved none: the activation that the user stated, and the weights' layer sizes."""
    model = {key: context.model[key] for key in ("fcnet_activation", "conv_activation")}
    stated = {"model": model, "actor_hidden_activation": context.config["actor_hidden_activation"]}
    return merged(inferred_settings(context.saved), stated)


def _heads(context: PolicyContext) -> list[range]:
    """The range of the network's outputs that holds the scores of each discrete choice."""
    heads = []
    leaves = [field.space for field in sorted_fields(context.action_space)]
    for leaf, place in zip(leaves, spans(output_size(context, leaf) for leaf in leaves), strict=True):
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            heads += [place[span.start : span.stop] for span in spans(spaces.choices(leaf))]
    return heads


def _moments(context: PolicyContext, inputs: Inputs) -> Moments:
    """The observation filter's mean and deviation for each Box of the observation."""
    if not (saved := context.saved.filter):
        return {}
    deviation = np.sqrt(np.abs(saved.squares) / saved.count)
    moments = {}
    for field in spaces.fields(context.observation_space):
        if isinstance(field.space, spaces.Box):
            entries = inputs.places[field.path]
            moments[field.path] = (saved.mean[entries], deviation[entries])
    return moments
