"""Opens a Stable-Baselines3 model. A trace starts at the tensor that `_predict` gets, before `preprocess_obs`."""

from collections.abc import Callable
from functools import cached_property

from sb2jvm.errors import CustomNetwork, concerning
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.baselines import is_sb3_model
from sb2jvm.loading.records import full_name
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Network, Policy
from sb2jvm.policy.heads import Continuous, Head
from sb2jvm.policy.layers import Chain
from sb2jvm.tracing.plan import Plan
from sb2jvm.tracing.recording import Recording, Traced
from sb2jvm.trainers.interface import Traceable, Trainer
from sb2jvm.trainers.sb3 import algorithms, inputs, tracing
from sb2jvm.trainers.sb3.actions import action_head, box_head
from sb2jvm.trainers.sb3.checkpoint import TRAINER, Checkpoint
from sb2jvm.trainers.sb3.networks import stock_network
from sb2jvm.trainers.sb3.surroundings import Surroundings
from sb2jvm.trainers.sb3.surroundings_from_files import surroundings_from_files
from sb2jvm.wrappers import vector


class Sb3Model(Traceable):
    """What `model.save` wrote. `find_surroundings` works out what stood between the model and its environment."""

    def __init__(self, archive: Archive, find_surroundings: Callable[[Checkpoint], Surroundings]) -> None:
        self._archive = archive
        self._checkpoint = Checkpoint.of(archive)
        self._find_surroundings = find_surroundings

    @cached_property
    def _surroundings(self) -> Surroundings:
        return self._find_surroundings(self._checkpoint)

    def stock_policy(self) -> Policy:
        """The network is read first, so that nobody is asked for facts about one that cannot be exported."""
        checkpoint = self._checkpoint
        algorithm = algorithms.identify(checkpoint.data)
        if algorithm is None:
            raise CustomNetwork(f"The policy class {full_name(checkpoint.data['policy_class'])} is your own")
        with concerning(TRAINER, algorithm.name):
            network = stock_network(checkpoint, algorithm.family)
            head = action_head(checkpoint, algorithm, network)
            return self._policy(algorithm, inputs.encoding(checkpoint), network.body, head)

    def plan(self) -> Plan:
        return tracing.plan(self._archive, self._checkpoint, self._surroundings)

    def traced_policy(self, traced: Traced, recording: Recording) -> Policy:
        checkpoint = self._checkpoint
        algorithm = algorithms.identify(checkpoint.data) or algorithms.by_attributes(
            checkpoint.data, recording.masked, recurrent="state" in traced.layer.graph.inputs
        )
        network, space = Network([], *traced.parts), checkpoint.action_space
        head: Head
        if isinstance(space, spaces.Box):
            head = box_head(space, network, recording.report["tanh"], recording.report["rescales"])
        elif recording.decides:
            head = Continuous([])
        else:
            head = action_head(checkpoint, algorithm, network)
        return self._policy(algorithm, [], traced.chain(), head)

    def _policy(self, algorithm: algorithms.Algorithm, encoding: Chain, network: Chain, head: Head) -> Policy:
        """A stock or a traced network, behind the environment's wrappers."""
        checkpoint, wrappers = self._checkpoint, self._surroundings.wrappers
        own_space, unwrapping = self._surroundings.unwrap(checkpoint)
        observation_space, action_space = map(inputs.counted_from_zero, (own_space, checkpoint.action_space))
        notes = wrappers.notes(observation_space)
        for field in spaces.fields(observation_space):
            if inputs.is_image(field.space):
                image = f"the image {field.path[0]}" if field.path else "images"
                notes.append(f"Takes {image} shaped {'x'.join(map(str, field.space.shape))}, from 0 to 255.")
        for saved, used in ((own_space, observation_space), (checkpoint.action_space, action_space)):
            if str(saved) != str(used):
                notes.append(f"The trainer ignores the start of {saved} and counts from 0, and so does the export.")
        if checkpoint.arguments.get("sde_net_arch") is not None:
            notes.append("Cannot sample, since the exploration network of sde_net_arch is not exported.")
        steps = [*unwrapping, *encoding]
        return Policy(
            TRAINER, algorithm.name, observation_space, action_space, steps, network, [head], notes, wrappers.side_files
        )


def _open(source: Source, options: Options) -> Sb3Model:
    return Sb3Model(source.archive, lambda checkpoint: surroundings_from_files(checkpoint, source.path, options))


SB3 = Trainer(TRAINER, vector.OPTIONS | {"image_layout"}, lambda source, _: is_sb3_model(source), _open)
