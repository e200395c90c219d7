"""Watches an RLlib policy that runs eagerly, in torch or in TensorFlow.

Each algorithm and release has its own way from the model to the action's distribution. So the sampler's last call is
made again, with the model's inputs exchanged for traced ones, and is broken off at the distribution.
"""

import contextlib
import functools
import threading
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Optional

import numpy as np
from ray.rllib.models.action_dist import ActionDistribution
from ray.rllib.models.modelv2 import ModelV2

from ....checking.probe import spaces
from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.tensors import Tensors
from ....checking.probe.user_code import Unusable
from . import memories

_PREVIOUS = {"action": "prev_actions", "reward": "prev_rewards"}


class _Reached(BaseException):
    """Ends a traced call once it has reached the action distribution."""


class EagerWatcher:
    """Keeps the tensors that enter and leave a policy's model, and can repeat the last call on traced tensors.

    `decides` is true for a distribution of the user's own. The traced network then ends in the deterministic action.
    """

    def __init__(self, policy: Any, episodes: TestEpisodes, decides: bool) -> None:
        self.decides = decides
        self._policy, self._episodes = policy, episodes
        self._last_call: Callable[[], Any] = list
        self._given: Optional[Tensors] = None
        self._seen = Tensors([])
        self._stage = "idle"  # During a call, the stage is "model", then "within" the model, then "distribution".
        self.windows = memories.Windows(episodes, lambda: self._seen.previous)
        for name in ("compute_actions", "compute_actions_from_input_dict"):
            if hasattr(policy, name):
                setattr(policy, name, functools.partial(self._compute, getattr(policy, name)))
        if decides:
            explore = policy.exploration.get_exploration_action
            policy.exploration.get_exploration_action = functools.partial(self._explore, explore)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Within the block, this thread's models and distributions report to the watcher."""
        thread = threading.get_ident()

        def diverted(original: Any, watcher: Any) -> Any:
            def method(*arguments: Any, **keywords: Any) -> Any:
                if threading.get_ident() == thread:
                    return watcher(original, *arguments, **keywords)
                return original(*arguments, **keywords)

            return method

        call, construct = ModelV2.__call__, ActionDistribution.__init__
        ModelV2.__call__ = diverted(call, self._model)
        ActionDistribution.__init__ = diverted(construct, self._distribution)
        try:
            yield
        finally:
            ModelV2.__call__, ActionDistribution.__init__ = call, construct

    def example(self) -> Tensors:
        if not self._seen.outputs:
            raise Unusable("The policy acts without a model and an action distribution, so sb2jvm cannot trace it.")
        return self._seen._replace(initial_state=self._policy.get_initial_state())

    def trace(self, folder: Path) -> Dict[str, Any]:
        if hasattr(self._policy.model, "state_dict"):
            from ....checking.probe import torch_graphs

            return torch_graphs.trace(self._policy.model, self.example(), self.forward, folder)
        from ....checking.probe import tensorflow_graphs

        return tensorflow_graphs.trace(self.example(), self.forward, folder)

    def forward(self, given: Tensors) -> Tensors:
        self._given = given
        with contextlib.suppress(_Reached):
            self._last_call()
        next_state = memories.next_state(given.state, self._seen.next_state)
        return given._replace(outputs=self._seen.outputs, next_state=next_state)

    def _compute(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        # Inside a graph, TensorFlow cannot convert a list of arrays.
        batches = [np.array(each) if isinstance(each, list) else each for each in arguments[:1]]
        if isinstance(keywords.get("prev_action_batch"), list) and not hasattr(self._policy.model, "state_dict"):
            keywords["prev_action_batch"] = np.array(keywords["prev_action_batch"])
        self._last_call = functools.partial(self._compute, method, *batches, *arguments[1:], **keywords)
        self._stage = "model"
        return method(*arguments, **keywords)

    def _model(self, call: Any, model: Any, input_dict: Any, state: Any = None, seq_lens: Any = None) -> Any:
        if self._stage != "model":  # This call is to a model inside the policy's model, or to the critic.
            return call(model, input_dict, state, seq_lens)
        self._stage = "within"
        state_keys = [f"state_in_{index}" for index in range(len(input_dict)) if f"state_in_{index}" in input_dict]
        if self._given:
            state = list(self._given.state)
            self._exchange(input_dict, self._given, state_keys)
        previous = {}
        for role, key in _PREVIOUS.items():
            if key in input_dict and hasattr(input_dict[key], "shape"):
                previous[role] = input_dict[key]
        self._seen = Tensors(
            spaces.tensors(self._episodes.observation_space, input_dict["obs"]),
            state=state or [input_dict[key] for key in state_keys],
            previous=previous,
        )
        result = call(model, input_dict, state, seq_lens)
        self._seen, self._stage = self._seen._replace(next_state=result[1]), "distribution"
        return result

    def _exchange(self, input_dict: Any, given: Tensors, state_keys: List[str]) -> None:
        tensors = {
            "obs": spaces.like(self._episodes.observation_space, input_dict["obs"], given.observation),
            **{_PREVIOUS[role]: tensor for role, tensor in given.previous.items()},
            **dict(zip(state_keys, given.state)),
        }
        dict.update(input_dict, tensors)
        getattr(input_dict, "intercepted_values", {}).update(tensors)  # A batch caches what it has converted.

    def _distribution(self, construct: Any, distribution: Any, inputs: Any, model: Any) -> None:
        if self._stage == "distribution" and not self.decides:
            self._reach([inputs])
        construct(distribution, inputs, model)

    def _explore(self, method: Any, **keywords: Any) -> Any:
        action = keywords["action_distribution"].deterministic_sample()
        self._reach(spaces.tensors(self._episodes.action_space, action))
        return method(**keywords)

    def _reach(self, outputs: List[Any]) -> None:
        self._seen, self._stage = self._seen._replace(outputs=outputs), "idle"
        if self._given:
            raise _Reached
        self._episodes.outputs = [(each.cpu() if hasattr(each, "detach") else each).numpy() for each in outputs]
