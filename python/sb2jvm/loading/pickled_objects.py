"""Defines the plain data that replaces the classes that a pickle would import and the objects that it would build."""

from __future__ import annotations

from typing import Any


class PickledName:
    """Holds the name of a class or function that a pickle refers to. The class or function is never imported."""

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name
        self.path = f"{module}.{name}"

    def __repr__(self) -> str:
        return self.path


class PickledObject:
    """Records a call that a pickle asked for, and the state that the pickle gave its result. The call is never made."""

    def __init__(
        self, maker: PickledName | PickledObject, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> None:
        self.maker = maker
        self.args = args
        self.kwargs = kwargs or {}
        self.state: Any = None

    @property
    def path(self) -> str:
        """Returns the dotted name of the called class or function, or "" if that was pickled with its code."""
        return self.maker.path if isinstance(self.maker, PickledName) else ""

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def fields(self) -> dict[str, Any]:
        """Returns the attributes of the pickled object, by name."""
        return self.state if isinstance(self.state, dict) else {}

    def add(self, value: object) -> None:
        """Discards the value. Pickle calls this to fill a subclass of set, whose items no export needs."""

    def __repr__(self) -> str:
        return f"{self.path or 'an object pickled by value'}(...)"


def class_name(saved: object) -> str:
    """Returns the bare name of a class or function, whether it was pickled by reference, with its code, or as text."""
    if isinstance(saved, PickledObject):
        return next((argument for argument in saved.args if isinstance(argument, str)), "(saved with its code)")
    return saved.name if isinstance(saved, PickledName) else str(saved or "")


def full_name(saved: object) -> str:
    """Returns the name of a class or function, with its module if the pickle names one."""
    return saved.path if isinstance(saved, PickledName) else class_name(saved)
