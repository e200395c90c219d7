"""The refusal that asks for all that an ONNX actor's file leaves open. `inspect` shows its parts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sb2jvm.errors import Undecided


class OpenQuestions(Undecided):
    """`tensors` has a line for each input and output of the file. `command` has a placeholder for each answer."""

    def __init__(
        self, path: Path, tensors: Sequence[str], facts: Mapping[str, str], remarks: Sequence[str], command: str
    ) -> None:
        lines = [f"{path} holds a bare network:", *(f"  {line}" for line in tensors)]
        lines.append("To export it as an actor, state what is missing:")
        lines += [f"  {option}: {reason}" for option, reason in facts.items()]
        lines += [*remarks, "Complete this command:", f"  {command}"]
        super().__init__("\n".join(lines), facts)
        self.tensors = tensors
        self.command = command
