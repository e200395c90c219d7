"""The copy of the Java core inside a generated jar."""

import re
from dataclasses import dataclass

from sb2jvm.jvm.core import PACKAGE, Core
from sb2jvm.jvm.jdk import Files, Jdk
from sb2jvm.jvm.sources import shipped_resources

_PACKAGE_PREFIX = f"{PACKAGE}.embedded.v"
_PACKAGE_MENTION = re.compile(re.escape(PACKAGE.encode()) + rb"(?=[.;])")
_CLASS_MENTION = re.compile(_PACKAGE_PREFIX.replace(".", "/").encode() + rb"[\w/$]+")
_LIBRARY_RULES = "META-INF/proguard/sb2jvm-core.pro"


@dataclass(frozen=True)
class EmbeddedCore:
    """The core, moved to a package that only one jar has.

    It clashes with no other version and not with the library. Two modules may not even share equal packages.
    """

    package: str
    classes: Files
    resources: Files
    fast_loops_source: Files
    """The class `engine.FastLoops`. The jar's class mentions it, and it mentions the classes that are loaded by name.

    Gradle Shadow's `minimize` follows such mentions, and no dependency rule can name a jar that is only a file.
    """

    @classmethod
    def for_class(cls, java_class: str, jdk: Jdk) -> "EmbeddedCore":
        core = Core.shipped()
        shared, own = core.digest(), core.digest(java_class)
        # Names of equal length leave a class file valid, so one cached compilation serves every jar.
        classes = {}
        for path, code in _moved(core, _PACKAGE_PREFIX + shared).classes(jdk).items():
            classes[path.replace(shared, own)] = code.replace(shared.encode(), own.encode())
        embedded = _moved(core, _PACKAGE_PREFIX + own)
        resources = {**_resources(java_class, embedded.package), **embedded.service_listing(jdk)}
        return cls(embedded.package, classes, resources, _fast_loops_source(embedded, jdk))

    def classes_used_by(self, users: Files) -> Files:
        """The classes that these class files mention, directly or not. The rest would only make the jar larger."""
        used: dict[str, bytes] = {}
        unread = list(users.values())
        while unread:
            for mention in _CLASS_MENTION.findall(unread.pop()):
                path = f"{mention.decode()}.class"
                if path in self.classes and path not in used:
                    used[path] = self.classes[path]
                    unread.append(used[path])
        return used


def _moved(core: Core, package: str) -> Core:
    def moved(files: Files) -> Files:
        old, new = PACKAGE.replace(".", "/"), package.replace(".", "/")
        return {path.replace(old, new, 1): _with_package(text, package) for path, text in files.items()}

    optional = {release: moved(files) for release, files in core.optional.items()}
    return Core(package, moved(core.main), optional, javac_options=())


def _with_package(text: bytes, package: str) -> bytes:
    return _PACKAGE_MENTION.sub(package.encode(), text)


def _resources(java_class: str, package: str) -> Files:
    """The library's resources. The shrinker rules get a name of the jar's own, and keep the jar's class as well."""
    resources = dict(shipped_resources("core"))
    rules = _with_package(resources.pop(_LIBRARY_RULES), package)
    own_rule = f"\n# The generated class is serializable.\n-keep class {java_class} {{ *; }}\n"
    return {**resources, f"META-INF/proguard/{java_class}.pro": rules + own_rule.encode()}


def _fast_loops_source(core: Core, jdk: Jdk) -> Files:
    fields = "".join(f"{name} loops{index}; " for index, name in enumerate(core.optional_classes(jdk)))
    source = f"package {core.package}.engine; public abstract class FastLoops {{ {fields}}}"
    return {f"{core.package.replace('.', '/')}/engine/FastLoops.java": source.encode()}
