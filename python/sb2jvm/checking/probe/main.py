"""Runs a probe, and reports how it went."""

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Dict

from .user_code import Unusable


def main(run: Callable[[Dict[str, Any], Path], Any]) -> None:
    """`run` imports the trainer too, so that a missing one is reported like any other failure."""
    folder = Path(sys.argv[1])
    try:
        report = run(json.loads((folder / "job.json").read_text()), folder)
    except BaseException as error:  # The user's file may well call sys.exit.
        report = {"failure": _failure(error)}
    (folder / "report.json").write_text(json.dumps(report))
    os._exit(0)  # Trainers leave threads behind that would keep the interpreter alive.


def _failure(error: BaseException) -> Dict[str, Any]:
    ours = str(Path(__file__).parents[3])  # The folder with the probes and the script that starts them.
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    return {
        "error": "".join(traceback.format_exception_only(type(error), error)).strip(),
        "frames": [f"{frame.filename}, line {frame.lineno}, in {frame.name}" for frame in frames],
        "module": error.name if isinstance(error, ImportError) else None,
        "explanation": str(error) if isinstance(error, Unusable) else None,
    }
