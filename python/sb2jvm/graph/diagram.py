"""Formats the diagram that lists a policy's steps and layers for people."""

from collections.abc import Sequence
from typing import NamedTuple

from sb2jvm.policy.arrays import Shape

INDENT = "  "

_NOT_IN_OUTLINE = ("observation", "branch", "field", "operand", "select", "reshape", "transpose", "mean")
_SIZED = ("dense", "conv", "lstm", "gru")


class Line(NamedTuple):
    """A line of the diagram: a layer, or the title of the deeper lines below it, with the shape of its result."""

    depth: int
    words: str
    shape: Shape

    @property
    def size(self) -> str:
        return "x".join(map(str, self.shape))

    def __str__(self) -> str:
        return f"{INDENT * self.depth + self.words:<32} {self.size}"


def field_title(name: str) -> str:
    """The title of one field's steps. An unusual name is quoted and escaped, so that the title stays on one line."""
    if not name.isprintable() or name != name.strip():
        name = ascii(name)
    return f"field {name}"


def outline(diagram: Sequence[Line]) -> str:
    """The diagram on one line, without the titles and the layers that only rearrange numbers."""
    shown: list[str] = []
    choice: list[str] = []  # "argmax of" stands above its layers, but runs after them.
    for line in diagram:
        if line.words.startswith(_NOT_IN_OUTLINE):
            continue
        if line.words.endswith(" of"):
            choice = [line.words.removesuffix(" of")]
        elif line.words == "action":
            shown += choice
            choice = []
        elif line.words in _SIZED:
            shown.append(f"{line.words} {line.size}")
        else:
            shown.append(line.words)
    return ", ".join(shown)
