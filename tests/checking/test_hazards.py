"""Runs hazard_checks.py, which exports risky networks and wrappers, in the interpreter of each trainer."""

from pathlib import Path

import pytest

from interpreters import run_checks

TESTS = Path(__file__).parents[1]
RAY = [pytest.mark.ray, pytest.mark.current_ray]


@pytest.mark.trainers
@pytest.mark.posix
@pytest.mark.parametrize("environment", ["sb3", pytest.param("ray261", marks=RAY)])
def test_each_hazard_is_right_or_refused_on_each_route(environment, tmp_path):
    run_checks(environment, TESTS / "checking" / "hazard_checks.py", folder=tmp_path, recorders="rllib")
