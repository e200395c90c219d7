"""Runs the tests of the wrappers that need Stable-Baselines3 in the same process as sb2jvm."""

from pathlib import Path

import pytest

from interpreters import run_checks

HERE = Path(__file__).parent


@pytest.mark.trainers
@pytest.mark.posix
def test_the_walk_and_the_taps_on_the_trainers_classes(tmp_path):
    run_checks("sb3", HERE / "sb3_wrapper_checks.py", folder=tmp_path)
