"""Makes click's options from the declarations in `sb2jvm.options`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from sb2jvm.options import OptionGroup, user_path

Command = TypeVar("Command", bound=Callable[..., Any])
Group = TypeVar("Group", bound=OptionGroup)


class _UserPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(user_path(value), param, ctx)


PATH = _UserPath(path_type=Path)

_TYPES: dict[type, Any] = {Path: PATH, int: click.IntRange(1), float: click.FLOAT, str: click.STRING}


def with_options(group: type[OptionGroup]) -> Callable[[Command], Command]:
    """Give a command an option for each field of the group."""

    def decorate(command: Command) -> Command:
        for name, declaration in reversed(group.declarations().items()):
            details: dict[str, Any] = {"help": declaration.help, "metavar": declaration.metavar}
            details["multiple"] = declaration.repeated
            if declaration.kind is bool:
                details["is_flag"] = True
            elif isinstance(declaration.kind, tuple):
                details["type"] = click.Choice(declaration.kind)
            else:
                details["type"] = _TYPES[declaration.kind]
            command = click.option(*group.flags_of(name), name, **details)(command)
        return command

    return decorate


def collected(group: type[Group], arguments: Mapping[str, Any]) -> Group:
    """Build the group from those of a command's arguments that belong to it and that the user gave."""
    given = {name: arguments[name] for name in group.declarations() if arguments[name] not in (None, ())}
    return group(**given)
