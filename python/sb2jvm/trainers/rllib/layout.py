"""Finds the checkpoint that a user's path means, and reads it in the way of its generation."""

import re
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.loading.source import Source
from sb2jvm.loading.torch import is_torch_file
from sb2jvm.options import Options
from sb2jvm.trainers.interface import choose_policy
from sb2jvm.trainers.rllib import module_files, policy_files, worker_files
from sb2jvm.trainers.rllib.saved_policy import SavedPolicy

_NUMBERED = re.compile(r"checkpoint[-_]\d[\d_.-]*")
_BULKY = ("optimizer", "local_replay_buffer")
_FILES = (
    "rllib_checkpoint.json",
    "*_state.pkl",
    "class_and_ctor_args.pkl",
    "checkpoint[-_][0-9]*",
    "params.json",
    "*.tune_metadata",
)


def is_checkpoint(source: Source) -> bool:
    """A folder with any of RLlib's files, or a pickled dict."""
    if source.kind == "pickle":
        return source.first_class in ("", "OrderedDict") and not is_torch_file(source)
    return source.is_folder_with(_FILES)


def load(path: Path, options: Options) -> SavedPolicy:
    if not path.is_dir():
        return _load_file(path, options)
    if any(path.glob("*.msgp*ck")):
        raise Refusal(f"{path} is a msgpack checkpoint, which lacks the settings. Export the pickled one.")
    if module_files.is_checkpoint(path):
        return module_files.load(path, options)
    if (path / policy_files.STATE).is_file():
        return _load_file(path / policy_files.STATE, options)
    if (path / "policies").is_dir():
        states = {state.parent.name: state for state in path.glob(f"policies/*/{policy_files.STATE}")}
        return _load_file(states[choose_policy(states, options.policy, path)], options)
    if (path / "learner").is_dir():
        raise Refusal(f"{path} is from the new API stack before Ray 2.40, which is not supported.")
    candidates = _candidates(path)
    saved = load(candidates[-1], options)
    if candidates[-1].is_dir() or len(candidates) > 1:
        saved.notes.insert(0, f"Takes {candidates[-1].name}, the latest checkpoint in the folder.")
    return saved


def _candidates(folder: Path) -> list[Path]:
    """The checkpoints in a folder, oldest first."""
    numbered = [entry for entry in folder.iterdir() if _NUMBERED.fullmatch(entry.name)]
    if numbered:
        return sorted(numbered, key=lambda entry: [int(number) for number in re.findall(r"\d+", entry.name)])
    renamed = [metadata.with_suffix("") for metadata in folder.glob("?*.tune_metadata")]
    if len(renamed) != 1:
        raise Refusal(f"{folder} holds no whole RLlib checkpoint under its usual name. Pass the checkpoint itself.")
    return renamed


def _load_file(path: Path, options: Options) -> SavedPolicy:
    if path.name in (policy_files.ALGORITHM_STATE, module_files.STATE):
        return load(path.parent, options)
    content = Source(path).unpickle(before=_BULKY)
    keys = content.keys() if isinstance(content, dict) else ()
    if "policy_spec" in keys:
        return policy_files.load(path, content, options)
    if "worker" in keys and isinstance(content["worker"], bytes):
        return worker_files.load(path, content["worker"], options)
    if "worker" in keys:
        raise Refusal(f"{path} is an algorithm's state, which holds no weights. Pass the checkpoint's folder.")
    if "evaluator" in keys:
        raise Refusal(f"{path} is from a Ray before 0.8.0, which is not supported.")
    if "weights" in keys and "filter" in keys:
        raise Refusal(f"{path} is from RLlib's ES or ARS, which are not supported.")
    raise Refusal(
        f"{path} is a pickle, but no checkpoint of Stable-Baselines 2, RLlib or MARLlib. "
        "Pass the file from Stable-Baselines' model.save, or RLlib's checkpoint folder."
    )
