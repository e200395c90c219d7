"""Puts an export in its place, whole or not at all, and keeps what must not be replaced."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.errors import Message, Refusal
from sb2jvm.formats.table import read_manifest

# Windows gives ERROR_ACCESS_DENIED or ERROR_SHARING_VIOLATION for replacing a file that is open.
_WINDOWS_IN_USE = (5, 32)


@dataclass
class Destination:
    """`chosen` says that the user named the path. `inputs` are never replaced, and neither is a file inside one."""

    path: Path
    chosen: bool
    force: bool
    inputs: Sequence[Path]

    def put(self, write: Callable[[Path], None]) -> None:
        """Have `write` create the export in a scratch folder beside the destination, then move it there."""
        target = self.path.resolve()
        try:
            self._check_replaceable(target)
            with _created(target.parent), _scratch_folder(target.parent) as scratch:
                fresh = scratch / "new" / target.name
                fresh.parent.mkdir()
                write(fresh)
                self._check_unchanged_default(target, fresh)
                _flush(fresh)
                _keep_access(target, fresh)
                _move(fresh, target, scratch / "old")
        except OSError as error:
            cause = f"Cannot write {self.path}: {str(error.strerror or error).rstrip('.')}."
            if getattr(error, "winerror", None) in _WINDOWS_IN_USE and os.access(target, os.W_OK):
                cause += " Another program probably holds it open, as a running Java does with a jar. Close that first."
            raise Refusal(cause) from error

    def _check_replaceable(self, target: Path) -> None:
        if not target.exists():
            return
        exported = _is_export(target)
        for source in (path.resolve() for path in self.inputs):
            holds_input = target.samefile(source) or target in source.parents
            lies_in_input = source in target.parents and not exported
            if holds_input or lies_in_input:
                raise Refusal(
                    Message(
                        "{path} is part of the input, which is never replaced. Choose another {-o}.", path=self.path
                    )
                )
        if not exported and not target.is_file():
            kind = "a folder" if target.is_dir() else "no regular file"
            raise Refusal(
                Message(
                    "{path} is {kind}, and is never replaced. Give {-o} the path of the export itself.",
                    path=self.path,
                    kind=kind,
                )
            )
        if not exported and not self.force:
            raise Refusal(
                Message(
                    "{path} exists and is not an export. Choose another {-o}, or pass {--force} to replace it.",
                    path=self.path,
                )
            )

    def _check_unchanged_default(self, target: Path, fresh: Path) -> None:
        """A path that the user did not name may be replaced only by the same export."""
        if target.exists() and not (self.chosen or self.force) and _contents(target) != _contents(fresh):
            raise Refusal(Message("{path} holds a different export. To replace it, name it with {-o}.", path=self.path))


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Create the folder and its parents. If the block fails, those that were missing are removed again."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        if missing:
            folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder with ordinary access.

    `tempfile` makes a folder that only its owner may read, and on Windows a file made there stays so when moved.
    """
    scratch = parent / f".sb2jvm-{os.urandom(8).hex()}"
    try:
        scratch.mkdir()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_export(path: Path) -> bool:
    """An export that was edited does not count: it is now the user's file."""
    try:
        return read_manifest(path) is not None
    except Refusal:
        return False


def _contents(path: Path) -> dict[Path, bytes]:
    return {file.relative_to(path): file.read_bytes() for file in _files(path)}


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def _flush(fresh: Path) -> None:
    for file in _files(fresh):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def _keep_access(target: Path, fresh: Path) -> None:
    """Whoever could read the earlier export, and nobody else, can read the new one."""
    for new in [*fresh.rglob("*"), fresh] if fresh.is_dir() else [fresh]:
        old = target / new.relative_to(fresh)
        if not old.exists() or old.is_dir() != new.is_dir():
            continue
        status = old.stat()
        if hasattr(os, "chown"):
            with suppress(PermissionError):  # Anyone may hand a file to a group of their own, but only root to a user.
                os.chown(new, -1, status.st_gid)
                os.chown(new, status.st_uid, -1)
        shutil.copymode(old, new)


def _move(fresh: Path, target: Path, aside: Path) -> None:
    if not target.exists() or (fresh.is_file() and target.is_file()):
        fresh.replace(target)
        return
    # No system swaps a folder in one step.
    if foreign := _foreign_file(target):
        raise Refusal(
            Message(
                "{foreign} is no part of an export, and would be lost. Move it, or choose another {-o}.",
                foreign=foreign,
            )
        )
    target.replace(aside)
    try:
        fresh.replace(target)
    except BaseException:
        aside.replace(target)
        raise


def _foreign_file(target: Path) -> Path | None:
    """A file that someone put into an exported folder."""
    ours = {"saved_model.pb", "sb2jvm.properties", ".DS_Store"}
    return next((file for file in _files(target) if file != target and file.name not in ours), None)
