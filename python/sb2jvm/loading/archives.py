"""A zip's members by name, whether it is still a zip, was unpacked, or was zipped again under a top folder."""

import io
import zipfile
from collections.abc import Collection
from pathlib import Path

from sb2jvm.errors import Refusal, reading
from sb2jvm.limits import check_size

_CLUTTER = ("__MACOSX", ".DS_Store")


class Archive:
    """Members are read into memory on demand, and never written anywhere."""

    def __init__(self, source: Path | bytes, name: object, keep_folders: bool = False) -> None:
        self.name = name
        self._source = source
        with reading(name):
            if isinstance(source, Path) and source.is_dir():
                listed = _listing(source)
            else:
                with self._open() as archive:
                    # Cut short, a zip can pass for the zip that it holds.
                    if min((member.header_offset for member in archive.infolist()), default=0):
                        raise zipfile.BadZipFile("its table of contents is missing")
                    listed = [member for member in archive.namelist() if not member.endswith("/")]
        members = {
            member: member.replace("\\", "/") for member in listed if not any(junk in member for junk in _CLUTTER)
        }
        while not keep_folders and _under_one_folder(members.values()):
            members = {member: path.partition("/")[2] for member, path in members.items()}
        self._members = {path: member for member, path in members.items()}

    @property
    def names(self) -> list[str]:
        return list(self._members)

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def read(self, name: str) -> bytes:
        if name not in self._members:
            raise Refusal(f"{self.name} has no member {name}, so it is incomplete. Copy or save it again.")
        with reading(self.name):
            if isinstance(self._source, Path) and self._source.is_dir():
                return read_file(self._source / self._members[name])
            with self._open() as archive:
                member = archive.getinfo(self._members[name])
                check_size(f"Unpacked, {name} in {self.name}", member.file_size)
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Refusal(f"{self.name} uses an unusual compression. Unpack it, and export the folder.")
                with archive.open(member) as stream:
                    return stream.read(member.file_size + 1)

    def _open(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(self._source) if isinstance(self._source, bytes) else self._source)


def _under_one_folder(paths: Collection[str]) -> bool:
    return all("/" in path for path in paths) and len({path.partition("/")[0] for path in paths}) == 1


def _listing(folder: Path) -> list[str]:
    """The files in a folder, or in the one folder that it holds."""
    entries = sorted(entry for entry in folder.iterdir() if entry.name not in _CLUTTER)
    if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
        return [f"{entries[0].name}/{name}" for name in _listing(entries[0])]
    return [entry.name for entry in entries if entry.is_file()]


def read_file(path: Path) -> bytes:
    with reading(path):
        check_size(path, path.stat().st_size)
        return path.read_bytes()
