"""A folder in the layout of a Maven repository, which Gradle reads too."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from sb2jvm.errors import Message, Refusal, reading
from sb2jvm.formats.destination import Destination
from sb2jvm.jvm.library import Artifact
from sb2jvm.version import __version__


def publish(artifact: Artifact, repository: Path) -> None:
    """Write the artifact's files, each with the checksum that Maven asks a repository for."""
    folder = repository / "org" / "sb2jvm" / artifact.name / __version__
    # A build takes the POM as the sign that the artifact is there, so it comes last.
    for suffix, content in {".jar": artifact.jar, "-sources.jar": artifact.sources_jar, ".pom": artifact.pom}.items():
        name = f"{artifact.name}-{__version__}{suffix}"
        _put(folder / name, content)
        _put(folder / f"{name}.sha1", hashlib.sha1(content, usedforsecurity=False).hexdigest().encode())
    # Maven notes here which repository an earlier copy came from, and then hides the artifact from other projects.
    (folder / "_remote.repositories").unlink(missing_ok=True)


def _put(path: Path, content: bytes) -> None:
    def write(fresh: Path) -> None:
        fresh.write_bytes(content)

    Destination(path, chosen=True, force=True, inputs=()).put(write)


def local_repository() -> Path:
    """Maven's local repository: the one in the user's settings, else in the installation's, else the default."""
    user_folder = Path.home() / ".m2"
    settings_files = [user_folder / "settings.xml"]
    if maven := shutil.which("mvn"):
        settings_files.append(Path(maven).resolve().parents[1] / "conf" / "settings.xml")
    for settings in filter(Path.is_file, settings_files):
        with reading(settings):
            stated = ElementTree.parse(settings).findtext("{*}localRepository", "").strip()
        if stated:
            return Path(_with_properties(stated, settings))
    return user_folder / "repository"


def _with_properties(text: str, settings: Path) -> str:
    """Fill in `${user.home}` and `${env.NAME}`, as Maven does."""
    properties = {f"env.{name}": value for name, value in os.environ.items()}
    properties["user.home"] = str(Path.home())

    def value(mention: re.Match[str]) -> str:
        if mention[1] not in properties:
            raise Refusal(
                Message(
                    "The localRepository in {settings} uses {mention}. Name that repository with {-o}.",
                    settings=settings,
                    mention=mention[0],
                )
            )
        return properties[mention[1]]

    return re.sub(r"\$\{(.*?)\}", value, text)
