"""Turns an error in the user's interpreter into a refusal that quotes the error and names its likely cause."""

import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.options import Options

_MAX_OUTPUT_LINES_SHOWN = 8
_MAX_STACK_FRAMES_SHOWN = 3
_FRAMEWORK_PACKAGES = {"gym", "gymnasium", "numpy", "ray", "sb3_contrib", "stable_baselines", "stable_baselines3"}
_FRAMEWORK_PACKAGES |= {"cloudpickle", "tensorflow", "torch"}
_MISSING_CODE_OPTION_ADVICE = Message("Pass {--code} with the file that defines or registers the network.")
_WRONG_CODE_FILE_ADVICE = Message(
    "Check that {--code} is the file that was used in training, with the same sizes and arguments."
)
_CAUSES_BY_ERROR_PATTERN = {
    r"Can't get attribute|Registry value for|Unknown (custom )?model": _MISSING_CODE_OPTION_ADVICE,
    r"state_dict|size mismatch|Cannot feed value|did not contain all variables": _WRONG_CODE_FILE_ADVICE,
    r"(?i)onnx": "torch cannot trace this network. Replace that operation with plainer ones that give the same result.",
    r"SystemExit": Message(
        "The file of {--code} seems to run as a script. Put that part under `if __name__ == '__main__':`."
    ),
}


class _Failure(TypedDict):
    """Describes an error in the user's interpreter, as `probe/main.py` reports it."""

    error: str
    consequence: str
    frames: list[str]
    module: str | None
    explanation: list[tuple[str, bool]] | None


def refusal_for_error(python: str, trainer: str, failure: _Failure, options: Options) -> Refusal:
    if failure["explanation"]:
        return refusal_for_known_failure(failure["explanation"])
    lines = [*failure["frames"][-_MAX_STACK_FRAMES_SHOWN:], *failure["error"].splitlines()[:_MAX_OUTPUT_LINES_SHOWN]]
    if failure["consequence"]:
        lines.append(f"That led to {failure['consequence'].splitlines()[0]}")
    return Refusal(
        f"{trainer} failed in {python}:\n{_indent_as_quote(lines)}\n" + _likely_cause(trainer, failure, options)
    )


def refusal_for_known_failure(pieces: Iterable[tuple[str, bool]]) -> Refusal:
    """Returns the refusal for a `KnownFailure`, given the pieces of its message."""
    return Refusal(Message.from_parts(*(Option.from_flag(text) if is_flag else text for text, is_flag in pieces)))


def refusal_for_crash(python: str, status: int, log: str) -> Refusal:
    lines = log.splitlines()[-_MAX_OUTPUT_LINES_SHOWN:]
    return Refusal(
        f"{python} ended with status {status} before it gave a result:\n{_indent_as_quote(lines or ['(no output)'])}\n"
        "Check that it is the Python that trained the model, 3.6 or later: another version can crash on saved code."
    )


def _likely_cause(trainer: str, failure: _Failure, options: Options) -> str:
    if options.code and (package_file := _failing_package_init_file(options.code, failure["frames"])):
        return Message(
            "Python runs {package_file} when the trainer imports the file of {--code}. Make that work in this "
            "interpreter, or pass {--code} with a copy of the file that lies outside the package.",
            package_file=package_file,
        )
    if module := failure["module"]:
        if module.partition(".")[0] in _FRAMEWORK_PACKAGES:
            return Message(
                "That interpreter lacks {module}. Pass {--python} with the one that trained the model.", module=module
            )
        if options.code:
            return f"Install {module} for that interpreter, or put its folder on the PYTHONPATH."
        return Message(
            "If {module} is your own module, pass its file with {--code}. Otherwise install it for that interpreter.",
            module=module,
        )
    for pattern, cause in _CAUSES_BY_ERROR_PATTERN.items():
        if re.search(pattern, failure["error"] + failure["consequence"]):
            return cause
    return f"Check that the interpreter has the release of {trainer} that trained the model."


def _failing_package_init_file(code: Path, frames: list[str]) -> Path | None:
    """Returns the `__init__.py` of a package around the user's file, if the error arose while importing it."""
    for folder in Path(os.path.abspath(code)).parents:
        package_file = folder / "__init__.py"
        if any(frame.startswith(f"{package_file}, ") and frame.endswith("<module>") for frame in frames):
            return package_file
    return None


def _indent_as_quote(lines: list[str]) -> str:
    return textwrap.indent("\n".join(line[:400] for line in lines), "  ")
