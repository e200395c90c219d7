"""conda-forge's Python and JDK for Windows, under Debian's Wine."""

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
# pip reads a dependency's markers for this machine, so it would leave out colorama.
PIP_PACKAGES = (
    "click colorama gymnasium hypothesis jinja2 jpype1 numpy onnx onnxruntime pettingzoo pytest pyyaml supersuit"
)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class Windows:
    """Runs Windows programs. The JDK is on their PATH, and their Python imports the checkout's sb2jvm."""

    def __init__(self):
        self.root = debian.unpacked("wine", ["wine", "wine64", "libwine", "libz-mingw-w64"])
        self.tools = built_once("windows", [*CONDA_PACKAGES, PIP_PACKAGES], _install_tools)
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
        """What the program printed. It must succeed."""
        command = [self.loader, *words]
        done = subprocess.run(command, cwd=folder, env=self.environment, input=b"", capture_output=True)
        output = done.stdout.decode(errors="replace").replace("\r\n", "\n")
        assert done.returncode == 0, output + done.stderr.decode(errors="replace")
        return output

    @contextmanager
    def booted(self, prefix):
        """Make a new Windows in the folder `prefix`, and shut it down afterwards."""
        self.environment["WINEPREFIX"] = str(prefix)
        # Debian's installation script would give Wine this library.
        system = prefix / "drive_c/windows/system32"
        system.mkdir(parents=True)
        shutil.copy(self.root / "usr/x86_64-w64-mingw32/lib/zlib1.dll", system)
        try:
            self._start("wineboot", "-i").wait()
            self._start("winecfg", "-v", "win10").wait()
            self._start("reg", "add", r"HKCU\Software\Wine\Drivers", "/v", "Graphics", "/d", "null").wait()
            self._control_server("-k")
            self._control_server("-w")
            # An idle program starts Wine's desktop process, which would otherwise hold javac's pipes for ever.
            self._start("notepad")
            self._start("wineboot").wait()
            yield self
        finally:
            self._control_server("-k")
            self._control_server("-w")
            shutil.rmtree(prefix)

    def _start(self, *words):
        nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen([self.loader, *words], env=self.environment, **nothing)

    def _control_server(self, flag):
        """`-k` ends the programs of this prefix alone, and `-w` waits for that."""
        subprocess.run([self.server, flag], env=self.environment)


def _install_tools(prefix):
    create_conda_environment(prefix, "--platform", "win-64", *CONDA_PACKAGES)
    target = ["--platform", "win_amd64", "--python-version", PYTHON, "--target", prefix / "Lib/site-packages"]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary", ":all:", "--upgrade"]
    subprocess.run([*pip, *target, *PIP_PACKAGES.split()], check=True, stdout=sys.stderr)
