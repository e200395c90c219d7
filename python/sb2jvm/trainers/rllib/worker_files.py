"""Reads checkpoints of Ray 0.8 to 2.0, where one file holds the whole worker and Tune's params files the settings."""

from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.limits import MAX_PICKLE_FILE_INSTRUCTIONS
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.loading.pickles import unpickle
from sb2jvm.loading.text import load_json
from sb2jvm.loading.torch import Tensor, load_torch
from sb2jvm.options import Options
from sb2jvm.trainers.interface import choose_policy_name
from sb2jvm.trainers.rllib import filters, policy_files
from sb2jvm.trainers.rllib.releases import OLDEST_RELEASE, RayReleaseRange, Version
from sb2jvm.trainers.rllib.saved_policy import (
    SAMPLER_SETTING_KEYS,
    Config,
    SavedPolicy,
    merge_configs,
    mismatched_params_file_error,
    settings_of,
    unsupported_feature_error,
)
from sb2jvm.trainers.rllib.spaces import read_saved_space

_POLICY_SPEC_FIELDS = ("policy_class", "observation_space", "action_space", "config")


def load_policy(path: Path, pickled: bytes, options: Options) -> SavedPolicy:
    worker = unpickle(pickled, path, MAX_PICKLE_FILE_INSTRUCTIONS)
    policy = choose_policy_name(worker["state"], options.policy, path)
    state, statistics = worker["state"][policy], worker["filters"].get(policy)
    metadata = _first_existing_file(path.with_name(f"{path.name}.tune_metadata"), path.with_name(".tune_metadata"))
    version = InputPath(metadata).unpickled_value.get("ray_version") if metadata else None
    release = RayReleaseRange.from_version(version, *_possible_release_range(worker, state, statistics))
    saved = SavedPolicy(release, _weights_in_state(state), None)
    saved.file, saved.policy = path, policy
    saved.filter = filters.read_pickled_filter(statistics, path.name)

    params = None if "policy_config" in worker else _params_file(path, metadata)
    config = settings_of(worker["policy_config"]) if "policy_config" in worker else None
    if params:
        config = _read_params(params)
        _check_filter_matches_config(config, saved)
        saved.notes.append(f"Takes the settings from {params.name}, and the release's defaults for the rest.")
    saved.side_files += filter(None, [metadata, params])

    spec = _policy_spec_fields(worker.get("policy_specs", {}).get(policy) or _multiagent_policy_spec(config, policy))
    saved.policy_class = spec["policy_class"]
    saved.observation_space = read_saved_space(spec["observation_space"])
    saved.action_space = read_saved_space(spec["action_space"])
    saved.overrides = {
        key: value for key, value in settings_of(spec["config"]).items() if key not in SAMPLER_SETTING_KEYS
    }
    if config is not None:
        saved.config = merge_configs(config, saved.overrides)
    if isinstance(state, dict):
        policy_files.read_connectors(saved, state, path)
    return saved


def _possible_release_range(worker: Config, state: object, statistics: object) -> tuple[Version, Version]:
    """Returns the first Ray release that saves a worker in this layout, and the first later one that does not."""
    if "policy_config" in worker:
        return (2, 0), (2, 1)
    if "policy_specs" not in worker:
        if isinstance(state, dict) and "global_timestep" in state:
            return (1, 5), (1, 6)
        return OLDEST_RELEASE, (1, 5)
    if isinstance(statistics, PickledObject) and "rs" in statistics.fields:
        return ((1, 10), (2, 0)) if "no_preprocessor" in statistics.fields else ((1, 6), (1, 10))
    return (1, 6), (2, 0)


def _weights_in_state(state: Any) -> Any:
    if isinstance(state, dict):  # Eager TensorFlow saves its weights under "_state", and QMIX under "model".
        for key in ("weights", "_state", "model"):
            if key in state:
                return state[key]
        return {name: _weight_as_array(value) for name, value in state.items() if name != "_optimizer_variables"}
    # Early releases of DQN and DDPG save their exploration's state after the weights.
    if isinstance(state, list) and state and not isinstance(state[-1], np.ndarray):
        state = state[0]
    if isinstance(state, np.ndarray):
        raise unsupported_feature_error(
            "This checkpoint holds its weights as one vector, as Ray did before 0.8.0. That"
        )
    return state or {}


def _weight_as_array(value: object) -> object:
    """Returns a weight as an array. Early torch policies saved tensors, each pickled as a small torch file."""
    if isinstance(value, PickledObject) and value.name == "_rebuild_tensor_v2":
        return Tensor(load_torch(value.args[0].args[0]), *value.args[1:]).array()
    return value


def _first_existing_file(*paths: Path) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


def _params_file(checkpoint: Path, metadata: Path | None) -> Path | None:
    """Returns Tune's params file. The parent folder is searched only if the checkpoint is still in its own folder."""
    folder = checkpoint.absolute().parent
    in_place = folder.name.startswith("checkpoint") or (metadata and (folder / ".is_checkpoint").exists())
    folders = [folder, folder.parent] if in_place else [folder]
    return _first_existing_file(*(each / name for each in folders for name in ("params.pkl", "params.json")))


def _read_params(path: Path) -> Config:
    config = InputPath(path).unpickled_value if path.suffix == ".pkl" else load_json(path)
    if not isinstance(config, dict):
        raise Refusal(f"{path} holds no RLlib settings. Put back the file that Tune wrote, or remove it.")
    return config


def _check_filter_matches_config(config: Config, saved: SavedPolicy) -> None:
    named = config.get("observation_filter")
    if named == ("NoFilter" if saved.filter else "MeanStdFilter"):
        raise mismatched_params_file_error(
            f"The checkpoint's observation_filter is not the {named} that the settings name"
        )


def _multiagent_policy_spec(config: Config | None, policy: str) -> object:
    """Returns the policy's entry in the `multiagent` settings, or None if there is none."""
    policies = ((config or {}).get("multiagent") or {}).get("policies")
    return policies.get(policy) if isinstance(policies, dict) else None


def _policy_spec_fields(spec: Any) -> Config:
    """Returns the fields of a PolicySpec, which Ray's releases save as a tuple, a named tuple, an object or a dict."""
    if isinstance(spec, PickledObject):
        spec = spec.fields or spec.args
    if isinstance(spec, str):
        raise Refusal("params.json holds this policy's settings only as text. Put back params.pkl beside it.")
    return (
        spec
        if isinstance(spec, dict)
        else dict(zip(_POLICY_SPEC_FIELDS, spec or [None] * len(_POLICY_SPEC_FIELDS), strict=True))
    )
