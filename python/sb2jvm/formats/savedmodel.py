"""Writes an export as a TensorFlow SavedModel, and reads its manifest back."""

import re
from pathlib import Path

from sb2jvm.errors import Message
from sb2jvm.extras import require_installed
from sb2jvm.formats import checksum
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import from_keys, to_keys
from sb2jvm.graph.model import Graph
from sb2jvm.loading.archives import read_file
from sb2jvm.progress import progress

_GRAPH_FILE = "saved_model.pb"
_PROPERTIES_FILE = "assets.extra/sb2jvm.properties"


def write(graph: Graph, manifest: Manifest, path: Path) -> None:
    with progress("Writing with TensorFlow"):
        require_installed("tensorflow", extra="savedmodel", purpose=Message("{--format savedmodel}"))
        from sb2jvm.formats.tensorflow_graph import serialize_saved_model

        model = serialize_saved_model(graph)
    keys = {**to_keys(manifest), checksum.METADATA_KEY: checksum.PLACEHOLDER}
    lines = [f"{key}={_escape_property_value(value)}" for key, value in keys.items()]
    (path / _PROPERTIES_FILE).parent.mkdir(parents=True)
    (path / _GRAPH_FILE).write_bytes(model)
    (path / _PROPERTIES_FILE).write_bytes(checksum.with_checksum("\n".join(lines).encode(), before=model))


def read_manifest(path: Path) -> Manifest | None:
    if not (path / _PROPERTIES_FILE).is_file():
        return None
    # Git on Windows may give the properties file CRLF line ends. Undoing that is safe, as no value holds a line break.
    properties = read_file(path / _PROPERTIES_FILE).replace(b"\r\n", b"\n")
    checksum.verify_checksum(path, properties, before=read_file(path / _GRAPH_FILE))
    pairs = (line.partition("=") for line in properties.decode("latin-1").splitlines())
    return from_keys({key: _unescape_property_value(value) for key, _, value in pairs}, path)


def _escape_property_value(text: str) -> str:
    """Escapes a leading space, a backslash and all but printable ASCII as `\\uXXXX`, for a Java properties file."""

    def escape(match: re.Match[str]) -> str:
        code_units = match[0].encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in code_units)

    return re.sub(r"^ |[^ -\[\]-~]", escape, text)


def _unescape_property_value(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be", "replace")

    return re.sub(r"(\\u[0-9a-f]{4})+", unescape, text)
