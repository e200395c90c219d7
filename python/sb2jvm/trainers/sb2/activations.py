"""Looks up TensorFlow 1's activation functions by the names that a checkpoint or a user gives them."""

import re

from sb2jvm.errors import Message, Refusal
from sb2jvm.loading.pickled_objects import PickledName, PickledObject
from sb2jvm.policy.layers import Activation, ElementwiseFunction

_LEAKY_RELU_SLOPE = 0.2
ACTIVATION_NAMES = (
    "tanh",
    "relu",
    "sigmoid",
    "elu",
    "selu",
    "softplus",
    "softsign",
    "leaky_relu",
    "relu6",
    "swish",
    "linear",
)
# A pickle names the TensorFlow module that defines a function, while a constructor's bytecode names the public one.
_TENSORFLOW_MODULE_PATTERN = re.compile(
    r"tensorflow(_core)?(\.python\.ops\.((gen_)?(math|nn|array)_ops|nn_impl)"
    r"|\.python\.keras\.activations"
    r"|(\._api\.v1)?(\.compat\.v1)?(\.nn|\.math|\.keras\.activations)?)"
)


def activation_from_name(name: str) -> Activation:
    if name.lower() not in ACTIVATION_NAMES:
        raise Refusal(
            Message(
                "{--activation} {name} is not known for Stable-Baselines 2. Choose from {names}.",
                name=name,
                names=", ".join(ACTIVATION_NAMES),
            )
        )
    function = ElementwiseFunction(name.lower())
    return (
        Activation(function, _LEAKY_RELU_SLOPE) if function is ElementwiseFunction.LEAKY_RELU else Activation(function)
    )


def activation_from_pickle(function: object) -> Activation | None:
    """Returns the activation for a pickled `act_fun`, or None if that function is the user's own."""
    if isinstance(function, PickledName) and _TENSORFLOW_MODULE_PATTERN.fullmatch(function.module):
        name = "linear" if function.name == "identity" else function.name
        return activation_from_name(name) if name in ACTIVATION_NAMES else None
    if isinstance(function, PickledObject) and function.path == "functools.partial":
        inner, args, kwargs, _ = function.state
        activation = activation_from_pickle(inner)
        if (
            activation
            and activation.function is ElementwiseFunction.LEAKY_RELU
            and not args
            and set(kwargs) == {"alpha"}
        ):
            return Activation(ElementwiseFunction.LEAKY_RELU, float(kwargs["alpha"]))
    return None
