"""Checks that the inputs that fuzzing found stay refused, and that every fuzz target still reaches its parser."""

from pathlib import Path

import pytest

from fuzz_targets import TARGETS, attempt, seeds

FINDINGS = sorted(Path(__file__).with_name("findings").glob("*/*"))


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_finding_is_refused(finding):
    assert not attempt(finding.parent.name, finding.read_bytes())


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_takes_real_input(target):
    assert any(attempt(target, seed) for seed in seeds(target))
