"""Lists the folders around a checkpoint, and the statistics and other checkpoints in them, up to fixed limits."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.loading.baselines import is_sb2_or_sb3_model, is_sb3_policy_only_file
from sb2jvm.loading.input_path import InputPath
from sb2jvm.wrappers.files.statistics import STATISTICS_FILE_NAME_PATTERN, holds_statistics

STEP_NUMBERED_NAME_PATTERN = re.compile(r"(.*)_(\d{1,18})_steps")
"""This pattern matches the stem of a file that CheckpointCallback wrote, such as `model_1000_steps`."""

_STATISTICS_NAME_HINT_PATTERN = re.compile(r"(?i)norm|vec|stat|rms|env|scal|model")
_USUAL_EXTENSION_PATTERN = re.compile(r"(?i)\.(pkl|pickle|p|zip|bin)\Z|\A[^.]*\Z")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
_MAX_SUBFOLDERS = 200


class FolderDistance(IntEnum):
    """Ranks folders by distance from a checkpoint. `OWN` is the folder with the checkpoint's name, as in the RL Zoo."""

    OWN = 0
    BESIDE = 1
    ABOVE = 2
    NEIGHBOUR = 3


@dataclass(eq=False)
class NearbyFolder:
    path: Path
    place: FolderDistance
    around: NearbyFolders
    parent: NearbyFolder | None = None

    def statistics_paths(self) -> Iterator[Path]:
        return filter(holds_statistics, self._candidate_files)

    def checkpoint_paths(self) -> Iterator[Path]:
        unpacked = [folder.path for folder in self.subfolders if os.path.isfile(folder.path / "data")]
        return filter(_is_checkpoint, self._candidate_files + unpacked)

    @cached_property
    def subfolders(self) -> list[NearbyFolder]:
        visible = (
            each for each in self._entries_by_relevance if each.name[0] != "." and each.path not in _SYSTEM_FOLDERS
        )
        folders = itertools.islice(filter(_is_folder, visible), _MAX_SUBFOLDERS)
        return [NearbyFolder(self.path / entry.name, FolderDistance.NEIGHBOUR, self.around, self) for entry in folders]

    @cached_property
    def sibling_checkpoints_named_like_folder(self) -> list[Path]:
        """Returns the checkpoints beside this folder that have its name, such as `X.zip` beside the folder `X`."""
        files = self.parent._candidate_files if self.parent else []
        return [path for path in files if path.stem == self.path.name and _is_checkpoint(path)]

    @cached_property
    def belongs_to_other_checkpoint(self) -> bool:
        """Returns whether this is a neighbouring folder that holds another checkpoint, or is named after one."""
        if self.place is not FolderDistance.NEIGHBOUR:
            return False
        if self.sibling_checkpoints_named_like_folder:
            return True
        return any(any(folder.checkpoint_paths()) for folder in (self, *self.subfolders))

    @cached_property
    def _entries_by_relevance(self) -> list[os.DirEntry[str]]:
        """Lists the folder. Names with the checkpoint's name or step come first, then names that suggest statistics."""
        try:
            with os.scandir(self.path) as listing:
                entries = list(itertools.islice(listing, 2_000 if self.place is FolderDistance.NEIGHBOUR else 100_000))
        except OSError:
            return []
        # macOS adds a "._" metadata file for each real file on other systems' disks and in zips.
        entries = [entry for entry in entries if not entry.name.startswith("._")]
        numbers = "|".join([*re.findall(r"[0-9]+", self.around.stem)[-1:], str(self.around.steps)])
        related = re.compile(rf"{re.escape(self.around.stem)}|(?<![0-9])({numbers})(?![0-9])")
        return sorted(
            entries,
            key=lambda at: (not related.search(at.name), not _STATISTICS_NAME_HINT_PATTERN.search(at.name), at.name),
        )

    @cached_property
    def _candidate_files(self) -> list[Path]:
        """Returns the folder's files that may be checkpoints or statistics, up to a limit."""
        most_usual, most_other = (200, 20) if self.place is FolderDistance.NEIGHBOUR else (50_000, 1_000)
        names = [entry.name for entry in self._entries_by_relevance if not _is_folder(entry)]
        names = _keep_files_nearest_to_step(names, self.around.steps)
        usual = [name for name in names if _USUAL_EXTENSION_PATTERN.search(name)]
        other = [name for name in names if not _USUAL_EXTENSION_PATTERN.search(name)]
        paths = (os.path.join(self.path, name) for name in usual[:most_usual] + other[:most_other])
        return [Path(path) for path in paths if os.path.isfile(path) and _may_be_model_or_statistics(path)]


class NearbyFolders:
    """Lists the folders to search for statistics: a checkpoint's folder, the two above it, and their subfolders."""

    def __init__(self, checkpoint: Path, steps: int) -> None:
        self.checkpoint = _with_listed_letter_case(checkpoint)
        self.stem = _model_name(self.checkpoint)
        numbered = STEP_NUMBERED_NAME_PATTERN.fullmatch(self.stem)
        self.steps = int(numbered[2]) if numbered else steps
        self.own = NearbyFolder(checkpoint.parent / self.stem, FolderDistance.OWN, self)
        self.beside = NearbyFolder(checkpoint.parent, FolderDistance.BESIDE, self)
        # Symbolic links are resolved only if the path has `..`, since the operating system then follows them too.
        absolute = checkpoint.parent.resolve() if ".." in checkpoint.parts else checkpoint.parent.absolute()
        # The parents of a relative path stay relative, so that messages show paths as the user would type them.
        above = [path if checkpoint.is_absolute() else Path(os.path.relpath(path)) for path in absolute.parents[:2]]
        self._above = [NearbyFolder(path, FolderDistance.ABOVE, self) for path in above]

    def __iter__(self) -> Iterator[NearbyFolder]:
        """Yields the folders from the nearest to the furthest. A folder is listed only when it is needed."""
        nearest = [self.own, self.beside, *self._above]
        yield from nearest
        met = [folder.path for folder in nearest if os.path.isdir(folder.path)]
        for parent in nearest[1:]:
            yield from (folder for folder in parent.subfolders if not any(map(folder.path.samefile, met)))

    def exclude_exported_checkpoint(self, checkpoints: Iterable[Path]) -> Iterator[Path]:
        """Yields the checkpoints other than the exported one, links to it, and its zipped or unpacked copy."""
        own = self.checkpoint
        for path in checkpoints:
            unpacked = path.is_dir() != own.is_dir() and _model_name(path) == self.stem and path.parent == own.parent
            if not (unpacked or path.samefile(own)):
                yield path


def _with_listed_letter_case(path: Path) -> Path:
    """Returns the path in the letter case that its folder lists. Windows and macOS also open other spellings."""
    with suppress(OSError):
        names = os.listdir(path.parent)
        if path.name not in names:
            return next((path.with_name(name) for name in names if name.casefold() == path.name.casefold()), path)
    return path


def _model_name(checkpoint: Path) -> str:
    return checkpoint.name if checkpoint.is_dir() else checkpoint.stem


def _keep_files_nearest_to_step(names: list[str], steps: int) -> list[str]:
    """Returns the file names, keeping only the two nearest to `steps` from each series that a callback numbered."""
    kept = []
    series: defaultdict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        stem, _, ending = name.rpartition(".")
        if stem.endswith("_steps") and (numbered := STEP_NUMBERED_NAME_PATTERN.fullmatch(stem)):
            series[numbered[1], ending].append((abs(int(numbered[2]) - steps), name))
        else:
            kept.append(name)
    nearest = []
    for members in series.values():
        nearest += [name for _, name in sorted(members)[:2]]
    return nearest + kept


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _may_be_model_or_statistics(path: str) -> bool:
    """Returns whether a file starts like a pickle or a zip, or is named like a file of statistics."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if file.read(1) in (b"\x80", b"P"):
            return True
    return bool(STATISTICS_FILE_NAME_PATTERN.fullmatch(os.path.basename(path)))


def _is_checkpoint(path: Path) -> bool:
    source = InputPath(path)
    try:
        return is_sb2_or_sb3_model(source) or is_sb3_policy_only_file(source)
    except Refusal:  # A damaged zip counts, since it may be the model that the statistics belong to.
        return True
