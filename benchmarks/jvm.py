"""Runs the programs of java/benchmarks, which `gradle :benchmarks:install` builds."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
INSTALL = ROOT / "java/benchmarks/build/install"

_SIMD_FLAG = "--add-modules=jdk.incubator.vector"
# The jars that an application would have, so that a cold start opens no others.
_JARS = {
    "PEER": ("sb2jvm-benchmarks", "onnxruntime"),
    "JAVA": ("sb2jvm-benchmarks", "sb2jvm-core"),
    "SIMD": ("sb2jvm-benchmarks", "sb2jvm-core"),
}


@dataclass(frozen=True)
class Jvm:
    """A JDK, and the folder of models that it runs in.

    A subject is PEER, one of the `Engine` names, or SIMD: the Java engine with the Vector API.
    """

    home: Path | None
    models: Path

    @property
    def version(self) -> str:
        return self._run("--version").split()[1]

    def main(self, program: str, subject: str, *arguments: str) -> str:
        """What a program prints. It gets the subject as its first argument."""
        jars = [str(jar(name)) for name in _JARS.get(subject, ())] or [str(INSTALL / "*")]
        java = [*_flags(subject), "-cp", os.pathsep.join(jars), f"org.sb2jvm.benchmarks.{program}"]
        return self._run(*java, _java_name(subject), *arguments)

    def jmh(self, method: str, subject: str, models: Sequence[str], *options: str) -> dict[str, Any]:
        """JMH's result for each model, from one fork each."""
        result = self.models / "jmh.json"
        self._run(
            *(*_flags(subject), "-cp", str(INSTALL / "*"), "org.openjdk.jmh.Main", f"PolicyBenchmark.{method}"),
            *("-p", f"subject={_java_name(subject)}", "-p", f"model={','.join(models)}"),
            *("-f", "1", "-foe", "true", "-rf", "json", "-rff", str(result), *options),
        )
        return {run["params"]["model"]: run for run in json.loads(result.read_text(encoding="utf-8"))}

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


def _flags(subject: str) -> list[str]:
    return [_SIMD_FLAG] if subject == "SIMD" else []


def _java_name(subject: str) -> str:
    return "JAVA" if subject == "SIMD" else subject
