"""The Java core: the sources that ship with this package, compiled once for each JDK."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.jvm.jars import pack
from sb2jvm.jvm.jdk import Files, Jdk
from sb2jvm.loading.archives import Archive
from sb2jvm.progress import progress
from sb2jvm.version import __version__

PACKAGE = "org.sb2jvm"

_EMBEDDED = f"{PACKAGE}.embedded.v"
_IN_WHEEL = Path(__file__).resolve().parent / "src"
_CHECKOUT = _IN_WHEEL.parents[3]
_OPTIONAL_FOLDERS = {11: "java11", 17: "simd"}


@dataclass(frozen=True)
class Core:
    """The sources, in `package`. The engine loads the `optional` ones by name, and their key is the JDK they need."""

    package: str
    main: Files
    optional: Mapping[int, Files]

    @classmethod
    def shipped(cls) -> "Core":
        """A wheel holds the sources beside this file. An editable install finds them in its checkout."""
        root = _IN_WHEEL if _IN_WHEEL.is_dir() else _CHECKOUT / "java" / "core" / "src"
        optional = {release: _read(root / folder / "java") for release, folder in _OPTIONAL_FOLDERS.items()}
        return cls(PACKAGE, _read(root / "main" / "java"), optional)

    def embedded(self, jdk: Jdk, owner: str) -> tuple[str, Files]:
        """A package that only the jar of the class `owner` has, and the engine's files in that package.

        It clashes with no other version and not with the library. Two modules may not even share equal packages.
        """
        shared, own = self._digest(), self._digest(owner)
        compiled = self._moved_to(f"{_EMBEDDED}{shared}").classes(jdk)
        # Names of equal length leave a class file valid, so one compilation serves every jar.
        files = {
            name.replace(shared, own): code.replace(shared.encode(), own.encode()) for name, code in compiled.items()
        }
        package = f"{_EMBEDDED}{own}"
        # As in the library's jar, this listing makes Maven Shade's minimizeJar keep the optional classes.
        optional = [f"{package}.engine.{Path(name).stem}\n" for name in sorted(self._optional_for(jdk))]
        files[f"META-INF/services/{package}.engine.Kernels"] = "".join(optional).encode()
        return package, files

    def classes(self, jdk: Jdk) -> Files:
        return _cached(f"core-{self._digest(__version__, jdk.build)}.jar", lambda: self._compile(jdk))

    def _moved_to(self, package: str) -> "Core":
        old, new = PACKAGE.replace(".", "/"), package.replace(".", "/")
        mention = re.compile(re.escape(PACKAGE.encode()) + rb"(?=[.;])")

        def moved(files: Files) -> Files:
            return {name.replace(old, new, 1): mention.sub(package.encode(), text) for name, text in files.items()}

        return Core(package, moved(self.main), {release: moved(files) for release, files in self.optional.items()})

    def _optional_for(self, jdk: Jdk) -> Files:
        sources: dict[str, bytes] = {}
        for release, files in self.optional.items():
            if release <= jdk.release:
                sources.update(files)
        return sources

    def _compile(self, jdk: Jdk) -> Files:
        with progress("Compiling the Java engine"):
            classes = jdk.compile(self.main, {})
            if optional := self._optional_for(jdk):
                return {**classes, **jdk.compile(optional, classes, newest_api=True)}
            return classes

    def _digest(self, *more: str) -> str:
        sources = [sorted(files.items()) for files in (self.main, *self.optional.values())]
        return hashlib.sha256(repr([sources, *more]).encode()).hexdigest()[:12]


def licence() -> bytes:
    """The notice that must go with each copy of the core."""
    if _IN_WHEEL.is_dir():
        from importlib.metadata import distribution  # Slow to import, and `inspect` loads this module too.

        return (distribution("sb2jvm").read_text("licenses/LICENSE") or "").encode()
    return (_CHECKOUT / "LICENSE").read_text("utf-8").encode()


def _read(folder: Path) -> Files:
    """Reads as text, so that a checkout's line endings do not change the digest."""
    return {file.relative_to(folder).as_posix(): file.read_text("utf-8").encode() for file in folder.rglob("*.java")}


def _cached(name: str, make: Callable[[], Files]) -> Files:
    """A damaged entry is made again. A user who has no home, or cannot write there, loses only time."""
    with suppress(Refusal, RuntimeError):
        entry = Archive(_cache_folder() / name, name, keep_folders=True)
        return {member: entry.read(member) for member in entry.names}
    files = make()
    with suppress(OSError, RuntimeError):
        folder = _cache_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, name).write_bytes(pack(files))
            Path(scratch, name).replace(folder / name)
    return files


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache", "sb2jvm")
