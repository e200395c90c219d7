"""Tells whether a live torch network is still exactly what its trainer built, so that it need not be traced."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch.nn import Module

_LIBRARY_MODULE_PREFIXES = ("torch.", "stable_baselines3.", "sb3_contrib.", "ray.rllib.")
# These modules have no weights. Swapping one for another changes typical actions, which the check would notice.
_WEIGHTLESS_STOCK_MODULES = (
    "ReLU()",
    "Tanh()",
    "SiLU()",
    "Flatten(",
    "Identity(",
    "ZeroPad2d(",
    "Sequential()",
    "ModuleDict()",
)


def is_unmodified_stock_network(network: "Module", activations: Iterable[str] = ()) -> bool:
    """Returns whether the network has no hook, replaced method or unknown module, any of which may act only rarely.

    `activations` lists further modules without weights that the trainer's settings name, as torch prints them.
    """
    expected = (*_WEIGHTLESS_STOCK_MODULES, *activations)
    for module in network.modules():
        kind = type(module)
        if not all(code.__module__.startswith(_LIBRARY_MODULE_PREFIXES) for code in (kind, kind.forward)):
            return False
        is_plain_function = kind.__module__.startswith("torch.") and not (module._modules or module._parameters)
        if is_plain_function and not repr(module).startswith(expected):
            return False
    return not has_hooks_or_patched_methods(network)


def has_hooks_or_patched_methods(network: "Module") -> bool:
    """Returns whether any module has a forward hook or a replaced method, neither of which a checkpoint saves."""
    for module in network.modules():
        is_patched = any(callable(value) and hasattr(type(module), name) for name, value in vars(module).items())
        if is_patched or module._forward_hooks or module._forward_pre_hooks:
            return True
    return False
