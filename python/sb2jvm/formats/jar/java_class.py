"""The source of a jar's class."""

import re
from pathlib import Path
from typing import Any

from sb2jvm.formats.jar.names import method_names
from sb2jvm.formats.manifest import Manifest, SpaceLayout
from sb2jvm.formats.manifest_keys import bound_text

MAX_FIELDS = 10_000
"""Of a space that gets a builder and a table. A class file holds 65,535 methods and constants."""

_LONGEST_TEXT = 500


def render(manifest: Manifest, runtime: str, resource: str) -> str:
    """`runtime` is the package of the jar's core, and `resource` the model's path in the jar."""
    import jinja2  # Reading a jar's metadata needs none.

    assert manifest.java_class
    package, _, name = manifest.java_class.rpartition(".")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["text"] = _javadoc_text
    source = environment.get_template("class.java.jinja").render(
        package=package,
        name=name,
        runtime=runtime,
        resource=resource,
        manifest=manifest,
        observation_fields=_fields(manifest.observation),
        action_fields=_fields(manifest.action),
        mask_size=manifest.mask_size,
    )
    return re.sub(r"[^\x00-\x7f]", lambda match: f"\\u{ord(match[0]):04x}", source)


def _fields(space: SpaceLayout) -> list[dict[str, Any]]:
    fields = space.fields if len(space.fields) <= MAX_FIELDS else []
    methods = method_names([field.name for field in fields])
    return [
        {
            **vars(field),
            "method": method,
            "size": field.size,
            "shape": list(field.shape),
            "low": bound_text(field.low),
            "high": bound_text(field.high),
        }
        for field, method in zip(fields, methods, strict=True)
    ]


def _javadoc_text(text: str) -> str:
    """As HTML entities, no character can end the comment, or start a tag or a Unicode escape."""
    shown = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    return re.sub(
        r"[^A-Za-z0-9 _.,:;=+'()\[\]-]", lambda match: f"&#{ord(match[0])};" if match[0].isprintable() else "?", shown
    )
