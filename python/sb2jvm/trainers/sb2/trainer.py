"""Opens a Stable-Baselines 2 model. Tracing starts at the observation placeholder, before encoding and scaling."""

import os
from functools import cached_property
from pathlib import Path

from sb2jvm.checking.plan import ProbePlan
from sb2jvm.checking.probe_result import ProbeResult, TracedNetwork
from sb2jvm.errors import Option, naming_trainer_in_refusals
from sb2jvm.loading.baselines import is_sb2_model
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.common_layers import one_hot
from sb2jvm.policy.description import NetworkParts, Policy
from sb2jvm.trainers.interface import WRAPPER_LEFT_TO_JAVA_MISMATCH_CAUSE, TraceablePolicy, Trainer
from sb2jvm.trainers.sb2 import algorithms, inputs
from sb2jvm.trainers.sb2.actions import action_head, head_for_traced_action
from sb2jvm.trainers.sb2.checkpoint import load_checkpoint
from sb2jvm.trainers.sb2.context import TRAINER_NAME, PolicyContext, read_model_spaces
from sb2jvm.trainers.sb2.networks import NetworkIoShapes
from sb2jvm.trainers.sb2.stock import stock_network
from sb2jvm.wrappers import tracing
from sb2jvm.wrappers.files import from_files

_PROBE_SCRIPT_PATH = Path(__file__).parent / "probe" / "policy.py"


class Sb2Model(TraceablePolicy):
    def __init__(self, source: InputPath, options: Options) -> None:
        self._path = source.path
        self._options = options
        self._checkpoint = load_checkpoint(source)
        self._algorithm = algorithms.identify_algorithm(self._checkpoint.data)

    @cached_property
    def _policy_context(self) -> PolicyContext:
        with naming_trainer_in_refusals(TRAINER_NAME, self._algorithm.name):
            return PolicyContext.from_checkpoint(self._checkpoint, self._path, self._options)

    def stock_policy(self) -> Policy:
        """Describes the policy. The network is read first, so a model that cannot be exported asks for no options."""
        checkpoint, algorithm, activation = self._checkpoint, self._algorithm, self._options.activation
        model_space, action_space = read_model_spaces(checkpoint)
        continuous = isinstance(action_space, spaces.Box)
        shapes = NetworkIoShapes(
            spaces.one_hot_encoded_shape(model_space), spaces.one_hot_encoded_size(action_space), continuous
        )
        with naming_trainer_in_refusals(TRAINER_NAME, algorithm.name):
            architecture, network = stock_network(checkpoint, algorithm, shapes, activation)

        encoding = [*self._policy_context.placeholder_cast_steps(), *one_hot(model_space)]
        if architecture.cnn:
            encoding += inputs.image_scaling_steps(model_space)
        if algorithm.family == "ddpg":
            encoding += inputs.ddpg_normalization_steps(checkpoint, model_space.shape)
        notes = []
        if activation:
            notes.append(f"Takes the network for one of the trainer's own, with {activation} ({Option('activation')}).")
        head = action_head(algorithm, action_space, network)
        return self._policy_context.build_policy(encoding, network.body, head, *notes)

    def tracing_plan(self) -> ProbePlan:
        context, algorithm = self._policy_context, self._algorithm
        observations, actions = context.observation_space, context.action_space
        job = {
            "checkpoint": os.path.abspath(self._path),
            "algorithm": algorithm.name,
            "family": algorithm.family,
            "policy": algorithm.policy,
            "her": context.her,
            "wrappers": tracing.wrapper_settings_for_probe(context.wrappers, observations),
        }
        moments = tracing.mean_and_std_by_field(context.wrappers, observations)
        return ProbePlan(
            TRAINER_NAME, _PROBE_SCRIPT_PATH, observations, actions, job, tracing.logit_ranges(actions), moments
        )

    def traced_policy(self, traced: TracedNetwork, recording: ProbeResult) -> Policy:
        context = self._policy_context
        if recording.network_outputs_action:
            head = head_for_traced_action(self._algorithm, context.action_space)
        else:
            head = action_head(self._algorithm, context.action_space, NetworkParts([], *traced.output_selectors))
        return context.build_policy(context.placeholder_cast_steps(), traced.input_selection_and_network_layers(), head)


SB2_TRAINER = Trainer(
    TRAINER_NAME,
    from_files.WRAPPER_OPTION_NAMES | {"activation"},
    lambda source, _: is_sb2_model(source),
    Sb2Model,
    mismatch_causes=(WRAPPER_LEFT_TO_JAVA_MISMATCH_CAUSE, *from_files.MISMATCH_CAUSES),
)
