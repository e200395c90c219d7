"""Generates the Java source of the class through which users call an exported jar."""

import re
from pathlib import Path

from sb2jvm.formats.jar.names import builder_method_names
from sb2jvm.formats.manifest import Manifest, SpaceLayout
from sb2jvm.formats.manifest_keys import format_bound

MAX_BUILDER_FIELDS = 10_000
"""A space with more fields gets no Java builder and no Javadoc table, as a class holds only 65,535 constants."""

_MAX_JAVADOC_TEXT_LENGTH = 500


def render_java_class(manifest: Manifest, runtime: str, resource: str) -> str:
    """Returns the generated class's source. `runtime` is the jar's core package, and `resource` the model's path."""
    import jinja2  # Jinja is slow to import, and reading a jar's metadata does not need it.

    assert manifest.java_class
    package, _, name = manifest.java_class.rpartition(".")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["text"] = _escape_for_javadoc
    source = environment.get_template("class.java.jinja").render(
        package=package,
        name=name,
        runtime=runtime,
        resource=resource,
        manifest=manifest,
        observation_fields=_template_data_for_fields(manifest.observation),
        action_fields=_template_data_for_fields(manifest.action),
        mask_size=manifest.mask_size,
    )
    return re.sub(r"[^\x00-\x7f]", lambda match: f"\\u{ord(match[0]):04x}", source)


def _template_data_for_fields(space: SpaceLayout) -> list[dict[str, object]]:
    """Returns the name, position, shape and bounds of each field of a space, for the Jinja templates."""
    fields = space.fields if len(space.fields) <= MAX_BUILDER_FIELDS else []
    methods = builder_method_names([field.name for field in fields])
    return [
        {
            **vars(field),
            "method": method,
            "size": field.size,
            "shape": list(field.shape),
            "low": format_bound(field.low),
            "high": format_bound(field.high),
        }
        for field, method in zip(fields, methods, strict=True)
    ]


def _escape_for_javadoc(text: str) -> str:
    """Escapes text for Javadoc, so that no character can end the comment, or start a tag or a Unicode escape."""
    shown = text if len(text) <= _MAX_JAVADOC_TEXT_LENGTH else f"{text[:_MAX_JAVADOC_TEXT_LENGTH]}..."
    return re.sub(r"[^A-Za-z0-9 _.,:;=+'()\[\]-]", _html_entity, shown)


def _html_entity(match: re.Match[str]) -> str:
    character = match[0]
    return f"&#{ord(character)};" if character.isprintable() else "?"
