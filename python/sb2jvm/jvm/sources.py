"""Reads the Java sources that ship with this Python package."""

from pathlib import Path

from sb2jvm.jvm.jdk import FileContentsByPath

_WHEEL_JAVA_SOURCE_FOLDER = Path(__file__).resolve().parent / "java"
_CHECKOUT_ROOT = _WHEEL_JAVA_SOURCE_FOLDER.parents[3]


def shipped_files(project: str, folder: str, pattern: str = "*.java") -> FileContentsByPath:
    """Returns the files under `java/<project>/src/<folder>`, read as text so that line endings change no jar."""
    # A wheel holds the sources beside this file. An editable install finds them in its checkout.
    projects = _WHEEL_JAVA_SOURCE_FOLDER if _WHEEL_JAVA_SOURCE_FOLDER.is_dir() else _CHECKOUT_ROOT / "java"
    root = projects / project / "src" / folder
    paths = [path for path in root.rglob(pattern) if path.is_file()]
    return {path.relative_to(root).as_posix(): path.read_text("utf-8").encode() for path in paths}


def shipped_resources(project: str) -> FileContentsByPath:
    """Returns the files that a Java project's jar holds besides its classes: its resources and the licence."""
    return {
        **shipped_files(project, "main/resources", "[!.]*"),
        "META-INF/LICENSE-sb2jvm": _read_licence_text().encode(),
    }


def _read_licence_text() -> str:
    if _WHEEL_JAVA_SOURCE_FOLDER.is_dir():
        # importlib.metadata is imported late, since it is slow and the `inspect` command loads this module too.
        from importlib.metadata import distribution

        return distribution("sb2jvm").read_text("licenses/LICENSE") or ""
    return (_CHECKOUT_ROOT / "LICENSE").read_text("utf-8")
