"""Build each named trainer's environment from its pins, once, and print its interpreter's path.

    python tests/environments/build.py sb2

A file of pins is a pip requirements file, installed with --no-deps. Its `# conda:` lines name what
comes from conda-forge first. Environments live in the user's cache folder, under a hash of the pins.
"""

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


def create_conda_environment(prefix, *arguments):
    conda = shutil.which("micromamba") or shutil.which("conda")
    if conda is None:
        sys.exit("Building an environment needs micromamba or conda on the PATH.")
    command = [conda, "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", *arguments]
    subprocess.run(command, check=True, stdout=sys.stderr)


def built_once(name, packages, install):
    """A folder in the cache, which `install(folder)` fills once for each list of packages."""
    import fcntl  # Windows lacks it, and must still be able to collect the tests.

    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:10]
    folder = CACHE / f"{name}-{digest}"
    finished = folder / ".finished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{folder.name}.lock").open("w") as lock:  # Tests run side by side.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            finished.touch()
    return folder


def interpreter(name):
    pins = Path(__file__).with_name(f"{name}.txt")
    conda_packages = requirements(pins, "# conda:")
    pip_packages = [line for line in pins.read_text().splitlines() if line and not line.startswith("#")]

    def install(prefix):
        create_conda_environment(prefix, "pip", *conda_packages)
        pip = [prefix / "bin" / "python", "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
        subprocess.run([*pip, "-r", pins], check=True, stdout=sys.stderr)

    return built_once(name, conda_packages + pip_packages, install) / "bin" / "python"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(interpreter(name))
