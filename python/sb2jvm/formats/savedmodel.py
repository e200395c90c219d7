"""The TensorFlow SavedModel."""

import re
from pathlib import Path

from sb2jvm.errors import Message
from sb2jvm.extras import require
from sb2jvm.formats import checksum
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import from_keys, to_keys
from sb2jvm.graph.model import Graph
from sb2jvm.loading.archives import read_file
from sb2jvm.progress import progress

_MODEL = "saved_model.pb"
_PROPERTIES = "assets.extra/sb2jvm.properties"


def write(graph: Graph, manifest: Manifest, path: Path) -> None:
    with progress("Writing with TensorFlow"):
        require("tensorflow", extra="savedmodel", purpose=Message("{--format savedmodel}"))
        from sb2jvm.formats.tensorflow_graph import serialize

        model = serialize(graph)
    keys = {**to_keys(manifest), checksum.KEY: checksum.PLACEHOLDER}
    lines = [f"{key}={_escaped(value)}" for key, value in keys.items()]
    (path / _PROPERTIES).parent.mkdir(parents=True)
    (path / _MODEL).write_bytes(model)
    (path / _PROPERTIES).write_bytes(checksum.sealed("\n".join(lines).encode(), before=model))


def read_manifest(path: Path) -> Manifest | None:
    if not (path / _PROPERTIES).is_file():
        return None
    # Git on Windows gives this text file CRLF line ends. Its values hold no raw line break.
    properties = read_file(path / _PROPERTIES).replace(b"\r\n", b"\n")
    checksum.check(path, properties, before=read_file(path / _MODEL))
    pairs = (line.partition("=") for line in properties.decode("latin-1").splitlines())
    return from_keys({key: _unescaped(value) for key, _, value in pairs}, path)


def _escaped(text: str) -> str:
    """Write a leading space, a backslash and all but printable ASCII as Java's `\\uXXXX`."""

    def escape(match: re.Match[str]) -> str:
        code_units = match[0].encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in code_units)

    return re.sub(r"^ |[^ -\[\]-~]", escape, text)


def _unescaped(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be", "replace")

    return re.sub(r"(\\u[0-9a-f]{4})+", unescape, text)
