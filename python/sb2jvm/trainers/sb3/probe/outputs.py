"""Finds where a Stable-Baselines3 policy's network ends, by watching it act."""

import inspect
from typing import Any, Callable, Dict, List, Tuple

from ....checking.probe import spaces
from ....checking.probe.tensors import Tensors

_STOCK = ("stable_baselines3.", "sb3_contrib.")


class Outputs:
    """Watches a policy's `_predict`, until the end of the `with` block, and keeps the network's outputs.

    After each call, `tensors` holds the Q-values or the parameters of one of the trainer's own distributions. If the
    action does not come straight from those, `tensors` holds the action itself, and `decides` is true.
    """

    def __init__(self, policy: Any) -> None:
        self.observation: Any = None
        self.tensors: List[Any] = []
        self.decides = self.tanh = False
        self.masked = "action_masks" in inspect.signature(policy.predict).parameters
        self._own_predict = policy._predict
        self._originals: List[Tuple[object, Dict[str, object]]] = []
        self._policy = policy
        self._seen: Dict[str, Any] = {}
        self._distribution = getattr(getattr(policy, "actor", policy), "action_dist", None)
        if _is_stock(type(self._distribution)):
            self._watch(self._distribution, "proba_distribution")
            self._watch(self._distribution, "mode")
        for name in ("q_net", "quantile_net"):
            values = getattr(policy, name, None)
            if values is not None and _is_stock(self._own_predict) and _is_stock(values._predict):
                self._watch(values, "forward")
        self._patch(policy, "_predict", self._predict)

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *error: object) -> None:
        for owner, attributes in reversed(self._originals):
            vars(owner).clear()
            vars(owner).update(attributes)

    @property
    def report(self) -> Dict[str, Any]:
        rescales = self._policy.squash_output
        return {"decides": self.decides, "masked": self.masked, "tanh": self.tanh, "rescales": rescales}

    def to_trace(self, state: Any) -> Tuple[Tensors, Callable[[Tensors], Tensors]]:
        """Example inputs, and the function to trace on them. `state` is what the last `predict` returned."""
        space = self._policy.observation_space
        observation = spaces.leaves(space, self.observation)
        recurrent = "lstm_states" in inspect.signature(self._own_predict).parameters
        zero = observation[0].new_zeros(1).float()
        example = Tensors(observation, state=[zero.new_tensor(part) for part in state] if recurrent else [])

        def forward(given: Tensors) -> Tensors:
            nested = spaces.nested(space, iter(given.observation))
            if recurrent:
                memory = {"lstm_states": tuple(given.state), "episode_starts": zero}
                given = given._replace(next_state=self._predict(nested, deterministic=True, **memory)[1])
            else:
                self._predict(nested, deterministic=True)
            return given._replace(outputs=self.tensors)

        return example, forward

    def _patch(self, owner: object, name: str, method: object) -> None:
        self._originals.append((owner, dict(vars(owner))))
        setattr(owner, name, method)

    def _watch(self, owner: object, name: str) -> None:
        method = getattr(owner, name)

        def watched(*arguments: Any, **keywords: Any) -> Any:
            result = method(*arguments, **keywords)
            if name == "proba_distribution":  # Its first argument holds the logits.
                self._seen[name] = [*arguments, *keywords.values()][0]
            else:
                self._seen[name] = result
            return result

        self._patch(owner, name, watched)

    def _predict(self, observation: Any, *arguments: Any, **keywords: Any) -> Any:
        self._seen.clear()
        # A features extractor may change a Dict in place.
        self.observation = dict(observation) if isinstance(observation, dict) else observation
        result = self._own_predict(observation, *arguments, **keywords)
        action = result[0] if isinstance(result, tuple) else result
        parameters = self._parameters(action)
        self.tensors, self.decides = parameters or [action], not parameters
        return result

    def _parameters(self, action: object) -> List[Any]:
        """The Q-values or the distribution's parameters that gave this action. The list is empty if neither did."""
        if "forward" in self._seen:
            values = self._seen["forward"]
            if hasattr(self._policy, "quantile_net"):
                values = values.mean(1)
            return [values]
        if self._seen.get("mode") is not action:
            return []
        gaussian: Any = getattr(self._distribution, "distribution", None)
        if not hasattr(gaussian, "scale"):
            return [self._seen["proba_distribution"]]
        squashed = type(self._distribution).__name__.startswith("Squashed")
        self.tanh = squashed or getattr(self._distribution, "bijector", None) is not None
        return [gaussian.loc, gaussian.scale]


def _is_stock(definition: object) -> bool:
    return str(definition.__module__).startswith(_STOCK)
