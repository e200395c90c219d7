"""Stable-Baselines3 and sb3-contrib, from 0.6 to 2.9."""

from collections.abc import Callable

from sb2jvm.errors import CustomNetwork, concerning
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Head
from sb2jvm.policy.layers import Chain
from sb2jvm.readers.baselines import wrappers
from sb2jvm.readers.sb3 import algorithms, inputs
from sb2jvm.readers.sb3.actions import action_head
from sb2jvm.readers.sb3.checkpoint import TRAINER, Checkpoint
from sb2jvm.readers.sb3.environment import Environment
from sb2jvm.readers.sb3.networks import stock_network
from sb2jvm.readers.sb3.stated import stated_environment

OPTIONS = wrappers.OPTIONS | {"image_layout"}


def read(source: Source, options: Options) -> Policy:
    checkpoint = Checkpoint.of(source.archive)
    return describe(checkpoint, lambda: stated_environment(checkpoint, source.path, options))


def describe(checkpoint: Checkpoint, find_environment: Callable[[], Environment]) -> Policy:
    """The network is read first, so that nobody is asked for facts about one that cannot be exported."""
    algorithm = algorithms.identify(checkpoint.data)
    if algorithm is None:
        raise CustomNetwork(f"The policy class {algorithms.class_name(checkpoint.data['policy_class'])} is your own")
    with concerning(TRAINER, algorithm.name):
        network = stock_network(checkpoint, algorithm.family)
        environment = find_environment()
        head = action_head(checkpoint, algorithm, network)
        return assemble(checkpoint, algorithm, environment, inputs.encoding(checkpoint), network.body, head)


def assemble(
    checkpoint: Checkpoint,
    algorithm: algorithms.Algorithm,
    environment: Environment,
    encoding: Chain,
    network: Chain,
    head: Head,
) -> Policy:
    """A stock or a traced network, behind the environment's wrappers."""
    own_space, unwrapping = environment.unwrap(checkpoint)
    observation_space, action_space = map(inputs.counted_from_zero, (own_space, checkpoint.action_space))
    notes = environment.wrappers.notes(observation_space)
    for field in spaces.fields(observation_space):
        if inputs.is_image(field.space):
            image = f"the image {field.path[0]}" if field.path else "images"
            notes.append(f"Takes {image} shaped {'x'.join(map(str, field.space.shape))}, from 0 to 255.")
    for saved, used in ((own_space, observation_space), (checkpoint.action_space, action_space)):
        if str(saved) != str(used):
            notes.append(f"The trainer ignores the start of {saved} and counts from 0, and so does the export.")
    if checkpoint.arguments.get("sde_net_arch") is not None:
        notes.append("Cannot sample, since the exploration network of sde_net_arch is not exported.")
    return Policy(
        TRAINER,
        algorithm.name,
        observation_space,
        action_space,
        [*unwrapping, *encoding],
        network,
        [head],
        notes,
        environment.wrappers.side_files,
    )
