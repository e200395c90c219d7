"""This module checks for optional dependencies, which are imported only when a command needs them."""

import importlib.util
import os

from sb2jvm.errors import Refusal

_PIP_NAMES = {"jpype": "jpype1"}


def require_installed(module: str, extra: str, purpose: str) -> None:
    """Raises `Refusal` unless `module` is installed, and turns off ONNX Runtime's telemetry and TensorFlow's logs."""
    if importlib.util.find_spec(module) is None:
        package = _PIP_NAMES.get(module, module)
        raise Refusal(purpose + f" needs {package}. Run `pip install {package}`, or install sb2jvm's `{extra}` extra.")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # With oneDNN on, TensorFlow prints a notice at any log level.
