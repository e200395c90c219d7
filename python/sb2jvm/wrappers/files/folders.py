"""The folders around a checkpoint, and the statistics and other checkpoints in them. Every listing is bounded."""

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
from sb2jvm.loading.baselines import is_model, is_sb3_policy
from sb2jvm.loading.source import Source
from sb2jvm.wrappers.files.statistics import USUAL_NAME, holds_statistics

NUMBERED = re.compile(r"(.*)_(\d{1,18})_steps")
"""Matches the stem of a file that CheckpointCallback wrote."""

_TELLING_NAME = re.compile(r"(?i)norm|vec|stat|rms|env|scal|model")
_USUAL_ENDING = re.compile(r"(?i)\.(pkl|pickle|p|zip|bin)\Z|\A[^.]*\Z")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
_MOST_SUBFOLDERS = 200


class Place(IntEnum):
    """Where a folder lies, from the nearest to the furthest. A checkpoint's `OWN` has its name, as in the RL Zoo."""

    OWN = 0
    BESIDE = 1
    ABOVE = 2
    NEIGHBOUR = 3


@dataclass(eq=False)
class Folder:
    path: Path
    place: Place
    around: NearbyFolders
    parent: Folder | None = None

    def statistics(self) -> Iterator[Path]:
        return filter(holds_statistics, self._files)

    def checkpoints(self) -> Iterator[Path]:
        unpacked = [folder.path for folder in self.subfolders if os.path.isfile(folder.path / "data")]
        return filter(_is_checkpoint, self._files + unpacked)

    @cached_property
    def subfolders(self) -> list[Folder]:
        visible = (entry for entry in self._entries if entry.name[0] != "." and entry.path not in _SYSTEM_FOLDERS)
        folders = itertools.islice(filter(_is_folder, visible), _MOST_SUBFOLDERS)
        return [Folder(self.path / entry.name, Place.NEIGHBOUR, self.around, self) for entry in folders]

    @cached_property
    def namesakes(self) -> list[Path]:
        """The checkpoints beside this folder that have its name, as `X.zip` has beside `X`."""
        files = self.parent._files if self.parent else []
        return [path for path in files if path.stem == self.path.name and _is_checkpoint(path)]

    @cached_property
    def has_other_owner(self) -> bool:
        """Whether this is a neighbouring folder that holds a checkpoint, or is named after one."""
        if self.place is not Place.NEIGHBOUR:
            return False
        return bool(self.namesakes) or any(any(folder.checkpoints()) for folder in (self, *self.subfolders))

    @cached_property
    def _entries(self) -> list[os.DirEntry[str]]:
        """The folder's entries. Those that share the checkpoint's name or number come first, then telling names."""
        try:
            with os.scandir(self.path) as listing:
                entries = list(itertools.islice(listing, 2_000 if self.place is Place.NEIGHBOUR else 100_000))
        except OSError:
            return []
        # macOS leaves a "._" twin of each file on foreign disks and in zips.
        entries = [entry for entry in entries if not entry.name.startswith("._")]
        numbers = "|".join([*re.findall(r"[0-9]+", self.around.stem)[-1:], str(self.around.steps)])
        related = re.compile(rf"{re.escape(self.around.stem)}|(?<![0-9])({numbers})(?![0-9])")
        return sorted(entries, key=lambda at: (not related.search(at.name), not _TELLING_NAME.search(at.name), at.name))

    @cached_property
    def _files(self) -> list[Path]:
        """The files that are worth opening."""
        most_usual, most_other = (200, 20) if self.place is Place.NEIGHBOUR else (50_000, 1_000)
        names = _thinned([entry.name for entry in self._entries if not _is_folder(entry)], self.around.steps)
        usual = [name for name in names if _USUAL_ENDING.search(name)]
        other = [name for name in names if not _USUAL_ENDING.search(name)]
        paths = (os.path.join(self.path, name) for name in usual[:most_usual] + other[:most_other])
        return [Path(path) for path in paths if os.path.isfile(path) and _may_matter(path)]


class NearbyFolders:
    """A checkpoint's folder, the two above it, and the subfolders of all three."""

    def __init__(self, checkpoint: Path, steps: int) -> None:
        self.checkpoint = _as_listed(checkpoint)
        self.stem = _stem(self.checkpoint)
        numbered = NUMBERED.fullmatch(self.stem)
        self.steps = int(numbered[2]) if numbered else steps
        self.own = Folder(checkpoint.parent / self.stem, Place.OWN, self)
        self.beside = Folder(checkpoint.parent, Place.BESIDE, self)
        # Links are followed only where `..` makes the system follow them.
        absolute = checkpoint.parent.resolve() if ".." in checkpoint.parts else checkpoint.parent.absolute()
        # Messages show paths as the user would type them.
        above = [path if checkpoint.is_absolute() else Path(os.path.relpath(path)) for path in absolute.parents[:2]]
        self._above = [Folder(path, Place.ABOVE, self) for path in above]

    def __iter__(self) -> Iterator[Folder]:
        """The folders from the nearest to the furthest. Each is listed only once it is needed."""
        nearest = [self.own, self.beside, *self._above]
        yield from nearest
        met = [folder.path for folder in nearest if os.path.isdir(folder.path)]
        for parent in nearest[1:]:
            yield from (folder for folder in parent.subfolders if not any(map(folder.path.samefile, met)))

    def others(self, checkpoints: Iterable[Path]) -> Iterator[Path]:
        """Leaves out this checkpoint, also as a link, or as a zip and the folder that it was unpacked to."""
        own = self.checkpoint
        for path in checkpoints:
            unpacked = path.is_dir() != own.is_dir() and _stem(path) == self.stem and path.parent == own.parent
            if not (unpacked or path.samefile(own)):
                yield path


def _as_listed(path: Path) -> Path:
    """The path with its name as its folder spells it. Windows and macOS also open it in another letter case."""
    with suppress(OSError):
        names = os.listdir(path.parent)
        if path.name not in names:
            return next((path.with_name(name) for name in names if name.casefold() == path.name.casefold()), path)
    return path


def _stem(checkpoint: Path) -> str:
    return checkpoint.name if checkpoint.is_dir() else checkpoint.stem


def _thinned(names: list[str], steps: int) -> list[str]:
    """The names, with only the two nearest to `steps` left of each series that a callback numbered."""
    kept = []
    series: defaultdict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        stem, _, ending = name.rpartition(".")
        if stem.endswith("_steps") and (numbered := NUMBERED.fullmatch(stem)):
            series[numbered[1], ending].append((abs(int(numbered[2]) - steps), name))
        else:
            kept.append(name)
    return [name for members in series.values() for _, name in sorted(members)[:2]] + kept


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _may_matter(path: str) -> bool:
    """Whether a file starts as a pickle or a zip does, or is named like statistics."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if file.read(1) in (b"\x80", b"P"):
            return True
    return bool(USUAL_NAME.fullmatch(os.path.basename(path)))


def _is_checkpoint(path: Path) -> bool:
    source = Source(path)
    try:
        return is_model(source) or is_sb3_policy(source)
    except Refusal:  # A damaged zip may be the one that the statistics belong to.
        return True
