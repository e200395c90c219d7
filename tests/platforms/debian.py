"""This module unpacks Debian packages into a folder. It needs no root, and changes nothing on the machine."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from environments.build import built_once


def unpack_packages(name, packages, architecture=None):
    """Returns a cached folder with the packages and their missing dependencies: all, for another architecture."""

    def unpack_into(root):
        with tempfile.TemporaryDirectory() as scratch:
            for archive in _download_packages(packages, Path(scratch), architecture):
                subprocess.run(["dpkg-deb", "-x", archive, root], check=True)
        _point_absolute_links_into(root)

    return built_once(name, packages, unpack_into)


def _download_packages(packages, scratch, architecture):
    for folder in ("lists/partial", "archives/partial"):
        (scratch / folder).mkdir(parents=True)
    settings = {"Dir::State": scratch, "Dir::Cache": scratch, "Debug::NoLocking": "true"}
    if architecture:
        (scratch / "status").touch()
        settings |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
    settings["Dir::State::status"] = scratch / "status" if architecture else "/var/lib/dpkg/status"
    # apt's hooks are cleared, since they would refresh the machine's own software catalogue.
    (scratch / "apt.conf").write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
    apt = ["apt-get", "-qq", "-c", scratch / "apt.conf", *(f"-o{name}={value}" for name, value in settings.items())]
    # A failed `apt-get update` is ignored, since an unrelated source may cause it. The download fails if it matters.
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
