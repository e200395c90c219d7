"""Runs Java's observation check on observations from Python, in a JVM of its own.

A JVM inside this process would not be safe beside an environment: importing pygame damages its signal handlers.
"""

import struct
import subprocess

from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import to_keys
from sb2jvm.jvm.core import PACKAGE, Core
from sb2jvm.jvm.jars import pack
from sb2jvm.jvm.jdk import find_jdk
from sb2jvm.jvm.paths import scratch_folder
from sb2jvm.policy.arrays import Array

_MOST_BYTES = 1 << 25


class KeptObservations:
    """The first 32 MB of a play's flat observations."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._doubles = bytearray()

    def add(self, observation: Array) -> None:
        if len(self._doubles) < _MOST_BYTES:
            self._doubles += observation.astype(">f8").tobytes()

    def findings(self) -> list[str] | None:
        """What the check says of the observations, or None if there is no JDK."""
        try:
            jdk = find_jdk()
        except Refusal:
            return None
        keys = to_keys(self._manifest)
        request = [struct.pack(">i", len(keys))]
        for key, value in keys.items():
            request += [_with_length(key), _with_length(value)]
        core = pack(Core.shipped().classes(jdk))
        with scratch_folder() as scratch:
            (scratch / "core.jar").write_bytes(core)
            command = [str(jdk.home / "bin" / "java"), "-cp", "core.jar", f"{PACKAGE}.ObservationCheckMain", "findings"]
            done = subprocess.run(command, input=b"".join([*request, self._doubles]), cwd=scratch, capture_output=True)
            if done.returncode:
                raise Refusal(f"The observation check failed:\n{(done.stdout + done.stderr).decode(errors='replace')}")
            return (scratch / "findings").read_text("utf-8").splitlines()


def _with_length(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack(">i", len(encoded)) + encoded
