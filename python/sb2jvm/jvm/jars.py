"""Packs files into a reproducible jar in memory."""

import io
import zipfile

from sb2jvm.jvm.jdk import FileContentsByPath

MANIFEST_PATH = "META-INF/MANIFEST.MF"

# Jar entries get fixed dates. Java would read 1 January 1980 as "some time before 1980", so February is used.
_SOURCE_FILE_TIMESTAMP = (1980, 2, 1, 0, 0, 0)
# Classes are dated after their sources, or a user's javac might recompile a source and write into the jar.
_OTHER_FILE_TIMESTAMP = (1980, 2, 2, 0, 0, 0)
_UNIX, _READABLE_FILE = 3, 0o100644 << 16


def pack_jar(files: FileContentsByPath) -> bytes:
    """Returns a jar whose bytes depend only on the files. The manifest comes first, as JarInputStream needs."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as jar:
        for name in sorted(files, key=lambda name: (name != MANIFEST_PATH, name)):
            entry = zipfile.ZipInfo(name, _SOURCE_FILE_TIMESTAMP if name.endswith(".java") else _OTHER_FILE_TIMESTAMP)
            entry.create_system, entry.external_attr = _UNIX, _READABLE_FILE
            jar.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
