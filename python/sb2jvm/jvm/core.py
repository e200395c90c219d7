"""The Java core, compiled once for each JDK."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from sb2jvm.jvm.cache import cached
from sb2jvm.jvm.jdk import Files, Jdk
from sb2jvm.jvm.sources import shipped_files
from sb2jvm.progress import progress
from sb2jvm.version import __version__

PACKAGE = "org.sb2jvm"

_OPTIONAL_FOLDERS = {11: "java11/java", 17: "simd/java"}


@dataclass(frozen=True)
class Core:
    """The core's sources, in `package`."""

    package: str
    main: Files
    optional: Mapping[int, Files]
    """The faster loops, which the engine loads by name. The key is the oldest JDK that compiles them."""
    javac_options: tuple[str, ...] = ("-g",)
    """As in Gradle's build, the classes keep the names of their variables for debuggers."""

    @classmethod
    def shipped(cls) -> "Core":
        optional = {release: shipped_files("core", folder) for release, folder in _OPTIONAL_FOLDERS.items()}
        return cls(PACKAGE, shipped_files("core", "main/java"), optional)

    def classes(self, jdk: Jdk) -> Files:
        key = self.digest(__version__, jdk.build, *self.javac_options)
        return cached(f"core-{key}.jar", lambda: self._compile(jdk))

    def optional_sources(self, jdk: Jdk) -> Files:
        """The faster loops that this JDK can compile."""
        sources: dict[str, bytes] = {}
        for release, files in self.optional.items():
            if release <= jdk.release:
                sources.update(files)
        return sources

    def optional_classes(self, jdk: Jdk) -> list[str]:
        """The qualified names of the classes in `optional_sources`."""
        return sorted(path.removesuffix(".java").replace("/", ".") for path in self.optional_sources(jdk))

    def service_listing(self, jdk: Jdk) -> Files:
        """A file that lists the faster loops as services, so that Maven Shade's minimizeJar keeps them."""
        lines = "".join(f"{name}\n" for name in self.optional_classes(jdk))
        return {f"META-INF/services/{self.package}.engine.Kernels": lines.encode()}

    def digest(self, *more: str) -> str:
        """Twelve hex digits that follow from the sources and from `more`."""
        sources = [sorted(files.items()) for files in (self.main, *self.optional.values())]
        return hashlib.sha256(repr([sources, *more]).encode()).hexdigest()[:12]

    def _compile(self, jdk: Jdk) -> Files:
        with progress("Compiling the Java engine"):
            classes = jdk.compile(self.main, {}, *self.javac_options)
            if optional := self.optional_sources(jdk):
                return {**classes, **jdk.compile(optional, classes, *self.javac_options, release=None)}
            return classes
