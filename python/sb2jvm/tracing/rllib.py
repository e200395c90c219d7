"""The plan for RLlib. A trace runs from the model's input, flattened and filtered, to the distribution's inputs."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.layers import Chain, PreviousAction, PreviousReward
from sb2jvm.readers import rllib
from sb2jvm.readers.rllib import policy_files
from sb2jvm.readers.rllib.actions import Network, output_size
from sb2jvm.readers.rllib.classes import acting_override, is_stock
from sb2jvm.readers.rllib.observations import Inputs, network_inputs
from sb2jvm.readers.rllib.setup import Setup
from sb2jvm.readers.rllib.spaces import sorted_fields
from sb2jvm.tracing.networks import Traced, spans
from sb2jvm.tracing.plan import Moments, Plan, unless_custom
from sb2jvm.tracing.recording import Recording

# The trainers that can build each kind of policy. Where there are several, the saved settings choose.
_TRAINERS = {
    "actor-critic": ["PPO", "PG", "A2C", "IMPALA", "APPO", "MARWIL"],
    "A3C": ["A2C"],
    "AsyncPPO": ["APPO"],
    "CQL": ["SAC"],
    "VTrace": ["IMPALA"],
}


def plan(source: Source, options: Options) -> Plan:
    setup = rllib.set_up(source, options)
    # MARLlib registers every model under its own names, so only --code can say that one is the user's.
    marllib = setup.trainer == "MARLlib"
    if marllib and not (options.code and setup.family == "actor-critic"):
        raise Refusal(
            "MARLlib's own models are read without --python. It serves only an actor-critic model of your own, "
            "with --code."
        )
    if setup.saved.config is None:
        raise Refusal("The trainer needs the settings to build the network. Put back the trial's params.pkl.")
    stock = None if marllib else unless_custom(lambda: rllib.describe(setup, options))
    inputs = network_inputs(setup, traced=True)

    def around(traced: Traced, recording: Recording) -> Policy:
        connectors = setup.saved.connectors
        sources: dict[str, Chain] = {
            "action": [PreviousAction(spaces.flat_size(setup.action_space))],
            "reward": [PreviousReward(), *(connectors.reward if connectors else [])],
        }
        return rllib.assemble(setup, inputs, Network(traced.chain(sources), decides=recording.decides))

    job, files = (_module_job(setup), {}) if setup.saved.new_stack else _policy_job(setup)
    job = {**job, "checkpoint": os.path.abspath(setup.saved.file)}
    observations, moments = setup.observation_space, _moments(setup, inputs)
    return Plan(setup.trainer, observations, setup.action_space, job, stock, around, _heads(setup), moments, files)


def _module_job(setup: Setup) -> dict[str, Any]:
    folders = dict.fromkeys(path.parent for path in setup.saved.side_files)
    pipelines = [os.path.abspath(folder) for folder in folders if folder.name.endswith("_connector")]
    return {"probe": "rllib_module", "pipelines": pipelines, "agent": setup.saved.agent}


def _policy_job(setup: Setup) -> tuple[dict[str, Any], dict[str, bytes]]:
    saved, weights = setup.saved, io.BytesIO()
    named = saved.weights if isinstance(saved.weights, Mapping) else dict(enumerate(saved.weights))
    np.savez(weights, *named.values())

    def side_file(*names: str) -> str | None:
        return next((os.path.abspath(path) for path in saved.side_files if Path(path).name in names), None)

    job = {
        "probe": "rllib_policy",
        "policy": saved.policy,
        "params": side_file("params.pkl", "params.json"),
        "filters": side_file(policy_files.ALGORITHM_STATE),
        "weights": [*named],
        "algorithms": ["PPO"] if setup.trainer == "MARLlib" else _TRAINERS.get(setup.algorithm, [setup.algorithm]),
        "family": setup.family,
        "eager": setup.config.get("framework") in ("tf2", "tfe") or setup.config.get("eager") is True,
        "own_class": not is_stock(saved.maker) or bool(acting_override(saved.maker)),
        "width": sum(output_size(setup, field.space) for field in spaces.fields(setup.action_space)),
    }
    return job, {"weights.npz": weights.getvalue()}


def _heads(setup: Setup) -> list[range]:
    heads = []
    leaves = [field.space for field in sorted_fields(setup.action_space)]
    for leaf, place in zip(leaves, spans(output_size(setup, leaf) for leaf in leaves), strict=True):
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            heads += [place[span.start : span.stop] for span in spans(spaces.choices(leaf))]
    return heads


def _moments(setup: Setup, inputs: Inputs) -> Moments:
    if not (saved := setup.saved.filter):
        return {}
    deviation = np.sqrt(np.abs(saved.squares) / saved.count)
    boxes = [field.path for field in spaces.fields(setup.observation_space) if isinstance(field.space, spaces.Box)]
    return {path: (saved.mean[inputs.places[path]], deviation[inputs.places[path]]) for path in boxes}
