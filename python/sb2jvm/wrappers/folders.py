"""The folders around a checkpoint, and the statistics and other checkpoints in them. Every listing is bounded."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sb2jvm.errors import Refusal
from sb2jvm.loading.baselines import is_model
from sb2jvm.loading.source import Source
from sb2jvm.wrappers.statistics import USUAL_NAME, holds_statistics

NUMBERED = re.compile(r"(.*)_(\d{1,18})_steps")
"""The stem of a file that CheckpointCallback wrote."""

_TELLING_NAME = re.compile(r"(?i)norm|vec|stat|rms|env|scal|model")
_LIKELY_ENDING = re.compile(r"(?i)\.(pkl|pickle|p|zip|bin)\Z|\A[^.]*\Z")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
_PICKLE, _ZIP = b"\x80", b"P"
_MOST_NEIGHBOURS = 200


class Place(IntEnum):
    """Where a folder lies, from the nearest to the furthest."""

    OWN = 0
    """It is named after the checkpoint, as in the RL Zoo."""
    BESIDE = 1
    ABOVE = 2
    NEIGHBOUR = 3


class _Bounds(NamedTuple):
    listed: int
    likely_files: int
    other_files: int


_WIDE, _NARROW = _Bounds(100_000, 10_000, 1_000), _Bounds(2_000, 200, 20)


class Folder:
    """Of a callback's series of files, only the two nearest to `steps` are looked at."""

    def __init__(self, path: Path, place: Place, steps: int, parent: Folder | None = None) -> None:
        self.path, self.place = path, place
        self._steps, self._parent = steps, parent
        self._bounds = _NARROW if place is Place.NEIGHBOUR else _WIDE

    def statistics(self) -> Iterator[Path]:
        for name, first_byte in self._files:
            if (first_byte == _PICKLE or USUAL_NAME.fullmatch(name)) and holds_statistics(self.path / name):
                yield self.path / name

    def checkpoints(self) -> Iterator[Path]:
        files = (name for name, first_byte in self._files if first_byte in (_PICKLE, _ZIP))
        unpacked = (name for name in self._folder_names if os.path.isfile(os.path.join(self.path, name, "data")))
        return filter(_is_checkpoint, (self.path / name for name in itertools.chain(files, unpacked)))

    @cached_property
    def subfolders(self) -> list[Folder]:
        return [Folder(self.path / name, Place.NEIGHBOUR, self._steps, self) for name in self._folder_names]

    @cached_property
    def is_anothers(self) -> bool:
        """Whether this is a neighbouring folder that holds a checkpoint, or is named after one."""
        if self.place is not Place.NEIGHBOUR:
            return False
        return bool(self.namesakes) or any(any(folder.checkpoints()) for folder in (self, *self.subfolders))

    @cached_property
    def namesakes(self) -> list[Path]:
        """The checkpoints beside this folder that have its name, as `X.zip` has beside `X`."""
        files = self._parent._files if self._parent else []
        paths = (self.path.parent / name for name, _ in files if os.path.splitext(name)[0] == self.path.name)
        return list(filter(_is_checkpoint, paths))

    @cached_property
    def _entries(self) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.path) as listing:
                entries = list(itertools.islice(listing, self._bounds.listed))
        except OSError:
            return []
        # macOS leaves a "._" twin of each file on foreign disks and in zips.
        entries = [entry for entry in entries if not entry.name.startswith("._")]
        return sorted(entries, key=lambda entry: (not _TELLING_NAME.search(entry.name), entry.name))

    @cached_property
    def _folder_names(self) -> list[str]:
        visible = (entry for entry in self._entries if entry.name[0] != "." and entry.path not in _SYSTEM_FOLDERS)
        folders = (entry.name for entry in visible if _is_folder(entry))
        return list(itertools.islice(folders, _MOST_NEIGHBOURS))

    @cached_property
    def _files(self) -> list[tuple[str, bytes]]:
        """The name and the first byte of each file that is worth opening."""
        likely, other = [], []
        for name in _thinned([entry.name for entry in self._entries if _is_file(entry)], self._steps):
            if _LIKELY_ENDING.search(name):
                likely.append(name)
            else:
                other.append(name)
        names = likely[: self._bounds.likely_files] + other[: self._bounds.other_files]
        return [(name, _first_byte(os.path.join(self.path, name))) for name in names]


class Neighbourhood:
    """A checkpoint's folder, the two above it, and the subfolders of all three."""

    def __init__(self, checkpoint: Path, steps: int) -> None:
        self.checkpoint = checkpoint
        self.stem = _stem(checkpoint)
        numbered = NUMBERED.fullmatch(self.stem)
        self._steps = int(numbered[2]) if numbered else steps
        self.own = Folder(checkpoint.parent / self.stem, Place.OWN, self._steps)
        self.beside = Folder(checkpoint.parent, Place.BESIDE, self._steps)

    def folders(self) -> Iterator[Folder]:
        """From the nearest to the furthest. A folder is listed only once it is needed."""
        yield self.own
        yield self.beside
        yield from self._above
        met = {_absolute(folder.path) for folder in (self.own, self.beside, *self._above)}
        for parent in (self.beside, *self._above):
            yield from (folder for folder in parent.subfolders if _absolute(folder.path) not in met)

    def others(self, checkpoints: Iterator[Path]) -> Iterator[Path]:
        """Leaves out this checkpoint, also as a link, or as a zip and the folder that it was unpacked to."""
        own = self.checkpoint
        for path in checkpoints:
            unpacked = path.is_dir() != own.is_dir() and _stem(path) == self.stem and path.parent == own.parent
            if not (unpacked or path.samefile(own)):
                yield path

    @cached_property
    def _above(self) -> list[Folder]:
        paths = _absolute(self.beside.path).parents[:2]
        if not self.checkpoint.is_absolute():  # Messages then show paths as the user would type them.
            paths = tuple(Path(os.path.relpath(path)) for path in paths)
        return [Folder(path, Place.ABOVE, self._steps) for path in paths]


def _absolute(path: Path) -> Path:
    """Links are followed only where `..` makes the system follow them."""
    return path.resolve() if ".." in path.parts else path.absolute()


def _stem(checkpoint: Path) -> str:
    return checkpoint.name if checkpoint.is_dir() else checkpoint.stem


def _thinned(names: list[str], steps: int) -> list[str]:
    """The names, with only the two nearest to `steps` left of each numbered series."""
    kept = []
    series: defaultdict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        stem, _, ending = name.rpartition(".")
        if stem.endswith("_steps") and (numbered := NUMBERED.fullmatch(stem)):
            series[numbered[1], ending].append((abs(int(numbered[2]) - steps), name))
        else:
            kept.append(name)
    return [name for members in series.values() for _, name in sorted(members)[:2]] + kept


def _is_file(entry: os.DirEntry[str]) -> bool:
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _first_byte(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1)
    except OSError:
        return b""


def _is_checkpoint(path: Path) -> bool:
    try:
        return is_model(Source(path))
    except Refusal:
        return True  # A damaged zip may be the one that the statistics belong to.
