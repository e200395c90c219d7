"""Plain data that stands for the classes that a pickle asks to import, and for the objects that it asks to build."""

from __future__ import annotations

from typing import Any


class Global:
    """A class or function that a pickle names. It is never imported."""

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name
        self.path = f"{module}.{name}"

    def __repr__(self) -> str:
        return self.path


class PickledObject:
    """A call that a pickle asked for, with the state that it then gave the result. The call is never made."""

    def __init__(
        self, maker: Global | PickledObject, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> None:
        self.maker = maker
        self.args = args
        self.kwargs = kwargs or {}
        self.state: Any = None

    @property
    def path(self) -> str:
        """The dotted name of the class or function that was called; empty if that was itself pickled by value."""
        return self.maker.path if isinstance(self.maker, Global) else ""

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def fields(self) -> dict[str, Any]:
        """The object's attributes."""
        return self.state if isinstance(self.state, dict) else {}

    def add(self, value: object) -> None:
        """Drop the value. Pickle fills a subclass of set through this method, and no action depends on such a set."""

    def __repr__(self) -> str:
        return f"{self.path or 'an object pickled by value'}(...)"


def class_name(saved: object) -> str:
    """The bare name of a class or function, whether it was pickled by reference, with its code, or as text."""
    if isinstance(saved, PickledObject):
        return next((argument for argument in saved.args if isinstance(argument, str)), "(saved with its code)")
    return saved.name if isinstance(saved, Global) else str(saved or "")


def full_name(saved: object) -> str:
    """The name of a class or function, with its module if the pickle names one."""
    return saved.path if isinstance(saved, Global) else class_name(saved)
