"""What RLlib's stock models have in common, whichever framework names their weights."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

from sb2jvm.errors import CustomNetwork, Message, Option, Refusal, Undecided
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.chains import from_hwc
from sb2jvm.policy.layers import Activation, Chain, Conv, Dense, Function, Layer, Lstm
from sb2jvm.trainers.rllib.saved_policy import Config, foreign_settings

LastLayer: TypeAlias = Literal["linear", "activated", "features"]
"""A model's last layer: the usual one, that of no_final_linear, or none where another model follows."""

TRAINING_ONLY = (
    r"(.*[/._])?((?<!action_)values?|critic|target|vf|qf|q_net|q_model|q_hidden|q_out|mixer|log_alpha|curiosity)"
    r"([/._]|$)"
)
"""Matches the start of the names of critics, target networks and exploration models."""

_ACTIVATIONS = {
    "tanh": Activation(Function.TANH),
    "relu": Activation(Function.RELU),
    "relu6": Activation(Function.RELU6),
    "elu": Activation(Function.ELU),
    "selu": Activation(Function.SELU),
    "gelu": Activation(Function.GELU),
    "mish": Activation(Function.MISH),
    "swish": Activation(Function.SWISH),
    "sigmoid": Activation(Function.SIGMOID),
    "softplus": Activation(Function.SOFTPLUS),
    "softsign": Activation(Function.SOFTSIGN),
    "silu": Activation(Function.SWISH),
    "hardswish": Activation(Function.HARD_SWISH),
    "leaky_relu": Activation(Function.LEAKY_RELU, 0.2),  # This name and slope are TensorFlow's.
    "leakyrelu": Activation(Function.LEAKY_RELU, 0.01),  # This name and slope are torch's.
}
_DEFAULTS = {
    "fcnet_hiddens": [256, 256],
    "fcnet_activation": "tanh",
    "conv_activation": "relu",
    "post_fcnet_hiddens": [],
    "post_fcnet_activation": "relu",
    "head_fcnet_activation": "relu",
}
# RLlib's get_filter_config gives these kernels and strides for each image size, in every release that knows it.
_DEFAULT_FILTERS: dict[Shape, list[tuple[Any, Any]]] = {
    (480, 640): [((24, 32), (14, 18)), (6, 4), (9, 1)],
    (240, 320): [((12, 16), (7, 9)), (6, 4), (9, 1)],
    (96, 96): [(8, 4), (4, 2), (11, 2)],
    (84, 84): [(8, 4), (4, 2), (11, 1)],
    (64, 64): [(4, 2)] * 4,
    (42, 42): [(4, 2), (4, 2), (11, 1)],
    (10, 10): [(5, 2)] * 2,
}


class NeedsTracing(CustomNetwork):
    """One of RLlib's own networks that sb2jvm does not build from the files. Tracing it needs no --code."""

    def __init__(self, setting: str) -> None:
        cause = f"This policy was trained with {setting}, whose network only the real trainer builds."
        Undecided.__init__(
            self,
            Message(
                "{cause} Pass {--python} with the interpreter that trained it. That route runs the checkpoint's code.",
                cause=cause,
            ),
            {Option("python"): cause},
        )


class Models(Protocol):
    """Builds the parts of a Policy's network from one framework's weights."""

    def at(self, submodel: str) -> "Models": ...
    def mlp(self, model: Config, last_layer: LastLayer) -> Chain:
        """The layers of RLlib's FullyConnectedNetwork."""

    def cnn(self, model: Config, shape: Shape, last_layer: LastLayer) -> Chain:
        """The layers of RLlib's VisionNetwork."""

    def joint_logits(self) -> Dense:
        """ComplexInputNetwork's last layer."""

    def lstm(self) -> tuple[Lstm, Dense] | None:
        """LSTMWrapper's cell and logits."""

    def q_branch(self, branch: Literal["advantage", "value"]) -> Chain:
        """One branch of DQN's dueling head. It is empty where DQN has no head of its own."""

    def actor(self, function: object) -> Chain:
        """The plain stack of layers of DDPG and of early SAC; empty if there is none."""

    def log_std(self) -> Array | None: ...
    def unused(self) -> list[str]: ...


def setting(model: Config, key: str) -> Any:
    return model.get(key, _DEFAULTS[key])


def activation(name: object) -> Chain:
    """The layers for the activation that RLlib's get_activation_fn gives for this name."""
    if name is None or str(name).lower() == "linear":
        return []
    if not isinstance(name, str) or name.lower() not in _ACTIVATIONS:
        raise CustomNetwork(f"The activation {name!r:.100} is none of linear, {', '.join(_ACTIVATIONS)}")
    return [_ACTIVATIONS[name.lower()]]


def mlp_plan(model: Config) -> tuple[list[int] | None, object]:
    """FullyConnectedNetwork's widths, where the settings give them, and its activation."""
    hiddens = setting(model, "fcnet_hiddens")
    if hiddens is None:
        return None, setting(model, "fcnet_activation")
    function = setting(model, "fcnet_activation" if hiddens else "post_fcnet_activation")
    return [*hiddens, *setting(model, "post_fcnet_hiddens")], function


def joint_settings(model: Config) -> Config:
    """The settings of the layers that follow ComplexInputNetwork's joined branches."""
    return {key: setting(model, f"post_{key}") for key in ("fcnet_hiddens", "fcnet_activation")}


def check_widths(chain: Chain, widths: list[int] | None, last_layer: LastLayer) -> Chain:
    """Refuse settings that belong to another checkpoint. The action space, not the settings, sizes the last layer."""
    found = [layer.weight.shape[1] for layer in chain if isinstance(layer, Dense)]
    hidden = found if last_layer == "features" else found[:-1]
    if widths is not None and hidden != (widths[:-1] if last_layer == "activated" else widths):
        raise foreign_settings(f"The settings give layers of {widths}, but the weights have {found}")
    return chain


def conv_plan(model: Config, shape: Shape) -> list[Sequence[Any]]:
    """The kernel, the stride and any padding of each convolution."""
    if model.get("conv_filters"):
        return [spec[1:] for spec in model["conv_filters"]]
    if (default := _DEFAULT_FILTERS.get(shape[:2])) is None:
        raise Refusal(f"Only conv_filters gives the strides for an image of {shape}. Put back the trial's params.json.")
    return [*default]


def convolutions(shape: Shape, layers: Sequence[tuple[Conv, Chain]], plan: list[Sequence[Any]], crops: bool) -> Chain:
    """Each convolution with its activation, from a flat HWC image to a CHW one. `plan` ends in "same" or "valid"."""
    windows = [conv.kernel.shape[2:] for conv, _ in layers]
    if windows != [_pair(kernel) for kernel, *_ in plan]:
        raise Refusal(f"The kernels {windows} are not those of conv_filters. Put back the trial's own params.json.")
    chain: list[Layer] = [*from_hwc(shape)]
    for (conv, function), (kernel, stride, padding) in zip(layers, plan, strict=True):
        conv.strides, conv.pads = _pair(stride), "same" if padding == "same" else (0, 0, 0, 0)
        if crops and padding == "same" and any(k < s for k, s in zip(_pair(kernel), conv.strides, strict=True)):
            raise NeedsTracing("a stride beyond the kernel in conv_filters")
        chain += [conv, *function]
    return chain


def vision_plan(model: Config, shape: Shape) -> list[Sequence[Any]]:
    """The `conv_plan` of a VisionNetwork, which pads every convolution but the last."""
    plan = conv_plan(model, shape)
    return [(*spec[:2], "same" if index < len(plan) else "valid") for index, spec in enumerate(plan, 1)]


def pointwise(conv: Conv) -> Dense:
    """The dense layer that a 1x1 convolution of a single pixel amounts to."""
    return Dense(conv.kernel.reshape(len(conv.kernel), math.prod(conv.kernel.shape[1:])).T, conv.bias)


def refuse_unknown(names: Sequence[str]) -> None:
    if names:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        raise CustomNetwork(f"The weights {', '.join(names[:3])}{more} belong to no stock network")


def _pair(value: Any) -> tuple[int, int]:
    height, width = value if isinstance(value, list | tuple) else (value, value)
    return int(height), int(width)
