"""Runs the tests that need Stable-Baselines3 in the same process as sb2jvm."""

from pathlib import Path

import pytest

from interpreters import run_checks

TESTS = Path(__file__).parents[1]


@pytest.mark.trainers
@pytest.mark.parametrize("checks", ["sb3_live_checks.py", "sb3_play_checks.py"])
def test_live_models_match_the_trainer(checks, tmp_path):
    run_checks("sb3", TESTS / "trainers" / checks, folder=tmp_path, recorders="sb3")
