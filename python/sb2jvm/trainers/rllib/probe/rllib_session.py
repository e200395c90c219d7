"""Records the inputs and outputs of an RLlib policy that runs in a TensorFlow session."""

from pathlib import Path
from typing import Any, Dict, List

import numpy as np

from ....checking.probe import spaces, tensorflow_graphs
from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.tensors import NetworkTensors
from . import memories


class SessionPolicyRecorder:
    """Finds the network's tensors in a policy's graph, and keeps the values that the session feeds them."""

    def __init__(
        self, policy: Any, episodes: TestEpisodes, own_distribution: bool, distributions: List[Any], width: int
    ) -> None:
        self._policy = policy
        outputs = _logit_tensors(policy, distributions, width)
        self.decides = own_distribution or not outputs
        if own_distribution:
            with policy._sess.graph.as_default():
                action = policy.dist_class(policy._dist_inputs, policy.model).deterministic_sample()
            outputs = spaces.observation_tensors(episodes.action_space, action)
        with policy._sess.graph.as_default():
            next_state = memories.next_state(policy._state_inputs, policy._state_outputs)
        previous = {"action": policy._prev_action_input, "reward": policy._prev_reward_input}
        self._network = NetworkTensors(
            spaces.observation_tensors(episodes.observation_space, policy._obs_input),
            outputs or [policy._sampler if hasattr(policy, "_sampler") else policy._sampled_action],
            policy._state_inputs,
            next_state,
            policy.get_initial_state(),
            {role: tensor for role, tensor in previous.items() if hasattr(tensor, "op")},
        )
        if hasattr(policy, "stochastic"):
            feed = {**policy.extra_compute_action_feed_dict(), policy.stochastic: False}
            policy.extra_compute_action_feed_dict = lambda: feed
        self._feed = tensorflow_graphs.record_session_runs(policy._sess, self._network, episodes)
        self.windows = memories.HistoryWindowMeter(episodes, self._fed_previous_action_and_reward)

    def _fed_previous_action_and_reward(self) -> Dict[str, Any]:
        names = {role: tensor.op.name for role, tensor in self._network.previous.items()}
        return {role: self._feed[name] for role, name in names.items() if name in self._feed}

    def trace(self, folder: Path) -> Dict[str, Any]:
        fixed = {name: value for name, value in self._feed.items() if np.ndim(value) == 0}
        if self._policy._seq_lens is not None:
            fixed[self._policy._seq_lens.op.name] = [1]
        return tensorflow_graphs.save_frozen_graph(self._policy._sess, self._network, self._feed, fixed, folder)


def _logit_tensors(policy: Any, distributions: List[Any], width: int) -> List[Any]:
    """Returns the tensors that hold the inputs of the action distribution, or the Q-values.

    Early releases do not keep them on the policy. There they are the first `width` numbers of the `distributions`,
    which are the inputs of every distribution that the graph has built.
    """
    for name in ("_dist_inputs", "q_values"):
        tensor = getattr(policy, name, None)
        if tensor is not None:
            return [tensor]
    ends = np.cumsum([tensorflow_graphs.shape_with_batch_of_one(tensor)[-1] for tensor in distributions])
    return distributions[: int(np.sum(ends <= width))]
