"""The optional dependencies, which are imported only when a command needs them."""

import importlib.util
import os

from sb2jvm.errors import Refusal


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse unless `module` is installed, and keep it quiet and offline once it is imported."""
    if importlib.util.find_spec(module) is None:
        raise Refusal(f"{purpose} needs {module}. Install it, or install sb2jvm with its `{extra}` extra.")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Otherwise TensorFlow prints a notice at any log level.
