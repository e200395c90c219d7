"""Describes distributional DQN, in which each action's Q-value is the mean of a distribution over atoms."""

import numpy as np

from sb2jvm.policy.layers import Branches, Dense, LayerList, Reshape, Softmax
from sb2jvm.trainers.rllib.actions import output_width


def expected_q_value_layers(advantage: LayerList, value: LayerList, atoms: int) -> LayerList:
    """Returns layers whose scores rank the actions as their Q-values do. v_min and v_max do not affect the ranking."""
    choices = output_width(advantage) // atoms
    logits = advantage
    if value:  # A dueling head adds the value to each atom's advantage, less that atom's mean over the choices.
        centred = np.kron(np.eye(choices) - 1 / choices, np.eye(atoms))
        shared = np.tile(np.eye(atoms) if output_width(value) == atoms else np.ones((1, atoms)), choices)
        logits = [Branches([advantage, value]), Dense(np.vstack([centred, shared]))]
    support = np.kron(np.eye(choices), np.linspace(-1, 1, atoms)[:, None])
    return [*logits, Reshape((choices, atoms)), Softmax(), Reshape(), Dense(support)]
