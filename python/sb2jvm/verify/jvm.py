"""The JVM inside this process. Its objects are JPype's, and so have no static types."""

import atexit
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, TypeAlias

from sb2jvm.errors import Refusal
from sb2jvm.extras import require
from sb2jvm.jvm.core import PACKAGE, Core
from sb2jvm.jvm.jdk import find_jdk, unpack
from sb2jvm.jvm.paths import current_folder, for_java, scratch_folder

Engine: TypeAlias = Literal["JAVA", "ONNX_RUNTIME", "TENSORFLOW"]

_JVM_LIBRARIES = ("libjvm.so", "libjvm.dylib", "jvm.dll")
_OLDEST_FOR_JPYPE = 11
_WARNS_OF_NATIVE_ACCESS = 24


def start(classpath: Sequence[Path] = ()) -> None:
    """Start the JVM, unless it runs: a process gets only one. The core comes last, so a user's own copy wins."""
    require("jpype", extra="verify", purpose="verify")
    import jpype

    if jpype.isJVMStarted():
        return
    current_folder()
    for entry in classpath:
        if not (entry.parent if entry.name == "*" else entry).exists():
            raise Refusal(f"{entry}, on the class path, does not exist.")
    entries = [for_java(entry) for entry in classpath]
    jdk = find_jdk()
    if jdk.release < _OLDEST_FOR_JPYPE:
        raise Refusal(
            f"{jdk.javac} has version {jdk.release}, and Python can start only Java {_OLDEST_FOR_JPYPE} or later. "
            "Set JAVA_HOME to a newer JDK."
        )
    library = next((path for name in _JVM_LIBRARIES for path in jdk.home.glob(f"*/*/{name}")), None)
    if library is None:
        raise Refusal(f"The JDK in {jdk.home} has no JVM library. Set JAVA_HOME to another.")
    classes = Core.shipped().classes(jdk)
    with ExitStack() as cleanup:
        core = cleanup.enter_context(scratch_folder())
        unpack(classes, core)
        atexit.register(cleanup.pop_all().close)
    flags = ["--enable-native-access=ALL-UNNAMED"] if jdk.release >= _WARNS_OF_NATIVE_ACCESS else []
    try:
        jpype.startJVM(*flags, jvmpath=str(library), classpath=[*entries, str(core)], convertStrings=True)
    except (OSError, RuntimeError) as error:
        raise Refusal(f"Cannot start {library}: {error}. It must be for the same processor as this Python.") from error


def load_policy(export: Path, engine: Engine | None = None) -> Any:
    """An `org.sb2jvm.Policy`, which the caller closes."""
    from jpype import JClass

    chosen = [JClass(f"{PACKAGE}.Engine").valueOf(engine)] if engine else []
    return JClass(f"{PACKAGE}.Policy").load(JClass("java.io.File")(for_java(export)).toPath(), *chosen)


def open_jar(jar: Path) -> Any:
    """A class loader that sees only this jar and the JDK, which the caller closes."""
    from jpype import JArray, JClass

    urls = JArray(JClass("java.net.URL"))([JClass("java.io.File")(for_java(jar)).toURI().toURL()])
    return JClass("java.net.URLClassLoader")(urls, JClass("java.lang.ClassLoader").getPlatformClassLoader())
