"""Compiles sb2jvm's Java core library, and caches its classes for each JDK."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from sb2jvm.jvm.cache import load_cached_or_build
from sb2jvm.jvm.jdk import FileContentsByPath, Jdk
from sb2jvm.jvm.sources import shipped_files
from sb2jvm.progress import progress
from sb2jvm.version import __version__

PACKAGE = "org.sb2jvm"

_KERNEL_FOLDERS_BY_JAVA_VERSION = {11: "java11/java", 17: "simd/java"}


@dataclass(frozen=True)
class CoreSources:
    """Holds the source files of the Java core library, whose Java package is `package`."""

    package: str
    main: FileContentsByPath
    optional: Mapping[int, FileContentsByPath]
    """These are the sources of the optimised kernels, keyed by the oldest JDK release that can compile them."""
    javac_options: tuple[str, ...] = ("-g",)
    """As in Gradle's build, the classes keep the names of their variables for debuggers."""

    @classmethod
    def from_shipped_files(cls) -> "CoreSources":
        optional = {
            release: shipped_files("core", folder) for release, folder in _KERNEL_FOLDERS_BY_JAVA_VERSION.items()
        }
        return cls(PACKAGE, shipped_files("core", "main/java"), optional)

    def compiled_classes(self, jdk: Jdk) -> FileContentsByPath:
        key = self.source_hash(__version__, jdk.build, *self.javac_options)
        return load_cached_or_build(f"core-{key}.jar", lambda: self._compile_sources(jdk))

    def optional_kernel_sources(self, jdk: Jdk) -> FileContentsByPath:
        """Returns the sources of the optimised kernels that this JDK can compile."""
        sources: dict[str, bytes] = {}
        for release, files in self.optional.items():
            if release <= jdk.release:
                sources.update(files)
        return sources

    def optional_kernel_class_names(self, jdk: Jdk) -> list[str]:
        """Returns the qualified class names of the optimised kernels that this JDK can compile."""
        return sorted(path.removesuffix(".java").replace("/", ".") for path in self.optional_kernel_sources(jdk))

    def kernel_service_loader_file(self, jdk: Jdk) -> FileContentsByPath:
        """Returns a service file that lists the optimised kernels, so that Maven Shade's minimizeJar keeps them."""
        lines = "".join(f"{name}\n" for name in self.optional_kernel_class_names(jdk))
        return {f"META-INF/services/{self.package}.engine.Kernels": lines.encode()}

    def source_hash(self, *more: str) -> str:
        """Returns a hash of the sources and of the strings in `more`, as twelve hex digits."""
        sources = [sorted(files.items()) for files in (self.main, *self.optional.values())]
        return hashlib.sha256(repr([sources, *more]).encode()).hexdigest()[:12]

    def _compile_sources(self, jdk: Jdk) -> FileContentsByPath:
        with progress("Compiling the Java engine"):
            classes = jdk.compile(self.main, {}, *self.javac_options)
            if optional := self.optional_kernel_sources(jdk):
                return {**classes, **jdk.compile(optional, classes, *self.javac_options, release=None)}
            return classes
