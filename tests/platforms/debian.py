"""Unpacks Debian's packages into a folder. It needs no root, and changes nothing on the machine."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from environments.build import built_once


def unpacked(name, packages, architecture=None):
    """A cached folder with the packages and the dependencies that this machine lacks: all, if they are foreign."""

    def install(root):
        with tempfile.TemporaryDirectory() as scratch:
            for archive in _download(packages, Path(scratch), architecture):
                subprocess.run(["dpkg-deb", "-x", archive, root], check=True)
        _point_absolute_links_into(root)

    return built_once(name, packages, install)


def _download(packages, scratch, architecture):
    for folder in ("lists/partial", "archives/partial"):
        (scratch / folder).mkdir(parents=True)
    settings = {"Dir::State": scratch, "Dir::Cache": scratch, "Debug::NoLocking": "true"}
    if architecture:
        (scratch / "status").touch()
        settings |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
    settings["Dir::State::status"] = scratch / "status" if architecture else "/var/lib/dpkg/status"
    # The machine's own hooks would refresh its software catalogue.
    (scratch / "apt.conf").write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
    apt = ["apt-get", "-qq", "-c", scratch / "apt.conf", *(f"-o{name}={value}" for name, value in settings.items())]
    # An unrelated source may fail to update. The download fails if that matters.
    subprocess.run([*apt, "update"], stdout=sys.stderr)
    download = ["install", "--download-only", "--reinstall", "--no-install-recommends", *packages]
    subprocess.run([*apt, *download], check=True, stdout=sys.stderr)
    return sorted((scratch / "archives").glob("*.deb"))


def _point_absolute_links_into(root):
    for link in [path for path in root.rglob("*") if path.is_symlink()]:
        target = link.readlink()
        if target.is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
