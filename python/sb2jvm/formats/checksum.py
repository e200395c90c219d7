"""Writes and checks the CRC-32 that ends an export."""

import zlib

from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest_keys import KEY_PREFIX

METADATA_KEY = KEY_PREFIX + "checksum"
PLACEHOLDER = "00000000"


def with_checksum(content: bytes, before: bytes = b"") -> bytes:
    """Returns `content` with its final placeholder replaced by the CRC-32 of `before` and the rest of `content`."""
    body = memoryview(content)[: -len(PLACEHOLDER)]
    return b"".join([body, b"%08x" % zlib.crc32(body, zlib.crc32(before))])


def verify_checksum(name: object, content: bytes, before: bytes = b"") -> None:
    if with_checksum(content, before) != content:
        raise Refusal(f"{name} does not match its checksum: it was damaged or edited. Export it again.")
