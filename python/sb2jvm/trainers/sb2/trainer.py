"""Opens a Stable-Baselines 2 model. A trace starts at the policy's placeholder, before its encoding and scaling."""

import os
from functools import cached_property
from pathlib import Path

from sb2jvm.errors import concerning
from sb2jvm.loading.baselines import is_sb2_model
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import one_hot
from sb2jvm.policy.description import Network, Policy
from sb2jvm.tracing.plan import Plan
from sb2jvm.tracing.recording import Recording, Traced
from sb2jvm.trainers.interface import WRAPPER_FOR_JAVA, Traceable, Trainer
from sb2jvm.trainers.sb2 import algorithms, inputs
from sb2jvm.trainers.sb2.actions import action_head, decided_head
from sb2jvm.trainers.sb2.checkpoint import load_checkpoint
from sb2jvm.trainers.sb2.networks import Interface
from sb2jvm.trainers.sb2.stock import stock_network
from sb2jvm.trainers.sb2.surroundings import TRAINER, Surroundings, model_spaces
from sb2jvm.wrappers import from_files, tracing

_PROBE = Path(__file__).parent / "probe" / "policy.py"


class Sb2Model(Traceable):
    def __init__(self, source: Source, options: Options) -> None:
        self._path = source.path
        self._options = options
        self._checkpoint = load_checkpoint(source)
        self._algorithm = algorithms.identify(self._checkpoint.data)

    @cached_property
    def _surroundings(self) -> Surroundings:
        with concerning(TRAINER, self._algorithm.name):
            return Surroundings.of(self._checkpoint, self._path, self._options)

    def stock_policy(self) -> Policy:
        """The network is read first, so that nobody is asked for facts about one that cannot be exported."""
        checkpoint, algorithm, activation = self._checkpoint, self._algorithm, self._options.activation
        model_space, action_space = model_spaces(checkpoint)
        continuous = isinstance(action_space, spaces.Box)
        interface = Interface(spaces.encoded_shape(model_space), spaces.encoded_size(action_space), continuous)
        with concerning(TRAINER, algorithm.name):
            architecture, network = stock_network(checkpoint, algorithm, interface, activation)

        encoding = [*self._surroundings.casting(), *one_hot(model_space)]
        if architecture.cnn:
            encoding += inputs.image_scaling(model_space)
        if algorithm.family == "ddpg":
            encoding += inputs.ddpg_steps(checkpoint, model_space.shape)
        notes = (
            [f"Takes the network for one of the trainer's own, with {activation} (--activation)."] if activation else []
        )
        head = action_head(algorithm, action_space, network)
        return self._surroundings.policy(encoding, network.body, head, *notes)

    def plan(self) -> Plan:
        surroundings, algorithm = self._surroundings, self._algorithm
        observations, actions = surroundings.observation_space, surroundings.action_space
        job = {
            "checkpoint": os.path.abspath(self._path),
            "algorithm": algorithm.name,
            "family": algorithm.family,
            "policy": algorithm.policy,
            "her": surroundings.her,
            "wrappers": tracing.wrappers_job(surroundings.wrappers, observations),
        }
        moments = tracing.moments(surroundings.wrappers, observations)
        return Plan(TRAINER, _PROBE, observations, actions, job, tracing.heads(actions), moments)

    def traced_policy(self, traced: Traced, recording: Recording) -> Policy:
        surroundings = self._surroundings
        if recording.decides:
            head = decided_head(self._algorithm, surroundings.action_space)
        else:
            head = action_head(self._algorithm, surroundings.action_space, Network([], *traced.parts))
        return surroundings.policy(surroundings.casting(), traced.chain(), head)


SB2 = Trainer(
    TRAINER,
    from_files.OPTIONS | {"activation"},
    lambda source, _: is_sb2_model(source),
    Sb2Model,
    causes=(WRAPPER_FOR_JAVA, *from_files.CAUSES),
)
