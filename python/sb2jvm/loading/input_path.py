"""Reads a file or folder that a user named, and tells its kind from its content."""

import re
from collections.abc import Container, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.limits import MAX_PICKLE_FILE_INSTRUCTIONS
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.modified_files import open_watched
from sb2jvm.loading.pickles import InertUnpickler

FileKind: TypeAlias = Literal["folder", "zip", "pickle", "onnx"]

_FIRST_BYTES_COUNT = 1 << 16
_MAGIC_BYTES_BY_FILE_KIND: dict[FileKind, bytes] = {
    "zip": rb"PK",
    "pickle": rb"\x80[\x02-\x05]",
    "onnx": rb"\x08[\x03-\x20][\x12-\x42]",
}
_WRONG_FILE_MESSAGES_BY_PATTERN = {
    rb"\Z": "is empty. Copy or save it again",
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": "is an HTML page. Download the raw file instead",
    rb"\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!": "is a compressed archive. Unpack it first",
}
# This pattern captures the class's name at the start of a pickle that holds one object.
_PICKLED_CLASS_PATTERN = re.compile(rb"\x80.(?:\x95.{8})?(?:c[\w.]+\n(\w+)\n|\x8c.[\w.]+\x94\x8c.(\w+))", re.DOTALL)


class InputPath:
    """Represents a file or folder that a user named, and reads its first bytes, archive and pickle once, on demand."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def first_bytes(self) -> bytes:
        """Returns the first bytes of the file, or no bytes for a folder."""
        with refusing_corrupt_file(self.path):
            if self.path.is_dir():
                return b""
            if self.path.exists() and not self.path.is_file():
                raise Refusal(f"{self.path} is no regular file. Save the checkpoint to a file first.")
            with self.path.open("rb") as file:
                return file.read(_FIRST_BYTES_COUNT)

    @cached_property
    def last_bytes(self) -> bytes:
        """Returns the last 16 bytes of the file."""
        with refusing_corrupt_file(self.path), self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - 16, 0))
            return file.read()

    @cached_property
    def kind(self) -> FileKind | None:
        if not self.first_bytes and self.path.is_dir():
            return "folder"
        for kind, signature in _MAGIC_BYTES_BY_FILE_KIND.items():
            if re.match(signature, self.first_bytes):
                return kind
        return None

    @property
    def pickled_class_name(self) -> str:
        """Returns the class name of the pickled object, read from the file's first bytes; or "" for other files."""
        match = _PICKLED_CLASS_PATTERN.match(self.first_bytes)
        return (match[1] or match[2]).decode() if match else ""

    @cached_property
    def archive(self) -> Archive:
        """Opens the zip or folder. If a zip holds nothing but another zip, opens the inner zip."""
        archive = Archive(self.path, self.path)
        if self.kind == "zip" and len(archive.names) == 1 and archive.member_is_zip(archive.names[0]):
            return archive.open_inner_zip(archive.names[0])
        return archive

    @cached_property
    def unpickled_value(self) -> Any:
        return self.unpickle()

    def unpickle(self, before: Container[str] = ()) -> Any:
        """Reads the file as a pickle. Reading a pickled dict stops at the first key that is in `before`."""
        if self.kind != "pickle":
            raise self.wrong_file_refusal("is not a pickle")
        with refusing_corrupt_file(self.path), open_watched(self.path) as file:
            return InertUnpickler(file, self.path, MAX_PICKLE_FILE_INSTRUCTIONS).load(before)

    def has_archive_members(self, *members: str) -> bool:
        """Returns whether the path is a zip, or an unpacked zip, that has all of these members."""
        return self.kind in ("zip", "folder") and all(member in self.archive for member in members)

    def is_folder_with_any_glob(self, patterns: Iterable[str]) -> bool:
        """Returns whether the path is a folder in which one of these glob patterns matches."""
        return self.kind == "folder" and any(any(self.path.glob(pattern)) for pattern in patterns)

    def wrong_file_refusal(self, otherwise: str) -> Refusal:
        """Returns the refusal for a file of the wrong kind. It names a common accident, or else says `otherwise`."""
        if self.kind is None:
            for pattern, cause in _WRONG_FILE_MESSAGES_BY_PATTERN.items():
                if re.match(pattern, self.first_bytes):
                    return Refusal(f"{self.path} {cause}.")
        return Refusal(f"{self.path} " + otherwise + ".")
