"""This module defines the command `sb2jvm library`."""

from pathlib import Path

import click

from sb2jvm.cli.options import PATH_PARAMETER_TYPE
from sb2jvm.cli.terminal import print_line
from sb2jvm.errors import Refusal, refusing_unexpected_errors
from sb2jvm.version import __version__


@click.command("library")
@click.option(
    "-o",
    "--output",
    type=PATH_PARAMETER_TYPE,
    metavar="FOLDER",
    help="Write it into a folder, in a Maven repository's layout.",
)
@click.option("--install", is_flag=True, help="Put it in Maven's local repository, which is Gradle's mavenLocal().")
def library_command(output: Path | None, install: bool) -> None:
    """Build the Java library, for a Maven or Gradle project. This needs JDK 17 or later."""
    # Importing the Java build code late lets the other commands start sooner.
    from sb2jvm.formats.maven_repository import local_repository, publish
    from sb2jvm.jvm.jdk import find_jdk
    from sb2jvm.jvm.library import OLDEST_JDK_FOR_BUILD, build_library

    if install == (output is not None):
        raise Refusal("Pass either --install, for Maven's local repository, or -o FOLDER.")
    with refusing_unexpected_errors("the library"):
        repository = output or local_repository()
        artifacts = build_library(find_jdk(OLDEST_JDK_FOR_BUILD))
        for artifact in artifacts:
            publish(artifact, repository)
    coordinates = "".join(f"\n  org.sb2jvm:{artifact.name}:{__version__}" for artifact in artifacts)
    print_line(f"The repository {repository} now has:{coordinates}")
    print_line("Depend on the core. The other two add a native engine.")
