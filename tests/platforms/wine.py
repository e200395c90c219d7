"""This module installs conda-forge's Python and JDK for Windows, and runs them under Debian's Wine."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from environments.build import built_once, create_conda_environment
from jvm_worker import ROOT
from platforms import debian

PYTHON = "3.11"
CONDA_PACKAGES = [f"python={PYTHON}", "openjdk=17"]
# colorama is listed since pip evaluates dependency markers for the Linux host, and would leave it out.
PIP_PACKAGES = (
    "click colorama gymnasium hypothesis jinja2 jpype1 numpy onnx onnxruntime pettingzoo pytest pyyaml supersuit"
)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class WineWindows:
    """This runs Windows programs under Wine, with a JDK on the PATH and a Python that imports this checkout."""

    def __init__(self):
        self.root = debian.unpack_packages("wine", ["wine", "wine64", "libwine", "libz-mingw-w64"])
        self.tools = built_once("windows", [*CONDA_PACKAGES, PIP_PACKAGES], _install_python_and_jdk)
        self.loader = self.root / "usr/lib/wine/wine64"
        # Debian's own `wineserver` is a script that looks in /usr.
        self.server = self.root / "usr/lib/wine/wineserver"
        self.server.unlink()
        self.server.symlink_to("wineserver64")
        search_path = [self.tools, self.tools / "Library/bin", self.tools / "Library/lib/jvm/bin"]
        left_out = ("DISPLAY", "JAVA_HOME", "JAVA_TOOL_OPTIONS", "XDG_CACHE_HOME", "TMPDIR", "SB2JVM_CORPUS")
        self.environment = {name: value for name, value in os.environ.items() if name not in left_out}
        self.environment |= {
            "LD_LIBRARY_PATH": str(self.root / "usr/lib/x86_64-linux-gnu"),
            "WINELOADER": str(self.loader),
            "WINEDEBUG": "-all",
            # Wine would ask for Mono and Gecko, and its own C runtime lacks functions that NumPy calls.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase=n,b",
            "WINEPATH": ";".join(map(windows_path, search_path)),
            "KMP_AFFINITY": "disabled",
            "PYTHONPATH": windows_path(ROOT / "python"),
            "PYTHONPYCACHEPREFIX": windows_path(self.tools / "compiled"),
        }

    def run(self, *words, folder=None):
        """Runs a Windows program, asserts that it succeeds, and returns what it printed."""
        command = [self.loader, *words]
        done = subprocess.run(command, cwd=folder, env=self.environment, input=b"", capture_output=True)
        output = done.stdout.decode(errors="replace").replace("\r\n", "\n")
        assert done.returncode == 0, output + done.stderr.decode(errors="replace")
        return output

    @contextmanager
    def booted(self, prefix):
        """Creates a fresh Wine installation in the folder `prefix`, and shuts it down after the block."""
        self.environment["WINEPREFIX"] = str(prefix)
        # zlib1.dll is copied by hand, since Debian's installation script, which gives it to Wine, does not run.
        system = prefix / "drive_c/windows/system32"
        system.mkdir(parents=True)
        shutil.copy(self.root / "usr/x86_64-w64-mingw32/lib/zlib1.dll", system)
        try:
            self._start_silently("wineboot", "-i").wait()
            self._start_silently("winecfg", "-v", "win10").wait()
            self._start_silently("reg", "add", r"HKCU\Software\Wine\Drivers", "/v", "Graphics", "/d", "null").wait()
            self._run_wineserver("-k")
            self._run_wineserver("-w")
            # An idle program starts Wine's desktop process, which would otherwise hold javac's pipes for ever.
            self._start_silently("notepad")
            self._start_silently("wineboot").wait()
            yield self
        finally:
            self._run_wineserver("-k")
            self._run_wineserver("-w")
            shutil.rmtree(prefix)

    def _start_silently(self, *words):
        nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen([self.loader, *words], env=self.environment, **nothing)

    def _run_wineserver(self, flag):
        """Runs wineserver: the flag `-k` ends the programs of this Wine prefix alone, and `-w` waits for that."""
        subprocess.run([self.server, flag], env=self.environment)


def _install_python_and_jdk(prefix):
    create_conda_environment(prefix, "--platform", "win-64", *CONDA_PACKAGES)
    target = ["--platform", "win_amd64", "--python-version", PYTHON, "--target", prefix / "Lib/site-packages"]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary", ":all:", "--upgrade"]
    subprocess.run([*pip, *target, *PIP_PACKAGES.split()], check=True, stdout=sys.stderr)
