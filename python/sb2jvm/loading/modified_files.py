"""Notices a file that changes while it is read, as a checkpoint does when its trainer saves again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, TypeAlias

from sb2jvm.errors import Refusal

_Fingerprint: TypeAlias = tuple[int, int, int] | None

_WATCHED_FILES: ContextVar[dict[Path, _Fingerprint]] = ContextVar("watched")


def open_watched(path: Path) -> BinaryIO:
    """Opens a file for reading, and registers it so that an enclosing block can check that it was not modified."""
    watched = _WATCHED_FILES.get({})
    if path not in watched:
        watched[path] = _file_fingerprint(path)
    return path.open("rb")


@contextmanager
def refusing_modified_files() -> Iterator[None]:
    """Raises a refusal if a file that `open_watched` opened inside the block has been modified since.

    This refusal replaces any other error from the block, since the change is the likely cause of that error.
    """
    watched: dict[Path, _Fingerprint] = {}
    token = _WATCHED_FILES.set(watched)
    try:
        yield
    except Exception:
        _refuse_if_modified(watched)
        raise
    finally:
        _WATCHED_FILES.reset(token)
    _refuse_if_modified(watched)


def _refuse_if_modified(watched: dict[Path, _Fingerprint]) -> None:
    for path, fingerprint in watched.items():
        if _file_fingerprint(path) != fingerprint:
            raise Refusal(
                f"{path} changed while it was read, so its parts may come from different saves. "
                "Export again once the trainer has finished saving, or export a copy."
            )


def _file_fingerprint(path: Path) -> _Fingerprint:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
