"""This module holds the user's settings for a Java simulator, and builds the command that starts its JVM."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from sb2jvm.jvm.jdk import Jdk
from sb2jvm.jvm.paths import path_text_for_java

ClassPath: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""A class path is a list of folders, jars and `folder/*` entries, or one string joined as for `java -cp`."""

_FIRST_JDK_WITH_MODULES = 9


@dataclass(frozen=True)
class LaunchSettings:
    """These settings start a simulator. The class path is absolute, so a worker in another folder finds its files."""

    class_name: str
    classpath: tuple[str, ...]
    config: Mapping[str, str]
    jvm_options: tuple[str, ...]

    @classmethod
    def from_arguments(
        cls, class_name: str, classpath: ClassPath, config: Mapping[str, object] | None, jvm_options: Sequence[str]
    ) -> "LaunchSettings":
        if isinstance(jvm_options, str):
            raise TypeError(f"jvm_options must be a list, such as [{jvm_options!r}].")
        if isinstance(classpath, str | os.PathLike):
            classpath = [classpath]
        joined = os.pathsep.join(os.fspath(entry) for entry in classpath)
        entries = tuple(path_text_for_java(Path(entry)) for entry in joined.split(os.pathsep) if entry)
        texts = {str(key): str(value) for key, value in (config or {}).items()}
        return cls(class_name, entries, texts, tuple(jvm_options))

    def jvm_command(self, jdk: Jdk, core: Path) -> list[str]:
        """Returns the JVM's command line. Python's own sb2jvm-core jar comes first, so both sides share a version."""
        command = [str(jdk.home / "bin" / "java"), *self.jvm_options]
        if jdk.release >= _FIRST_JDK_WITH_MODULES:
            # Java's `PythonPipes` class needs access to java.io's internals to open inherited pipes.
            command.append("--add-opens=java.base/java.io=ALL-UNNAMED")
        return [*command, "-cp", os.pathsep.join([str(core), *self.classpath]), "org.sb2jvm.env.Server"]

    def missing_class_message(self) -> str:
        """Returns the missing-class error. Absent folders are reported only here, as Gradle lists unmade ones."""
        lines = [
            f"The class {self.class_name} is not on the class path. Compile it, and give its name with its package. "
            "Gradle compiles into build/classes/java/main, and Maven into target/classes."
        ]
        for entry in self.classpath:
            exists = os.path.exists(entry.removesuffix("*"))
            lines.append(f"  {entry}" if exists else f"  {entry} (does not exist)")
        if not self.classpath:
            lines.append("The class path is empty.")
        return "\n".join(lines)
