"""Runs a probe, and reports how it went."""

import json
import os
import pickle
import re
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Dict

from .user_code import Unusable


def main(run: Callable[[Dict[str, Any], Path], Any]) -> None:
    """Writes the report of `run`, or its failure. `run` imports the trainer, so a missing one is reported too."""
    folder = Path(sys.argv[1])
    try:
        report = run(json.loads((folder / "job.json").read_text()), folder)
    except BaseException as error:  # The user's file may well call sys.exit.
        report = {"failure": _failure(error)}
    (folder / "report.json").write_text(json.dumps(report))
    os._exit(0)  # Trainers leave threads behind that would keep the interpreter alive.


def _root_cause(error: BaseException) -> BaseException:
    """The error that began a chain of them. An `Unusable` already explains what led to it."""
    if isinstance(error, Unusable):
        return error
    reworded = error.__context__ if type(error.__context__) is type(error) else None
    cause = error.__cause__ or reworded
    if cause is not None:
        return _root_cause(cause)
    # Pickling a class imports its module, and drops the error if that fails. Importing it again brings that back.
    failed_import = re.search(r"import of module '(.+)' failed", str(error))
    if isinstance(error, pickle.PicklingError) and failed_import:
        try:
            __import__(failed_import.group(1))
        except BaseException as dropped:
            return _root_cause(dropped)
    return error


def _failure(error: BaseException) -> Dict[str, Any]:
    cause = _root_cause(error)
    ours = str(Path(__file__).parents[3])  # The folder with the probes and the script that starts them.
    frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if not frame.filename.startswith(ours)]
    return {
        "error": _as_text(cause),
        "consequence": "" if cause is error else _as_text(error),
        "frames": [f"{frame.filename}, line {frame.lineno}, in {frame.name}" for frame in frames],
        "module": cause.name if isinstance(cause, ImportError) else None,
        "explanation": cause.pieces() if isinstance(cause, Unusable) else None,
    }


def _as_text(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()
