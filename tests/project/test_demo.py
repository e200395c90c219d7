"""The demo, by the commands that the README gives."""

from cases import run
from java_programs import class_path, tool
from jvm_worker import ROOT

DEMO = ROOT / "examples" / "cartpole"


def test_the_policy_balances_the_pole(tmp_path):
    jar = tmp_path / "CartPole.jar"
    assert run("export", DEMO / "model.pkl", "--format", "jar", "-o", jar).exit_code == 0
    tool("javac", "-Xlint:all", "-Werror", "-cp", jar, "-d", tmp_path, *DEMO.glob("*.java"))
    *episodes, summary = tool("java", "-cp", class_path(jar, tmp_path), "Demo").splitlines()
    returns = [int(line.split()[-1]) for line in episodes]
    assert len(returns) == 20
    assert sum(returns) / 20 >= 475
    assert f"Average return: {sum(returns) / 20}" in summary
