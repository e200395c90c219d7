"""Reads a zip's members by name, whether the zip is intact, was unpacked to a folder, or was zipped again."""

from __future__ import annotations

import io
import struct
import zipfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.limits import check_size
from sb2jvm.loading.modified_files import open_watched

_MACOS_METADATA = ("__MACOSX", ".DS_Store")
_ZIP_LOCAL_FILE_HEADER = struct.Struct("<26xHH")
"""This is the zip header before a member's data. It ends with the lengths of the name and of the extra field."""


class _FileSlice(io.RawIOBase):
    """Reads a range of bytes of a file on disk. The file is open only during a read, so nothing has to close it."""

    def __init__(self, path: Path, start: int, size: int) -> None:
        self._path, self._start, self._size = path, start, size
        self._position = 0

    def sub_slice(self, start: int, size: int) -> _FileSlice:
        return _FileSlice(self._path, self._start + start, min(size, self._size - start))

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = max(origin + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        with open_watched(self._path) as file:
            file.seek(self._start + self._position)
            data = file.read(left if size < 0 else min(size, left))
        self._position += len(data)
        return data


class Archive:
    """Reads the members of a zip, or of an unpacked zip's folder, into memory on demand. Nothing is written to disk."""

    def __init__(self, source: Path | bytes | _FileSlice, name: object, keep_folders: bool = False) -> None:
        self.name = name
        self._source = source
        self._zip: zipfile.ZipFile | None = None
        with refusing_corrupt_file(name):
            if isinstance(source, Path) and source.is_dir():
                listed = _list_files(source)
            else:
                self._zip = _open_zip(source)
                listed = [member for member in self._zip.namelist() if not member.endswith("/")]
        self._members = _members_by_path(listed, keep_folders)

    @property
    def names(self) -> list[str]:
        return list(self._members)

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def read(self, name: str) -> bytes:
        content = self._locate_member(name)
        if isinstance(content, Path):
            return read_file(content)
        assert self._zip
        check_size(f"Unpacked, {name} in {self.name}", content.file_size)
        with refusing_corrupt_file(self.name), self._zip.open(content) as stream:
            return stream.read(content.file_size + 1)

    def member_is_zip(self, name: str) -> bool:
        content = self._locate_member(name)
        with refusing_corrupt_file(self.name):
            if isinstance(content, Path):
                with content.open("rb") as file:
                    return file.read(2) == b"PK"
            assert self._zip
            with self._zip.open(content) as stream:
                return stream.read(2) == b"PK"

    def open_inner_zip(self, name: str, keep_folders: bool = False) -> Archive:
        """Opens a member that is itself a zip. An uncompressed member is read in place, not copied into memory."""
        content, label = self._locate_member(name), f"{name} in {self.name}"
        if isinstance(content, Path):
            return Archive(content, label, keep_folders)
        assert self._zip
        file = self._zip.fp
        if content.compress_type != zipfile.ZIP_STORED or not isinstance(file, _FileSlice):
            return Archive(self.read(name), label, keep_folders)
        with refusing_corrupt_file(self.name):
            lengths = _ZIP_LOCAL_FILE_HEADER.unpack(
                file.sub_slice(content.header_offset, _ZIP_LOCAL_FILE_HEADER.size).read()
            )
        start = content.header_offset + _ZIP_LOCAL_FILE_HEADER.size + sum(lengths)
        return Archive(file.sub_slice(start, content.file_size), label, keep_folders)

    def _locate_member(self, name: str) -> Path | zipfile.ZipInfo:
        if name not in self._members:
            raise Refusal(f"{self.name} has no member {name}, so it is incomplete. Copy or save it again.")
        if self._zip is None:
            assert isinstance(self._source, Path)
            return self._source / self._members[name]
        member = self._zip.getinfo(self._members[name])
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refusal(f"{self.name} uses an unusual compression. Unpack it, and export the folder.")
        return member


def is_macos_metadata(path: str) -> bool:
    """Returns whether macOS added this file to a folder or zip, as it adds a `._` file for each real file."""
    return any(part in _MACOS_METADATA or part.startswith("._") for part in PurePosixPath(path).parts)


def read_file(path: Path) -> bytes:
    with refusing_corrupt_file(path):
        check_size(path, path.stat().st_size)
        with open_watched(path) as file:
            return file.read()


def _open_zip(source: Path | bytes | _FileSlice) -> zipfile.ZipFile:
    if isinstance(source, Path):
        source = _FileSlice(source, 0, source.stat().st_size)
    archive = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
    # When a zip is truncated, zipfile may find the table of contents of an inner zip, and take it for the outer one's.
    if min((member.header_offset for member in archive.infolist()), default=0):
        raise zipfile.BadZipFile("its table of contents is missing")
    return archive


def _members_by_path(listed: list[str], keep_folders: bool) -> dict[str, str]:
    """Maps each member's normalised path, without the folders that enclose all members, to its name in the zip."""
    members = {}
    for member in listed:
        path = member.replace("\\", "/")
        if not is_macos_metadata(path):
            members[path] = member
    while not keep_folders and _share_one_top_folder(members):
        members = {path.partition("/")[2]: member for path, member in members.items()}
    return members


def _share_one_top_folder(paths: Collection[str]) -> bool:
    return all("/" in path for path in paths) and len({path.partition("/")[0] for path in paths}) == 1


def _list_files(folder: Path) -> list[str]:
    """Lists the names of the files in a folder. If the folder holds only one subfolder, lists that subfolder."""
    entries = sorted(entry for entry in folder.iterdir() if not is_macos_metadata(entry.name))
    if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
        return [f"{entries[0].name}/{name}" for name in _list_files(entries[0])]
    return [entry.name for entry in entries if entry.is_file()]
