"""Runs the checks of Gymnasium 0.29, whose wrappers differ from those of 1.x, in CleanRL's environment."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

TESTS = Path(__file__).parents[1]


@pytest.mark.trainers
def test_the_wrappers_of_gymnasium_029():
    path = os.pathsep.join(map(str, [TESTS.parent / "python", TESTS / "support"]))
    command = [interpreter("cleanrl"), TESTS / "wrappers" / "gymnasium_029_checks.py"]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
