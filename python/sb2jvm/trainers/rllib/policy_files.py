"""Reads Policy API checkpoints of Ray 2.1 and later, which have a folder for each policy."""

from pathlib import Path
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.loading.text import load_json
from sb2jvm.options import Options
from sb2jvm.policy.layers import Activation, Clip, ElementwiseFunction
from sb2jvm.trainers.interface import choose_policy_name
from sb2jvm.trainers.rllib import filters
from sb2jvm.trainers.rllib.releases import RayReleaseRange
from sb2jvm.trainers.rllib.saved_policy import (
    SAMPLER_SETTING_KEYS,
    ClipOrRescaleStep,
    Config,
    ConnectorEffects,
    SavedPolicy,
    settings_of,
    unsupported_feature_error,
)
from sb2jvm.trainers.rllib.spaces import read_saved_space

POLICY_STATE_FILE = "policy_state.pkl"
ALGORITHM_STATE_FILE = "algorithm_state.pkl"

_METADATA_FILE = "rllib_checkpoint.json"
_ACTION_STEP_BY_CONNECTOR: dict[str, ClipOrRescaleStep] = {
    "NormalizeActionsConnector": "rescale",
    "ClipActionsConnector": "clip",
}
_HARMLESS_CONNECTORS = (
    "StateBufferConnector",
    "ViewRequirementAgentConnector",
    "ConvertToNumpyConnector",
    "ImmutableActionsConnector",
)


def policy_ids_in_checkpoint(algorithm: Path) -> set[str]:
    """Returns the ids of the policies in an Algorithm's checkpoint, including those whose folders have been lost."""
    present = {folder.name for folder in algorithm.glob("policies/[!.]*") if folder.is_dir()}
    metadata = algorithm / _METADATA_FILE
    if metadata.is_file() and "policy_ids" in (content := load_json(metadata)):
        return present | set(content["policy_ids"])
    if (algorithm / ALGORITHM_STATE_FILE).is_file():
        return present | set(
            read_algorithm_state(algorithm / ALGORITHM_STATE_FILE).get("worker", {}).get("policy_ids", ())
        )
    return present


def load_policy(path: Path, state: Config, options: Options) -> SavedPolicy:
    folder, spec = path.absolute().parent, state["policy_spec"]
    config = settings_of(spec["config"])
    algorithm = folder.parent.parent if folder.parent.name == "policies" else None
    policy = folder.name if algorithm else config.get("__policy_id") or options.policy or folder.name
    choose_policy_name([policy], options.policy, path)

    metadata = folder / _METADATA_FILE
    version = load_json(metadata).get("ray_version") if metadata.is_file() else None
    earliest = (2, 4) if "local_gpu_idx" in config else (2, 1)  # Only Ray 2.4 and later save local_gpu_idx.
    release = RayReleaseRange.from_version(version, earliest, (99,))
    saved = SavedPolicy(release, state["weights"], config, spec["policy_class"])
    saved.file, saved.policy = path, policy
    if isinstance(spec["config"], PickledObject):
        saved.built_from.append(spec["config"].maker)
    saved.side_files += [path, metadata] if version else [path]
    saved.observation_space = read_saved_space(spec["observation_space"])
    saved.action_space = read_saved_space(spec["action_space"])
    read_connectors(saved, state, path)
    if saved.connectors is None:
        if algorithm and (algorithm / ALGORITHM_STATE_FILE).is_file():
            _read_worker_settings(saved, config, algorithm / ALGORITHM_STATE_FILE, policy)
        if saved.filter is None and config.get("observation_filter", "NoFilter") != "NoFilter":
            raise Refusal(
                f"This policy filters its observations, and the statistics are in {ALGORITHM_STATE_FILE}. "
                "Pass the algorithm's whole checkpoint folder."
            )
    return saved


def read_connectors(saved: SavedPolicy, state: Config, path: Path) -> None:
    pipelines = state.get("connector_configs")
    if not pipelines:
        return
    saved.connectors = connectors = ConnectorEffects()
    pieces: list[tuple[str, Any]] = [*pipelines["agent"][1], *pipelines["action"][1]]
    for name, settings in pieces:
        if name == "ObsPreprocessorConnector" and saved.filter is None:
            connectors.flatten = True
        elif name.endswith("MeanStdObservationFilterAgentConnector") and saved.filter is None:
            saved.filter = filters.read_connector_filter(settings, path.name)
        elif name == "ClipRewardAgentConnector":
            if settings["sign"]:
                connectors.reward = [Activation(ElementwiseFunction.SIGN)]
            elif settings["limit"]:
                connectors.reward = [Clip(-settings["limit"], settings["limit"])]
        elif name in _ACTION_STEP_BY_CONNECTOR:
            connectors.action_steps = [*connectors.action_steps, _ACTION_STEP_BY_CONNECTOR[name]]
        elif name not in _HARMLESS_CONNECTORS:
            raise unsupported_feature_error(f"The connector {name}, which may change the action where it stands,")


def read_algorithm_state(path: Path) -> Config:
    state: Config = InputPath(path).unpickle(before=["local_replay_buffer"])
    return state


def _read_worker_settings(saved: SavedPolicy, config: Config, path: Path, policy: str) -> None:
    """Reads the filter and the action settings from the rollout worker, which applies them if no connector does."""
    state = read_algorithm_state(path)
    trainer = settings_of(state["config"])
    saved.config = {**config, **{key: trainer[key] for key in SAMPLER_SETTING_KEYS if key in trainer}}
    saved.filter = filters.read_pickled_filter(state["worker"]["filters"].get(policy), path.name)
    saved.side_files.append(path)
