"""Notices a file that changes while it is read, as a checkpoint does when its trainer saves again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, TypeAlias

from sb2jvm.errors import Refusal

_Stamp: TypeAlias = tuple[int, int, int] | None

_WATCHED: ContextVar[dict[Path, _Stamp]] = ContextVar("watched")


def open_watched(path: Path) -> BinaryIO:
    """Open a file for reading, and let any enclosing `unchanged` block check that the file stays the same."""
    watched = _WATCHED.get({})
    if path not in watched:
        watched[path] = _stamp(path)
    return path.open("rb")


@contextmanager
def unchanged() -> Iterator[None]:
    """Refuse if a file that `open_watched` opened in the block has changed since.

    This refusal replaces any other error from the block, since the change is the likely cause of that error.
    """
    watched: dict[Path, _Stamp] = {}
    token = _WATCHED.set(watched)
    try:
        yield
    except Exception:
        _refuse_changes(watched)
        raise
    finally:
        _WATCHED.reset(token)
    _refuse_changes(watched)


def _refuse_changes(watched: dict[Path, _Stamp]) -> None:
    for path, stamp in watched.items():
        if _stamp(path) != stamp:
            raise Refusal(
                f"{path} changed while it was read, so its parts may come from different saves. "
                "Export again once the trainer has finished saving, or export a copy."
            )


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
