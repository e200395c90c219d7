"""Finds the user's JDK, and compiles with it."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from sb2jvm.errors import Refusal
from sb2jvm.jvm.paths import for_java, scratch_folder

OLDEST = 8

Files: TypeAlias = Mapping[str, bytes]
"""Contents by relative path, with forward slashes."""

_ADVICE = f"Install a JDK, version {OLDEST} or later, and set JAVA_HOME to its folder or put its javac on the PATH."
_JVM_FLAGS = (
    "-XX:TieredStopAtLevel=1",  # javac finishes before the optimising compiler would pay off.
    # Each of these sets the encoding of stderr in some versions.
    "-Dfile.encoding=UTF-8",
    "-Dsun.stderr.encoding=UTF-8",
    "-Dstderr.encoding=UTF-8",
)


@dataclass(frozen=True)
class Jdk:
    """`release` is a number such as 17, and `build` tells this compiler from any other."""

    javac: str
    home: Path
    release: int
    build: str

    def compile(self, sources: Files, against: Files, *, newest_api: bool = False) -> Files:
        """The class files of `sources`, which may use the classes in `against`.

        They are Java 8's class files. They call only Java 8's API, unless `newest_api` allows all of this JDK's.
        """
        if newest_api or self.release == OLDEST:
            target = ["-source", str(OLDEST), "-target", str(OLDEST)]
        else:
            target = ["--release", str(OLDEST)]
        options = [*target, "-nowarn", "-encoding", "UTF-8", "-proc:none", "-cp", "lib", "-d", "out"]
        with scratch_folder() as scratch:
            unpack(sources, scratch / "src")
            unpack(against, scratch / "lib")
            out = scratch / "out"
            out.mkdir()
            _run(self.javac, [*options, *(f"src/{name}" for name in sorted(sources))], scratch)
            return {file.relative_to(out).as_posix(): file.read_bytes() for file in out.rglob("*.class")}


def find_jdk() -> Jdk:
    """The JDK in JAVA_HOME, else the one on the PATH."""
    home = os.environ.get("JAVA_HOME", "").strip('"')
    javac = shutil.which("javac", path=Path(home, "bin") if home else None)
    if javac is None:
        cause = f"JAVA_HOME is {home}, which has no bin/javac" if home else "There is no javac on the PATH"
        raise Refusal(f"{cause}. {_ADVICE}")
    javac = for_java(Path(javac))
    # The javac on a PATH is often a launcher that lies outside its JDK, so its JVM is asked.
    # It runs in its own folder, since no JVM starts in one that was deleted.
    printed = _run(javac, ["-J-XshowSettings:properties", "-version"], Path(javac).parent)
    settings = dict(re.findall(r"(\S+) = (.*)", printed))
    version = settings.get("java.specification.version", "unknown").removeprefix("1.")
    if not version.isdigit() or int(version) < OLDEST:
        raise Refusal(f"{javac} has version {version}. {_ADVICE}")
    build = f"{settings['java.vendor']} {settings['java.runtime.version']}"
    return Jdk(javac, Path(settings["java.home"]), int(version), build)


def unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _run(javac: str, arguments: Sequence[str], folder: Path) -> str:
    command = [javac, *(f"-J{flag}" for flag in _JVM_FLAGS), *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Refusal(f"Cannot run {javac}: {error.strerror}. {_ADVICE}") from error
    if done.returncode:
        raise Refusal(f"{javac} failed:\n{(done.stdout + done.stderr).strip()[:2000]}")
    return done.stderr
