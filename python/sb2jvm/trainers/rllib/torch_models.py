"""RLlib's stock torch models, by the names in their state dict."""

from typing import Literal

from sb2jvm.errors import CustomNetwork
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.layers import Activation, Chain, Dense, Function, Layer, Lstm, Reshape
from sb2jvm.trainers.rllib import models, releases
from sb2jvm.trainers.rllib.models import LastLayer, activation, setting
from sb2jvm.trainers.rllib.saved_policy import Config
from sb2jvm.trainers.torch_weights import TorchWeights

SAVED_BOUNDS = r"(policy_model\.action_out_squashed\.)?(low_action|action_range)"
"""Matches the parameters in which DDPG keeps the action space's bounds."""
_BRANCH_ALIASES = r"(action_model\.)?(cnns|one_hot|flatten)\.\d"


def slim_fc(weights: TorchWeights, function: object = None) -> Chain:
    """The dense layer and the activation of RLlib's SlimFC."""
    if "_model.0.weight" not in weights:
        raise CustomNetwork(f"The stock network's layer {weights.prefix.rstrip('.')} is missing")
    return [weights.at("_model", 0).dense(), *_activation(weights.at("_model", 1), function)]


def _activation(weights: TorchWeights, function: object) -> Chain:
    """The named activation, with the slope that RLlib's own Swish has learnt."""
    if function == "swish" and "_beta" in weights:
        return [Activation(Function.SWISH, float(weights.take("_beta")))]
    return activation(function)


class TorchModels:
    def __init__(self, weights: TorchWeights, release: releases.Release) -> None:
        self._weights = weights
        self._release = release

    def at(self, submodel: str) -> "TorchModels":
        return TorchModels(self._weights.at(submodel), self._release)

    def mlp(self, model: Config, last_layer: LastLayer) -> Chain:
        widths, function = models.mlp_plan(model)
        chain = [layer for each in self._weights.at("_hidden_layers").numbered() for layer in slim_fc(each, function)]
        if last_layer == "linear":
            chain += slim_fc(self._weights.at("_logits"))
        return models.check_widths(chain, widths, last_layer)

    def cnn(self, model: Config, shape: Shape, last_layer: LastLayer) -> Chain:
        plan, function = models.vision_plan(model, shape), setting(model, "conv_activation")
        if function != "relu":
            self._release.require(releases.TORCH_CONV_ACTIVATION)
        blocks = self._weights.at("_convs").numbered()
        layers = []
        for block in blocks[: len(plan)]:
            position = block.at("_model").indices()[0]  # The convolution follows any padding module.
            layers.append(
                (block.at("_model", position).conv(), _activation(block.at("_model", position + 1), function))
            )
        chain: list[Layer] = [*models.convolutions(shape, layers, plan, crops=True), Reshape()]
        if last_layer != "linear":
            return chain
        # VisionNetwork miscounts, and leaves the last of post_fcnet_hiddens without its activation.
        for block in blocks[len(plan) :]:
            chain += slim_fc(block, None if block is blocks[-1] else setting(model, "post_fcnet_activation"))
        logits = self._weights.at("_logits")
        as_conv = logits.at("_model", 1)
        return [*chain, models.pointwise(as_conv.conv())] if as_conv else [*chain, *slim_fc(logits)]

    def joint_logits(self) -> Dense:
        return self._weights.at("logits_layer._model", 0).dense()

    def lstm(self) -> tuple[Lstm, Dense] | None:
        if not self._weights.at("lstm") or not self._weights.at("_logits_branch"):
            return None
        (cell,) = self._weights.at("lstm").lstms()
        return cell, self._weights.at("_logits_branch._model", 0).dense()

    def q_branch(self, branch: Literal["advantage", "value"]) -> Chain:
        module, letter = self._weights.at(f"{branch}_module"), branch[0].upper()
        if not (output := module.at(letter) or module.at("Q")):
            return []
        # The first releases used torch's Linear, and later ones SlimFC.
        chain: list[Layer] = []
        for hidden in self._series(module, f"dueling_{letter}_"):
            chain += [(hidden.at("_model", 0) or hidden).dense(), Activation(Function.RELU)]
        return [*chain, (output.at("_model", 0) or output).dense()]

    def actor(self, function: object) -> Chain:
        module = self._weights.at("policy_model") or self._weights.at("action_model")
        if not module.at("action_out"):
            return []
        hidden = [layer for each in self._series(module, "action_") for layer in slim_fc(each, function)]
        return [*hidden, *slim_fc(module.at("action_out"))]

    def log_std(self) -> Array | None:
        name = "_append_free_log_std.log_std"
        return self._weights.take(name) if name in self._weights else None

    def unused(self) -> list[str]:
        return self._weights.unused(f"{models.TRAINING_ONLY}|{SAVED_BOUNDS}|{_BRANCH_ALIASES}")

    @staticmethod
    def _series(module: TorchWeights, stem: str) -> list[TorchWeights]:
        found: list[TorchWeights] = []
        while layer := module.at(f"{stem}{len(found)}"):
            found.append(layer)
        return found
