"""The folders and paths that a JVM is given, with a refusal for each that it cannot use."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.options import user_path

_OTHER_TMPDIR = "Set TMPDIR to a folder that has free space and a plain name."


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that can go on a class path. An `OSError` in the block is blamed on that folder."""
    with (
        writing_temporary_files(),
        tempfile.TemporaryDirectory(prefix="sb2jvm-", ignore_cleanup_errors=True) as scratch,
    ):
        if os.pathsep in scratch or not _is_text(scratch):
            raise Refusal(f"Java cannot use the temporary folder {_shown(tempfile.gettempdir())}. {_OTHER_TMPDIR}")
        yield Path(scratch)


@contextmanager
def writing_temporary_files() -> Iterator[None]:
    """Turn an `OSError` in the block into a refusal that names the temporary folder."""
    try:
        yield
    except OSError as error:
        place = f" in {_shown(tempfile.tempdir)}" if tempfile.tempdir else ""
        raise Refusal(f"Cannot write temporary files{place}: {error.strerror}. {_OTHER_TMPDIR}") from error


def current_folder() -> Path:
    """The current folder, without which no JVM starts."""
    try:
        return Path.cwd()
    except FileNotFoundError as error:
        raise Refusal("The current folder was deleted, so Java cannot start. Change to one that exists.") from error


def for_java(path: Path) -> str:
    """The absolute path as text, which is the only form in which Java takes a path."""
    path = user_path(path)  # No shell expands the `~` in a quoted class path such as '~/libs/*'.
    absolute = str(path if path.is_absolute() else current_folder() / path)
    if not _is_text(absolute):
        raise Refusal(
            f"Java cannot open {_shown(absolute)}, because that path is not valid {sys.getfilesystemencoding()}. "
            "Rename it, or copy it to another folder."
        )
    return absolute


def _is_text(path: str) -> bool:
    """Python holds each byte of a path that it could not decode as a lone surrogate."""
    return _shown(path) == path


def _shown(path: str) -> str:
    return os.fsencode(path).decode(sys.getfilesystemencoding(), "backslashreplace")
