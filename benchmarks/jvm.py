"""Runs the programs of java/benchmarks, which `gradle :benchmarks:install` builds."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
INSTALL = ROOT / "java/benchmarks/build/install"

PLAIN, VECTOR = "no flags", "Vector API"
KERNELS = {PLAIN: [], VECTOR: ["--add-modules=jdk.incubator.vector"]}
"""These are the two ways to start the Java engine, with the JVM flags of each."""


class Entrant(NamedTuple):
    """This is one way to run a policy: its name in Subject.java, and the number of observations in each call."""

    subject: str
    rows: int = 1


class Race(NamedTuple):
    model: str
    entrants: tuple[Entrant, ...]


@dataclass(frozen=True)
class Jvm:
    """This is a JDK to run benchmarks on, with the folder of models that they use."""

    home: Path | None
    models: Path

    @property
    def version(self) -> str:
        return self._run("--version").split()[1]

    def numbers(
        self, program: str, arguments: Sequence[str], flags: Sequence[str] = (), jars: Sequence[Path] = ()
    ) -> list[list[float]]:
        """Runs a Java program with `jars`, or else all jars, and returns the lines of numbers that it prints."""
        classpath = os.pathsep.join(map(str, jars or [INSTALL / "*", self.models / "*"]))
        printed = self._run(*flags, "-cp", classpath, f"org.sb2jvm.benchmarks.{program}", *arguments)
        return [[float(word) for word in line.split()] for line in printed.splitlines()]

    def race(self, races: Sequence[Race], kernels: str, warm_up_ms: int, rounds: int) -> list[list[float]]:
        """Runs the timed comparisons in turn in one JVM, and returns each contestant's microseconds per observation."""
        words = []
        for model, entrants in races:
            words.append(f"{model}:" + ",".join(f"{subject}/{rows}" for subject, rows in entrants))
        return self.numbers("Race", [str(warm_up_ms), str(rounds), *words], KERNELS[kernels])

    def _run(self, *words: str) -> str:
        java = str(self.home / "bin/java") if self.home else "java"
        environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
        done = subprocess.run([java, *words], cwd=self.models, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"java {' '.join(words)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout


def default_home() -> Path | None:
    return Path(os.environ["JAVA_HOME"]) if os.environ.get("JAVA_HOME") else None


def jar(name: str) -> Path:
    for path in INSTALL.glob(f"{name}-[0-9]*.jar"):
        return path
    raise FileNotFoundError(f"{INSTALL} has no {name} jar. Run `gradle :benchmarks:install`.")
