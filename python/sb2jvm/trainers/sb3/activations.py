"""Converts the torch activation module that a policy's `activation_fn` names into layers."""

import inspect
from collections.abc import Callable

import numpy as np

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.pickled_objects import PickledName, PickledObject, full_name
from sb2jvm.policy.layers import Activation, Affine, Clip, ElementwiseFunction, LayerList, Residual
from sb2jvm.trainers.torch_weights import TorchWeights


def _fixed_activation_factory(function: ElementwiseFunction, alpha: float = 1.0) -> Callable[..., LayerList]:
    return lambda inplace=False: [Activation(function, alpha)]


def _softplus_layers(beta: float = 1.0, threshold: float = 20.0) -> LayerList | None:
    # torch's Softplus is linear past the threshold. That equals the plain curve in float32 only for a high threshold.
    return [Activation(ElementwiseFunction.SOFTPLUS, beta)] if threshold >= 20 else None


# Each function in this table takes the same arguments as the constructor of the torch module that it is named for.
_TORCH_ACTIVATIONS: dict[str, Callable[..., LayerList | None]] = {
    "ReLU": _fixed_activation_factory(ElementwiseFunction.RELU),
    "ReLU6": _fixed_activation_factory(ElementwiseFunction.RELU6),
    "Tanh": _fixed_activation_factory(ElementwiseFunction.TANH),
    "Sigmoid": _fixed_activation_factory(ElementwiseFunction.SIGMOID),
    "SELU": _fixed_activation_factory(ElementwiseFunction.SELU),
    "SiLU": _fixed_activation_factory(ElementwiseFunction.SWISH),
    "Mish": _fixed_activation_factory(ElementwiseFunction.MISH),
    "Softsign": _fixed_activation_factory(ElementwiseFunction.SOFTSIGN),
    "Hardswish": _fixed_activation_factory(ElementwiseFunction.HARD_SWISH),
    "Hardsigmoid": _fixed_activation_factory(ElementwiseFunction.HARD_SIGMOID, 1 / 6),
    "LogSigmoid": _fixed_activation_factory(ElementwiseFunction.SOFTPLUS, -1),
    "Softplus": _softplus_layers,
    "Identity": _fixed_activation_factory(ElementwiseFunction.LINEAR),
    "ELU": lambda alpha=1.0, inplace=False: [Activation(ElementwiseFunction.ELU, alpha)],
    "CELU": lambda alpha=1.0, inplace=False: [Affine(1 / alpha), Activation(ElementwiseFunction.ELU), Affine(alpha)],
    "GELU": lambda approximate="none": [
        Activation(ElementwiseFunction.GELU_TANH if approximate == "tanh" else ElementwiseFunction.GELU)
    ],
    "LeakyReLU": lambda negative_slope=0.01, inplace=False: [
        Activation(ElementwiseFunction.LEAKY_RELU, negative_slope)
    ],
    "RReLU": lambda lower=1 / 8, upper=1 / 3, inplace=False: [
        Activation(ElementwiseFunction.LEAKY_RELU, (lower + upper) / 2)
    ],
    "Hardtanh": lambda min_val=-1.0, max_val=1.0, inplace=False: [Clip(min_val, max_val)],
    "Softshrink": lambda lambd=0.5: [Residual([Clip(-lambd, lambd), Affine(-1)])],
    "Tanhshrink": lambda: [Residual([Activation(ElementwiseFunction.TANH), Affine(-1)])],
}


def pickled_activation_class_name(name: str) -> PickledName:
    return PickledName("torch.nn.modules.activation", name)


def activation_layers(saved: object, weights: TorchWeights) -> LayerList:
    """Returns the layers for a pickled `activation_fn` in evaluation mode. `weights` are the activation's own."""
    module, args, kwargs = saved, (), None
    if isinstance(saved, PickledObject) and saved.path == "functools.partial":
        module, args, kwargs, _ = saved.state
    name = module.name if isinstance(module, PickledName) and module.module.startswith("torch.nn.modules.") else None
    if name == "PReLU":
        return _prelu_layers(weights)
    if name in _TORCH_ACTIVATIONS and _accepts_arguments(_TORCH_ACTIVATIONS[name], args, kwargs or {}):
        layers = _TORCH_ACTIVATIONS[name](*args, **kwargs or {})
        if layers is not None:
            return layers
    raise CustomNetwork(f"sb2jvm does not know the activation {full_name(module)}, or its arguments")


def _prelu_layers(weights: TorchWeights) -> LayerList:
    slopes = weights.take_array("weight", 1)
    if slopes.size == 1:
        return [Activation(ElementwiseFunction.LEAKY_RELU, slopes.item())]
    return [Residual([Clip(-np.inf, 0), Affine(slopes - 1)])]


def _accepts_arguments(function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
