"""What the user says about a simulator, and the command that starts its JVM."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from sb2jvm.jvm.jdk import Jdk
from sb2jvm.jvm.paths import for_java

ClassPath: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""Folders, jars and `folder/*`, in a list or joined as for `java -cp`."""

_FIRST_WITH_MODULES = 9


@dataclass(frozen=True)
class Launch:
    """The class path is absolute, so a worker in another folder finds the same files."""

    class_name: str
    classpath: tuple[str, ...]
    config: Mapping[str, str]
    jvm_options: tuple[str, ...]

    @classmethod
    def of(
        cls, class_name: str, classpath: ClassPath, config: Mapping[str, object] | None, jvm_options: Sequence[str]
    ) -> "Launch":
        if isinstance(jvm_options, str):
            raise TypeError(f"jvm_options must be a list, such as [{jvm_options!r}].")
        if isinstance(classpath, str | os.PathLike):
            classpath = [classpath]
        joined = os.pathsep.join(os.fspath(entry) for entry in classpath)
        entries = tuple(for_java(Path(entry)) for entry in joined.split(os.pathsep) if entry)
        texts = {str(key): str(value) for key, value in (config or {}).items()}
        return cls(class_name, entries, texts, tuple(jvm_options))

    def command(self, jdk: Jdk, core: Path) -> list[str]:
        """Python's core comes first, so both ends of the exchange always have one version."""
        command = [str(jdk.home / "bin" / "java"), *self.jvm_options]
        if jdk.release >= _FIRST_WITH_MODULES:
            command.append("--add-opens=java.base/java.io=ALL-UNNAMED")  # Java's `Pipes` needs this.
        return [*command, "-cp", os.pathsep.join([str(core), *self.classpath]), "org.sb2jvm.env.Server"]

    def missing_class(self) -> str:
        """Absent entries are named only here, since Gradle lists folders that it never makes."""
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
