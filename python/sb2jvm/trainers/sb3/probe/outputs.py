"""Captures the logits, Q-values or Gaussian parameters that a Stable-Baselines3 policy computes as it acts."""

import contextlib
import copy
import inspect
import os
from typing import Any, Callable, Dict, List, NamedTuple, Tuple

import torch
from torch import Tensor

from ....checking.probe import spaces
from ....checking.probe.tensors import NetworkTensors
from ....checking.probe.torch_flow import version_counter
from ....checking.probe.user_code import KnownFailure

_TRAINER_MODULE_PREFIXES = ("stable_baselines3.", "sb3_contrib.")
# These methods handle the observation before the traced `_predict`, or the action after it.
_POLICY_METHODS_OUTSIDE_TRACE = ("predict", "obs_to_tensor", "unscale_action")


class _ActorAndCriticStates(NamedTuple):
    """Holds the recurrent states in the form that a recurrent policy's `forward` takes."""

    pi: object
    vf: object


class OutputRecorder:
    """Patches a policy's `_predict` to record the network's outputs, until the `with` block ends.

    After each call, `tensors` holds the Q-values, or the parameters of one of the trainer's built-in distributions. If
    the action does not come straight from either, `tensors` holds the action itself, and `decides` is true.
    """

    def __init__(self, policy: Any) -> None:
        self.observation: object = None
        self.tensors: List[Tensor] = []
        self.decides = self.tanh = self.writes_into_observation = False
        self.masked = "action_masks" in inspect.signature(policy.predict).parameters
        self._own_predict = policy._predict
        self._originals: List[Tuple[object, Dict[str, object]]] = []
        self._policy = policy
        self._recorded: Dict[str, Any] = {}
        self._distribution = getattr(getattr(policy, "actor", policy), "action_dist", None)
        if _is_defined_by_trainer(type(self._distribution)):
            self._record_calls_of(self._distribution, "proba_distribution")
            self._record_calls_of(self._distribution, "mode")
        for name in ("q_net", "quantile_net"):
            values = getattr(policy, name, None)
            if (
                values is not None
                and _is_defined_by_trainer(self._own_predict)
                and _is_defined_by_trainer(values._predict)
            ):
                self._record_calls_of(values, "forward")
        # An on-policy algorithm trains through `forward`, and the trainer's `_predict` does not call that.
        self._may_train_on_other_actions = (
            hasattr(policy, "evaluate_actions")
            and _is_defined_by_trainer(self._own_predict)
            and not _is_defined_by_trainer(policy.forward)
        )
        self._trains_on_other_actions = False
        self._patch_method(policy, "_predict", self._predict_and_inspect)

    def __enter__(self) -> "OutputRecorder":
        return self

    def __exit__(self, *error: object) -> None:
        for owner, attributes in reversed(self._originals):
            vars(owner).clear()
            vars(owner).update(attributes)

    @property
    def action_decoding_flags(self) -> Dict[str, object]:
        rescales = self._policy.squash_output
        return {"decides": self.decides, "masked": self.masked, "tanh": self.tanh, "rescales": rescales}

    def example_inputs_and_forward_fn(
        self, state: Any
    ) -> Tuple[NetworkTensors, Callable[[NetworkTensors], NetworkTensors]]:
        """Returns example inputs and the function to trace. `state` is the recurrent state from the last `predict`."""
        for name in _POLICY_METHODS_OUTSIDE_TRACE:
            method = getattr(self._policy, name)
            if not _is_defined_by_trainer(method):
                raise KnownFailure(
                    f"The policy has its own `{name}`{_place_of(method)}, which works outside the network, where no "
                    "trace follows. Do that work with tensors in the features extractor or in `_predict`, or in the "
                    "environment."
                )
        if self._trains_on_other_actions:
            raise KnownFailure(
                f"The policy has its own `forward`{_place_of(self._policy.forward)}, which acts in training. With "
                "`deterministic=True` it does not give the actions of `predict`. Write a `_predict` that gives the "
                "action that you want. For that of training, return `self(observation, deterministic=True)[0]`."
            )
        space = self._policy.observation_space
        observation = spaces.leaf_values(space, self.observation)
        recurrent = "lstm_states" in inspect.signature(self._own_predict).parameters
        zero = observation[0].new_zeros(1).float()
        example = NetworkTensors(observation, state=[zero.new_tensor(part) for part in state] if recurrent else [])

        def forward(given: NetworkTensors) -> NetworkTensors:
            nested = spaces.nest_like_space(space, iter(given.observation))
            if recurrent:
                memory = {"lstm_states": tuple(given.state), "episode_starts": zero}
                given = given._replace(next_state=self._predict_and_record(nested, deterministic=True, **memory)[1])
            else:
                self._predict_and_record(nested, deterministic=True)
            return given._replace(outputs=self.tensors)

        return example, forward

    def _patch_method(self, owner: object, name: str, method: object) -> None:
        self._originals.append((owner, dict(vars(owner))))
        setattr(owner, name, method)

    def _record_calls_of(self, owner: object, name: str) -> None:
        method = getattr(owner, name)

        def call_and_record(*arguments: object, **keywords: object) -> object:
            result = method(*arguments, **keywords)
            if name == "proba_distribution":  # The first argument of `proba_distribution` holds the logits.
                self._recorded[name] = [*arguments, *keywords.values()][0]
            else:
                self._recorded[name] = result
                self._recorded[f"{name} version"] = version_counter(result)
            return result

        self._patch_method(owner, name, call_and_record)

    def _predict_and_inspect(self, observation: Any, *arguments: object, **keywords: Any) -> Any:
        """Runs the policy's `_predict`, and notes the ways in which training would have acted otherwise."""
        if self._may_train_on_other_actions:
            self._may_train_on_other_actions = False  # The user's `forward` may itself call `_predict`.
            self._trains_on_other_actions = not self._forward_agrees_with_predict(observation, keywords)
            self._may_train_on_other_actions = not self._trains_on_other_actions
        fields = list(observation.values()) if isinstance(observation, dict) else [observation]
        versions = list(map(version_counter, fields))
        result = self._predict_and_record(observation, *arguments, **keywords)
        self.writes_into_observation |= versions != list(map(version_counter, fields))
        return result

    def _forward_agrees_with_predict(self, observation: object, keywords: Dict[str, Any]) -> bool:
        result = self._predict_and_record(copy.deepcopy(observation), **keywords)
        expected = result[0] if isinstance(result, tuple) else result
        parameters = self._recorded.get("proba_distribution")
        if "lstm_states" in keywords:
            states = keywords["lstm_states"]
            keywords = {**keywords, "lstm_states": _ActorAndCriticStates(states, states)}
        self._recorded.clear()
        with contextlib.suppress(TypeError):  # A `forward` without `deterministic` cannot be compared.
            actual = self._policy(copy.deepcopy(observation), **keywords)[0]
            if "mode" not in self._recorded and "proba_distribution" in self._recorded:  # `forward` always samples.
                expected, actual = parameters, self._recorded["proba_distribution"]
            actual, expected = actual.flatten().double(), expected.flatten().double()
            return bool(torch.allclose(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True))
        return False

    def _predict_and_record(self, observation: object, *arguments: object, **keywords: object) -> Any:
        self._recorded.clear()
        # The dict is copied because a features extractor may change it in place.
        self.observation = dict(observation) if isinstance(observation, dict) else observation
        result = self._own_predict(observation, *arguments, **keywords)
        action = result[0] if isinstance(result, tuple) else result
        parameters = self._q_values_or_distribution_params(action)
        self.tensors, self.decides = parameters or [action], not parameters
        return result

    def _q_values_or_distribution_params(self, action: object) -> List[Tensor]:
        """Returns the Q-values or distribution parameters that gave this action, or an empty list if neither did."""
        if "forward" in self._recorded:
            values = self._recorded["forward"]
            if hasattr(self._policy, "quantile_net"):
                values = values.mean(1)
            return [values]
        if self._recorded.get("mode") is not action or self._recorded["mode version"] != version_counter(action):
            return []  # The user's code has replaced the distribution's action, or changed it in place.
        gaussian: Any = getattr(self._distribution, "distribution", None)
        if not hasattr(gaussian, "scale"):
            return [self._recorded["proba_distribution"]]
        squashed = type(self._distribution).__name__.startswith("Squashed")
        self.tanh = squashed or getattr(self._distribution, "bijector", None) is not None
        return [gaussian.loc, gaussian.scale]


def _place_of(method: object) -> str:
    code = getattr(method, "__code__", None)
    return f" in {os.path.basename(code.co_filename)}, line {code.co_firstlineno}" if code else ""


def _is_defined_by_trainer(definition: object) -> bool:
    return str(definition.__module__).startswith(_TRAINER_MODULE_PREFIXES)
