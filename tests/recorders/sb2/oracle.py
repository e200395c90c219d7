"""Asks the real trainer for its actions and distributions."""

from typing import Any, Callable, Dict, List, NamedTuple, Sequence

import gym
import numpy as np
import stable_baselines as sb
import tensorflow as tf
from gym.spaces import Box, MultiBinary, MultiDiscrete
from replay import Arrays, Replay, policy_inputs
from stable_baselines.common.vec_env import VecEnv

MIN_MARGIN = 1e-3


class Head(NamedTuple):
    """Holds the acting policy, its last linear layer's output, and the names of that layer's variables."""

    policy: Any
    output: tf.Tensor
    weight: str
    bias: str


def learner(model: Any) -> Any:
    return model.model if isinstance(model, sb.HER) else model


def find_head(model: Any) -> Head:
    model = learner(model)
    if isinstance(model, sb.DQN):
        names = [v.name for v in model.params if v.name.startswith("deepq/model/action_value/fully_connected")]
        return Head(model.step_model, model.step_model.q_values, names[-2], names[-1])
    if hasattr(model, "policy_tf"):
        if isinstance(model, sb.DDPG):
            squashed, scope = model.actor_tf, "model/pi/pi"
        elif isinstance(model, sb.SAC):
            squashed, scope = model.policy_tf.deterministic_policy, "model/pi/dense"
        else:
            squashed, scope = model.policy_tf.policy, "model/pi/dense"
        return Head(model.policy_tf, squashed.op.inputs[0], scope + "/kernel:0", scope + "/bias:0")
    policy = model.step.__self__
    return Head(policy, policy.policy, "model/pi/w:0", "model/pi/b:0")


def run(model: Any, inputs: Sequence[Any], starts: np.ndarray) -> Arrays:
    """Calls `predict` on each observation, and also reads the last layer's output and the action distribution."""
    inner, head = learner(model), find_head(model)
    policy = head.policy
    columns: Dict[str, List[np.ndarray]] = {}
    state = policy.initial_state
    for observation, start in zip(inputs, starts):
        if policy.recurrent:
            # The graph's batch size is the number of training environments, so the batch repeats the observation.
            batch, mask = np.stack([observation] * inner.n_envs), [start] * inner.n_envs
            feed = {policy.obs_ph: batch, policy.states_ph: state, policy.dones_ph: mask}
            actions, state = model.predict(batch, state=state, mask=mask, deterministic=True)
            action = actions[0]
        else:
            action, _ = model.predict(observation, deterministic=True)
            feed = {policy.obs_ph: [model._check_obs(observation) if model is not inner else observation]}
        row = {"action": action, "head": inner.sess.run(head.output, feed)[0]}
        if isinstance(inner, sb.SAC):
            row["mean"], row["std"] = (x[0] for x in inner.sess.run([policy.act_mu, policy.std], feed))
        elif hasattr(policy, "pdtype"):
            row.update(distribution(inner.action_space, inner.sess.run(policy.policy_proba, feed)))
        for key, value in row.items():
            columns.setdefault(key, []).append(np.ravel(value))
    return {key: np.array(values, np.float32) for key, values in columns.items()}


def distribution(space: gym.Space, proba: Any) -> Arrays:
    if isinstance(space, Box):
        return {"mean": proba[0][0], "std": proba[1][0]}
    if isinstance(space, MultiDiscrete):
        return {"probs": np.concatenate([part[0] for part in proba])}
    if isinstance(space, MultiBinary):
        return {"probs": np.stack([1 - proba[0], proba[0]], axis=1)}
    return {"probs": proba[0]}


def decisive(space: gym.Space, head: np.ndarray) -> np.ndarray:
    """Marks the rows in which no discrete choice is a near tie."""
    if isinstance(space, Box):
        return np.ones(len(head), bool)
    if isinstance(space, MultiBinary):
        return np.abs(head).min(axis=1) >= MIN_MARGIN
    sizes = space.nvec if isinstance(space, MultiDiscrete) else [space.n]
    ranked = [np.sort(part, axis=1) for part in np.split(head, np.cumsum(sizes)[:-1], axis=1)]
    return np.min([part[:, -1] - part[:, -2] for part in ranked], axis=0) >= MIN_MARGIN


def expected_arrays(model: Any, env: Replay, wrap: Callable[[VecEnv], VecEnv], stateful: bool) -> Arrays:
    """Builds the arrays of expected.npz. Drops each near tie, and for a stateful policy the rest of its episode."""
    arrays = run(model, policy_inputs(env, wrap), env.starts)
    keep = decisive(env.action_space, arrays.pop("head"))
    arrays["obs"] = env.rows
    if stateful:
        arrays["episode_start"] = env.starts
        for index in np.flatnonzero(~env.starts):
            keep[index] &= keep[index - 1]
    return {key: value[keep] for key, value in arrays.items()}
