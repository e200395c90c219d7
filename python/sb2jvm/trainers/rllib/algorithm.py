"""Exports a live RLlib Algorithm: saves a checkpoint, reads it, and checks the export against the Algorithm."""

import random
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.checking.check import describe_and_check
from sb2jvm.checking.player import PlayRequest
from sb2jvm.checking.stock_modules import has_hooks_or_patched_methods, is_unmodified_stock_network
from sb2jvm.errors import Refusal
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.live_player import ExportedGraphPlayer, LivePlayer
from sb2jvm.trainers.probe_player import ProbePlayer
from sb2jvm.trainers.real_play import play_episodes
from sb2jvm.trainers.rllib import multi_agent
from sb2jvm.trainers.rllib.probe import offline_ray
from sb2jvm.trainers.rllib.trainer import RllibPolicy
from sb2jvm.wrappers.live import InspectedWrappers, TrainingProgress, inspect_env, snapshot_env_wrappers

_UNSEEN_WRAPPERS_NOTE = (
    "sb2jvm cannot see into this Algorithm's environment, so the work of any wrapper in it is Java's."
)
_REWARD_INPUT_NOTE = "The policy reads the reward as RLlib got it, so Java must apply any wrapper's change of rewards."
# RLlib runs a custom RLModule or ModelV2 through one of these methods.
_FORWARD_METHODS = ("forward", "forward_rnn", "forward_inference", "_forward_inference", "_forward")


def describe_and_check_algorithm(
    algorithm: Any, options: Options, java_replaces: object, play: PlayRequest | None, scratch: Path
) -> Policy:
    checkpoint = scratch / "checkpoint"
    _save_checkpoint(algorithm, checkpoint)
    opened = RllibPolicy(InputPath(checkpoint), options)
    wrapped = _inspect_env_wrappers(algorithm, opened, java_replaces, play)
    if play is None:
        _refuse_network_reading_env_state(algorithm, opened, wrapped)

    def check_against(player: LivePlayer) -> Policy:
        return describe_and_check(player, play_episodes(player, play))

    if _can_check_in_this_process(algorithm, opened):
        from sb2jvm.trainers.rllib.player import open_algorithm_player  # This module imports torch.

        with open_algorithm_player(algorithm, opened, wrapped, scratch) as player:
            policy = check_against(player)
    else:
        _refuse_model_with_hooks(algorithm, opened)
        probe = ProbePlayer(opened, replace(options, python=Path(sys.executable)))
        policy = check_against(ExportedGraphPlayer(describe_and_check(probe), probe.episode_plan.heads, wrapped))
    if "prev_reward" in lower_policy(policy).graph.inputs:
        policy = replace(policy, java_work=[*policy.java_work, _REWARD_INPUT_NOTE])
    return replace(policy, side_files=())


def _inspect_env_wrappers(
    algorithm: Any, opened: RllibPolicy, java_replaces: object, play: PlayRequest | None
) -> InspectedWrappers:
    """Inspects the wrappers of the first env runner's environment, or else those of the `play` environment."""
    context = opened.context
    policy_spaces = context.observation_space, context.action_space
    has_named_policies = bool(set(algorithm.config["policies"] or ()) - {"default_policy"})
    is_played = play is not None

    def snapshot_env_of_runner(runner: Any) -> object:
        if getattr(runner, "env", None) is None:
            return None
        if multi_agent.is_multi_agent(runner.env):
            return (
                None if is_played else multi_agent.snapshot_or_replaced_env(runner.env, *policy_spaces, replaced_name)
            )
        return None if has_named_policies else snapshot_env_wrappers(runner.env)

    replaced_name = java_replaces if isinstance(java_replaces, str) else None  # Ray pickles it for remote runners.
    group = algorithm.env_runner_group if hasattr(algorithm, "env_runner_group") else algorithm.workers
    each_runner = group.foreach_env_runner if hasattr(group, "foreach_env_runner") else group.foreach_worker
    env = next(filter(None, each_runner(snapshot_env_of_runner)), None)
    if isinstance(env, multi_agent.EnvReplacedByJava):
        return _with_java_replacement_notes(env, inspect_env(policy_spaces), java_replaces)
    if env is None:
        if play is None:
            return replace(inspect_env(policy_spaces, java_replaces), java_work=[_UNSEEN_WRAPPERS_NOTE])
        env = play.env
    wrapped = inspect_env(env, java_replaces, training=_training_progress(algorithm), played=play is not None)
    for shown, expected in (
        (wrapped.actor_observation_space, context.observation_space),
        (wrapped.actor_action_space, context.action_space),
    ):
        if [field.size for field in spaces.fields(shown)] != [field.size for field in spaces.fields(expected)]:
            raise Refusal(f"The environment has the space {shown}, but the policy has {expected}.")
    return wrapped


def _with_java_replacement_notes(
    env: multi_agent.EnvReplacedByJava, bare: InspectedWrappers, java_replaces: object
) -> InspectedWrappers:
    """Returns `bare` with notes that Java replaces the whole multi-agent environment and does its wrappers' work."""
    if java_replaces not in (None, env.name):
        raise Refusal(
            f"sb2jvm cannot take the multi-agent environment {env.name} apart, so Java stands in for all of it. "
            "Leave java_replaces out."
        )
    java_work = [f"Do the work of {name}, which may change the observation or the action." for name in env.wrappers]
    note = f"Java stands in for {env.name} and all within it, as one agent. No wrapper is inside the export."
    return replace(bare, notes=[note], java_work=java_work)


def _refuse_network_reading_env_state(algorithm: Any, opened: RllibPolicy, wrapped: InspectedWrappers) -> None:
    """Refuses a custom torch network that reads a variable which the local env runner's environment may change."""
    saved = opened.context.saved
    env = getattr(_local_runner(algorithm), "env", None)
    if env is None or not saved.is_torch:
        return
    network = algorithm.get_module(saved.policy) if saved.new_stack else algorithm.get_policy(saved.policy).model
    if is_unmodified_stock_network(network):
        return
    for method in _FORWARD_METHODS:
        if hasattr(network, method):
            replace(wrapped, local_env_without_play=env).refuse_network_reading_env_state(getattr(network, method))


def _local_runner(algorithm: Any) -> Any:
    return algorithm.env_runner if hasattr(algorithm, "env_runner") else algorithm.workers.local_worker()


def _training_progress(algorithm: Any) -> TrainingProgress:
    config = algorithm.config
    if _uses_new_api_stack(algorithm):
        steps = algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0)
    else:
        steps = algorithm._counters["num_env_steps_sampled"]
    # Earlier releases of Ray call the env runners "workers".
    runners = config.get("num_env_runners") or config.get("num_workers") or 1
    return TrainingProgress(
        int(steps), runners * (config.get("num_envs_per_env_runner") or config["num_envs_per_worker"])
    )


def _refuse_model_with_hooks(algorithm: Any, opened: RllibPolicy) -> None:
    saved = opened.context.saved
    if saved.is_torch and has_hooks_or_patched_methods(algorithm.get_policy(saved.policy).model):
        raise Refusal(
            "The model has a hook or a replaced method. This Algorithm can be checked only from its checkpoint, which "
            "lacks those. Move that work into the model's class."
        )


def _save_checkpoint(algorithm: Any, folder: Path) -> None:
    """Saves a checkpoint of the Algorithm. It avoids Algorithm.save, which would also report that to Tune."""
    if offline_ray.RAY_VERSION < (2, 1):
        raise Refusal("A live Algorithm needs Ray 2.1 or later. Save a checkpoint, and pass its path.")
    folder.mkdir()
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if _uses_new_api_stack(algorithm):
            algorithm.save_to_path(str(folder))
            return
        for each in _local_runner(algorithm).filters.values():  # Saving empties each filter's buffer of observations.
            undo.callback(vars(each).update, dict(vars(each)))
        algorithm.save_checkpoint(str(folder))


def _uses_new_api_stack(algorithm: Any) -> bool:
    return getattr(algorithm.config, "enable_env_runner_and_connector_v2", False) is True


def _can_check_in_this_process(algorithm: Any, opened: RllibPolicy) -> bool:
    """Returns whether the policy can be checked in this process, and need not be restored in a new one.

    TensorFlow counts steps in variables that a copy of the policy would share, and IMPALA's learner thread changes a
    Policy's weights at any moment.
    """
    saved = opened.context.saved
    if saved.new_stack:
        return True
    learns_in_thread = getattr(algorithm, "_learner_thread", None) is not None
    model = algorithm.get_policy(saved.policy).model
    is_plain_model = saved.is_torch and not hasattr(model, "forward_inference")
    return is_plain_model and saved.connectors is not None and not learns_in_thread
