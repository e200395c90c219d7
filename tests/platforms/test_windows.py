"""These tests run the portable part of the suite in Windows' Python and JDK under Wine."""

from xml.etree import ElementTree

import pytest

from jvm_worker import ROOT
from platforms.wine import WineWindows, windows_path

pytestmark = pytest.mark.platforms

PYTEST = ["python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
WITHOUT_TENSORFLOW = ["-k", "not savedmodel and not tensorflow"]
# These tests deal with files, paths and processes, which is where Windows differs.
PORTABLE = """
    cli loading policy formats/test_library.py formats/test_output.py formats/test_summary.py
    trainers/test_finding.py verify/test_verify.py wrappers/test_wrappers.py
"""


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    with WineWindows().booted(tmp_path_factory.mktemp("wine")) as booted:
        yield booted


def test_every_test_can_be_collected(windows):
    assert "tests collected" in windows.run(*PYTEST, "--collect-only", "-m", "trainers or not trainers", folder=ROOT)


@pytest.mark.parametrize(
    ("paths", "fewest"),
    [
        pytest.param("platforms/windows_checks.py", 5, id="export-jar-verify"),
        pytest.param("simulators", 36, id="java-simulators"),
        pytest.param("parity/test_parity.py", 3 * 282, id="parity"),
        pytest.param(PORTABLE, 500, id="portable"),
    ],
)
def test_the_tests_pass_and_enough_of_them_ran(paths, fewest, windows, tmp_path):
    report = tmp_path / "report.xml"
    tests = [f"tests/{path}" for path in paths.split()]
    windows.run(*PYTEST, *WITHOUT_TENSORFLOW, f"--junitxml={windows_path(report)}", *tests, folder=ROOT)
    counts = ElementTree.parse(report).find("testsuite").attrib
    passed = int(counts["tests"]) - int(counts["skipped"])
    print(f"{passed} tests passed, and {counts['skipped']} were skipped.")
    assert passed >= fewest
