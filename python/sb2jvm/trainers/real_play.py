"""Implements `play=`: the user's policy plays episodes in the real environment, and each step is recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sb2jvm.checking.player import PlayRequest, RealPlay
from sb2jvm.environments.auto_resetting import AutoResettingEnvs
from sb2jvm.errors import Refusal, describe_error
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.live_player import LivePlayer, PolicyInput, PolicyOutput, rows_with_policy_outputs
from sb2jvm.wrappers.live.play_recording import recording_real_play

_MAX_PLAYED_STEPS = 10_000
"""Playing stops after this many steps in each environment."""
_MAX_RECORDED_OBSERVATION_VALUES = 1 << 26
"""Playing also stops once the recorded observations hold this many numbers, which take 512 MB."""


@dataclass(eq=False)
class _StepRecord:
    """Holds the action mask and previous reward that the policy got in one step, and what the policy returned."""

    mask: Array
    reward: float
    policy_output: PolicyOutput


def play_episodes(player: LivePlayer, request: PlayRequest | None) -> RealPlay | None:
    if request is None:
        return None
    with recording_real_play(request.env, player.wrapped) as recording:
        judged = recording.members[:1] if player.judges_one_environment else recording.members
        steps, episodes = _step_environments(player, AutoResettingEnvs(request.env), judged, request.episodes)
        recorded_rows = recording.rows()[: len(judged)]
    taken: list[_StepRecord] = []
    for member, member_rows in zip(judged, recorded_rows, strict=True):
        taken += [steps[step][member] for step in member_rows["step"]]
    if not taken:
        raise Refusal("In `play`, no action reached the environment that Java stands in for.")
    rows = {name: np.concatenate([each[name] for each in recorded_rows]) for name in ("obs", "action", "episode_start")}
    rows["mask"] = np.array([step.mask for step in taken])
    rows["prev_reward"] = np.array([step.reward for step in taken], np.float32)
    return RealPlay(rows_with_policy_outputs(rows, [step.policy_output for step in taken]), episodes)


def _step_environments(
    player: LivePlayer, env: AutoResettingEnvs, judged: list[int], episodes: int
) -> tuple[list[list[_StepRecord]], int]:
    """Returns each environment's record for every step, and the number of episodes that ended in those `judged`."""
    choices = sum(map(len, player.episode_plan.heads))
    numbers_in_a_step = spaces.flat_size(player.wrapped.observation_space) * env.count
    affordable_steps = max(_MAX_RECORDED_OBSERVATION_VALUES // numbers_in_a_step, 2)
    steps: list[list[_StepRecord]] = []
    ended = 0
    with _report_errors_as_failure_of("The environment"):
        env.reset()
    while ended < episodes and len(steps) < min(_MAX_PLAYED_STEPS, affordable_steps):
        with _report_errors_as_failure_of("The environment"):
            masks = env.action_masks(choices) if player.reads_mask else np.ones((env.count, choices), np.float32)
        steps.append([])
        for member, is_first in enumerate(env.starts):
            memory = None if is_first else steps[-2][member].policy_output.memory
            reward = 0.0 if is_first else float(env.rewards[member])
            policy_input = PolicyInput(
                env.observation_fields(member), memory, is_first, masks[member], reward, member in judged
            )
            with _report_errors_as_failure_of(player.source):
                steps[-1].append(_StepRecord(masks[member], reward, player.act(policy_input)))
        with _report_errors_as_failure_of("The environment"):
            ended += int(env.step([step.policy_output.action for step in steps[-1]])[judged].sum())
    if not ended and len(steps) == _MAX_PLAYED_STEPS:
        raise Refusal(
            f"No episode of `play` ended within {_MAX_PLAYED_STEPS:,} steps, so nothing was exported. If the task "
            "has no end, wrap that environment in Gymnasium's TimeLimit."
        )
    return steps, ended


@contextmanager
def _report_errors_as_failure_of(culprit: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"{culprit} failed in `play` ({describe_error(error)}), so nothing was exported.") from error
