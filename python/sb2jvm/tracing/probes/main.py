"""Runs the probe that a job names, and reports how it went."""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, Dict

from .user_code import Unusable


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        report = _run(json.loads((folder / "job.json").read_text()), folder)
    except BaseException as error:  # The user's file may well call sys.exit.
        report = {"failure": _failure(error)}
    (folder / "report.json").write_text(json.dumps(report))
    os._exit(0)  # Trainers leave threads behind that would keep the interpreter alive.


def _run(job: Dict[str, Any], folder: Path) -> Any:
    return importlib.import_module("." + job["probe"], __package__).run(job, folder)


def _failure(error: BaseException) -> Dict[str, Any]:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if __package__ not in frame.filename]
    return {
        "error": "".join(traceback.format_exception_only(type(error), error)).strip(),
        "frames": [f"{frame.filename}, line {frame.lineno}, in {frame.name}" for frame in frames],
        "module": error.name if isinstance(error, ImportError) else None,
        "explanation": str(error) if isinstance(error, Unusable) else None,
    }
