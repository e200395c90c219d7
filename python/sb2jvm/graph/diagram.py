"""Formats the diagram that lists a policy's steps and layers for people."""

from collections.abc import Sequence
from typing import NamedTuple

from sb2jvm.policy.arrays import Shape

INDENT = "  "

_LABELS_OMITTED_FROM_SUMMARY = ("observation", "branch", "field", "operand", "select", "reshape", "transpose", "mean")
_LABELS_SUMMARIZED_WITH_SHAPE = ("dense", "conv", "lstm", "gru")


class DiagramLine(NamedTuple):
    """Is one line of the diagram: a layer or the title of a group of layers, with the shape of its result."""

    depth: int
    words: str
    shape: Shape

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape))

    def __str__(self) -> str:
        return f"{INDENT * self.depth + self.words:<32} {self.shape_text}"


def field_title(name: str) -> str:
    """Returns the diagram's title for one field of a Dict space. An unusual name is escaped to stay on one line."""
    if not name.isprintable() or name != name.strip():
        name = ascii(name)
    return f"field {name}"


def one_line_summary(diagram: Sequence[DiagramLine]) -> str:
    """Returns the diagram as one line of text, without the titles and the layers that only rearrange numbers."""
    shown: list[str] = []
    # The diagram lists "argmax of" above the layers that compute the scores, but the argmax runs after them.
    choice: list[str] = []
    for line in diagram:
        if line.words.startswith(_LABELS_OMITTED_FROM_SUMMARY):
            continue
        if line.words.endswith(" of"):
            choice = [line.words.removesuffix(" of")]
        elif line.words == "action":
            shown += choice
            choice = []
        elif line.words in _LABELS_SUMMARIZED_WITH_SHAPE:
            shown.append(f"{line.words} {line.shape_text}")
        else:
            shown.append(line.words)
    return ", ".join(shown)
