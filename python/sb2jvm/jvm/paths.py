"""Prepares the folders and paths that are passed to a JVM, and refuses those that Java cannot use."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.options import expand_user_path

_SET_TMPDIR_ADVICE = "Set TMPDIR to a folder that has free space and a plain name."


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder that can go on a class path. An `OSError` in the block is blamed on that folder."""
    with (
        refusing_unwritable_temp_folder(),
        tempfile.TemporaryDirectory(prefix="sb2jvm-", ignore_cleanup_errors=True) as scratch,
    ):
        if os.pathsep in scratch or not _is_decodable_path(scratch):
            raise Refusal(
                f"Java cannot use the temporary folder {_escape_undecodable_bytes(tempfile.gettempdir())}. "
                f"{_SET_TMPDIR_ADVICE}"
            )
        yield Path(scratch)


@contextmanager
def refusing_unwritable_temp_folder() -> Iterator[None]:
    """Turns an `OSError` in the `with` block into a refusal that names the temporary folder."""
    try:
        yield
    except OSError as error:
        place = f" in {_escape_undecodable_bytes(tempfile.tempdir)}" if tempfile.tempdir else ""
        raise Refusal(f"Cannot write temporary files{place}: {error.strerror}. {_SET_TMPDIR_ADVICE}") from error


def current_folder() -> Path:
    """Returns the current folder. Raises a refusal if it was deleted, since no JVM can start then."""
    try:
        return Path.cwd()
    except FileNotFoundError as error:
        raise Refusal("The current folder was deleted, so Java cannot start. Change to one that exists.") from error


def path_text_for_java(path: Path) -> str:
    """Returns the absolute path as a string for Java, and refuses a path that is not valid text."""
    path = expand_user_path(path)  # No shell expands the `~` in a quoted class path such as '~/libs/*'.
    absolute = str(path if path.is_absolute() else current_folder() / path)
    if not _is_decodable_path(absolute):
        raise Refusal(
            f"Java cannot open {_escape_undecodable_bytes(absolute)}, because that path is not valid "
            f"{sys.getfilesystemencoding()}. "
            "Rename it, or copy it to another folder."
        )
    return absolute


def _is_decodable_path(path: str) -> bool:
    """Returns whether the path is valid text. Python holds each byte that it could not decode as a lone surrogate."""
    return _escape_undecodable_bytes(path) == path


def _escape_undecodable_bytes(path: str) -> str:
    return os.fsencode(path).decode(sys.getfilesystemencoding(), "backslashreplace")
