"""This module picks the Python environment whose trainer loads each test case, and runs tests in such environments."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

_TESTS = Path(__file__).parents[1]

# This maps the first word of a case's name to a Python environment. Other cases use that of their trainer.
_ENVIRONMENTS = {"py36": "sb2_py36", "v1": "sb3_legacy", "ray18": "marllib", "module": "ray261"}
# Ray 1.10 and 2.53 have no Python environment of their own, so a later Ray loads their cases.
_ENVIRONMENTS |= {"ray110": "ray113", "ray253": "ray261"}


def environment_name_for(case):
    family, first_word = case.folder.parent.name, case.folder.name.partition("-")[0]
    return _ENVIRONMENTS.get(first_word, first_word if family == "rllib" else family)


@functools.cache
def python_for(case):
    return interpreter(environment_name_for(case))


def with_trainer(case):
    """Returns the command-line options that load a test case with its real trainer."""
    code = ["--code", case.folder / case.facts["code"]] if "code" in case.facts else []
    return ["--python", python_for(case), *code]


def each(cases):
    """Parametrises a test by cases, each with the pytest markers of the trainer that it needs."""

    def markers_for(case):
        if case.folder.parent.name != "rllib":
            return [pytest.mark.trainers]
        current = [pytest.mark.current_ray] if environment_name_for(case) == "ray261" else []
        return [pytest.mark.trainers, pytest.mark.ray, *current]

    return pytest.mark.parametrize(
        "case", [pytest.param(case, id=case.name, marks=markers_for(case)) for case in cases]
    )


def run_checks(environment, *files, folder, recorders=None, **variables):
    """Runs test files with pytest in a trainer's interpreter. They may import from the folder named `recorders`."""
    imported = [_TESTS.parent / "python", _TESTS / "support"]
    if recorders:
        imported.append(_TESTS / "recorders" / recorders)
    variables.update(PYTHONPATH=os.pathsep.join(map(str, imported)), OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    command = [interpreter(environment), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", *files]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
