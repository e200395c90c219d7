"""This module compiles the test simulators as a user would: against sb2jvm-core, without putting it in the output."""

from pathlib import Path

from sb2jvm.jvm.core import Core
from sb2jvm.jvm.jdk import find_jdk, unpack

ROOT = Path(__file__).parents[2]


def compile_simulators_into(folder):
    sources = [*(ROOT / "tests/simulators/java").glob("*.java"), ROOT / "examples/cartpole/CartPoleEnv.java"]
    jdk = find_jdk()
    unpack(jdk.compile({file.name: file.read_bytes() for file in sources}, Core.shipped().classes(jdk)), folder)
    return folder
