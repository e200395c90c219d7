"""Turns a probe's failure into the trainer's own error, with the likely cause."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.options import Options

_SHOWN_LINES = 8
_SHOWN_FRAMES = 3
_FRAMEWORKS = {"gym", "gymnasium", "numpy", "ray", "sb3_contrib", "stable_baselines", "stable_baselines3"}
_FRAMEWORKS |= {"cloudpickle", "tensorflow", "torch"}
_WITH_CODE = "Pass --code with the file that defines or registers the network."
_OTHER_CODE = "Check that --code is the file that was used in training, with the same sizes and arguments."
_CAUSES = {
    r"Can't get attribute|Registry value for|Unknown (custom )?model": _WITH_CODE,
    r"state_dict|size mismatch|Cannot feed value|did not contain all variables": _OTHER_CODE,
    r"(?i)onnx": "torch cannot trace this network. Replace that operation with plainer ones that give the same result.",
    r"SystemExit": "The file of --code seems to run as a script. Put that part under `if __name__ == '__main__':`.",
}


def failed(python: str, trainer: str, failure: Mapping[str, Any], options: Options) -> Refusal:
    if failure["explanation"]:
        return Refusal(failure["explanation"])
    lines = [*failure["frames"][-_SHOWN_FRAMES:], *failure["error"].splitlines()[:_SHOWN_LINES]]
    return Refusal(f"{trainer} failed in {python}:\n{_quoted(lines)}\n{_likely_cause(trainer, failure, options)}")


def crashed(python: str, status: int, log: str) -> Refusal:
    lines = log.splitlines()[-_SHOWN_LINES:]
    return Refusal(
        f"{python} ended with status {status} before it gave a result:\n{_quoted(lines or ['(no output)'])}\n"
        "Check that it is the Python that trained the model, 3.6 or later: another version can crash on saved code."
    )


def _likely_cause(trainer: str, failure: Mapping[str, Any], options: Options) -> str:
    if module := failure["module"]:
        if module.partition(".")[0] in _FRAMEWORKS:
            return f"That interpreter lacks {module}. Pass --python with the one that trained the model."
        if options.code:
            return f"Install {module} for that interpreter, or put its folder on the PYTHONPATH."
        return f"If {module} is your own module, pass its file with --code. Otherwise install it for that interpreter."
    causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, failure["error"]))
    return next(causes, f"Check that the interpreter has the release of {trainer} that trained the model.")


def _quoted(lines: list[str]) -> str:
    return textwrap.indent("\n".join(line[:400] for line in lines), "  ")
