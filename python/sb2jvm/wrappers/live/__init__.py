"""The wrappers of a live environment, as steps before and after the network."""

from sb2jvm.wrappers.live.looking import Wrapped, inspect_env

__all__ = ["Wrapped", "inspect_env"]
