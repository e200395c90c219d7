"""Unity ML-Agents' torch checkpoints, from 0.20 to 1.1."""

from pathlib import Path

import numpy as np

from sb2jvm.errors import Refusal, concerning
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.policy.layers import Activation, Chain, Clip, Constant, Dense, Function, Layer
from sb2jvm.trainers.mlagents import runs
from sb2jvm.trainers.mlagents.actions import CLIPPED, PLAIN, SQUASHED, SQUASHED_SAMPLES, Actions, Gaussian, Squashing
from sb2jvm.trainers.mlagents.checkpoint import Checkpoint
from sb2jvm.trainers.mlagents.encoders import SWISH, encode_sensors
from sb2jvm.trainers.torch_weights import TorchWeights
from sb2jvm.trainers.training_record import NEVER_TRAINED

TRAINER = "ML-Agents"


def read(source: Source, options: Options) -> Policy:
    checkpoint = Checkpoint(runs.checkpoint_in(source, options.policy))
    body = checkpoint.actor.at("network_body")
    hidden = [each.dense() for each in checkpoint.hidden_layers]
    network: list[Layer] = [layer for dense in hidden for layer in (dense, SWISH)]
    if memory := body.at("lstm", "lstm"):
        network += memory.lstms()
    with concerning(TRAINER, checkpoint.algorithm):
        sensors, steps = encode_sensors(body, len(hidden[0].weight), options)

    gaussian, configuration = None, None
    if weights := checkpoint.gaussian:
        squashing, configuration = _squashing(checkpoint)
        mean = weights.at("mu").dense()
        gaussian = Gaussian(mean.weight.shape[1], [mean], _deviation(weights), squashing)
    actions = Actions(gaussian, *_logits(checkpoint.branches))
    checkpoint.refuse_unused()

    side_files = [checkpoint.path] if checkpoint.path != source.path else []
    if configuration:
        side_files.append(configuration)
    notes = [*sensors.notes, *actions.notes]
    if checkpoint.steps == 0:
        notes.append(NEVER_TRAINED)
    return Policy(
        TRAINER,
        checkpoint.algorithm,
        sensors.space,
        actions.space,
        steps,
        network,
        actions.heads,
        notes,
        side_files,
        training_return=runs.training_return(checkpoint.path, checkpoint.steps),
    )


def _squashing(checkpoint: Checkpoint) -> tuple[Squashing, Path | None]:
    """What this release does to the Gaussian's value, and the side file that showed it."""
    if "log_sigma" in checkpoint.gaussian:  # SAC alone computes its deviation, and SAC alone squashes.
        return CLIPPED if checkpoint.since_0_22 else PLAIN, None
    if not checkpoint.since_0_26:
        return SQUASHED, None
    # Deterministic actions came with 0.28, which changed nothing in the checkpoint.
    if path := runs.configuration_of(checkpoint.path):
        return SQUASHED_SAMPLES if runs.since_0_28(path) else SQUASHED, path
    if checkpoint.since_torch_2_1:  # Earlier releases need an older torch.
        return SQUASHED_SAMPLES, None
    raise Refusal(
        f"SAC's action changed in ML-Agents 0.28, and {checkpoint.path} does not show which release saved it. "
        "Put it back in its run's folder, with configuration.yaml, or export the behaviour's .onnx file."
    )


def _deviation(gaussian: TorchWeights) -> Chain:
    if "log_sigma" in gaussian:
        return [Constant(np.exp(gaussian.take("log_sigma", 2)))]
    return [gaussian.at("log_sigma").dense(), Clip(-20, 2), Activation(Function.EXP)]


def _logits(branches: list[TorchWeights]) -> tuple[Chain, tuple[int, ...]]:
    """One dense layer for all branches, and their sizes."""
    weights, biases = [each.take("weight", 2) for each in branches], [each.take("bias", 1) for each in branches]
    return [Dense(np.vstack(weights).T, np.hstack(biases))] if branches else [], tuple(map(len, weights))
