"""Holds the parts of RLlib's default models that are the same in torch and in TensorFlow."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

from sb2jvm.errors import CustomNetwork, Message, NeedsOptions, Option, Refusal
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.common_layers import flat_hwc_to_chw
from sb2jvm.policy.layers import Activation, Conv, Dense, ElementwiseFunction, Layer, LayerList, Lstm
from sb2jvm.trainers.rllib.saved_policy import Config, mismatched_params_file_error

LastLayerKind: TypeAlias = Literal["linear", "activated", "features"]
"""A model ends in a linear layer, in an activated one (no_final_linear), or in features that another model reads."""

TRAINING_ONLY_WEIGHTS_PATTERN = (
    r"(.*[/._])?((?<!action_)values?|critic|target|vf|qf|q_net|q_model|q_hidden|q_out|mixer|log_alpha|curiosity)"
    r"([/._]|$)"
)
"""This pattern matches the start of the weight names of critics, target networks and exploration models."""

_ACTIVATIONS = {
    "tanh": Activation(ElementwiseFunction.TANH),
    "relu": Activation(ElementwiseFunction.RELU),
    "relu6": Activation(ElementwiseFunction.RELU6),
    "elu": Activation(ElementwiseFunction.ELU),
    "selu": Activation(ElementwiseFunction.SELU),
    "gelu": Activation(ElementwiseFunction.GELU),
    "mish": Activation(ElementwiseFunction.MISH),
    "swish": Activation(ElementwiseFunction.SWISH),
    "sigmoid": Activation(ElementwiseFunction.SIGMOID),
    "softplus": Activation(ElementwiseFunction.SOFTPLUS),
    "softsign": Activation(ElementwiseFunction.SOFTSIGN),
    "silu": Activation(ElementwiseFunction.SWISH),
    "hardswish": Activation(ElementwiseFunction.HARD_SWISH),
    "leaky_relu": Activation(ElementwiseFunction.LEAKY_RELU, 0.2),  # TensorFlow's leaky_relu has a slope of 0.2.
    "leakyrelu": Activation(ElementwiseFunction.LEAKY_RELU, 0.01),  # Torch's LeakyReLU has a slope of 0.01.
}
_DEFAULT_MODEL_CONFIG = {
    "fcnet_hiddens": [256, 256],
    "fcnet_activation": "tanh",
    "conv_activation": "relu",
    "post_fcnet_hiddens": [],
    "post_fcnet_activation": "relu",
    "head_fcnet_activation": "relu",
}
# RLlib's get_filter_config gives these kernels and strides for each image size, in every release that knows it.
_DEFAULT_CONV_FILTERS: dict[Shape, list[tuple[int | Shape, int | Shape]]] = {
    (480, 640): [((24, 32), (14, 18)), (6, 4), (9, 1)],
    (240, 320): [((12, 16), (7, 9)), (6, 4), (9, 1)],
    (96, 96): [(8, 4), (4, 2), (11, 2)],
    (84, 84): [(8, 4), (4, 2), (11, 1)],
    (64, 64): [(4, 2)] * 4,
    (42, 42): [(4, 2), (4, 2), (11, 1)],
    (10, 10): [(5, 2)] * 2,
}


class NeedsTracing(CustomNetwork):
    """Refuses one of RLlib's own networks that can only be exported by tracing it with --python."""

    def __init__(self, setting: str) -> None:
        cause = f"This policy was trained with {setting}, whose network only the real trainer builds."
        NeedsOptions.__init__(
            self,
            Message(
                "{cause} Pass {--python} with the interpreter that trained it. That route runs the checkpoint's code.",
                cause=cause,
            ),
            {Option("python"): cause},
        )


class LayerReader(Protocol):
    """Builds the parts of a Policy's network from one framework's weights."""

    def submodel(self, name: str) -> "LayerReader": ...
    def mlp_layers(self, model: Config, last_layer: LastLayerKind) -> LayerList:
        """Returns the layers of RLlib's FullyConnectedNetwork."""

    def cnn_layers(self, model: Config, shape: Shape, last_layer: LastLayerKind) -> LayerList:
        """Returns the layers of RLlib's VisionNetwork."""

    def complex_input_logits_layer(self) -> Dense:
        """Returns the last layer of RLlib's ComplexInputNetwork."""

    def lstm_and_logits_layers(self) -> tuple[Lstm, Dense] | None:
        """Returns the LSTM and the logits layer of RLlib's LSTMWrapper, or None if the model has no LSTM."""

    def dueling_branch(self, branch: Literal["advantage", "value"]) -> LayerList:
        """Returns the layers of one branch of DQN's dueling head, or no layers if DQN has no head of its own."""

    def dense_actor_layers(self, function: object) -> LayerList:
        """Returns the dense layers of a DDPG actor or an early SAC actor, or no layers if the weights have neither."""

    def free_log_std(self) -> Array | None: ...
    def unused_weight_names(self) -> list[str]: ...


def setting_or_default(model: Config, key: str) -> Any:
    return model.get(key, _DEFAULT_MODEL_CONFIG[key])


def activation_layers(name: object) -> LayerList:
    """Returns the layers for the activation that RLlib's get_activation_fn gives for this name."""
    if name is None or str(name).lower() == "linear":
        return []
    if not isinstance(name, str) or name.lower() not in _ACTIVATIONS:
        raise CustomNetwork(f"The activation {name!r:.100} is none of linear, {', '.join(_ACTIVATIONS)}")
    return [_ACTIVATIONS[name.lower()]]


def mlp_widths_and_activation(model: Config) -> tuple[list[int] | None, object]:
    """Returns FullyConnectedNetwork's layer widths, if the settings give them, and its activation."""
    hiddens = setting_or_default(model, "fcnet_hiddens")
    if hiddens is None:
        return None, setting_or_default(model, "fcnet_activation")
    function = setting_or_default(model, "fcnet_activation" if hiddens else "post_fcnet_activation")
    return [*hiddens, *setting_or_default(model, "post_fcnet_hiddens")], function


def post_fc_stack_config(model: Config) -> Config:
    """Returns the settings of the layers that follow the concatenated branches of ComplexInputNetwork."""
    return {key: setting_or_default(model, f"post_{key}") for key in ("fcnet_hiddens", "fcnet_activation")}


def check_hidden_layer_widths(chain: LayerList, widths: list[int] | None, last_layer: LastLayerKind) -> LayerList:
    """Returns the layers, but refuses if their hidden widths differ from those in the settings."""
    found = [layer.weight.shape[1] for layer in chain if isinstance(layer, Dense)]
    hidden = found if last_layer == "features" else found[:-1]
    if widths is not None and hidden != (widths[:-1] if last_layer == "activated" else widths):
        raise mismatched_params_file_error(f"The settings give layers of {widths}, but the weights have {found}")
    return chain


def conv_specs(model: Config, shape: Shape) -> list[Sequence[Any]]:
    """Returns the kernel size, the stride and any padding of each convolution in the model's settings."""
    if model.get("conv_filters"):
        return [spec[1:] for spec in model["conv_filters"]]
    if (default := _DEFAULT_CONV_FILTERS.get(shape[:2])) is None:
        raise Refusal(f"Only conv_filters gives the strides for an image of {shape}. Put back the trial's params.json.")
    return [*default]


def conv_layers(
    shape: Shape, layers: Sequence[tuple[Conv, LayerList]], plan: list[Sequence[Any]], crops: bool
) -> LayerList:
    """Returns the convolutions and activations that turn a flat HWC image into CHW feature maps."""
    windows = [conv.kernel.shape[2:] for conv, _ in layers]
    if windows != [_height_and_width(kernel) for kernel, *_ in plan]:
        raise Refusal(f"The kernels {windows} are not those of conv_filters. Put back the trial's own params.json.")
    chain: list[Layer] = [*flat_hwc_to_chw(shape)]
    for (conv, function), (kernel, stride, padding) in zip(layers, plan, strict=True):
        conv.strides, conv.pads = _height_and_width(stride), "same" if padding == "same" else (0, 0, 0, 0)
        skips_pixels = any(size < step for size, step in zip(_height_and_width(kernel), conv.strides, strict=True))
        if crops and padding == "same" and skips_pixels:
            raise NeedsTracing("a stride beyond the kernel in conv_filters")
        chain += [conv, *function]
    return chain


def vision_network_conv_specs(model: Config, shape: Shape) -> list[Sequence[Any]]:
    """Returns the kernel, stride and padding of each convolution of VisionNetwork, which pads all but the last."""
    plan = conv_specs(model, shape)
    return [(*spec[:2], "same" if index < len(plan) else "valid") for index, spec in enumerate(plan, 1)]


def dense_from_1x1_conv(conv: Conv) -> Dense:
    """Returns the dense layer that equals a 1x1 convolution of a single pixel."""
    return Dense(conv.kernel.reshape(len(conv.kernel), math.prod(conv.kernel.shape[1:])).T, conv.bias)


def refuse_unknown_weights(names: Sequence[str]) -> None:
    if names:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        raise CustomNetwork(f"The weights {', '.join(names[:3])}{more} belong to no stock network")


def _height_and_width(value: int | list[int] | Shape) -> tuple[int, int]:
    height, width = value if isinstance(value, list | tuple) else (value, value)
    return int(height), int(width)
