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
from sb2jvm.wrappers.files.statistics import holds_statistics, may_hold_statistics

NUMBERED = re.compile(r"(.*)_(\d{1,18})_steps")
"""The stem of a file that CheckpointCallback wrote."""

_TELLING_NAME = re.compile(r"(?i)norm|vec|stat|rms|env|scal|model")
_LIKELY_ENDING = re.compile(r"(?i)\.(pkl|pickle|p|zip|bin)\Z|\A[^.]*\Z")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
_PICKLE, _ZIP = b"\x80", b"P"
_HEAD_BYTES = 1 << 16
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


_WIDE, _NARROW = _Bounds(100_000, 50_000, 1_000), _Bounds(2_000, 200, 20)


class _File(NamedTuple):
    name: str
    may_be_checkpoint: bool
    may_be_statistics: bool


class _Wanted(NamedTuple):
    """What the names of a checkpoint's own files may hold. In a crowded folder, such files are opened first."""

    stem: str
    steps: int


class Folder:
    """Of a callback's series of files, only the two nearest to the wanted step are looked at."""

    def __init__(self, path: Path, place: Place, wanted: _Wanted, parent: Folder | None = None) -> None:
        self.path, self.place = path, place
        self._wanted, self._parent = wanted, parent
        self._bounds = _NARROW if place is Place.NEIGHBOUR else _WIDE

    def statistics(self) -> Iterator[Path]:
        return filter(holds_statistics, (self.path / file.name for file in self._files if file.may_be_statistics))

    def checkpoints(self) -> Iterator[Path]:
        files = (file.name for file in self._files if file.may_be_checkpoint)
        unpacked = (name for name in self._folder_names if os.path.isfile(os.path.join(self.path, name, "data")))
        return filter(_is_checkpoint, (self.path / name for name in itertools.chain(files, unpacked)))

    @cached_property
    def subfolders(self) -> list[Folder]:
        return [Folder(self.path / name, Place.NEIGHBOUR, self._wanted, self) for name in self._folder_names]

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
        prefix = self.path.name + "."
        paths = (self.path.parent / file.name for file in files if file.name.startswith(prefix))
        return [path for path in paths if path.stem == self.path.name and _is_checkpoint(path)]

    @cached_property
    def _entries(self) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.path) as listing:
                entries = list(itertools.islice(listing, self._bounds.listed))
        except OSError:
            return []
        # macOS leaves a "._" twin of each file on foreign disks and in zips.
        entries = [entry for entry in entries if not entry.name.startswith("._")]
        stem = self._wanted.stem
        numbers = "|".join([*re.findall(r"[0-9]+", stem)[-1:], str(self._wanted.steps)])
        related = re.compile(rf"{re.escape(stem)}|(?<![0-9])({numbers})(?![0-9])")

        def order(entry: os.DirEntry[str]) -> tuple[bool, bool, str]:
            return not related.search(entry.name), not _TELLING_NAME.search(entry.name), entry.name

        return sorted(entries, key=order)

    @cached_property
    def _folder_names(self) -> list[str]:
        visible = (entry for entry in self._entries if entry.name[0] != "." and entry.path not in _SYSTEM_FOLDERS)
        folders = (entry.name for entry in visible if _is_folder(entry))
        return list(itertools.islice(folders, _MOST_NEIGHBOURS))

    @cached_property
    def _files(self) -> list[_File]:
        """The files that are worth opening."""
        likely, other = [], []
        for name in _thinned([entry.name for entry in self._entries if _is_file(entry)], self._wanted.steps):
            if _LIKELY_ENDING.search(name):
                likely.append(name)
            else:
                other.append(name)
        names = likely[: self._bounds.likely_files] + other[: self._bounds.other_files]
        return [_glance(os.fspath(self.path), name) for name in names]


class Neighbourhood:
    """A checkpoint's folder, the two above it, and the subfolders of all three."""

    def __init__(self, checkpoint: Path, steps: int) -> None:
        self.checkpoint = checkpoint
        self.stem = _stem(checkpoint)
        numbered = NUMBERED.fullmatch(self.stem)
        self._wanted = _Wanted(self.stem, int(numbered[2]) if numbered else steps)
        self.own = Folder(checkpoint.parent / self.stem, Place.OWN, self._wanted)
        self.beside = Folder(checkpoint.parent, Place.BESIDE, self._wanted)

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
        return [Folder(path, Place.ABOVE, self._wanted) for path in paths]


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


def _glance(folder: str, name: str) -> _File:
    try:
        with open(os.path.join(folder, name), "rb", buffering=0) as file:
            first = file.read(1)
            head = file.read(_HEAD_BYTES) if first == _PICKLE else b""
    except OSError:
        first = head = b""
    return _File(name, first in (_PICKLE, _ZIP), may_hold_statistics(name, head))


def _is_checkpoint(path: Path) -> bool:
    try:
        return is_model(Source(path))
    except Refusal:
        return True  # A damaged zip may be the one that the statistics belong to.
