"""Build each named trainer's environment from its pins, once, and print its interpreter's path.

    python tests/environments/build.py sb2

A file of pins is a pip requirements file, installed with --no-deps. Its `# conda:` lines name what
comes from conda-forge first. Environments live in the user's cache folder, under a hash of the pins.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "sb2jvm-trainers")


def requirements(pins, marker):
    lines = pins.read_text().splitlines()
    return [word for line in lines if line.startswith(marker) for word in line.removeprefix(marker).split()]


def install(prefix, conda_packages, pins):
    conda = shutil.which("micromamba") or shutil.which("conda")
    if conda is None:
        sys.exit("Building a trainer's environment needs micromamba or conda on the PATH.")
    shutil.rmtree(prefix, ignore_errors=True)
    for command in (
        [conda, "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", "pip", *conda_packages],
        [prefix / "bin" / "python", "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "-r", pins],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)


def interpreter(name):
    pins = Path(__file__).with_name(f"{name}.txt")
    conda_packages = requirements(pins, "# conda:")
    pip_packages = [line for line in pins.read_text().splitlines() if line and not line.startswith("#")]
    digest = hashlib.sha256(" ".join(conda_packages + pip_packages).encode()).hexdigest()[:10]
    prefix = CACHE / f"{name}-{digest}"
    python, finished = prefix / "bin" / "python", prefix / ".finished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{prefix.name}.lock").open("w") as lock:  # Tests run side by side.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            install(prefix, conda_packages, pins)
            finished.touch()
    return python


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(interpreter(name))
