"""Opens a MARLlib policy: an RLlib policy with MARLlib's own models, under a patched Ray."""

import re
from dataclasses import replace

from sb2jvm.checking.plan import Plan
from sb2jvm.errors import CustomNetwork, Message, Refusal
from sb2jvm.loading.pickled_objects import class_name
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.trainers.interface import Trainer
from sb2jvm.trainers.marllib.changes import sign_of_change
from sb2jvm.trainers.marllib.networks import marllib_network
from sb2jvm.trainers.rllib import classes, tracing
from sb2jvm.trainers.rllib.actions import ActingModel
from sb2jvm.trainers.rllib.context import Family, PolicyContext, resolve
from sb2jvm.trainers.rllib.observations import Inputs
from sb2jvm.trainers.rllib.saved_policy import Config, SavedPolicy
from sb2jvm.trainers.rllib.trainer import RLLIB, RllibPolicy, saved_policy

TRAINER = "MARLlib"


class MarllibPolicy(RllibPolicy):
    def context_of(self, saved: SavedPolicy) -> PolicyContext:
        name = _settings(saved).get("algorithm") or re.sub("(Torch)?Policy", "", class_name(saved.maker))
        family = _family(saved)
        context = resolve(saved, self.options, TRAINER, str(name).upper(), family)
        config = context.config
        if family == "DDPG":  # MARLlib's IDDPG_DEFAULT_CONFIG turns rescaling off.
            config = {"normalize_actions": False, **config}
        # QMIX acts for a Tuple of agents, and MARLlib's installer patches Ray's rule for Atari RAM out.
        return replace(context, config=config, acts_for_group=True, scales_atari_ram=False)

    def stock_network(self, inputs: Inputs) -> ActingModel:
        # MARLlib registers every model under its own names, so only --code can say that one is the user's.
        if self.options.code:
            raise CustomNetwork(Message("{--code} defines the model"))
        if override := classes.acting_override(self.context.saved.maker):
            raise CustomNetwork(f"The policy class {class_name(self.context.saved.maker)} has its own {override}")
        return marllib_network(self.context, inputs)

    def doubt(self) -> str | None:
        return super().doubt() or sign_of_change(self.context.saved)

    def plan(self) -> Plan:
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
        return tracing.plan(self.context, algorithms=["PPO"])


def _recognises(source: Source, options: Options) -> bool:
    if not RLLIB.recognises(source, options):
        return False
    try:
        saved = saved_policy(source, options)
    except Refusal:  # RLlib's trainer will recognise the files, and give this refusal when it opens them.
        return False
    if saved.config is None:
        return saved.has_weight(r"^(p_branch|q_value|policy_model\.out_branch)\.")
    return "model_arch_args" in _settings(saved)


def _settings(saved: SavedPolicy) -> Config:
    model = (saved.config or {}).get("model") or {}
    return model.get("custom_model_config") or {}


def _family(saved: SavedPolicy) -> Family:
    if saved.has_weight(r"^q_value\."):
        return "DQN"
    return "DDPG" if saved.has_weight(r"^policy_model\.") else "actor-critic"


MARLLIB = Trainer(TRAINER, RLLIB.options, _recognises, MarllibPolicy, RLLIB.causes)
