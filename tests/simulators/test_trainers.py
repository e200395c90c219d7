"""This test runs the Java environments' checks that need a real trainer, in that trainer's interpreter."""

from pathlib import Path

import pytest

from interpreters import run_checks


@pytest.mark.trainers
@pytest.mark.parametrize(
    ("trainer", "checks"),
    [
        ("sb3", "trainer_checks.py"),
        pytest.param("ray261", "rllib_checks.py", marks=[pytest.mark.ray, pytest.mark.current_ray]),
    ],
)
def test_java_environments_serve_the_trainer(trainer, checks, classes, tmp_path):
    run_checks(trainer, Path(__file__).with_name(checks), folder=tmp_path, SIMULATORS=str(classes))
