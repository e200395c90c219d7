"""This module runs Java's check for implausible observations on observations from Python, in a separate JVM.

A JVM inside this process would not be safe beside an environment: importing pygame damages its signal handlers.
"""

import struct
import subprocess

from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import to_keys
from sb2jvm.jvm.core import PACKAGE, CoreSources
from sb2jvm.jvm.jars import pack_jar
from sb2jvm.jvm.jdk import find_jdk
from sb2jvm.jvm.paths import scratch_folder
from sb2jvm.policy.arrays import Array

_MAX_KEPT_BYTES = 1 << 25


class ObservationCollector:
    """This keeps the first 32 MB of the flat observations of an evaluation, for the observation check."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._doubles = bytearray()

    def add(self, observation: Array) -> None:
        if len(self._doubles) < _MAX_KEPT_BYTES:
            self._doubles += observation.astype(">f8").tobytes()

    def run_observation_check(self) -> list[str] | None:
        """Runs Java's observation check on the kept observations. Returns its warnings, or None if there is no JDK."""
        try:
            jdk = find_jdk()
        except Refusal:
            return None
        keys = to_keys(self._manifest)
        request = [struct.pack(">i", len(keys))]
        for key, value in keys.items():
            request += [_length_prefixed_utf8(key), _length_prefixed_utf8(value)]
        core = pack_jar(CoreSources.from_shipped_files().compiled_classes(jdk))
        with scratch_folder() as scratch:
            (scratch / "core.jar").write_bytes(core)
            command = [str(jdk.home / "bin" / "java"), "-cp", "core.jar", f"{PACKAGE}.ObservationCheckMain", "findings"]
            done = subprocess.run(command, input=b"".join([*request, self._doubles]), cwd=scratch, capture_output=True)
            if done.returncode:
                raise Refusal(f"The observation check failed:\n{(done.stdout + done.stderr).decode(errors='replace')}")
            return (scratch / "findings").read_text("utf-8").splitlines()


def _length_prefixed_utf8(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack(">i", len(encoded)) + encoded
