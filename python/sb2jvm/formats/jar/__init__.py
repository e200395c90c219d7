"""Writes an export as a self-contained jar, which holds the Java engine, the policy and a class to call it."""

import re
from dataclasses import replace
from pathlib import Path

from sb2jvm.errors import Message, Refusal
from sb2jvm.formats import checksum, onnx
from sb2jvm.formats.jar.embedded_core import EmbeddedCore
from sb2jvm.formats.jar.java_class import render_java_class
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import to_keys
from sb2jvm.graph.engine_limits import why_java_engine_cannot_run
from sb2jvm.graph.model import Graph
from sb2jvm.jvm.jars import MANIFEST_PATH, pack_jar
from sb2jvm.jvm.jdk import find_jdk
from sb2jvm.loading.input_path import InputPath

# This manifest identifies an exported jar. An application's fat jar that includes an export has another manifest.
_JAR_MANIFEST_TEXT = b"Manifest-Version: 1.0\r\nCreated-By: sb2jvm\r\n\r\n"
_MODEL_ENTRY_PATTERN = re.compile(r"(?P<class>[\w/]+)-[0-9a-f]{8}\.onnx", re.ASCII)


def write(graph: Graph, manifest: Manifest, path: Path) -> None:
    if reason := why_java_engine_cannot_run(graph):
        raise Refusal(
            Message(
                "The network {reason}, so a jar's Java engine cannot run it. Export with {--format onnx}, and run that "
                "on ONNX Runtime.",
                reason=reason,
            )
        )
    assert manifest.java_class
    jdk = find_jdk()
    core = EmbeddedCore.for_generated_class(manifest.java_class, jdk)
    model = onnx.serialize(graph, to_keys(replace(manifest, java_class=None)))
    stem = manifest.java_class.replace(".", "/")
    # The model's file name includes its checksum, so that no other model on the class path is loaded by mistake.
    model_checksum = model[-len(checksum.PLACEHOLDER) :].decode()
    resource = f"{stem}-{model_checksum}.onnx"
    # The generated class's source also goes into the jar, where IDEs find its Javadoc.
    source = {f"{stem}.java": render_java_class(manifest, core.package, resource).encode("ascii")}
    generated = jdk.compile({**source, **core.kernel_references_source}, core.classes)
    classes = {**generated, **core.classes_used_by(generated)}
    path.write_bytes(
        pack_jar({MANIFEST_PATH: _JAR_MANIFEST_TEXT, resource: model, **source, **classes, **core.resources})
    )


def read_manifest(path: Path) -> Manifest | None:
    source = InputPath(path)
    if source.kind != "zip":
        return None
    try:
        jar = source.archive
        models = [match for name in jar.names if (match := _MODEL_ENTRY_PATTERN.fullmatch(name))]
        if not models or jar.read(MANIFEST_PATH) != _JAR_MANIFEST_TEXT:
            return None
    except Refusal:
        return None
    model = models[0]
    manifest = onnx.parse_manifest(jar.read(model[0]), path)
    if manifest is None:
        return None
    return replace(manifest, java_class=model["class"].replace("/", "."))
