"""Describes the policy in a torch checkpoint of Unity ML-Agents 0.20 to 1.1."""

from pathlib import Path

import numpy as np

from sb2jvm.errors import Refusal, naming_trainer_in_refusals
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.policy.layers import Activation, Clip, Constant, Dense, ElementwiseFunction, Layer, LayerList
from sb2jvm.trainers.mlagents import runs
from sb2jvm.trainers.mlagents.actions import (
    CLIPPED_ACTIONS,
    TANH_ACTIONS,
    TANH_ONLY_WHEN_SAMPLING,
    UNBOUNDED_ACTIONS,
    ActionOutputs,
    ActionSquashing,
    GaussianLayers,
)
from sb2jvm.trainers.mlagents.checkpoint import Checkpoint
from sb2jvm.trainers.mlagents.encoders import SWISH, encode_sensors
from sb2jvm.trainers.torch_weights import TorchWeights
from sb2jvm.trainers.training_record import NEVER_TRAINED_NOTE

TRAINER_NAME = "ML-Agents"


def read_policy(source: InputPath, options: Options) -> Policy:
    checkpoint = Checkpoint(runs.find_checkpoint(source, options.policy))
    body = checkpoint.actor.submodule("network_body")
    hidden = [each.dense() for each in checkpoint.hidden_layers]
    network: list[Layer] = [layer for dense in hidden for layer in (dense, SWISH)]
    if memory := body.submodule("lstm", "lstm"):
        network += memory.lstms()
    with naming_trainer_in_refusals(TRAINER_NAME, checkpoint.algorithm):
        sensors, steps = encode_sensors(body, len(hidden[0].weight), options)

    gaussian, configuration = None, None
    if weights := checkpoint.gaussian_weights:
        squashing, configuration = _action_squashing(checkpoint)
        mean = weights.submodule("mu").dense()
        gaussian = GaussianLayers(mean.weight.shape[1], [mean], _std_layers(weights), squashing)
    actions = ActionOutputs(gaussian, *_logit_layer_and_sizes(checkpoint.discrete_branches))
    checkpoint.refuse_unused_weights()

    side_files = [checkpoint.path] if checkpoint.path != source.path else []
    if configuration:
        side_files.append(configuration)
    notes = [*sensors.summary_notes, *actions.summary_notes]
    if checkpoint.training_step_count == 0:
        notes.append(NEVER_TRAINED_NOTE)
    return Policy(
        TRAINER_NAME,
        checkpoint.algorithm,
        sensors.observation_space,
        actions.action_space,
        steps,
        network,
        actions.heads,
        notes,
        side_files,
        training_return=runs.training_return(checkpoint.path, checkpoint.training_step_count),
    )


def _action_squashing(checkpoint: Checkpoint) -> tuple[ActionSquashing, Path | None]:
    """Returns how the checkpoint's release squashes continuous actions, and the configuration file that showed it."""
    if "log_sigma" in checkpoint.gaussian_weights:  # Only SAC applies tanh, and SAC has no constant log_sigma.
        return CLIPPED_ACTIONS if checkpoint.is_from_0_22_or_later else UNBOUNDED_ACTIONS, None
    if not checkpoint.is_from_0_26_or_later:
        return TANH_ACTIONS, None
    # ML-Agents 0.28 added deterministic actions, but only the run's configuration shows that release.
    if path := runs.find_run_configuration(checkpoint.path):
        return TANH_ONLY_WHEN_SAMPLING if runs.is_from_0_28_or_later(path) else TANH_ACTIONS, path
    if checkpoint.is_from_torch_2_1_or_later:  # ML-Agents before 0.28 cannot run with torch 2.1.
        return TANH_ONLY_WHEN_SAMPLING, None
    raise Refusal(
        f"SAC's action changed in ML-Agents 0.28, and {checkpoint.path} does not show which release saved it. "
        "Put it back in its run's folder, with configuration.yaml, or export the behaviour's .onnx file."
    )


def _std_layers(gaussian: TorchWeights) -> LayerList:
    if "log_sigma" in gaussian:
        return [Constant(np.exp(gaussian.take_array("log_sigma", 2)))]
    return [gaussian.submodule("log_sigma").dense(), Clip(-20, 2), Activation(ElementwiseFunction.EXP)]


def _logit_layer_and_sizes(branches: list[TorchWeights]) -> tuple[LayerList, tuple[int, ...]]:
    """Returns one dense layer that computes the logits of all discrete branches, and the branches' sizes."""
    weights, biases = (
        [each.take_array("weight", 2) for each in branches],
        [each.take_array("bias", 1) for each in branches],
    )
    if not branches:
        return [], ()
    return [Dense(np.vstack(weights).T, np.hstack(biases))], tuple(map(len, weights))
