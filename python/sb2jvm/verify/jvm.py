"""This module runs a JVM inside the Python process through JPype, whose objects have no static types."""

import atexit
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

from sb2jvm.errors import Refusal
from sb2jvm.extras import require_installed
from sb2jvm.jvm.core import PACKAGE, CoreSources
from sb2jvm.jvm.jdk import find_jdk, find_runtime, write_files_to_folder
from sb2jvm.jvm.paths import current_folder, path_text_for_java, refusing_unwritable_temp_folder, scratch_folder

EngineName: TypeAlias = Literal["JAVA", "ONNX_RUNTIME", "TENSORFLOW"]

_JVM_LIBRARY_FILE_NAMES = ("libjvm.so", "libjvm.dylib", "jvm.dll")
_OLDEST_JAVA_FOR_JPYPE = 11
_FIRST_JAVA_WITH_NATIVE_ACCESS_FLAG = 24


def start(classpath: Sequence[Path] = ()) -> None:
    """Starts the JVM unless it is already running, since a process can have only one. A JRE is enough."""
    require_installed("jpype", extra="verify", purpose="verify")
    import jpype

    if jpype.isJVMStarted():
        return
    current_folder()
    entries = [_checked_class_path_entry(entry) for entry in classpath]
    home, release = find_runtime(_OLDEST_JAVA_FOR_JPYPE)
    library = _find_jvm_library(home)
    flags = ["--enable-native-access=ALL-UNNAMED"] if release >= _FIRST_JAVA_WITH_NATIVE_ACCESS_FLAG else []
    # The built-in sb2jvm-core comes last on the class path, so that a user's own copy takes precedence.
    entries.append(str(_core_classes_folder()))
    try:
        jpype.startJVM(*flags, jvmpath=str(library), classpath=entries, convertStrings=True)
    except (OSError, RuntimeError) as error:
        raise Refusal(f"Cannot start {library}: {error}. It must be for the same processor as this Python.") from error


def _checked_class_path_entry(entry: Path) -> str:
    absolute = path_text_for_java(entry)
    if not os.path.exists(absolute.removesuffix("*")):
        raise Refusal(f"{entry}, on the class path, does not exist.")
    return absolute


def _find_jvm_library(home: Path) -> Path:
    for name in _JVM_LIBRARY_FILE_NAMES:
        for library in home.glob(f"*/*/{name}"):
            return library
    raise Refusal(f"The Java in {home} has no JVM library. Set JAVA_HOME to another.")


@cache
def _core_classes_folder() -> Path:
    """Returns a class path folder that stays empty until sb2jvm-core is needed. An exported jar has its own core."""
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(scratch_folder())
        atexit.register(cleanup.pop_all().close)
    return folder


@cache
def _unpack_core_classes() -> None:
    classes = CoreSources.from_shipped_files().compiled_classes(find_jdk(_OLDEST_JAVA_FOR_JPYPE))
    with refusing_unwritable_temp_folder():
        write_files_to_folder(classes, _core_classes_folder())


def load_policy(export: Path, engine: EngineName | None = None) -> Any:
    """Loads an export as an `org.sb2jvm.Policy`, which the caller must close."""
    from jpype import JClass

    _unpack_core_classes()
    chosen = [JClass(f"{PACKAGE}.Engine").valueOf(engine)] if engine else []
    return JClass(f"{PACKAGE}.Policy").load(JClass("java.io.File")(path_text_for_java(export)).toPath(), *chosen)


def jar_class_loader(jar: Path) -> Any:
    """Returns a class loader that sees only the given jar and the JDK. The caller must close it."""
    from jpype import JArray, JClass

    urls = JArray(JClass("java.net.URL"))([JClass("java.io.File")(path_text_for_java(jar)).toURI().toURL()])
    return JClass("java.net.URLClassLoader")(urls, JClass("java.lang.ClassLoader").getPlatformClassLoader())
