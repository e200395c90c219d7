"""The Java core: the sources that ship with this package, compiled once for each JDK."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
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

_IN_WHEEL = Path(__file__).resolve().parent / "src"
_CHECKOUT = _IN_WHEEL.parents[3]
_SIMD_RELEASE = 17
# --release hides the Vector API's internals.
_SIMD_FLAGS = ("-source", str(_SIMD_RELEASE), "-target", str(_SIMD_RELEASE), "--add-modules", "jdk.incubator.vector")


@dataclass(frozen=True)
class Core:
    """The sources, in `package`. The `simd` ones are optional: the engine loads them by name."""

    package: str
    main: Files
    simd: Files

    @classmethod
    def shipped(cls) -> "Core":
        """A wheel holds the sources beside this file. An editable install finds them in its checkout."""
        root = _IN_WHEEL if _IN_WHEEL.is_dir() else _CHECKOUT / "java" / "core" / "src"
        return cls(PACKAGE, _read(root / "main" / "java"), _read(root / "simd" / "java"))

    def relocated(self) -> "Core":
        """In a package named after these sources, where it clashes with no other version and not with the library."""
        package = f"{PACKAGE}.embedded.v{self._digest()}"
        old, new = PACKAGE.replace(".", "/"), package.replace(".", "/")
        mention = re.compile(re.escape(PACKAGE.encode()) + rb"(?=[.;])")

        def moved(files: Files) -> Files:
            return {name.replace(old, new, 1): mention.sub(package.encode(), text) for name, text in files.items()}

        return Core(package, moved(self.main), moved(self.simd))

    def classes(self, jdk: Jdk) -> Files:
        return _cached(f"core-{self._digest(__version__, jdk.build)}.jar", lambda: self._compile(jdk))

    def _compile(self, jdk: Jdk) -> Files:
        with progress("Compiling the Java engine"):
            classes = jdk.compile(self.main, {})
            if self.simd and jdk.release >= _SIMD_RELEASE:
                return {**classes, **jdk.compile(self.simd, classes, _SIMD_FLAGS)}
            return classes

    def _digest(self, *more: str) -> str:
        return hashlib.sha256(repr([sorted({**self.main, **self.simd}.items()), *more]).encode()).hexdigest()[:12]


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
