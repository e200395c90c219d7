"""Stable-Baselines 2, from before 2.4 to 2.10."""

import math

from sb2jvm.errors import concerning
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import one_hot
from sb2jvm.policy.description import Policy
from sb2jvm.readers.baselines import wrappers
from sb2jvm.readers.sb2 import algorithms, inputs
from sb2jvm.readers.sb2.actions import action_head
from sb2jvm.readers.sb2.checkpoint import Checkpoint, load_checkpoint
from sb2jvm.readers.sb2.networks import Interface
from sb2jvm.readers.sb2.stock import stock_network
from sb2jvm.readers.sb2.surroundings import TRAINER, Surroundings, model_spaces

OPTIONS = wrappers.OPTIONS | {"activation"}


def read(source: Source, options: Options) -> Policy:
    checkpoint = load_checkpoint(source)
    algorithm = algorithms.identify(checkpoint.data)
    with concerning(TRAINER, algorithm.name):
        return _describe(source, checkpoint, algorithm, options)


def _describe(source: Source, checkpoint: Checkpoint, algorithm: algorithms.Algorithm, options: Options) -> Policy:
    model_space, action_space = model_spaces(checkpoint)
    shape = inputs.encoded_shape(model_space)
    interface = Interface(shape, math.prod(inputs.encoded_shape(action_space)), isinstance(action_space, spaces.Box))
    architecture, network = stock_network(checkpoint, algorithm, interface, options.activation)

    outside = Surroundings.of(checkpoint, source.path, options)
    encoding = [*outside.casting(pixels=architecture.cnn), *one_hot(model_space)]
    if architecture.cnn:
        encoding += inputs.image_scaling(model_space)
    if algorithm.family == "ddpg":
        encoding += inputs.ddpg_steps(checkpoint, model_space.shape)
    stated = options.activation
    notes = [f"Takes the network for the stock one with {stated} (--activation)."] if stated else []
    return outside.policy(encoding, network.body, action_head(algorithm, action_space, network), *notes)
