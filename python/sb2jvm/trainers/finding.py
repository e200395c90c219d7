"""Finds the checkpoint that a user's path stands for."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.graph.onnx_file import read_model
from sb2jvm.loading.archives import is_clutter
from sb2jvm.loading.baselines import is_model
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.trainers.actor.other_files import actor_format
from sb2jvm.trainers.table import trainers

# Stable-Baselines adds these to the name that `save` was given.
_ADDED_SUFFIXES = (".zip", ".pkl")
_DEPTH = 4
_MOST_ENTRIES = 20_000
_MOST_LISTED = 20
_NOT_LOGS = ("__pycache__", "node_modules", "site-packages")


def find_checkpoint(path: Path, options: Options) -> Path:
    """The path itself; or the file that `model.save` made of that name; or the only checkpoint in that folder.

    In a folder without a checkpoint, the file of another trainer's actor counts as one.
    """
    if path.exists() and (not path.is_dir() or _is_checkpoint(path, options)):
        return path
    # The zoo keeps a folder of statistics under the very name of its model.
    saved = [path.with_name(path.name + suffix) for suffix in _ADDED_SUFFIXES if path.name]
    found = [each for each in saved if _is_checkpoint(each, options)]
    if not found and path.is_dir():
        found = _search(path, lambda entry: _is_checkpoint(entry, options)) or _search(path, _is_actor)
    if len(found) > 1:
        listed = "".join(f"\n  {each}" for each in found[:_MOST_LISTED])
        more = "\n  and more" if len(found) > _MOST_LISTED else ""
        raise Refusal(f"{path} stands for several checkpoints. Pass one of them:{listed}{more}")
    return found[0] if found else path


def _search(folder: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    return list(islice(_matches(folder, is_wanted), _MOST_LISTED + 1))


def _matches(folder: Path, is_wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """The wanted entries, nearest first. A wanted folder is not searched, and links to folders are not followed."""
    level, seen = [folder], 0
    for _ in range(_DEPTH):
        below = []
        for entry in (entry for each in level for entry in _entries(each)):
            seen += 1
            if seen > _MOST_ENTRIES:
                raise Refusal(f"{folder} has over {_MOST_ENTRIES:,} files, too many to search. Pass the checkpoint.")
            if is_wanted(entry):
                yield entry
            elif entry.is_dir() and not entry.is_symlink():
                below.append(entry)
        level = below


def _entries(folder: Path) -> list[Path]:
    names = []
    with suppress(OSError):  # A folder that may not be read holds nothing to export.
        names = sorted(os.listdir(folder))
    return [folder / name for name in names if not (name.startswith(".") or name in _NOT_LOGS or is_clutter(name))]


def _is_checkpoint(path: Path, options: Options) -> bool:
    """Whether the path is a Stable-Baselines model, or a folder that another trainer saved."""
    try:
        if path.is_dir():
            # The table is read from its end, since MARLlib must load a checkpoint that RLlib knows by its file names.
            return any(trainer.recognises(Source(path), options) for trainer in reversed([*trainers()]))
        return path.is_file() and is_model(Source(path))
    except Refusal:
        # A damaged zip may be the newest checkpoint, so it must not leave an older one as the only one.
        return path.suffix == ".zip"


def _is_actor(path: Path) -> bool:
    """Whether the path is a file of ONNX, torch or Keras, and no export."""
    if not path.is_file():
        return False
    source = Source(path)
    try:
        return bool(read_model(path) if source.kind == "onnx" else actor_format(source))
    except Refusal:
        return False
