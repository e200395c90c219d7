"""The options that state facts about a checkpoint, shared by every command that reads one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)

_OPTIONS = (
    click.option("--policy", metavar="ID", help="Which policy or behaviour of several."),
    click.option("--vec-normalize", type=PATH, metavar="FILE", help="The VecNormalize statistics."),
    click.option("--no-vec-normalize", is_flag=True, help="Observations were not normalised."),
    click.option("--frame-stack", type=click.IntRange(1), metavar="N", help="Take single frames, and stack N."),
    click.option("--observation-space", metavar="SPACE", help="A space that was not saved, such as 'Box(-1,1,(4,))'."),
    click.option("--action-space", metavar="SPACE", help="A space that was not saved, such as 'Discrete(3)'."),
    click.option("--activation", metavar="NAME", help="The network is the trainer's stock one, with this activation."),
    click.option("--no-connectors", is_flag=True, help="A lone RLModule had no filter, flattening or rescaling."),
    click.option("--image-layout", type=click.Choice(["hwc", "chw"]), help="How the environment lays out its images."),
    click.option("--sensor-shapes", metavar="SHAPES", help="ML-Agents' sensors in order, such as 3x28x36,4."),
    click.option(
        "--python",
        type=PATH,
        metavar="PYTHON",
        help="Load the checkpoint with the real trainer in this interpreter. This runs the checkpoint's code.",
    ),
    click.option("--code", type=PATH, metavar="FILE", help="With --python: your file that defines the network."),
)


def checkpoint_options(command: Command) -> Command:
    """Add an option for each field of `sb2jvm.options.Options`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
