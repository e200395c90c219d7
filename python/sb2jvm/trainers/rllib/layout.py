"""Finds the RLlib checkpoint that a user's path refers to, and picks the reader for its file layout."""

import re
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.torch import is_torch_file
from sb2jvm.options import Options
from sb2jvm.trainers.interface import choose_policy_name
from sb2jvm.trainers.rllib import module_files, policy_files, worker_files
from sb2jvm.trainers.rllib.saved_policy import SavedPolicy, missing_weights_error, unsupported_feature_error
from sb2jvm.trainers.rllib.training_return import add_training_return

_NUMBERED_CHECKPOINT_PATTERN = re.compile(r"checkpoint[-_]\d[\d_.-]*")
_KEYS_THAT_STOP_UNPICKLING = ("optimizer", "local_replay_buffer")
_CHECKPOINT_FILE_PATTERNS = (
    "rllib_checkpoint.json",
    "*_state.pkl",
    "class_and_ctor_args.pkl",
    "checkpoint[-_][0-9]*",
    "params.json",
    "*.tune_metadata",
)
_TUNE_EXPERIMENT_FILE_GLOBS = ("experiment_state-*.json", "tuner.pkl")
_MAX_LISTED_TRIALS = 20


def is_checkpoint(source: InputPath) -> bool:
    """Returns whether the path is a folder with any of RLlib's files, a Tune experiment or a pickled dict."""
    if source.kind == "pickle":
        return source.pickled_class_name in ("", "OrderedDict") and not is_torch_file(source)
    return source.is_folder_with_any_glob(_CHECKPOINT_FILE_PATTERNS) or (
        source.kind == "folder" and _is_tune_experiment(source.path)
    )


def load_policy(path: Path, options: Options) -> SavedPolicy:
    saved = _find_and_load_policy(path, options)
    add_training_return(saved)
    return saved


def _find_and_load_policy(path: Path, options: Options) -> SavedPolicy:
    if not path.is_dir():
        return _load_checkpoint_file(path, options)
    if any(path.glob("*.msgp*ck")):
        raise Refusal(f"{path} is a msgpack checkpoint, which lacks the settings. Export the pickled one.")
    if module_files.is_new_stack_checkpoint(path):
        return module_files.load_policy(path, options)
    if (path / policy_files.POLICY_STATE_FILE).is_file():
        return _load_checkpoint_file(path / policy_files.POLICY_STATE_FILE, options)
    if (path / "learner").is_dir() and not (path / "policies").is_dir():
        raise unsupported_feature_error(f"{path} has the first layout of the new API stack, which")
    if policies := policy_files.policy_ids_in_checkpoint(path):
        policy = choose_policy_name(policies, options.policy, path)
        state = path / "policies" / policy / policy_files.POLICY_STATE_FILE
        if not state.is_file():
            raise missing_weights_error(policy, state)
        return _load_checkpoint_file(state, options)
    if _is_tune_experiment(path):
        trial = _only_trial_with_checkpoint(path)
        saved = _find_and_load_policy(trial, options)
        saved.notes.insert(0, f"Takes {trial.name}, the experiment's only trial with a checkpoint.")
        return saved
    candidates = _checkpoints_in(path)
    saved = _find_and_load_policy(candidates[-1], options)
    if candidates[-1].is_dir() or len(candidates) > 1:
        saved.notes.insert(0, f"Takes {candidates[-1].name}, the latest checkpoint in the folder.")
    return saved


def _is_tune_experiment(folder: Path) -> bool:
    """Returns whether a folder has Tune's files for a whole experiment, or holds nothing but trials."""
    if InputPath(folder).is_folder_with_any_glob(_TUNE_EXPERIMENT_FILE_GLOBS):
        return True
    if not any(folder.glob("[!.]*")):
        return False
    entries = folder.glob("[!.]*")
    return all(
        not _NUMBERED_CHECKPOINT_PATTERN.fullmatch(entry.name) and (entry / "params.json").is_file()
        for entry in entries
    )


def _only_trial_with_checkpoint(experiment: Path) -> Path:
    """Returns the only Tune trial with a checkpoint. Several are refused, since only the user knows the best one."""
    checkpoints = experiment.glob("*/checkpoint[-_][0-9]*")
    trials = sorted({checkpoint.parent for checkpoint in checkpoints})
    if not trials:
        raise Refusal(f"No trial in {experiment} has saved a checkpoint. Train with checkpoint_at_end, or save one.")
    if len(trials) > 1:
        lines = "".join(f"\n  {trial}" for trial in trials[:_MAX_LISTED_TRIALS])
        more = f"\n  and {len(trials) - _MAX_LISTED_TRIALS} more" if len(trials) > _MAX_LISTED_TRIALS else ""
        raise Refusal(f"{experiment} is a Tune experiment with {len(trials)} trials. Pass one of them:{lines}{more}")
    return trials[0]


def _checkpoints_in(folder: Path) -> list[Path]:
    """Returns the checkpoints in a folder, oldest first."""
    numbered = [entry for entry in folder.iterdir() if _NUMBERED_CHECKPOINT_PATTERN.fullmatch(entry.name)]
    if numbered:
        return sorted(numbered, key=lambda entry: [int(number) for number in re.findall(r"\d+", entry.name)])
    renamed = [metadata.with_suffix("") for metadata in folder.glob("?*.tune_metadata")]
    if len(renamed) != 1:
        raise Refusal(f"{folder} holds no whole RLlib checkpoint under its usual name. Pass the checkpoint itself.")
    return renamed


def _load_checkpoint_file(path: Path, options: Options) -> SavedPolicy:
    if path.name == policy_files.ALGORITHM_STATE_FILE or path.name in module_files.MODULE_STATE_FILES:
        return _find_and_load_policy(path.parent, options)
    content = InputPath(path).unpickle(before=_KEYS_THAT_STOP_UNPICKLING)
    keys = content.keys() if isinstance(content, dict) else ()
    if "policy_spec" in keys:
        return policy_files.load_policy(path, content, options)
    if "worker" in keys and isinstance(content["worker"], bytes):
        return worker_files.load_policy(path, content["worker"], options)
    if "worker" in keys:
        raise Refusal(f"{path} is an algorithm's state, which holds no weights. Pass the checkpoint's folder.")
    if "evaluator" in keys:
        raise unsupported_feature_error(f"{path} is from a Ray before 0.8.0, which")
    if "weights" in keys and "filter" in keys:
        raise unsupported_feature_error(f"{path} is from RLlib's ES or ARS, which")
    raise Refusal(
        f"{path} is a pickle, but no checkpoint of Stable-Baselines 2, RLlib or MARLlib. "
        "Pass the file from Stable-Baselines' model.save, or RLlib's checkpoint folder."
    )
