"""This module provides `evaluate`, which plays an export without a trainer and reports the episodes' returns."""

import os
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol, TypeAlias

from sb2jvm.environments.flat_env import FlatEnv, GymEnv
from sb2jvm.environments.making import open_env_by_name
from sb2jvm.errors import Message, Option, Refusal, refusing_unexpected_errors
from sb2jvm.formats.manifest import Manifest
from sb2jvm.limits import MAX_EPISODE_STEPS
from sb2jvm.options import expand_user_path, refusals_in_python_spelling
from sb2jvm.progress import progress
from sb2jvm.verify.observation_check import ObservationCollector
from sb2jvm.verify.python_runner import InvalidStepError, PythonRunner
from sb2jvm.verify.replay import read_export_manifest

EpisodeCallback: TypeAlias = Callable[[float, int], None]
"""This callback gets each episode's return and length as soon as the episode ends."""


class _ExportResult(Protocol):
    """This protocol types the result of `sb2jvm.export`, of which only the path is needed."""

    @property
    def path(self) -> Path: ...


@dataclass(frozen=True)
class Evaluation:
    """This result holds each episode's return and length, and training's final mean return if the export has it."""

    returns: list[float]
    lengths: list[int]
    sampled: bool
    training_return: float | None
    _check_observations: Callable[[], Sequence[str] | None] = field(repr=False, compare=False)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def std(self) -> float:
        """Returns the standard deviation of the episode returns, as `numpy.std` computes it."""
        return statistics.pstdev(self.returns)

    @cached_property
    def findings(self) -> Sequence[str] | None:
        """Returns warnings about implausible observations, or None without a JDK. The first use starts a JVM."""
        return self._check_observations()

    def __str__(self) -> str:
        episodes = "1 episode" if len(self.returns) == 1 else f"{len(self.returns):,} episodes"
        actions = "sampled" if self.sampled else "deterministic"
        lines = [
            f"Played {episodes} ({sum(self.lengths):,} steps) with {actions} actions.",
            f"  mean return  {self.mean:.6g}",
            f"  spread       deviation {self.std:.4g}, from {min(self.returns):.6g} to {max(self.returns):.6g}",
        ]
        if self.training_return is not None:
            lines.append(f"  in training  {self.training_return:.6g}, over its last episodes, with sampled actions")
        return "\n".join(lines)


def evaluate(
    export: str | os.PathLike[str] | _ExportResult,
    env: GymEnv | str,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
    *,
    max_steps: int = MAX_EPISODE_STEPS,
    on_episode: EpisodeCallback | None = None,
) -> Evaluation:
    """Play an export in a Gymnasium environment. It needs neither the trainer nor a JVM.

    Args:
        export: The path of an export in any format, or the result of `export`.
        env: The environment that Java stands in for, which is left open; or its Gymnasium ID, or `module:function`.
        episodes: How many episodes to play. Episode k starts with `reset(seed=seed + k)`.
        sample: Draw the actions as in training. The export must have been made with `sampling=True`.
        max_steps: Refuse an episode that is longer.
        on_episode: Gets each episode's return and length.

    Raises:
        Refusal: The environment does not fit the export, raised an exception, or has an episode that does not end.
    """
    if episodes < 1 or max_steps < 1 or seed < 0:
        raise ValueError("`episodes` and `max_steps` must be at least 1, and `seed` at least 0.")
    path = expand_user_path(export) if isinstance(export, str | os.PathLike) else export.path
    with refusals_in_python_spelling({Option("sample"): "sample=True"}):
        return evaluate_in_python(path, env, episodes, seed, sample, max_steps, on_episode)


def evaluate_in_python(
    path: Path,
    env: GymEnv | str,
    episodes: int,
    seed: int,
    sample: bool,
    max_steps: int,
    on_episode: EpisodeCallback | None,
) -> Evaluation:
    """Play an export in a Gymnasium environment, in this process."""
    with refusing_unexpected_errors(path):
        manifest = _read_manifest_and_check_sampling(path, sample)
        runner = PythonRunner(path, manifest, sample)
    returns, lengths, observations = [], [], ObservationCollector(manifest)
    with ExitStack() as cleanup:
        flat_env = FlatEnv(cleanup.enter_context(open_env_by_name(env)) if isinstance(env, str) else env, manifest)
        for episode in range(episodes):
            with progress(f"Playing episode {episode + 1} of {episodes}"):
                episode_return, length = _play_episode(runner, flat_env, seed + episode, max_steps, observations)
            returns.append(episode_return)
            lengths.append(length)
            if on_episode:
                on_episode(episode_return, length)
    return Evaluation(returns, lengths, sample, manifest.training_return, observations.run_observation_check)


def evaluate_in_java(
    export: Path,
    class_name: str,
    classpath: Sequence[str],
    config: Mapping[str, str],
    episodes: int,
    seed: int,
    sample: bool,
    max_steps: int,
    on_episode: EpisodeCallback,
) -> Evaluation:
    """Play an export in a Java simulator, with both in one JVM."""
    from sb2jvm.environments.java.playing import play_in_jvm

    manifest = _read_manifest_and_check_sampling(export, sample)
    play = play_in_jvm(
        export,
        class_name,
        classpath,
        episodes=episodes,
        seed=seed,
        sample=sample,
        max_steps=max_steps,
        config=config,
        on_episode=on_episode,
    )
    return Evaluation(play.returns, play.lengths, sample, manifest.training_return, lambda: play.findings)


def _read_manifest_and_check_sampling(export: Path, sample: bool) -> Manifest:
    """Returns the export's metadata. Raises `Refusal` if `sample` is true and the export cannot sample actions."""
    manifest = read_export_manifest(export)
    if sample and not manifest.has_distribution:
        raise Refusal(
            Message(
                "This {algorithm} policy has no distribution to sample from. Leave {--sample} out.",
                algorithm=manifest.algorithm,
            )
        )
    if sample and not manifest.sampling:
        raise Refusal(Message("{export} cannot sample. Export it again with {--sampling}.", export=export))
    return manifest


def _play_episode(
    runner: PythonRunner, env: FlatEnv, seed: int, max_steps: int, observations: ObservationCollector
) -> tuple[float, int]:
    """Plays one episode and returns its total reward and its length."""
    total, length = 0.0, 0
    try:
        env.reset(seed)
        runner.reset(seed)
        while not env.is_over:
            if length == max_steps:
                raise Refusal(
                    Message(
                        "The episode with the seed {seed} has not ended after {max_steps:,} steps. Give the "
                        "environment a time limit, as gymnasium.wrappers.TimeLimit does, or raise {--max-steps}.",
                        seed=seed,
                        max_steps=max_steps,
                    )
                )
            observations.add(env.observation)
            env.step(runner.compute_action(env.observation, env.action_mask(), env.reward))
            total += env.reward
            length += 1
    except InvalidStepError as problem:
        message = f"Stopped after {length} steps of the episode with the seed {seed}. {str(problem).rstrip('.')}."
        raise Refusal(message) from problem.__cause__
    return total, length
