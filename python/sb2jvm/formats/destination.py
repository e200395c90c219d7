"""Writes an export to its output path atomically, and refuses to overwrite inputs and other files of the user."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.errors import Message, Refusal
from sb2jvm.formats.table import read_manifest

# Windows gives ERROR_ACCESS_DENIED or ERROR_SHARING_VIOLATION for replacing a file that is open.
_WINDOWS_FILE_IN_USE_ERRORS = (5, 32)


@dataclass
class Destination:
    """Is the output path of an export, with the rules for what may be overwritten there.

    `chosen` is true if the user named the path. The `inputs` are never replaced, and neither is a file inside them that
    is not an export.
    """

    path: Path
    chosen: bool
    force: bool
    inputs: Sequence[Path]

    def write_atomically(self, write: Callable[[Path], None]) -> None:
        """Lets `write` create the export in a temporary folder beside the output path, and then moves it there."""
        target = self.path.resolve()
        try:
            self._check_replaceable(target)
            with _create_folder_with_rollback(target.parent), _temporary_folder_in(target.parent) as scratch:
                fresh = scratch / "new" / target.name
                fresh.parent.mkdir()
                write(fresh)
                self._refuse_other_export_at_default_path(target, fresh)
                _sync_to_disk(fresh)
                _copy_owner_and_permissions(target, fresh)
                _move_into_place(fresh, target, scratch / "old")
        except OSError as error:
            cause = f"Cannot write {self.path}: {str(error.strerror or error).rstrip('.')}."
            if getattr(error, "winerror", None) in _WINDOWS_FILE_IN_USE_ERRORS and os.access(target, os.W_OK):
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

    def _refuse_other_export_at_default_path(self, target: Path, fresh: Path) -> None:
        """Refuses to overwrite a different export at the default output path, which the user did not name."""
        if target.exists() and not (self.chosen or self.force) and _read_all_files(target) != _read_all_files(fresh):
            raise Refusal(Message("{path} holds a different export. To replace it, name it with {-o}.", path=self.path))


@contextmanager
def _create_folder_with_rollback(folder: Path) -> Iterator[None]:
    """Creates the folder and its parents, and removes the ones that it created if the `with` block fails."""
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
def _temporary_folder_in(parent: Path) -> Iterator[Path]:
    """Yields a temporary folder with default permissions, and removes it afterwards.

    `tempfile` makes a folder that only its owner may read, and on Windows a file made there stays private when moved.
    """
    scratch = parent / f".sb2jvm-{os.urandom(8).hex()}"
    try:
        scratch.mkdir()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_export(path: Path) -> bool:
    """Returns whether the path holds an unmodified export. An edited export counts as the user's own file."""
    try:
        return read_manifest(path) is not None
    except Refusal:
        return False


def _read_all_files(path: Path) -> dict[Path, bytes]:
    return {file.relative_to(path): file.read_bytes() for file in _list_files(path)}


def _list_files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def _sync_to_disk(fresh: Path) -> None:
    for file in _list_files(fresh):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def _copy_owner_and_permissions(target: Path, fresh: Path) -> None:
    """Copies the owner, group and permissions of the export that is being replaced to the new export."""
    inside = list(fresh.rglob("*")) if fresh.is_dir() else []
    for new in [*inside, fresh]:
        old = target / new.relative_to(fresh)
        if not old.exists() or old.is_dir() != new.is_dir():
            continue
        status = old.stat()
        if hasattr(os, "chown"):
            # The group is set first: any user may change a file's group to their own, but only root its owner.
            with suppress(PermissionError):
                os.chown(new, -1, status.st_gid)
                os.chown(new, status.st_uid, -1)
        shutil.copymode(old, new)


def _move_into_place(fresh: Path, target: Path, aside: Path) -> None:
    if not target.exists() or (fresh.is_file() and target.is_file()):
        fresh.replace(target)
        return
    # No operating system replaces a folder atomically, so the old export is first moved aside.
    if foreign := _find_user_added_file(target):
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


def _find_user_added_file(target: Path) -> Path | None:
    """Returns a file in the exported folder that sb2jvm did not write, or None if there is no such file."""
    ours = {"saved_model.pb", "sb2jvm.properties", ".DS_Store"}
    return next((file for file in _list_files(target) if file != target and file.name not in ours), None)
