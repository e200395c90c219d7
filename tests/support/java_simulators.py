"""The Java simulators of tests/simulators, compiled as a user would: against the core, which stays off their path."""

from pathlib import Path

from sb2jvm.jvm.core import Core
from sb2jvm.jvm.jdk import find_jdk, unpack

ROOT = Path(__file__).parents[2]


def compile_into(folder):
    sources = [*(ROOT / "tests/simulators/java").glob("*.java"), ROOT / "examples/cartpole/CartPoleEnv.java"]
    jdk = find_jdk()
    unpack(jdk.compile({file.name: file.read_bytes() for file in sources}, Core.shipped().classes(jdk)), folder)
    return folder
