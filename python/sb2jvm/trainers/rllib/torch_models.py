"""Builds the layers of RLlib's built-in torch models from the names in their state dict."""

from typing import Literal

from sb2jvm.errors import CustomNetwork
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.layers import Activation, Chain, Dense, Function, Layer, Lstm, Reshape
from sb2jvm.trainers.rllib import models, releases
from sb2jvm.trainers.rllib.models import LastLayer, activation_layers, setting_or_default
from sb2jvm.trainers.rllib.saved_policy import Config
from sb2jvm.trainers.torch_weights import TorchWeights

SAVED_BOUNDS = r"(policy_model\.action_out_squashed\.)?(low_action|action_range)"
"""This pattern matches the parameters in which DDPG keeps the action space's bounds."""
_BRANCH_ALIASES = r"(action_model\.)?(cnns|one_hot|flatten)\.\d"


def read_slim_fc(weights: TorchWeights, function: object = None) -> Chain:
    """Returns the dense layer and the activation of RLlib's SlimFC."""
    if "_model.0.weight" not in weights:
        raise CustomNetwork(f"The stock network's layer {weights.prefix.rstrip('.')} is missing")
    return [weights.at("_model", 0).dense(), *_read_activation(weights.at("_model", 1), function)]


def _read_activation(weights: TorchWeights, function: object) -> Chain:
    """Returns the named activation. For RLlib's own Swish, the result includes the learnt slope."""
    if function == "swish" and "_beta" in weights:
        return [Activation(Function.SWISH, float(weights.take("_beta")))]
    return activation_layers(function)


class TorchLayerReader:
    def __init__(self, weights: TorchWeights, release: releases.RayRelease) -> None:
        self._weights = weights
        self._release = release

    def submodel(self, name: str) -> "TorchLayerReader":
        return TorchLayerReader(self._weights.at(name), self._release)

    def mlp_layers(self, model: Config, last_layer: LastLayer) -> Chain:
        widths, function = models.mlp_widths_and_activation(model)
        chain = [
            layer for each in self._weights.at("_hidden_layers").numbered() for layer in read_slim_fc(each, function)
        ]
        if last_layer == "linear":
            chain += read_slim_fc(self._weights.at("_logits"))
        return models.check_widths(chain, widths, last_layer)

    def cnn_layers(self, model: Config, shape: Shape, last_layer: LastLayer) -> Chain:
        plan, function = models.vision_network_conv_specs(model, shape), setting_or_default(model, "conv_activation")
        if function != "relu":
            self._release.require_supported(releases.TORCH_CONV_ACTIVATION)
        blocks = self._weights.at("_convs").numbered()
        layers = []
        for block in blocks[: len(plan)]:
            position = block.at("_model").indices()[0]  # A weightless padding module may precede the convolution.
            layers.append(
                (block.at("_model", position).conv(), _read_activation(block.at("_model", position + 1), function))
            )
        chain: list[Layer] = [*models.conv_layers(shape, layers, plan, crops=True), Reshape()]
        if last_layer != "linear":
            return chain
        # RLlib's VisionNetwork mistakenly leaves the last of post_fcnet_hiddens without its activation.
        # activation.
        for block in blocks[len(plan) :]:
            chain += read_slim_fc(
                block, None if block is blocks[-1] else setting_or_default(model, "post_fcnet_activation")
            )
        logits = self._weights.at("_logits")
        as_conv = logits.at("_model", 1)
        return [*chain, models.dense_from_1x1_conv(as_conv.conv())] if as_conv else [*chain, *read_slim_fc(logits)]

    def complex_input_logits(self) -> Dense:
        return self._weights.at("logits_layer._model", 0).dense()

    def lstm(self) -> tuple[Lstm, Dense] | None:
        if not self._weights.at("lstm") or not self._weights.at("_logits_branch"):
            return None
        (cell,) = self._weights.at("lstm").lstms()
        return cell, self._weights.at("_logits_branch._model", 0).dense()

    def dueling_branch(self, branch: Literal["advantage", "value"]) -> Chain:
        module, letter = self._weights.at(f"{branch}_module"), branch[0].upper()
        if not (output := module.at(letter) or module.at("Q")):
            return []
        # Early Ray releases build the dueling head from torch's Linear, and later ones from SlimFC.
        chain: list[Layer] = []
        for hidden in self._numbered_layers(module, f"dueling_{letter}_"):
            chain += [(hidden.at("_model", 0) or hidden).dense(), Activation(Function.RELU)]
        return [*chain, (output.at("_model", 0) or output).dense()]

    def dense_actor_layers(self, function: object) -> Chain:
        module = self._weights.at("policy_model") or self._weights.at("action_model")
        if not module.at("action_out"):
            return []
        hidden = [layer for each in self._numbered_layers(module, "action_") for layer in read_slim_fc(each, function)]
        return [*hidden, *read_slim_fc(module.at("action_out"))]

    def log_std(self) -> Array | None:
        name = "_append_free_log_std.log_std"
        return self._weights.take(name) if name in self._weights else None

    def unused_weight_names(self) -> list[str]:
        return self._weights.unused(f"{models.TRAINING_ONLY}|{SAVED_BOUNDS}|{_BRANCH_ALIASES}")

    @staticmethod
    def _numbered_layers(module: TorchWeights, stem: str) -> list[TorchWeights]:
        found: list[TorchWeights] = []
        while layer := module.at(f"{stem}{len(found)}"):
            found.append(layer)
        return found
