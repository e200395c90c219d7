"""The source of a jar's class."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sb2jvm.metadata import CLASS_KEY, PREFIX
from sb2jvm.report import Report, SpaceReport
from sb2jvm.writers.jar.names import method_names

MAX_FIELDS = 10_000
"""Of a space that gets a builder and a table. A class file holds 65,535 methods and constants."""

_LONGEST_TEXT = 500


def render(metadata: Mapping[str, str], runtime: str, resource: str) -> str:
    """`runtime` is the package of the jar's core, and `resource` the model's path in the jar."""
    import jinja2  # Reading a jar's metadata needs none.

    report = Report.of(metadata)
    assert report.observation and report.action
    keys = {key.removeprefix(PREFIX): value for key, value in metadata.items()}
    package, _, name = metadata[CLASS_KEY].rpartition(".")
    heads = keys["mask.heads"].split(",") if report.mask in ("optional", "required") else []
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
        report=report,
        keys=keys,
        observation_fields=_fields(report.observation, "observation", keys),
        action_fields=_fields(report.action, "action", keys),
        mask_size=sum(int(head.partition(":")[2]) for head in heads),
    )
    return re.sub(r"[^\x00-\x7f]", lambda match: f"\\u{ord(match[0]):04x}", source)


def _fields(space: SpaceReport, role: str, keys: Mapping[str, str]) -> list[dict[str, Any]]:
    fields = space.fields if len(space.fields) <= MAX_FIELDS else []
    return [
        {**vars(field), "method": method, "low": keys[f"{role}.{index}.low"], "high": keys[f"{role}.{index}.high"]}
        for index, (field, method) in enumerate(
            zip(fields, method_names([field.name for field in fields]), strict=True)
        )
    ]


def _javadoc_text(text: str) -> str:
    """As HTML entities, no character can end the comment, or start a tag or a Unicode escape."""
    shown = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    return re.sub(
        r"[^A-Za-z0-9 _.,:;=+'()\[\]-]", lambda match: f"&#{ord(match[0])};" if match[0].isprintable() else "?", shown
    )
