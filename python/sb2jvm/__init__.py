"""Export reinforcement-learning policies from Python and get their actions in Java."""

from sb2jvm.api import export, export_actor
from sb2jvm.errors import Refusal
from sb2jvm.exporting import Exported
from sb2jvm.version import __version__

__all__ = ["Exported", "Refusal", "__version__", "export", "export_actor"]
