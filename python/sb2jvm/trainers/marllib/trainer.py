"""Opens a MARLlib policy: an RLlib policy with MARLlib's own models, under a patched Ray."""

import re
from dataclasses import replace

from sb2jvm.checking.plan import ProbePlan
from sb2jvm.errors import CustomNetwork, Message, Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.pickled_objects import class_name
from sb2jvm.options import Options
from sb2jvm.trainers.interface import Trainer
from sb2jvm.trainers.marllib.changes import evidence_of_modified_code
from sb2jvm.trainers.marllib.networks import build_marllib_network
from sb2jvm.trainers.rllib import classes, tracing
from sb2jvm.trainers.rllib.actions import ActorNetwork
from sb2jvm.trainers.rllib.context import AlgorithmFamily, PolicyContext, build_context
from sb2jvm.trainers.rllib.observations import InputPreprocessing
from sb2jvm.trainers.rllib.saved_policy import Config, SavedPolicy
from sb2jvm.trainers.rllib.trainer import RLLIB_TRAINER, RllibPolicy, load_saved_policy

TRAINER_NAME = "MARLlib"


class MarllibPolicy(RllibPolicy):
    def make_context(self, saved: SavedPolicy) -> PolicyContext:
        name = _custom_model_config(saved).get("algorithm") or re.sub(
            "(Torch)?Policy", "", class_name(saved.policy_class)
        )
        family = _algorithm_family(saved)
        context = build_context(saved, self.options, TRAINER_NAME, str(name).upper(), family)
        config = context.config
        if family == "DDPG":  # MARLlib's IDDPG_DEFAULT_CONFIG turns rescaling off.
            config = {"normalize_actions": False, **config}
        # QMIX acts for a Tuple of agents, and MARLlib's installer removes Ray's Atari RAM preprocessing.
        return replace(context, config=config, acts_for_group=True, scales_atari_ram=False)

    def build_builtin_network(self, inputs: InputPreprocessing) -> ActorNetwork:
        # MARLlib saves every model under its built-in names, so only --code can show that a model is the user's.
        if self.options.code:
            raise CustomNetwork(Message("{--code} defines the model"))
        if override := classes.user_acting_method(self.context.saved.policy_class):
            raise CustomNetwork(
                f"The policy class {class_name(self.context.saved.policy_class)} has its own {override}"
            )
        return build_marllib_network(self.context, inputs)

    def reason_to_suspect_user_code(self) -> str | None:
        return super().reason_to_suspect_user_code() or evidence_of_modified_code(self.context.saved)

    def tracing_plan(self) -> ProbePlan:
        if self.context.family != "actor-critic":
            raise Refusal(
                Message(
                    "{--python} cannot trace MARLlib's {algorithm}. Leave it out if the model is MARLlib's own. "
                    "Pass a model of your own to sb2jvm.export_actor.",
                    algorithm=self.context.algorithm,
                )
            )
        if not self.options.code:
            raise Refusal(
                Message(
                    "MARLlib does not save which model it ran. Pass the file of your own model with {--code}, or leave "
                    "{--python} out if the model is MARLlib's own."
                )
            )
        return tracing.make_tracing_plan(self.context, algorithms=["PPO"])


def _is_marllib_checkpoint(source: InputPath, options: Options) -> bool:
    if not RLLIB_TRAINER.recognises(source, options):
        return False
    try:
        saved = load_saved_policy(source, options)
    except Refusal:  # The reader for plain RLlib will report this error when it opens the files.
        return False
    if saved.config is None:
        return saved.has_weight_matching(r"^(p_branch|q_value|policy_model\.out_branch)\.")
    return "model_arch_args" in _custom_model_config(saved)


def _custom_model_config(saved: SavedPolicy) -> Config:
    model = (saved.config or {}).get("model") or {}
    return model.get("custom_model_config") or {}


def _algorithm_family(saved: SavedPolicy) -> AlgorithmFamily:
    if saved.has_weight_matching(r"^q_value\."):
        return "DQN"
    return "DDPG" if saved.has_weight_matching(r"^policy_model\.") else "actor-critic"


MARLLIB_TRAINER = Trainer(
    TRAINER_NAME, RLLIB_TRAINER.options, _is_marllib_checkpoint, MarllibPolicy, RLLIB_TRAINER.mismatch_causes
)
