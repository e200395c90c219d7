"""Describes how each of RLlib's API stacks feeds the previous action and reward to the network."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from sb2jvm.policy.common_layers import one_hot
from sb2jvm.policy.layers import (
    Branches,
    Constant,
    Dense,
    FrameStack,
    LayerList,
    PreviousAction,
    PreviousReward,
    Select,
)
from sb2jvm.policy.spaces import Box, Dict, Discrete, Tuple, flat_size
from sb2jvm.trainers.rllib import releases
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.saved_policy import unsupported_feature_error
from sb2jvm.trainers.rllib.spaces import sorted_fields

HistoryWindowSizesAndDelays: TypeAlias = Mapping[str, Mapping[str, int]]
"""This holds the measured size and delay of a model's inputs of recent actions and recent rewards."""


def lstm_action_and_reward_layers(context: PolicyContext) -> LayerList:
    """Returns the step in which LSTMWrapper appends the previous unscaled action and reward to its input."""
    model = context.model_config
    both = (
        model.get("lstm_use_prev_action_reward") is True
        and context.ray_release[releases.LSTM_READS_PREVIOUS_ACTION_AND_REWARD]
    )
    extras: list[LayerList] = []
    if both or model.get("lstm_use_prev_action"):
        extras.append(_encode_previous_action(context))
    if both or model.get("lstm_use_prev_reward"):
        extras.append(_previous_reward_layers(context))
    return [Branches([[], *extras])] if extras else []


def traced_action_and_reward_layers(
    context: PolicyContext, windows: HistoryWindowSizesAndDelays
) -> dict[str, LayerList]:
    """Returns the layers that give a traced network its previous `action` and `reward`, of one or several steps."""
    width = flat_size(context.action_space)
    return {
        "action": [PreviousAction(width), *_stack_recent_steps(windows.get("action"), width)],
        "reward": [*_previous_reward_layers(context), *_stack_recent_steps(windows.get("reward"), 1)],
    }


def _previous_reward_layers(context: PolicyContext) -> LayerList:
    connectors = context.saved.connectors  # Without connectors, clip_rewards affects only the batches for learning.
    return [PreviousReward(), *connectors.reward] if connectors else [PreviousReward()]


def _stack_recent_steps(window: Mapping[str, int] | None, width: int) -> LayerList:
    if window is None:
        return []
    steps = window["size"] // width + window["delay"]
    return [FrameStack(steps, (width,)), Select(range(window["size"]))] if steps > 1 else []


def _encode_previous_action(context: PolicyContext) -> LayerList:
    space, parts = context.action_space, []
    difference = (
        releases.ONE_HOT_PREVIOUS_NESTED_ACTION if isinstance(space, Dict | Tuple) else releases.ONE_HOT_PREVIOUS_ACTION
    )
    for field in sorted_fields(space):
        if context.saved.connectors and isinstance(field.space, Box):
            context.ray_release.require_supported_behavior(releases.CONNECTORS_FEED_BACK_RAW_ACTION)
        is_encoded = bool(one_hot(field.space)) and context.ray_release[difference]
        encoding = one_hot(field.space) if is_encoded else []
        parts.append([Select(field.indices), *encoding])
    return [PreviousAction(flat_size(space)), Branches(parts)]


def inputs_added_by_connector(context: PolicyContext) -> list[tuple[LayerList, int]]:
    """Returns the layers and the width of each input that the connector PrevActionsPrevRewards appends."""
    connectors, space = context.saved.connectors, context.action_space
    extras: list[tuple[LayerList, int]] = []
    if connectors and connectors.previous_action:
        if not isinstance(space, Discrete):
            raise unsupported_feature_error(f"The connector PrevActionsPrevRewards with the action space {space}")
        # RLlib feeds all zeros at an episode's first step, so the one-hot of action 0 is subtracted there.
        first_step = [Constant(np.ones(1)), FrameStack(2, (1,)), Dense(np.array([[-1.0], [1.0]]))]
        both = Branches([[PreviousAction(1), *one_hot(space)], first_step])
        extras.append(([both, Dense(np.vstack([np.eye(space.n), -np.eye(1, space.n)]))], space.n))
    if connectors and connectors.previous_reward:
        extras.append(([PreviousReward()], 1))
    return extras
