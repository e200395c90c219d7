"""These tests replay every recorded case on Debian's Java for ARM, under qemu. The host makes the exports."""

import json
import subprocess
from pathlib import Path

import pytest

from cases import all_cases
from java_programs import class_path, library, tool
from platforms import debian

pytestmark = pytest.mark.platforms

CASES = all_cases("parity")
VECTOR_API = "--add-modules=jdk.incubator.vector"
QEMU_NAMES = {"arm64": "aarch64", "armhf": "arm"}


def rows_as_text(rows):
    """Formats recorded steps as the text that Replay.java reads."""
    lines = []
    for index in range(len(rows["obs"])):
        parts = []
        for name in ("episode_start", "prev_reward", "mask", "obs"):
            values = rows[name][index].astype(float).ravel().tolist() if name in rows else []
            parts.append(",".join(map(repr, values)))
        lines.append(";".join(parts))
    return "\n".join(lines)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    for number, case in enumerate(CASES):
        case.export(folder / str(number) / "model.onnx")
        (folder / str(number) / "rows.txt").write_text(rows_as_text(case.rows))
    tool("javac", "--release", "11", "-cp", library("core"), "-d", folder, Path(__file__).with_name("Replay.java"))
    return folder


@pytest.mark.parametrize(
    ("architecture", "processor", "flags", "kernels"),
    [
        pytest.param("arm64", "neoverse-n1", [], "PLAIN", id="arm64"),
        pytest.param("arm64", "neoverse-n1", [VECTOR_API], "VECTOR", id="arm64-vector-api"),
        pytest.param("armhf", "cortex-a9", [], "PLAIN", id="armhf"),
    ],
)
def test_every_case_gives_the_trainers_actions(architecture, processor, flags, kernels, folder):
    qemu = debian.unpack_packages("qemu", ["qemu-user-static"]) / f"usr/bin/qemu-{QEMU_NAMES[architecture]}-static"
    root = debian.unpack_packages(architecture, ["openjdk-17-jre-headless"], architecture)
    java = [root / f"usr/lib/jvm/java-17-openjdk-{architecture}/bin/java", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
    # The default heap can leave an emulated 32-bit JVM too few addresses for its compiler.
    program = ["-Xmx256m", *flags, "-cp", class_path(".", library("core")), "Replay", str(len(CASES))]
    command = [qemu, "-cpu", processor, "-L", root, *java, *program]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    platform, *lines = done.stdout.splitlines()
    assert platform == f"{QEMU_NAMES[architecture]} {kernels}"
    assert len(lines) == len(CASES) >= 282
    for case, line in zip(CASES, lines, strict=True):
        case.assert_actions(json.loads(line))
    print(f"{platform}: {len(lines)} cases gave the trainer's actions.")
