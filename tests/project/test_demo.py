"""These tests build and run the CartPole demo with the commands of `make demo`."""

import pytest

from cases import run
from java_programs import class_path, tool
from jvm_worker import ROOT

DEMO = ROOT / "examples" / "cartpole"


@pytest.fixture(scope="module")
def run_demo_class(tmp_path_factory):
    """Builds the demo, and returns a function that runs one of its main classes and returns the printed lines."""
    folder = tmp_path_factory.mktemp("demo")
    jar = folder / "CartPole.jar"
    assert run("export", DEMO / "model.pkl", "--format", "jar", "-o", jar).exit_code == 0
    core = ["-sourcepath", ROOT / "java/core/src/main/java"]
    tool("javac", "-Xlint:all", "-Werror", "-cp", jar, *core, "-d", folder, *DEMO.glob("*.java"))
    return lambda main: tool("java", "-cp", class_path(jar, folder), main).splitlines()


def test_the_check_catches_an_angle_in_degrees_and_passes_the_right_port(run_demo_class):
    _, right, _, finding = run_demo_class("WrongPort")
    assert right == "No findings"
    assert finding.startswith("observation[2] ")
    assert "Degrees in place of radians" in finding


def test_the_policy_balances_the_pole(run_demo_class):
    *episodes, summary = run_demo_class("Demo")
    returns = [int(line.split()[-1]) for line in episodes]
    assert len(returns) == 20
    assert sum(returns) / 20 >= 475
    assert f"Average return: {sum(returns) / 20}" in summary
