"""Builds an RLlib trainer around one saved policy, on the test environment and with no remote workers."""

import json
import re
from pathlib import Path
from types import ModuleType
from typing import Any, Dict, Iterable, List, Optional, Tuple

import numpy as np
from ray.rllib.models import ModelCatalog
from ray.rllib.models.modelv2 import ModelV2
from ray.rllib.utils import merge_dicts
from ray.tune import logger, registry, trainable

from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.user_code import CODE, CheckpointUnpickler, KnownFailure
from .offline_ray import RAY_VERSION
from .settings import IGNORED_SETTINGS_PATTERN

_DEFAULT_POLICY_ID = "default_policy"
_TEST_ENV_NAME = "sb2jvm_episodes"
_FORCED_SETTINGS = {
    "explore": False,
    "num_workers": 0,
    "num_env_runners": 0,
    "eager_tracing": False,
    "disable_env_checking": True,
}
# RLlib's sampler takes these settings from the trainer, whatever a policy's own settings say.
_SAMPLER_SETTING_KEYS = ("normalize_actions", "clip_actions")
_FALLBACK_CUSTOM_MODEL_NAME = "the model of a checkpoint without settings"
_WRITE_PARAMS_FILE_ADVICE = (
    "Write the config that you trained with to a params.json beside the checkpoint, such as "
    '{"framework": "torch", "model": {"custom_model": "mine", "custom_model_config": {"width": 64}}}.'
)
# Tune's params.json stores a class or a function as its repr.
_CLASS_OR_FUNCTION_REPR_PATTERN = re.compile(r"<class '(.*)'>|<function .*>")
_CURRENT_TEST_EPISODES: List[TestEpisodes] = []


def restore_policy(
    job: Dict[str, Any], folder: Path, episodes: TestEpisodes, loader: CheckpointUnpickler
) -> Tuple[Any, Any]:
    """Builds a trainer, and returns its local worker and its policy with the saved weights, filter and connectors."""
    policy_class, config, state, filters = _read_checkpoint(job, loader)
    code = loader.code.load()
    if job["settings"] and _model_classes_in(code):
        config["model"].setdefault("custom_model", _FALLBACK_CUSTOM_MODEL_NAME)
    _register_models(config, code)
    if isinstance(policy_class, str):
        policy_class = _find_policy_class(policy_class, code, job["own_class"])
    elif not job["own_class"]:
        policy_class = None

    trainer_class, config = _best_matching_trainer(job["algorithms"], config)
    # The chosen trainer's default for vf_share_layers may differ from the one used in training.
    if job["shares_layers"] and len(job["algorithms"]) > 1:
        config.setdefault("model", {}).setdefault("vf_share_layers", True)
    config["env"] = _TEST_ENV_NAME
    if policy_class is not None:
        config["multiagent"] = {
            "policies": {_DEFAULT_POLICY_ID: (policy_class, episodes.observation_space, episodes.action_space, {})}
        }
    _CURRENT_TEST_EPISODES.append(episodes)
    registry.register_env(_TEST_ENV_NAME, _make_test_environment)
    if RAY_VERSION >= (2, 2):
        config = trainer_class.get_default_config().update_from_dict(config)
    try:
        trainer = trainer_class(config=config, **_logger_keywords(folder))
        policy = trainer.get_policy(_DEFAULT_POLICY_ID)
        _set_weights(policy, job["weights"], folder)
    except Exception as error:
        if not job["settings"]:
            raise
        cause = error.args if isinstance(error, KnownFailure) else (str(error),)
        raise KnownFailure(
            "The default settings do not build the saved network: ", *cause, f" {_WRITE_PARAMS_FILE_ADVICE}"
        ) from error

    worker = trainer.env_runner if hasattr(trainer, "env_runner") else trainer.workers.local_worker()
    if isinstance(state, dict) and state.get("connector_configs"):
        policy.restore_connectors(state)
    elif job["policy"] in filters:
        worker.filters[_DEFAULT_POLICY_ID] = filters[job["policy"]]
    return worker, policy


def _make_test_environment(settings: object) -> object:
    """Makes the test environment. This must not be a closure, which Ray's registry would copy by pickling."""
    return _CURRENT_TEST_EPISODES[0].environment()


def _logger_keywords(folder: Path) -> Dict[str, object]:
    """Returns the constructor keywords that make a trainer log to this folder, and not to ~/ray_results."""
    if hasattr(logger, "NoopLogger"):
        return {"logger_creator": lambda settings: logger.NoopLogger(settings, str(folder))}
    trainable.trainable.DEFAULT_STORAGE_PATH = str(folder)
    return {}


def _read_checkpoint(
    job: Dict[str, Any], loader: CheckpointUnpickler
) -> Tuple[Any, Dict[str, Any], Any, Dict[str, Any]]:
    """Returns the saved policy's class, settings and state, and the worker's observation filters."""

    def load_file(path: str) -> Any:
        content = Path(path).read_bytes()
        return _parse_params_json(content) if path.endswith(".json") else loader.loads(content)

    saved = load_file(job["checkpoint"])
    if "policy_spec" in saved:
        spec = saved["policy_spec"]
        config = spec["config"] if isinstance(spec["config"], dict) else spec["config"].to_dict()
        filters = load_file(job["filters"])["worker"]["filters"] if job["filters"] else {}
        return spec["policy_class"], config, saved, filters
    worker = loader.loads(saved["worker"])
    config = load_file(job["params"]) if job["params"] else job["settings"] or worker["policy_config"]
    declared = (config.get("multiagent") or {}).get("policies")
    specs = worker.get("policy_specs") or (declared if isinstance(declared, dict) else {})
    spec = specs.get(job["policy"]) or [None] * 4
    if not isinstance(spec, (tuple, list)):  # Early releases save a PolicySpec as a tuple.
        attributes = spec if isinstance(spec, dict) else vars(spec)
        spec = [attributes["policy_class"], attributes["config"]]
    own = {key: value for key, value in (spec[-1] or {}).items() if key not in _SAMPLER_SETTING_KEYS}
    return spec[0], _merge_without_ignored_settings(config, own), worker["state"][job["policy"]], worker["filters"]


def _parse_params_json(content: bytes) -> Dict[str, Any]:
    """Reads the settings in params.json. A setting that JSON could hold only as text is left at its default."""

    def convert_stringified_values(settings: Dict[str, object]) -> Dict[str, object]:
        kept: Dict[str, object] = {}
        for key, value in settings.items():
            as_text = _CLASS_OR_FUNCTION_REPR_PATTERN.fullmatch(value) if isinstance(value, str) else None
            if value in ("True", "False"):
                kept[key] = value == "True"
            elif not as_text or key in ("custom_model", "custom_action_dist") or key.endswith("activation"):
                kept[key] = value
            elif key == "type":
                kept[key] = as_text.group(1)
        return kept

    config: Dict[str, Any] = json.loads(content, object_hook=convert_stringified_values)
    return config


def _find_policy_class(name: str, code: Optional[ModuleType], is_users: bool) -> object:
    """Finds a policy class that was saved only by name in the user's code. Returns None to use the default class."""
    bare = name.rstrip("'>").rpartition(".")[2]
    if is_users and not hasattr(code, bare):
        raise KnownFailure(
            f"Only the name of the policy class {bare} is saved. Pass ", CODE, " with the file that defines it."
        )
    return getattr(code, bare, None)


def _merge_without_ignored_settings(base: Dict[str, Any], overrides: Dict[str, Any]) -> Any:
    return merge_dicts(_without_ignored_settings(base), _without_ignored_settings(overrides))


def _without_ignored_settings(settings: Dict[str, Any]) -> Dict[str, Any]:
    return {key: settings[key] for key in settings if not IGNORED_SETTINGS_PATTERN.fullmatch(key)}


def _model_classes_in(code: Optional[ModuleType]) -> List[type]:
    if not code:
        return []
    defined = [each for each in vars(code).values() if isinstance(each, type)]
    return [each for each in defined if issubclass(each, ModelV2) and each.__module__ == code.__name__]


def _register_models(config: Dict[str, Any], code: Optional[ModuleType]) -> None:
    """Registers each custom model that the settings name, which often only the training script did.

    The model is the class of that name in the user's file, or else the file's only model.
    """
    models = _model_classes_in(code)
    for settings in config.values():
        name = settings.get("custom_model") if isinstance(settings, dict) else None
        if isinstance(name, str) and not registry._global_registry.contains(registry.RLLIB_MODEL, name):
            # Tune's params.json stores a class as its repr.
            fitting = [each for each in models if name.endswith(f".{each.__name__}'>")] or models
            if len(fitting) != 1 and name == _FALLBACK_CUSTOM_MODEL_NAME:
                raise KnownFailure(
                    CODE, f" defines several models, and no file says which was used. {_WRITE_PARAMS_FILE_ADVICE}"
                )
            if len(fitting) != 1:
                raise KnownFailure(
                    f"No model is registered as {name!r}. Pass ",
                    CODE,
                    " with a file that calls "
                    "ModelCatalog.register_custom_model for it when it is imported, or that defines only that model.",
                )
            ModelCatalog.register_custom_model(name, fitting[0])


def _best_matching_trainer(algorithms: List[str], config: Dict[str, Any]) -> Tuple[Any, Dict[str, Any]]:
    """Returns the candidate trainer class that knows the most of these settings, and the settings that it knows."""
    candidates = []
    for algorithm in algorithms:
        try:
            trainer_class = registry.get_trainable_cls(algorithm)
            defaults = trainer_class.get_default_config() if RAY_VERSION >= (1, 10) else trainer_class._default_config
        except Exception:  # This Ray release may lack one of the candidate algorithms.
            if algorithm == algorithms[0]:
                raise
            continue
        candidates.append((trainer_class, set(defaults if isinstance(defaults, dict) else defaults.to_dict())))
    trainer_class, known = max(candidates, key=lambda candidate: len(candidate[1] & set(config)))
    # PPO rejects the smaller train_batch_size that another algorithm may have saved.
    if "sgd_minibatch_size" in known - set(config):
        known.discard("train_batch_size")
    return trainer_class, {
        key: value for key, value in _merge_without_ignored_settings(config, _FORCED_SETTINGS).items() if key in known
    }


def _set_weights(policy: Any, names: List[str], folder: Path) -> None:
    """Matches the saved weights to the built ones, and sets them. RLlib itself would skip any with an unknown name.

    The names of TensorFlow's weights start with the policy's id, and Keras numbers its layers across all policies.
    """
    with np.load(str(folder / "weights.npz")) as file:
        saved = [file[f"arr_{index}"] for index in range(len(file.files))]
    built = policy.get_weights()
    if isinstance(built, dict):
        own = [name.split("/", 1)[-1] for name in built]
        by_name = dict(zip((name.split("/", 1)[-1] for name in names), saved))
        if set(own) == set(by_name) and len(by_name) == len(saved):
            saved = [by_name[name] for name in own]
        elif _without_layer_numbers(own) != _without_layer_numbers(by_name):
            raise _weight_mismatch_error(sorted(set(own) ^ set(by_name))[:4])
    fresh = list(built.values() if isinstance(built, dict) else built)
    if [tuple(np.shape(each)) for each in fresh] != [each.shape for each in saved]:
        raise _weight_mismatch_error("their shapes differ")
    # The set_weights of early torch policies takes tensors, not arrays.
    saved = [old.new_tensor(new) if hasattr(old, "new_tensor") else new for old, new in zip(fresh, saved)]
    policy.set_weights(dict(zip(built, saved)) if isinstance(built, dict) else saved)


def _without_layer_numbers(names: Iterable[str]) -> List[str]:
    return [re.sub(r"_\d+\b", "", name) for name in names]


def _weight_mismatch_error(detail: object) -> KnownFailure:
    return KnownFailure(
        f"The saved weights are not those of the network that the code builds ({detail}). Check that ",
        CODE,
        " is the file that was used in training, and that the spaces are right.",
    )
