"""The refusal that asks for all that an ONNX actor's file leaves open. `inspect` shows its parts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sb2jvm.errors import Message, Option, Undecided, fact_lines


class OpenQuestions(Undecided):
    """`tensors` has a line for each input and output of the file. `command` has a placeholder for each answer."""

    def __init__(
        self, path: Path, tensors: Sequence[str], facts: Mapping[Option, str], remarks: Sequence[str], command: str
    ) -> None:
        opening = [f"{path} holds a bare network:", *(f"  {line}" for line in tensors)]
        question = "To export it as an actor, state what is missing:" + fact_lines(facts)
        closing = [*remarks, "Complete this command:", f"  {command}"]
        super().__init__(Message("\n").join([*opening, question, *closing]), facts)
        self.tensors = tensors
        self.command = command
