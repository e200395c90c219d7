"""This module defines the refusal that lists every option that an ONNX actor still needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sb2jvm.errors import Message, NeedsOptions, Option, format_missing_options


class MissingActorOptions(NeedsOptions):
    """This refusal lists the ONNX file's `tensors`, the missing options, and a `command` with placeholders."""

    def __init__(
        self, path: Path, tensors: Sequence[str], facts: Mapping[Option, str], remarks: Sequence[str], command: str
    ) -> None:
        opening = [f"{path} holds a bare network:", *(f"  {line}" for line in tensors)]
        question = "To export it as an actor, state what is missing:" + format_missing_options(facts)
        closing = [*remarks, "Complete this command:", f"  {command}"]
        super().__init__(Message("\n").join([*opening, question, *closing]), facts)
        self.tensors = tensors
        self.command = command
