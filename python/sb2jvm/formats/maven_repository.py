"""Writes the Java library into a folder with the layout of a Maven repository, which Gradle reads too."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from sb2jvm.errors import Message, Refusal, refusing_corrupt_file
from sb2jvm.formats.destination import Destination
from sb2jvm.jvm.library import Artifact
from sb2jvm.version import __version__


def publish(artifact: Artifact, repository: Path) -> None:
    """Writes an artifact's jar, sources and POM into a Maven repository, each with its SHA-1 file."""
    folder = repository / "org" / "sb2jvm" / artifact.name / __version__
    # The POM is written last, since a build takes it as the sign that the whole artifact is there.
    for suffix, content in {".jar": artifact.jar, "-sources.jar": artifact.sources_jar, ".pom": artifact.pom}.items():
        name = f"{artifact.name}-{__version__}{suffix}"
        _write_atomically(folder / name, content)
        _write_atomically(folder / f"{name}.sha1", hashlib.sha1(content, usedforsecurity=False).hexdigest().encode())
    # In `_remote.repositories` Maven records where an earlier copy came from, and hides it from other projects.
    (folder / "_remote.repositories").unlink(missing_ok=True)


def _write_atomically(path: Path, content: bytes) -> None:
    def write_content(fresh: Path) -> None:
        fresh.write_bytes(content)

    Destination(path, chosen=True, force=True, inputs=()).write_atomically(write_content)


def local_repository() -> Path:
    """Returns Maven's local repository, from the user's settings, else the installation's, else the default."""
    user_folder = Path.home() / ".m2"
    settings_files = [user_folder / "settings.xml"]
    if maven := shutil.which("mvn"):
        settings_files.append(Path(maven).resolve().parents[1] / "conf" / "settings.xml")
    for settings in filter(Path.is_file, settings_files):
        with refusing_corrupt_file(settings):
            stated = ElementTree.parse(settings).findtext("{*}localRepository", "").strip()
        if stated:
            return Path(_expand_maven_properties(stated, settings))
    return user_folder / "repository"


def _expand_maven_properties(text: str, settings: Path) -> str:
    """Replaces `${user.home}` and `${env.NAME}` in a text from Maven's settings, as Maven does."""
    properties = {f"env.{name}": value for name, value in os.environ.items()}
    properties["user.home"] = str(Path.home())

    def property_value(mention: re.Match[str]) -> str:
        if mention[1] not in properties:
            raise Refusal(
                Message(
                    "The localRepository in {settings} uses {mention}. Name that repository with {-o}.",
                    settings=settings,
                    mention=mention[0],
                )
            )
        return properties[mention[1]]

    return re.sub(r"\$\{(.*?)\}", property_value, text)
