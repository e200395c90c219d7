"""Records the inputs and outputs of an RLlib policy that runs eagerly, in torch or in TensorFlow.

Each algorithm and release gets from the model to the action distribution in its own way. Tracing therefore repeats the
sampler's last call with traced inputs, and stops that call when it reaches the distribution.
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
from ....checking.probe.tensors import NetworkTensors
from ....checking.probe.user_code import KnownFailure
from . import memories

_PREVIOUS_STEP_BATCH_KEYS = {"action": "prev_actions", "reward": "prev_rewards"}


class _StopAtActionDistribution(BaseException):
    """Ends a traced call once it has reached the action distribution."""


class EagerPolicyRecorder:
    """Keeps the tensors that enter and leave a policy's model, and can repeat the last call on traced tensors.

    `decides` is true if the action distribution is the user's. The traced network then outputs the action itself.
    """

    def __init__(self, policy: Any, episodes: TestEpisodes, decides: bool) -> None:
        self.decides = decides
        self._policy, self._episodes = policy, episodes
        self._last_call: Callable[[], object] = list
        self._traced_inputs: Optional[NetworkTensors] = None
        self._seen = NetworkTensors([])
        self._stage = "idle"  # A policy call passes through the stages "model", "within" and "distribution".
        self.windows = memories.HistoryWindowMeter(episodes, lambda: self._seen.previous)
        for name in ("compute_actions", "compute_actions_from_input_dict"):
            if hasattr(policy, name):
                setattr(policy, name, functools.partial(self._on_compute_actions, getattr(policy, name)))
        if decides:
            explore = policy.exploration.get_exploration_action
            policy.exploration.get_exploration_action = functools.partial(self._on_exploration_action, explore)

    @contextlib.contextmanager
    def intercept_model_calls(self) -> Iterator[None]:
        """Patches RLlib within the block, so that this thread's model and distribution calls are recorded."""
        thread = threading.get_ident()

        def hook_in_this_thread(original: Callable[..., object], hook: Callable[..., object]) -> Callable[..., object]:
            def call_hook_or_original(*arguments: object, **keywords: object) -> object:
                if threading.get_ident() == thread:
                    return hook(original, *arguments, **keywords)
                return original(*arguments, **keywords)

            return call_hook_or_original

        call, construct = ModelV2.__call__, ActionDistribution.__init__
        ModelV2.__call__ = hook_in_this_thread(call, self._on_model_call)
        ActionDistribution.__init__ = hook_in_this_thread(construct, self._on_distribution_init)
        try:
            yield
        finally:
            ModelV2.__call__, ActionDistribution.__init__ = call, construct

    def example_tensors(self) -> NetworkTensors:
        if not self._seen.outputs:
            raise KnownFailure("The policy acts without a model and an action distribution, so sb2jvm cannot trace it.")
        return self._seen._replace(initial_state=self._policy.get_initial_state())

    def trace(self, folder: Path) -> Dict[str, Any]:
        if hasattr(self._policy.model, "state_dict"):
            from ....checking.probe import torch_graphs

            return torch_graphs.trace(self._policy.model, self.example_tensors(), self.forward, folder)
        from ....checking.probe import tensorflow_graphs

        return tensorflow_graphs.trace(self.example_tensors(), self.forward, folder)

    def forward(self, given: NetworkTensors) -> NetworkTensors:
        self._traced_inputs = given
        with contextlib.suppress(_StopAtActionDistribution):
            self._last_call()
        self._traced_inputs = None  # A live policy acts again after the trace, and must then get its real inputs.
        next_state = memories.next_state(given.state, self._seen.next_state)
        return given._replace(outputs=self._seen.outputs, next_state=next_state)

    def _on_compute_actions(self, method: Callable[..., object], *arguments: object, **keywords: object) -> object:
        # Inside a graph, TensorFlow cannot convert a list of arrays.
        batches = [np.array(each) if isinstance(each, list) else each for each in arguments[:1]]
        if isinstance(keywords.get("prev_action_batch"), list) and not hasattr(self._policy.model, "state_dict"):
            keywords["prev_action_batch"] = np.array(keywords["prev_action_batch"])
        self._last_call = functools.partial(self._on_compute_actions, method, *batches, *arguments[1:], **keywords)
        self._stage = "model"
        return method(*arguments, **keywords)

    def _on_model_call(
        self, call: Any, model: object, input_dict: Any, state: Any = None, seq_lens: object = None
    ) -> object:
        if self._stage != "model":  # Calls to a nested model or to the critic are not recorded.
            return call(model, input_dict, state, seq_lens)
        self._stage = "within"
        state_keys = [f"state_in_{index}" for index in range(len(input_dict)) if f"state_in_{index}" in input_dict]
        if self._traced_inputs:
            state = list(self._traced_inputs.state)
            self._substitute_traced_inputs(input_dict, self._traced_inputs, state_keys)
        previous = {}
        for role, key in _PREVIOUS_STEP_BATCH_KEYS.items():
            if key in input_dict and hasattr(input_dict[key], "shape"):
                previous[role] = input_dict[key]
        self._seen = NetworkTensors(
            spaces.observation_tensors(self._episodes.observation_space, input_dict["obs"]),
            state=state or [input_dict[key] for key in state_keys],
            previous=previous,
        )
        result = call(model, input_dict, state, seq_lens)
        self._seen, self._stage = self._seen._replace(next_state=result[1]), "distribution"
        return result

    def _substitute_traced_inputs(self, input_dict: Any, given: NetworkTensors, state_keys: List[str]) -> None:
        tensors = {
            "obs": spaces.nest_tensors_like(self._episodes.observation_space, input_dict["obs"], given.observation),
            **{_PREVIOUS_STEP_BATCH_KEYS[role]: tensor for role, tensor in given.previous.items()},
            **dict(zip(state_keys, given.state)),
        }
        dict.update(input_dict, tensors)
        getattr(input_dict, "intercepted_values", {}).update(tensors)  # SampleBatch caches its converted tensors.

    def _on_distribution_init(
        self, init: Callable[..., None], distribution: object, inputs: object, model: object
    ) -> None:
        if self._stage == "distribution" and not self.decides:
            self._record_outputs([inputs])
        init(distribution, inputs, model)

    def _on_exploration_action(self, method: Callable[..., object], **keywords: Any) -> object:
        action = keywords["action_distribution"].deterministic_sample()
        self._record_outputs(spaces.observation_tensors(self._episodes.action_space, action))
        return method(**keywords)

    def _record_outputs(self, outputs: List[Any]) -> None:
        self._seen, self._stage = self._seen._replace(outputs=outputs), "idle"
        if self._traced_inputs:
            raise _StopAtActionDistribution
        self._episodes.outputs = [(each.cpu() if hasattr(each, "detach") else each).numpy() for each in outputs]
