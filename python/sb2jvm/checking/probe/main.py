"""Runs a probe in the user's interpreter, and writes its result or its error to `report.json`."""

import json
import os
import pickle
import re
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Dict

from .user_code import KnownFailure


def main(run: Callable[[Dict[str, Any], Path], object]) -> None:
    """Writes the result of `run`, or its error. `run` imports the trainer, so a missing trainer is reported too."""
    folder = Path(sys.argv[1])
    try:
        report = run(json.loads((folder / "job.json").read_text()), folder)
    except BaseException as error:  # The user's file may call sys.exit, which raises no ordinary Exception.
        report = {"failure": _describe_failure(error)}
    (folder / "report.json").write_text(json.dumps(report))
    os._exit(0)  # Trainers leave threads behind that would keep the interpreter alive.


def _root_cause(error: BaseException) -> BaseException:
    """Returns the first error in a chain of exceptions, but stops at a `KnownFailure`, which explains itself."""
    if isinstance(error, KnownFailure):
        return error
    reworded = error.__context__ if type(error.__context__) is type(error) else None
    cause = error.__cause__ or reworded
    if cause is not None:
        return _root_cause(cause)
    # pickle hides the error when it fails to import a class's module. Importing the module again reveals that error.
    failed_import = re.search(r"import of module '(.+)' failed", str(error))
    if isinstance(error, pickle.PicklingError) and failed_import:
        try:
            __import__(failed_import.group(1))
        except BaseException as dropped:
            return _root_cause(dropped)
    return error


def _describe_failure(error: BaseException) -> Dict[str, object]:
    cause = _root_cause(error)
    probe_folder = str(Path(__file__).parents[3])  # This folder holds the probes and their start script.
    frames = [
        frame for frame in traceback.extract_tb(cause.__traceback__) if not frame.filename.startswith(probe_folder)
    ]
    return {
        "error": _format_error(cause),
        "consequence": "" if cause is error else _format_error(error),
        "frames": [f"{frame.filename}, line {frame.lineno}, in {frame.name}" for frame in frames],
        "module": cause.name if isinstance(cause, ImportError) else None,
        "explanation": cause.message_pieces() if isinstance(cause, KnownFailure) else None,
    }


def _format_error(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()
