"""Runs the tests that need RLlib in the same process as sb2jvm."""

from pathlib import Path

import pytest

from interpreters import run_checks

TESTS = Path(__file__).parents[1]


@pytest.mark.trainers
@pytest.mark.ray
@pytest.mark.current_ray
def test_live_algorithms_match_the_trainer(tmp_path):
    run_checks("ray261", TESTS / "trainers" / "rllib_live_checks.py", folder=tmp_path, recorders="rllib")
