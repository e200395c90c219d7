"""This module compiles the test simulators as a user would: against sb2jvm-core, without putting it in the output."""

from pathlib import Path

from sb2jvm.jvm.core import CoreSources
from sb2jvm.jvm.jdk import find_jdk, write_files_to_folder

ROOT = Path(__file__).parents[2]


def compile_simulators_into(folder):
    sources = [*(ROOT / "tests/simulators/java").glob("*.java"), ROOT / "examples/cartpole/CartPoleEnv.java"]
    jdk = find_jdk()
    write_files_to_folder(
        jdk.compile(
            {file.name: file.read_bytes() for file in sources}, CoreSources.from_shipped_files().compiled_classes(jdk)
        ),
        folder,
    )
    return folder
