"""Makes the private copy of sb2jvm's Java core library that each exported jar contains."""

import re
from dataclasses import dataclass

from sb2jvm.jvm.core import PACKAGE, CoreSources
from sb2jvm.jvm.jdk import FileContentsByPath, Jdk
from sb2jvm.jvm.sources import shipped_resources

_PACKAGE_PREFIX = f"{PACKAGE}.embedded.v"
_PACKAGE_NAME_PATTERN = re.compile(re.escape(PACKAGE.encode()) + rb"(?=[.;])")
_CLASS_NAME_PATTERN = re.compile(_PACKAGE_PREFIX.replace(".", "/").encode() + rb"[\w/$]+")
_PROGUARD_RULES_PATH = "META-INF/proguard/sb2jvm-core.pro"


@dataclass(frozen=True)
class EmbeddedCore:
    """Holds the Java core library, relocated to a package that is unique to one exported jar.

    The copy clashes neither with other exported jars nor with the library. Java's modules may not share a package, even
    if its classes are identical.
    """

    package: str
    classes: FileContentsByPath
    resources: FileContentsByPath
    kernel_references_source: FileContentsByPath
    """This is the source of a class that refers to the optimised kernels, which are otherwise loaded only by name.

    The jar's generated class refers to this class, so Gradle Shadow's `minimize` keeps the kernels. A dependency rule
    could not keep them, since it cannot name a jar that is only a file.
    """

    @classmethod
    def for_generated_class(cls, java_class: str, jdk: Jdk) -> "EmbeddedCore":
        core = CoreSources.from_shipped_files()
        shared, own = core.source_hash(), core.source_hash(java_class)
        # One cached compilation serves every jar, since swapping in a package name of equal length keeps classes valid.
        classes = {}
        for path, code in _relocate_core(core, _PACKAGE_PREFIX + shared).compiled_classes(jdk).items():
            classes[path.replace(shared, own)] = code.replace(shared.encode(), own.encode())
        embedded = _relocate_core(core, _PACKAGE_PREFIX + own)
        resources = {**_resources_for_jar(java_class, embedded.package), **embedded.kernel_service_loader_file(jdk)}
        return cls(embedded.package, classes, resources, _kernel_references_source(embedded, jdk))

    def classes_used_by(self, users: FileContentsByPath) -> FileContentsByPath:
        """Returns the core's classes that these class files refer to, directly or not. The jar omits the rest."""
        used: dict[str, bytes] = {}
        unread = list(users.values())
        while unread:
            for mention in _CLASS_NAME_PATTERN.findall(unread.pop()):
                path = f"{mention.decode()}.class"
                if path in self.classes and path not in used:
                    used[path] = self.classes[path]
                    unread.append(used[path])
        return used


def _relocate_core(core: CoreSources, package: str) -> CoreSources:
    def relocate_files(files: FileContentsByPath) -> FileContentsByPath:
        old, new = PACKAGE.replace(".", "/"), package.replace(".", "/")
        return {path.replace(old, new, 1): _replace_package_name(text, package) for path, text in files.items()}

    optional = {release: relocate_files(files) for release, files in core.optional.items()}
    return CoreSources(package, relocate_files(core.main), optional, javac_options=())


def _replace_package_name(text: bytes, package: str) -> bytes:
    return _PACKAGE_NAME_PATTERN.sub(package.encode(), text)


def _resources_for_jar(java_class: str, package: str) -> FileContentsByPath:
    """Returns the library's resource files. Its ProGuard rules are renamed for this jar, and also keep its class."""
    resources = dict(shipped_resources("core"))
    rules = _replace_package_name(resources.pop(_PROGUARD_RULES_PATH), package)
    own_rule = f"\n# The generated class is serializable.\n-keep class {java_class} {{ *; }}\n"
    return {**resources, f"META-INF/proguard/{java_class}.pro": rules + own_rule.encode()}


def _kernel_references_source(core: CoreSources, jdk: Jdk) -> FileContentsByPath:
    fields = "".join(f"{name} loops{index}; " for index, name in enumerate(core.optional_kernel_class_names(jdk)))
    source = f"package {core.package}.engine; public abstract class FastLoops {{ {fields}}}"
    return {f"{core.package.replace('.', '/')}/engine/FastLoops.java": source.encode()}
