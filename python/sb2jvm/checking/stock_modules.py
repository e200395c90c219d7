"""Tells whether a live torch network is still as its trainer built it."""

from collections.abc import Iterable
from typing import Any

_LIBRARIES = ("torch.", "stable_baselines3.", "sb3_contrib.", "ray.rllib.")
# Any of these in the place of another changes the actions on usual observations, so the check sees that.
_PLAIN_MODULES = ("ReLU()", "Tanh()", "SiLU()", "Flatten(", "Identity(", "ZeroPad2d(", "Sequential()", "ModuleDict()")


def is_as_built(network: Any, activations: Iterable[str] = ()) -> bool:
    """False for a hook, a replaced method or an unknown module, whose effect may show only for rare observations.

    `activations` are further modules without weights that the trainer's settings name, as torch prints them.
    """
    expected = (*_PLAIN_MODULES, *activations)
    for module in network.modules():
        kind = type(module)
        if not all(code.__module__.startswith(_LIBRARIES) for code in (kind, kind.forward)):
            return False
        is_plain_function = kind.__module__.startswith("torch.") and not (module._modules or module._parameters)
        if is_plain_function and not repr(module).startswith(expected):
            return False
    return not has_hooks(network)


def has_hooks(network: Any) -> bool:
    """Whether a module has a hook or a replaced method, which no checkpoint holds."""
    for module in network.modules():
        is_patched = any(callable(value) and hasattr(type(module), name) for name, value in vars(module).items())
        if is_patched or module._forward_hooks or module._forward_pre_hooks:
            return True
    return False
