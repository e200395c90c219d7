"""Runs the checks that need a real trainer, in that trainer's interpreter."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter
from java_simulators import ROOT


@pytest.mark.trainers
@pytest.mark.parametrize(
    ("trainer", "checks"),
    [
        ("sb3", "trainer_checks.py"),
        pytest.param("ray261", "rllib_checks.py", marks=[pytest.mark.ray, pytest.mark.current_ray]),
    ],
)
def test_java_environments_serve_the_trainer(trainer, checks, classes, tmp_path):
    command = [interpreter(trainer), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    variables = {"PYTHONPATH": str(ROOT / "python"), "SIMULATORS": str(classes), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [*command, Path(__file__).with_name(checks)],
        cwd=tmp_path,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
