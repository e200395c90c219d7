"""Saves a live Algorithm, reads that checkpoint, and holds the result to the Algorithm's own actions."""

import copy
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.checking.check import checked_policy
from sb2jvm.checking.plan import for_probe
from sb2jvm.checking.player import Played, Player
from sb2jvm.checking.probe.script import Script
from sb2jvm.checking.probe.user_code import Loader, Unusable, UserCode
from sb2jvm.errors import Refusal
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.rllib.probe import offline_ray
from sb2jvm.trainers.rllib.trainer import RllibPolicy
from sb2jvm.verify.rows import Rows

_TRACED = "The network was traced from the Algorithm's own code."


def checked_algorithm(
    algorithm: Any, options: Options, scratch: Path, describe: Callable[[Path, Options], Policy]
) -> Policy:
    checkpoint = scratch / "checkpoint"
    _save(algorithm, checkpoint)
    opened = RllibPolicy(Source(checkpoint), options)
    if _plays_in_place(algorithm, opened):
        return _checked_in_place(algorithm, opened, scratch)
    return describe(checkpoint, replace(options, python=Path(sys.executable)))


def _save(algorithm: Any, folder: Path) -> None:
    """Algorithm.save would also report the checkpoint to Tune."""
    if offline_ray.RELEASE < (2, 1):
        raise Refusal("A live Algorithm needs Ray 2.1 or later. Save a checkpoint, and pass its path.")
    folder.mkdir()
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if _is_new_stack(algorithm):
            algorithm.save_to_path(str(folder))
            return
        worker = algorithm.env_runner if hasattr(algorithm, "env_runner") else algorithm.workers.local_worker()
        for each in worker.filters.values():  # Saving empties a filter's buffer of recent observations.
            undo.callback(vars(each).update, dict(vars(each)))
        algorithm.save_checkpoint(str(folder))


def _is_new_stack(algorithm: Any) -> bool:
    return getattr(algorithm.config, "enable_env_runner_and_connector_v2", False) is True


def _plays_in_place(algorithm: Any, opened: RllibPolicy) -> bool:
    """Otherwise a new process restores the checkpoint, as with --python.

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


def _checked_in_place(algorithm: Any, opened: RllibPolicy, scratch: Path) -> Policy:
    from sb2jvm.checking.live_torch import evaluating

    saved = opened.context.saved
    if saved.new_stack:
        network = algorithm.get_module(saved.policy)
        saved.weights = network.get_state()  # The learner's, which were saved, may be some steps ahead.
    else:
        network = algorithm.get_policy(saved.policy).model
    with evaluating(network) as eval_mode, ExitStack() as cleanup:
        return checked_policy(_AlgorithmPlayer(algorithm, opened, network, scratch, eval_mode, cleanup))


class _AlgorithmPlayer(Player):
    source = "the Algorithm"

    def __init__(
        self, algorithm: Any, opened: RllibPolicy, network: Any, scratch: Path, eval_mode: Any, cleanup: ExitStack
    ) -> None:
        self._plan = opened.plan()
        self.script_plan = self._plan.script_plan
        self._algorithm, self._opened, self._network = algorithm, opened, network
        self._scratch, self._eval_mode, self._cleanup = scratch, eval_mode, cleanup

    def play(self, script: Rows) -> Played:
        plan = self._plan
        np.savez(self._scratch / "script.npz", **script)  # type: ignore[arg-type]
        spaces = {"observation_space": for_probe(plan.observation_space), "action_space": for_probe(plan.action_space)}
        job = {**plan.job, **spaces}
        scripted = Script(offline_ray.gym, job, self._scratch)
        self._watcher = self._cleanup.enter_context(
            _playing(self._algorithm, self._opened, self._network, job, scripted)
        )
        return Played(*scripted.recorded())

    def stock_policy(self) -> Policy | None:
        try:
            return self._opened.undoubted_policy()
        except Refusal:
            return None

    def traced_policy(self) -> Policy:
        watcher = self._watcher
        traced = self._eval_mode.trace(watcher.example(), watcher.forward, quick=True)
        windows = {} if self._opened.context.saved.new_stack else watcher.windows.report()
        policy = self._opened.around_trace(traced, watcher.decides, windows)
        return replace(policy, notes=[*policy.notes, _TRACED])


@contextmanager
def _playing(algorithm: Any, opened: RllibPolicy, network: Any, job: dict[str, Any], script: Script) -> Iterator[Any]:
    """What has played the script, and can run its last step again for a trace."""
    saved = opened.context.saved
    try:
        if saved.new_stack:
            from sb2jvm.trainers.rllib.probe.module import ModulePlayer

            player = ModulePlayer(network, job, script, Loader(UserCode(None)))
            player.play()
            yield player
        else:
            from sb2jvm.trainers.rllib.probe.policy import has_own_distribution, no_noise
            from sb2jvm.trainers.rllib.probe.rllib_eager import EagerWatcher

            for module in network.modules():
                if hasattr(module, "_f_epsilon"):
                    module._f_epsilon = no_noise
            policy = _twin(algorithm.get_policy(saved.policy))
            watcher = EagerWatcher(policy, script, has_own_distribution(policy, job))
            with watcher.watching():
                _play_with_connectors(policy, script)
                watcher.decides |= job["family"] == "DDPG"
                yield watcher
    except Unusable as error:
        raise Refusal(str(error)) from error


def _twin(policy: Any) -> Any:
    """A policy with the same model, whose counters, exploration and connectors are its own."""
    from ray.rllib.connectors.util import restore_connectors_for_policy

    twin = copy.copy(policy)
    twin.exploration = copy.copy(policy.exploration)
    twin.agent_connectors = restore_connectors_for_policy(twin, policy.agent_connectors.to_state())
    twin.action_connectors = restore_connectors_for_policy(twin, policy.action_connectors.to_state())
    twin.config = {**policy.config, "explore": False}
    return twin


def _play_with_connectors(policy: Any, script: Script) -> None:
    from ray.rllib.utils.policy import local_policy_inference

    observation, reward, episode = script.observation(), 0.0, 0
    while not script.finished:
        if script.present("episode_start"):
            episode += 1
        ((action, _, _),) = local_policy_inference(policy, str(episode), "agent", observation, reward)
        observation, reward, _ = script.step(action)
