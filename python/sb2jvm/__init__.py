"""Export reinforcement-learning policies from Python and get their actions in Java."""

from typing import Any

from sb2jvm.api import export, export_actor
from sb2jvm.errors import Refusal
from sb2jvm.exporting import Exported
from sb2jvm.version import __version__

__all__ = ["Exported", "Refusal", "__version__", "export", "export_actor"]


def __getattr__(name: str) -> Any:
    """`Recorder` is a Gymnasium wrapper, so only its users need Gymnasium."""
    if name == "Recorder":
        from sb2jvm.environments.recorder import Recorder

        return Recorder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
