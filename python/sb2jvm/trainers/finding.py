"""Finds the checkpoint that a user means by a path, which may lack its suffix or be a folder of logs."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.graph.onnx_file import read_without_external_weights
from sb2jvm.loading.archives import is_macos_metadata
from sb2jvm.loading.baselines import is_sb2_or_sb3_model
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.trainers.actor.other_files import detect_actor_file_format
from sb2jvm.trainers.table import all_trainers

# Stable-Baselines appends one of these suffixes to the name that is passed to `model.save`.
_SUFFIXES_ADDED_BY_MODEL_SAVE = (".zip", ".pkl")
_FOLDER_SEARCH_DEPTH = 4
_MAX_SEARCHED_ENTRIES = 20_000
_MAX_LISTED_PATHS = 20
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "site-packages")


def find_checkpoint(path: Path, options: Options) -> Path:
    """Returns the path if it is a checkpoint, the file that `model.save(path)` wrote, or a folder's only checkpoint.

    In a folder without a checkpoint, an ONNX, torch or Keras network counts as one.
    """
    if path.exists() and (not path.is_dir() or _is_checkpoint(path, options)):
        return path
    # The saved file is tried before the folder, since the RL Zoo names its folder of statistics after the model.
    saved = [path.with_name(path.name + suffix) for suffix in _SUFFIXES_ADDED_BY_MODEL_SAVE if path.name]
    found = [each for each in saved if _is_checkpoint(each, options)]
    if not found and path.is_dir():
        found = _first_matching_paths(path, lambda entry: _is_checkpoint(entry, options))
        found = found or _first_matching_paths(path, _is_network_file)
    if len(found) > 1:
        listed = "".join(f"\n  {each}" for each in found[:_MAX_LISTED_PATHS])
        more = "\n  and more" if len(found) > _MAX_LISTED_PATHS else ""
        raise Refusal(f"{path} stands for several checkpoints. Pass one of them:{listed}{more}")
    return found[0] if found else path


def _first_matching_paths(folder: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    return list(islice(_walk_matching_paths(folder, is_wanted), _MAX_LISTED_PATHS + 1))


def _walk_matching_paths(folder: Path, is_wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """Yields the wanted paths under a folder, breadth first. Wanted folders and links to folders are not entered."""
    folders, seen = [folder], 0
    for _ in range(_FOLDER_SEARCH_DEPTH):
        subfolders = []
        for entry in chain.from_iterable(map(_searchable_entries, folders)):
            seen += 1
            if seen > _MAX_SEARCHED_ENTRIES:
                raise Refusal(
                    f"{folder} has over {_MAX_SEARCHED_ENTRIES:,} files, too many to search. Pass the checkpoint."
                )
            if is_wanted(entry):
                yield entry
            elif entry.is_dir() and not entry.is_symlink():
                subfolders.append(entry)
        folders = subfolders


def _searchable_entries(folder: Path) -> list[Path]:
    names = []
    with suppress(OSError):  # A folder that may not be read holds nothing to export.
        names = sorted(os.listdir(folder))
    visible = (name for name in names if not name.startswith(".") and not is_macos_metadata(name))
    return [folder / name for name in visible if name not in _SKIPPED_FOLDERS]


def _is_checkpoint(path: Path, options: Options) -> bool:
    """Returns whether the path is a Stable-Baselines model, or a folder that another trainer saved."""
    try:
        if path.is_dir():
            # Trainers are tried in reverse, since RLlib needs only file names while MARLlib must load the checkpoint.
            return any(trainer.recognises(InputPath(path), options) for trainer in reversed([*all_trainers()]))
        return path.is_file() and is_sb2_or_sb3_model(InputPath(path))
    except Refusal:
        # A damaged zip counts, since it may be the newest checkpoint and an older one must not be taken instead.
        return path.suffix == ".zip"


def _is_network_file(path: Path) -> bool:
    """Returns whether the path is an ONNX, torch or Keras network file that is not one of sb2jvm's own exports."""
    if not path.is_file():
        return False
    source = InputPath(path)
    try:
        return bool(read_without_external_weights(path) if source.kind == "onnx" else detect_actor_file_format(source))
    except Refusal:
        return False
