"""The wrappers of a live environment, as steps before and after the network."""

from sb2jvm.wrappers.live.levels import snapshot
from sb2jvm.wrappers.live.looking import Wrapped, inspect_env
from sb2jvm.wrappers.live.normalizers import Training

__all__ = ["Training", "Wrapped", "inspect_env", "snapshot"]
