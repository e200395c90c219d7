"""Jars in memory."""

import io
import zipfile

from sb2jvm.jvm.jdk import Files

MANIFEST = "META-INF/MANIFEST.MF"

# The dates are fixed. Java would take the first moment of 1980 to mean "some time before".
_SOURCE_DATE = (1980, 2, 1, 0, 0, 0)
# Unless a class is newer than its source, a user's javac may compile the source again, and write into the jar.
_OTHER_DATE = (1980, 2, 2, 0, 0, 0)
_UNIX, _READABLE_FILE = 3, 0o100644 << 16


def pack(files: Files) -> bytes:
    """The same files give the same bytes, on any day and system. A manifest comes first, as JarInputStream needs."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as jar:
        for name in sorted(files, key=lambda name: (name != MANIFEST, name)):
            entry = zipfile.ZipInfo(name, _SOURCE_DATE if name.endswith(".java") else _OTHER_DATE)
            entry.create_system, entry.external_attr = _UNIX, _READABLE_FILE
            jar.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
