"""Reads what `policy.save` writes: a policy's weights and its constructor's arguments, without its class."""

from collections.abc import Mapping

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.pickled_objects import PickledName
from sb2jvm.loading.torch import load_torch_archive
from sb2jvm.trainers.sb3.checkpoint import Checkpoint, without_compile_prefix
from sb2jvm.trainers.torch_weights import TorchWeights

_ARGUMENTS_OUTSIDE_POLICY_KWARGS = ("observation_space", "action_space", "lr_schedule")
_ASSUMED_SB3_RELEASE = (1, 0)
"""A policy file names no release, so 1.0 is assumed. Only the zips of earlier releases need special rules."""


def checkpoint_from_policy_file(archive: Archive) -> Checkpoint:
    """Loads a file from `policy.save` as the checkpoint of a model that saved nothing about its training."""
    saved = load_torch_archive(archive)
    with refusing_corrupt_file(archive.name):
        arguments, weights = saved["data"], without_compile_prefix(saved["state_dict"])
        if "features_dim" in arguments:
            raise Refusal(f"{archive.name} holds one network of a policy. Save the whole with model.policy.save.")
        module, _, name = _infer_policy_class(arguments, weights).rpartition(".")
        data = {
            "policy_class": PickledName(module, name),
            "policy_kwargs": {
                key: value for key, value in arguments.items() if key not in _ARGUMENTS_OUTSIDE_POLICY_KWARGS
            },
            "use_sde": arguments.get("use_sde"),
        }
        observation_space, action_space = (read_space(arguments[key]) for key in ("observation_space", "action_space"))
    return Checkpoint(archive, data, weights, observation_space, action_space, _ASSUMED_SB3_RELEASE)


def _infer_policy_class(arguments: Mapping[str, object], weights: TorchWeights) -> str:
    """Returns the dotted name of the built-in policy class that saves these arguments and has these modules."""
    if weights.submodule("q_net"):
        return "stable_baselines3.dqn.policies.DQNPolicy"
    if weights.submodule("quantile_net"):
        return "sb3_contrib.qrdqn.policies.QRDQNPolicy"
    if weights.submodule("actor_target"):
        return "stable_baselines3.td3.policies.TD3Policy"
    if weights.submodule("actor"):
        if "batch_norm" in arguments:
            return "sb3_contrib.crossq.policies.CrossQPolicy"
        if "n_quantiles" in arguments:
            return "sb3_contrib.tqc.policies.TQCPolicy"
        return "stable_baselines3.sac.policies.SACPolicy"
    if weights.submodule("lstm_actor"):
        return "sb3_contrib.common.recurrent.policies.RecurrentActorCriticPolicy"
    if "lr_schedule" not in arguments:
        return "sb3_contrib.ars.policies.ARSPolicy"
    if "use_sde" not in arguments:
        return "sb3_contrib.common.maskable.policies.MaskableActorCriticPolicy"
    return "stable_baselines3.common.policies.ActorCriticPolicy"
