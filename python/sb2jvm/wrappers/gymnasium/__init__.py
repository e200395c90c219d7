"""The wrappers of a live environment, as steps before and after the network."""

from sb2jvm.wrappers.gymnasium.looking import Wrapped, look_at

__all__ = ["Wrapped", "look_at"]
