"""Runs the table of hazards in the interpreter of each trainer."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

TESTS = Path(__file__).parents[1]
RAY = [pytest.mark.ray, pytest.mark.current_ray]


@pytest.mark.trainers
@pytest.mark.posix
@pytest.mark.parametrize("environment", ["sb3", pytest.param("ray261", marks=RAY)])
def test_each_hazard_is_right_or_refused_on_each_route(environment, tmp_path):
    folders = [TESTS.parent / "python", TESTS / "support", TESTS / "recorders" / "rllib"]
    command = [interpreter(environment), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, TESTS / "checking" / "hazard_checks.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
