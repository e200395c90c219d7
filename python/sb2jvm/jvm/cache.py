"""Keeps compiled classes in the user's cache folder."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.jvm.jars import pack_jar
from sb2jvm.jvm.jdk import FileContentsByPath
from sb2jvm.loading.archives import Archive


def load_cached_or_build(name: str, make: Callable[[], FileContentsByPath]) -> FileContentsByPath:
    """Returns the cached files, or makes and caches them. A damaged or unwritable cache only costs time."""
    with suppress(Refusal, RuntimeError):
        entry = Archive(cache_folder() / name, name, keep_folders=True)
        return {member: entry.read(member) for member in entry.names}
    files = make()
    with suppress(OSError, RuntimeError):
        folder = cache_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, name).write_bytes(pack_jar(files))
            Path(scratch, name).replace(folder / name)
    return files


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache", "sb2jvm")
