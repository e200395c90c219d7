"""Finds the user's Java, and compiles with it."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from sb2jvm.errors import Refusal
from sb2jvm.jvm.paths import path_text_for_java, scratch_folder

OLDEST_JAVA_VERSION = 8

FileContentsByPath: TypeAlias = Mapping[str, bytes]
"""This type holds files in memory: it maps each relative path, with forward slashes, to the file's content."""

_JDK_TOOL_JVM_FLAGS = (
    "-XX:TieredStopAtLevel=1",  # javac finishes before the optimising compiler would pay off.
    # Each of the following properties sets the encoding of stderr in some versions of Java.
    "-Dfile.encoding=UTF-8",
    "-Dsun.stderr.encoding=UTF-8",
    "-Dstderr.encoding=UTF-8",
)


@dataclass(frozen=True)
class Jdk:
    """Describes an installed JDK. `release` is a number such as 17, and `build` has its vendor and exact version."""

    javac: str
    home: Path
    release: int
    build: str

    def compile(
        self,
        sources: FileContentsByPath,
        against: FileContentsByPath,
        *options: str,
        release: int | None = OLDEST_JAVA_VERSION,
    ) -> FileContentsByPath:
        """Compiles `sources` for Java `release`, and returns the class files.

        The files in `against` are put on the class path, in the folder `lib`. If `release` is None, the class files
        have Java 8's format, but may call all of this JDK's API.
        """
        if release is None or self.release == OLDEST_JAVA_VERSION:
            target = ["-source", str(OLDEST_JAVA_VERSION), "-target", str(OLDEST_JAVA_VERSION)]
        else:
            target = ["--release", str(release)]
        arguments = [*target, *options, "-nowarn", "-encoding", "UTF-8", "-proc:none", "-cp", "lib", "-d", "out"]
        arguments += [f"src/{name}" for name in sorted(sources)]
        with scratch_folder() as scratch:
            write_files_to_folder(sources, scratch / "src")
            write_files_to_folder(against, scratch / "lib")
            out = scratch / "out"
            out.mkdir()
            _run_and_capture_stderr(self.javac, [*(f"-J{flag}" for flag in _JDK_TOOL_JVM_FLAGS), *arguments], scratch)
            return {file.relative_to(out).as_posix(): file.read_bytes() for file in out.rglob("*.class")}


def find_jdk(oldest: int = OLDEST_JAVA_VERSION) -> Jdk:
    """Returns the JDK in JAVA_HOME, or the JDK on the PATH if JAVA_HOME is not set."""
    advice = f"Install a JDK, version {oldest} or later, and set JAVA_HOME to its folder or put its javac on the PATH."
    javac = _find_java_program(["javac"], advice)
    release, properties = _query_release_and_properties(javac, oldest, advice)
    build = f"{properties['java.vendor']} {properties['java.runtime.version']}"
    return Jdk(javac, Path(properties["java.home"]), release, build)


def find_runtime(oldest: int) -> tuple[Path, int]:
    """Returns the home folder and the release of the user's JDK, or of a JRE if there is no JDK."""
    advice = f"Install Java {oldest} or later, and set JAVA_HOME to its folder or put its java on the PATH."
    release, properties = _query_release_and_properties(_find_java_program(["javac", "java"], advice), oldest, advice)
    return Path(properties["java.home"]), release


def write_files_to_folder(files: FileContentsByPath, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _find_java_program(names: Sequence[str], advice: str) -> str:
    home = os.environ.get("JAVA_HOME", "").strip('"')
    for name in names:
        if program := shutil.which(name, path=Path(home, "bin") if home else None):
            return path_text_for_java(Path(program))
    if home:
        raise Refusal(f"JAVA_HOME is {home}, which has no bin/{names[-1]}. {advice}")
    raise Refusal(f"There is no {names[-1]} on the PATH. {advice}")


def _query_release_and_properties(program: str, oldest: int, advice: str) -> tuple[int, dict[str, str]]:
    """Runs `java` or `javac` to get its release and system properties, as its path often lies outside its JDK."""
    prefix = "-J" if Path(program).stem.lower() == "javac" else ""
    flags = [prefix + flag for flag in (*_JDK_TOOL_JVM_FLAGS, "-XshowSettings:properties")]
    try:
        # The program runs in its own folder, since a JVM cannot start if the current folder was deleted.
        printed = _run_and_capture_stderr(program, [*flags, "-version"], Path(program).parent)
    except Refusal as failure:  # macOS ships stubs of javac and java, which fail if no Java is installed.
        raise Refusal(f"{failure}\n{advice}") from failure
    properties = dict(re.findall(r"(\S+) = (.*)", printed))
    version = properties.get("java.specification.version", "unknown").removeprefix("1.")
    if not version.isdigit() or int(version) < oldest:
        raise Refusal(f"{program} has version {version}. {advice}")
    return int(version), properties


def _run_and_capture_stderr(program: str, arguments: Sequence[str], folder: Path) -> str:
    """Runs a program and returns what it printed on stderr. Raises a refusal if the program fails."""
    command = [program, *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Refusal(f"Cannot run {program}: {error.strerror}.") from error
    if done.returncode:
        raise Refusal(f"{program} failed:\n{(done.stdout + done.stderr).strip()[:2000]}")
    return done.stderr
