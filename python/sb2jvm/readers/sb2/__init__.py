"""Stable-Baselines 2, from before 2.4 to 2.10."""

import math
from typing import Any

from sb2jvm.errors import Refusal, concerning
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import one_hot
from sb2jvm.policy.description import Policy
from sb2jvm.policy.layers import Layer
from sb2jvm.readers.baselines import wrappers
from sb2jvm.readers.gym_spaces import read_space
from sb2jvm.readers.sb2 import algorithms, inputs
from sb2jvm.readers.sb2.actions import action_head
from sb2jvm.readers.sb2.checkpoint import Checkpoint, load_checkpoint
from sb2jvm.readers.sb2.networks import Interface
from sb2jvm.readers.sb2.stock import stock_network

TRAINER = "Stable-Baselines 2"
OPTIONS = wrappers.OPTIONS | {"activation"}


def read(source: Source, options: Options) -> Policy:
    checkpoint = load_checkpoint(source)
    algorithm = algorithms.identify(checkpoint.data)
    with concerning(TRAINER, algorithm.name):
        return _describe(source, checkpoint, algorithm, options)


def _describe(source: Source, checkpoint: Checkpoint, algorithm: algorithms.Algorithm, options: Options) -> Policy:
    data, her = checkpoint.data, algorithms.uses_her(checkpoint.data)
    model_space, action_space = _leaf(data["observation_space"]), _leaf(data["action_space"])
    shape = inputs.encoded_shape(model_space)
    interface = Interface(shape, math.prod(inputs.encoded_shape(action_space)), isinstance(action_space, spaces.Box))
    architecture, network = stock_network(checkpoint, algorithm, interface, options.activation)

    wrapped = wrappers.Wrappers.find(source.path, options)
    observation_space, unwrapping = wrapped.unwrap(model_space)
    steps: list[Layer] = [*unwrapping]
    if her:
        if wrapped.frames > 1:
            raise Refusal("Stable-Baselines 2 cannot stack the frames of a HER model. Leave --frame-stack out.")
        observation_space, joining = inputs.join_goals(data)
        steps = [*joining, *steps]
    # The input placeholder has the space's type. Pixels are whole already, unless they were normalised.
    if wrapped.normalizes or (inputs.holds_integers(model_space) and not architecture.cnn):
        steps += wrappers.cast_to(model_space)
    steps += one_hot(model_space)
    if architecture.cnn:
        steps += inputs.image_scaling(model_space)
    if algorithm.family == "ddpg":
        steps += inputs.ddpg_steps(checkpoint, model_space.shape)

    notes = wrapped.notes(observation_space)
    if options.activation:
        notes.append(f"Takes the network for the stock one with {options.activation} (--activation).")
    return Policy(
        TRAINER,
        f"HER with {algorithm.name}" if her else algorithm.name,
        observation_space,
        action_space,
        steps,
        network.body,
        [action_head(algorithm, action_space, network)],
        [*notes, algorithms.tensors_note(algorithm, her)],
        wrapped.side_files,
    )


def _leaf(record: Any) -> spaces.Leaf:
    space = read_space(record)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        raise Refusal(f"Stable-Baselines 2 has no policy for {space}.")
    return space
