"""The source of a jar's class."""

import re
from pathlib import Path

from sb2jvm.formats.jar.names import method_names
from sb2jvm.formats.manifest import Manifest, SpaceLayout
from sb2jvm.formats.manifest_keys import bound_text

MAX_FIELDS = 10_000
"""A space with more fields gets no builder and no table, since a class file holds only 65,535 constants."""

_LONGEST_TEXT = 500


def render(manifest: Manifest, runtime: str, resource: str) -> str:
    """`runtime` is the package of the jar's core, and `resource` the model's path in the jar."""
    import jinja2  # It is slow to import, and reading a jar's metadata does not need it.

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


def _fields(space: SpaceLayout) -> list[dict[str, object]]:
    """What the templates need to know of each field."""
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
    """Escape the text, so that no character of it can end the comment, or start a tag or a Unicode escape."""
    shown = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    return re.sub(r"[^A-Za-z0-9 _.,:;=+'()\[\]-]", _html_entity, shown)


def _html_entity(match: re.Match[str]) -> str:
    character = match[0]
    return f"&#{ord(character)};" if character.isprintable() else "?"
