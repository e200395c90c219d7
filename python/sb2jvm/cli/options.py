"""This module makes click's options from the declarations in `sb2jvm.options`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from sb2jvm.options import OptionGroup, expand_user_path

CommandT = TypeVar("CommandT", bound=Callable[..., object])
OptionGroupT = TypeVar("OptionGroupT", bound=OptionGroup)


class _TildeExpandingPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(expand_user_path(value), param, ctx)


PATH_PARAMETER_TYPE = _TildeExpandingPath(path_type=Path)

_CLICK_TYPES: dict[type, object] = {
    Path: PATH_PARAMETER_TYPE,
    int: click.IntRange(1),
    float: click.FLOAT,
    str: click.STRING,
}


def add_click_options(group: type[OptionGroup]) -> Callable[[CommandT], CommandT]:
    """Returns a decorator that gives a click command one option for each field of an options dataclass."""

    def add_options_to_command(command: CommandT) -> CommandT:
        for name, declaration in reversed(group.declarations().items()):
            details: dict[str, Any] = {"help": declaration.help, "metavar": declaration.metavar}
            details["multiple"] = declaration.repeated
            if declaration.kind is bool:
                details["is_flag"] = True
            elif isinstance(declaration.kind, tuple):
                details["type"] = click.Choice(declaration.kind)
            else:
                details["type"] = _CLICK_TYPES[declaration.kind]
            command = click.option(*group.command_line_flags(name), name, **details)(command)
        return command

    return add_options_to_command


def options_from_arguments(group: type[OptionGroupT], arguments: Mapping[str, object]) -> OptionGroupT:
    """Builds an options dataclass from the command-line arguments that belong to it and that the user gave."""
    given = {name: arguments[name] for name in group.declarations() if arguments[name] not in (None, ())}
    return group(**given)
