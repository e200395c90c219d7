"""Turns the wrappers of a live environment into steps that the export runs before and after the network."""

from sb2jvm.wrappers.live.env_layers import snapshot_env_wrappers
from sb2jvm.wrappers.live.inspection import InspectedWrappers, inspect_env
from sb2jvm.wrappers.live.normalizers import TrainingProgress

__all__ = ["InspectedWrappers", "TrainingProgress", "inspect_env", "snapshot_env_wrappers"]
