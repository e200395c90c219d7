"""torch's activation modules, as `activation_fn` names them."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.pickled_objects import Global, PickledObject, full_name
from sb2jvm.policy.layers import Activation, Affine, Chain, Clip, Function, Residual
from sb2jvm.trainers.torch_weights import TorchWeights


def _plain(function: Function, alpha: float = 1.0) -> Callable[..., Chain]:
    return lambda inplace=False: [Activation(function, alpha)]


def _softplus(beta: float = 1.0, threshold: float = 20.0) -> Chain | None:
    # torch turns linear past the threshold, which float32 cannot tell from the curve only if that is far out.
    return [Activation(Function.SOFTPLUS, beta)] if threshold >= 20 else None


# Each function here takes the same arguments as the constructor of the torch module that it stands for.
_MODULES: dict[str, Callable[..., Chain | None]] = {
    "ReLU": _plain(Function.RELU),
    "ReLU6": _plain(Function.RELU6),
    "Tanh": _plain(Function.TANH),
    "Sigmoid": _plain(Function.SIGMOID),
    "SELU": _plain(Function.SELU),
    "SiLU": _plain(Function.SWISH),
    "Mish": _plain(Function.MISH),
    "Softsign": _plain(Function.SOFTSIGN),
    "Hardswish": _plain(Function.HARD_SWISH),
    "Hardsigmoid": _plain(Function.HARD_SIGMOID, 1 / 6),
    "LogSigmoid": _plain(Function.SOFTPLUS, -1),
    "Softplus": _softplus,
    "Identity": _plain(Function.LINEAR),
    "ELU": lambda alpha=1.0, inplace=False: [Activation(Function.ELU, alpha)],
    "CELU": lambda alpha=1.0, inplace=False: [Affine(1 / alpha), Activation(Function.ELU), Affine(alpha)],
    "GELU": lambda approximate="none": [Activation(Function.GELU_TANH if approximate == "tanh" else Function.GELU)],
    "LeakyReLU": lambda negative_slope=0.01, inplace=False: [Activation(Function.LEAKY_RELU, negative_slope)],
    "RReLU": lambda lower=1 / 8, upper=1 / 3, inplace=False: [Activation(Function.LEAKY_RELU, (lower + upper) / 2)],
    "Hardtanh": lambda min_val=-1.0, max_val=1.0, inplace=False: [Clip(min_val, max_val)],
    "Softshrink": lambda lambd=0.5: [Residual([Clip(-lambd, lambd), Affine(-1)])],
    "Tanhshrink": lambda: [Residual([Activation(Function.TANH), Affine(-1)])],
}


def stock_activation(name: str) -> Global:
    return Global("torch.nn.modules.activation", name)


def activation(saved: Any, weights: TorchWeights) -> Chain:
    """The layers for a pickled `activation_fn`, in the mode that `predict` sets. `weights` are the module's own."""
    module, args, kwargs = saved, (), None
    if isinstance(saved, PickledObject) and saved.path == "functools.partial":
        module, args, kwargs, _ = saved.state
    name = module.name if isinstance(module, Global) and module.module.startswith("torch.nn.modules.") else None
    if name == "PReLU":
        return _prelu(weights)
    if name in _MODULES and _accepts(_MODULES[name], args, kwargs or {}):
        layers = _MODULES[name](*args, **kwargs or {})
        if layers is not None:
            return layers
    raise CustomNetwork(f"sb2jvm does not know the activation {full_name(module)}, or its arguments")


def _prelu(weights: TorchWeights) -> Chain:
    slopes = weights.take("weight", 1)
    if slopes.size == 1:
        return [Activation(Function.LEAKY_RELU, slopes.item())]
    return [Residual([Clip(-np.inf, 0), Affine(slopes - 1)])]


def _accepts(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
