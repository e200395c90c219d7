"""The previous action and reward, as each API stack hands them to the network."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from sb2jvm.policy.chains import one_hot
from sb2jvm.policy.layers import Branches, Chain, Constant, Dense, FrameStack, PreviousAction, PreviousReward, Select
from sb2jvm.policy.spaces import Box, Dict, Discrete, Tuple, flat_size
from sb2jvm.trainers.rllib import releases
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.saved_policy import unsupported
from sb2jvm.trainers.rllib.spaces import sorted_fields

Windows: TypeAlias = Mapping[str, Mapping[str, int]]
"""The size and the delay of the windows of previous actions and rewards, as a probe measured them."""


def for_lstm(context: PolicyContext) -> Chain:
    """The step by which LSTMWrapper appends the previous action, as the network gave it, and the previous reward."""
    model, connectors = context.model, context.saved.connectors
    both = model.get("lstm_use_prev_action_reward") is True and context.release[releases.READS_PREVIOUS]
    extras: list[Chain] = []
    if both or model.get("lstm_use_prev_action"):
        extras.append(_encoded_action(context))
    if both or model.get("lstm_use_prev_reward"):
        # Without connectors, clip_rewards affects only the batches for learning.
        extras.append([PreviousReward(), *(connectors.reward if connectors else [])])
    return [Branches([[], *extras])] if extras else []


def for_trace(context: PolicyContext, windows: Windows) -> dict[str, Chain]:
    """The previous `action` and `reward` for a traced network. Attention reads several steps of each."""
    connectors, width = context.saved.connectors, flat_size(context.action_space)
    return {
        "action": [PreviousAction(width), *_window(windows.get("action"), width)],
        "reward": [PreviousReward(), *(connectors.reward if connectors else []), *_window(windows.get("reward"), 1)],
    }


def _window(window: Mapping[str, int] | None, width: int) -> Chain:
    if window is None:
        return []
    steps = window["size"] // width + window["delay"]
    return [FrameStack(steps, (width,)), Select(range(window["size"]))] if steps > 1 else []


def _encoded_action(context: PolicyContext) -> Chain:
    space, parts = context.action_space, []
    difference = releases.ONE_HOT_PREVIOUS_PARTS if isinstance(space, Dict | Tuple) else releases.ONE_HOT_PREVIOUS
    for field in sorted_fields(space):
        if context.saved.connectors and isinstance(field.space, Box):
            context.release.require(releases.CONNECTORS_KEEP_RAW_ACTION)
        encoded = bool(one_hot(field.space)) and context.release[difference]
        parts.append([Select(field.indices), *(one_hot(field.space) if encoded else [])])
    return [PreviousAction(flat_size(space)), Branches(parts)]


def from_connector(context: PolicyContext) -> list[tuple[Chain, int]]:
    """What PrevActionsPrevRewards adds to the observation, with the width of each part."""
    connectors, space = context.saved.connectors, context.action_space
    extras: list[tuple[Chain, int]] = []
    if connectors and connectors.previous_action:
        if not isinstance(space, Discrete):
            raise unsupported(f"The connector PrevActionsPrevRewards with the action space {space}")
        # An episode starts with no choice at all, so the one-hot of choice 0 is taken back in the first step.
        first_step = [Constant(np.ones(1)), FrameStack(2, (1,)), Dense(np.array([[-1.0], [1.0]]))]
        both = Branches([[PreviousAction(1), *one_hot(space)], first_step])
        extras.append(([both, Dense(np.vstack([np.eye(space.n), -np.eye(1, space.n)]))], space.n))
    if connectors and connectors.previous_reward:
        extras.append(([PreviousReward()], 1))
    return extras
