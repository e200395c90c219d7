"""Builds the layers of RLlib's built-in torch models from the names in their state dict."""

from typing import Literal

from sb2jvm.errors import CustomNetwork
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.layers import Activation, Dense, ElementwiseFunction, Layer, LayerList, Lstm, Reshape
from sb2jvm.trainers.rllib import models, releases
from sb2jvm.trainers.rllib.models import LastLayerKind, activation_layers, setting_or_default
from sb2jvm.trainers.rllib.saved_policy import Config
from sb2jvm.trainers.torch_weights import TorchWeights

SAVED_ACTION_BOUNDS_PATTERN = r"(policy_model\.action_out_squashed\.)?(low_action|action_range)"
"""This pattern matches the parameters in which DDPG keeps the action space's bounds."""
_ALIASED_BRANCH_WEIGHTS_PATTERN = r"(action_model\.)?(cnns|one_hot|flatten)\.\d"


def read_slim_fc(weights: TorchWeights, function: object = None) -> LayerList:
    """Returns the dense layer and the activation of RLlib's SlimFC."""
    if "_model.0.weight" not in weights:
        raise CustomNetwork(f"The stock network's layer {weights.prefix.rstrip('.')} is missing")
    return [weights.submodule("_model", 0).dense(), *_read_activation(weights.submodule("_model", 1), function)]


def _read_activation(weights: TorchWeights, function: object) -> LayerList:
    """Returns the named activation. For RLlib's own Swish, the result includes the learnt slope."""
    if function == "swish" and "_beta" in weights:
        return [Activation(ElementwiseFunction.SWISH, float(weights.take_array("_beta")))]
    return activation_layers(function)


class TorchLayerReader:
    def __init__(self, weights: TorchWeights, release: releases.RayReleaseRange) -> None:
        self._weights = weights
        self._release = release

    def submodel(self, name: str) -> "TorchLayerReader":
        return TorchLayerReader(self._weights.submodule(name), self._release)

    def mlp_layers(self, model: Config, last_layer: LastLayerKind) -> LayerList:
        widths, function = models.mlp_widths_and_activation(model)
        chain = [
            layer
            for each in self._weights.submodule("_hidden_layers").numbered_submodules()
            for layer in read_slim_fc(each, function)
        ]
        if last_layer == "linear":
            chain += read_slim_fc(self._weights.submodule("_logits"))
        return models.check_hidden_layer_widths(chain, widths, last_layer)

    def cnn_layers(self, model: Config, shape: Shape, last_layer: LastLayerKind) -> LayerList:
        plan, function = models.vision_network_conv_specs(model, shape), setting_or_default(model, "conv_activation")
        if function != "relu":
            self._release.require_supported_behavior(releases.TORCH_OBEYS_CONV_ACTIVATION)
        blocks = self._weights.submodule("_convs").numbered_submodules()
        layers = []
        for block in blocks[: len(plan)]:
            position = block.submodule("_model").submodule_indices()[
                0
            ]  # A weightless padding module may precede the convolution.
            layers.append(
                (
                    block.submodule("_model", position).conv(),
                    _read_activation(block.submodule("_model", position + 1), function),
                )
            )
        chain: list[Layer] = [*models.conv_layers(shape, layers, plan, crops=True), Reshape()]
        if last_layer != "linear":
            return chain
        # RLlib's VisionNetwork mistakenly builds the last of the layers that post_fcnet_hiddens lists without its
        # activation.
        for block in blocks[len(plan) :]:
            chain += read_slim_fc(
                block, None if block is blocks[-1] else setting_or_default(model, "post_fcnet_activation")
            )
        logits = self._weights.submodule("_logits")
        as_conv = logits.submodule("_model", 1)
        return [*chain, models.dense_from_1x1_conv(as_conv.conv())] if as_conv else [*chain, *read_slim_fc(logits)]

    def complex_input_logits_layer(self) -> Dense:
        return self._weights.submodule("logits_layer._model", 0).dense()

    def lstm_and_logits_layers(self) -> tuple[Lstm, Dense] | None:
        if not self._weights.submodule("lstm") or not self._weights.submodule("_logits_branch"):
            return None
        (cell,) = self._weights.submodule("lstm").lstms()
        return cell, self._weights.submodule("_logits_branch._model", 0).dense()

    def dueling_branch(self, branch: Literal["advantage", "value"]) -> LayerList:
        module, letter = self._weights.submodule(f"{branch}_module"), branch[0].upper()
        if not (output := module.submodule(letter) or module.submodule("Q")):
            return []
        # Early Ray releases build the dueling head from torch's Linear, and later ones from SlimFC.
        chain: list[Layer] = []
        for hidden in self._numbered_layers(module, f"dueling_{letter}_"):
            chain += [(hidden.submodule("_model", 0) or hidden).dense(), Activation(ElementwiseFunction.RELU)]
        return [*chain, (output.submodule("_model", 0) or output).dense()]

    def dense_actor_layers(self, function: object) -> LayerList:
        module = self._weights.submodule("policy_model") or self._weights.submodule("action_model")
        if not module.submodule("action_out"):
            return []
        hidden = [layer for each in self._numbered_layers(module, "action_") for layer in read_slim_fc(each, function)]
        return [*hidden, *read_slim_fc(module.submodule("action_out"))]

    def free_log_std(self) -> Array | None:
        name = "_append_free_log_std.log_std"
        return self._weights.take_array(name) if name in self._weights else None

    def unused_weight_names(self) -> list[str]:
        return self._weights.unused_tensor_names(
            f"{models.TRAINING_ONLY_WEIGHTS_PATTERN}|{SAVED_ACTION_BOUNDS_PATTERN}|{_ALIASED_BRANCH_WEIGHTS_PATTERN}"
        )

    @staticmethod
    def _numbered_layers(module: TorchWeights, stem: str) -> list[TorchWeights]:
        found: list[TorchWeights] = []
        while layer := module.submodule(f"{stem}{len(found)}"):
            found.append(layer)
        return found
