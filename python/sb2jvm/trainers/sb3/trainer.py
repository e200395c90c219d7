"""Opens a Stable-Baselines3 model. Tracing starts at the tensor that `_predict` receives, before `preprocess_obs`."""

from dataclasses import replace
from functools import cached_property

from sb2jvm.checking.plan import ProbePlan
from sb2jvm.checking.probe_result import ProbeResult, TracedNetwork
from sb2jvm.errors import CustomNetwork, Option, Refusal, naming_trainer_in_refusals
from sb2jvm.loading.baselines import is_sb3_model, is_sb3_policy_only_file
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.interface import UNSEEN_WRAPPER_MISMATCH_CAUSE, OpenedPolicy, TraceablePolicy, Trainer
from sb2jvm.trainers.sb3 import policies, tracing
from sb2jvm.trainers.sb3.checkpoint import TRAINER_NAME, Checkpoint
from sb2jvm.trainers.sb3.context import VecWrapperContext
from sb2jvm.trainers.sb3.context_from_files import context_from_files
from sb2jvm.trainers.sb3.policy_file import checkpoint_from_policy_file
from sb2jvm.wrappers.files import from_files

_LOAD_POLICY_ADVICE = (
    "Export the zip of model.save, or load this policy with its own class and pass it to sb2jvm.export."
)
_UNKNOWN_POLICY_CLASS_NOTE = (
    "The file names no policy class, so the trainer's own is taken. If you wrote a subclass, load the policy with it "
    "and pass that to sb2jvm.export."
)


class Sb3Model(TraceablePolicy):
    """Reads a zip that `model.save` wrote."""

    def __init__(self, source: InputPath, options: Options) -> None:
        self._path = source.path
        self._options = options
        self._checkpoint = Checkpoint.from_archive(source.archive)

    @cached_property
    def _policy_context(self) -> VecWrapperContext:
        return context_from_files(self._checkpoint, self._path, self._options)

    def stock_policy(self) -> Policy:
        """Describes the policy. The network is read first, so a model that cannot be exported asks for no options."""
        policy = policies.stock_policy(self._checkpoint)
        with naming_trainer_in_refusals(TRAINER_NAME, policy.algorithm):
            return policies.with_vec_env_wrapper_steps(policy, self._checkpoint, self._policy_context)

    def tracing_plan(self) -> ProbePlan:
        return tracing.make_tracing_plan(self._checkpoint, self._policy_context)

    def traced_policy(self, traced: TracedNetwork, recording: ProbeResult) -> Policy:
        policy = policies.traced_policy(self._checkpoint, traced, recording.report)
        return policies.with_vec_env_wrapper_steps(policy, self._checkpoint, self._policy_context)


class Sb3PolicyFile(OpenedPolicy):
    """Reads a file that `policy.save` wrote. The file names no class, so the trainer cannot load it for tracing."""

    def __init__(self, source: InputPath, options: Options) -> None:
        self._path = source.path
        self._options = options
        self._checkpoint = checkpoint_from_policy_file(source.archive)

    def stock_policy(self) -> Policy:
        try:
            policy = policies.stock_policy(self._checkpoint)
        except CustomNetwork as custom:
            raise Refusal(custom.facts[Option("python")] + " " + _LOAD_POLICY_ADVICE) from custom
        if policy.algorithm == "ARS" and isinstance(policy.action_space, spaces.Box):
            raise Refusal(f"{self._path} does not say whether ARS squashed its actions. {_LOAD_POLICY_ADVICE}")
        policy = replace(policy, notes=[*policy.notes, _UNKNOWN_POLICY_CLASS_NOTE])
        with naming_trainer_in_refusals(TRAINER_NAME, policy.algorithm):
            context = context_from_files(self._checkpoint, self._path, self._options)
            return policies.with_vec_env_wrapper_steps(policy, self._checkpoint, context)


def _is_sb3_file(source: InputPath, options: Options) -> bool:
    return is_sb3_model(source) or is_sb3_policy_only_file(source)


def _open_sb3_file(source: InputPath, options: Options) -> OpenedPolicy:
    return Sb3Model(source, options) if is_sb3_model(source) else Sb3PolicyFile(source, options)


_ACCEPTED_OPTIONS = from_files.WRAPPER_OPTION_NAMES | {"image_layout", "frame_axis"}
_MISMATCH_CAUSES = (
    f"{UNSEEN_WRAPPER_MISMATCH_CAUSE}, such as Gymnasium's NormalizeObservation or RescaleAction. "
    "A saved model does not show "
    "it: load the model with its environment, and pass it to sb2jvm.export.",
    *from_files.MISMATCH_CAUSES,
)

SB3_TRAINER = Trainer(TRAINER_NAME, _ACCEPTED_OPTIONS, _is_sb3_file, _open_sb3_file, _MISMATCH_CAUSES)
