"""Picks the real trainer's environment that loads each case, and runs tests in such an environment."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

_TESTS = Path(__file__).parents[1]

# By the first word of a case's name. Any other case has its family's environment.
_ENVIRONMENTS = {"py36": "sb2_py36", "v1": "sb3_legacy", "ray18": "marllib", "module": "ray261"}
# These releases have no environment of their own, and a later one loads their cases.
_ENVIRONMENTS |= {"ray110": "ray113", "ray253": "ray261"}


def environment_of(case):
    family, first_word = case.folder.parent.name, case.folder.name.partition("-")[0]
    return _ENVIRONMENTS.get(first_word, first_word if family == "rllib" else family)


@functools.cache
def python_for(case):
    return interpreter(environment_of(case))


def with_trainer(case):
    """The options that load a case with its trainer."""
    code = ["--code", case.folder / case.facts["code"]] if "code" in case.facts else []
    return ["--python", python_for(case), *code]


def each(cases):
    """Parametrises a test by cases, with the markers of the environments that they need."""

    def marks(case):
        if case.folder.parent.name != "rllib":
            return [pytest.mark.trainers]
        current = [pytest.mark.current_ray] if environment_of(case) == "ray261" else []
        return [pytest.mark.trainers, pytest.mark.ray, *current]

    return pytest.mark.parametrize("case", [pytest.param(case, id=case.name, marks=marks(case)) for case in cases])


def run_checks(environment, *files, folder, recorders=None, **variables):
    """Runs test files with pytest in a trainer's interpreter. They may import that family's `recorders`."""
    imported = [_TESTS.parent / "python", _TESTS / "support"]
    if recorders:
        imported.append(_TESTS / "recorders" / recorders)
    variables.update(PYTHONPATH=os.pathsep.join(map(str, imported)), OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    command = [interpreter(environment), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", *files]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
