"""Finds where a Stable-Baselines3 policy's network ends, by watching it act."""

from typing import Any, Dict, List

_STOCK = ("stable_baselines3.", "sb3_contrib.")


class Outputs:
    """After each `_predict`, `tensors` are the Q-values or a stock distribution's parameters.

    Where the action does not come straight from those, they are the action itself, and the network `decides`.
    """

    def __init__(self, policy: Any) -> None:
        self.observation: Any = None
        self.tensors: List[Any] = []
        self.decides = self.tanh = False
        self.predict = policy._predict
        self._policy = policy
        self._seen: Dict[str, Any] = {}
        self._distribution = getattr(getattr(policy, "actor", policy), "action_dist", None)
        if _is_stock(type(self._distribution)):
            self._watch(self._distribution, "proba_distribution")
            self._watch(self._distribution, "mode")
        for name in ("q_net", "quantile_net"):
            values = getattr(policy, name, None)
            if values is not None and _is_stock(self.predict) and _is_stock(values._predict):
                self._watch(values, "forward")
        policy._predict = self._predict

    def _watch(self, owner: Any, name: str) -> None:
        method = getattr(owner, name)

        def watched(*arguments: Any, **keywords: Any) -> Any:
            result = method(*arguments, **keywords)
            self._seen[name] = [*arguments, *keywords.values()][0] if name == "proba_distribution" else result
            return result

        setattr(owner, name, watched)

    def _predict(self, observation: Any, *arguments: Any, **keywords: Any) -> Any:
        self._seen.clear()
        # A features extractor may change a Dict in place.
        self.observation = dict(observation) if isinstance(observation, dict) else observation
        result = self.predict(observation, *arguments, **keywords)
        action = result[0] if isinstance(result, tuple) else result
        parameters = self._parameters(action)
        self.tensors, self.decides = parameters or [action], not parameters
        return result

    def _parameters(self, action: Any) -> List[Any]:
        if "forward" in self._seen:
            values = self._seen["forward"]
            return [values.mean(1) if hasattr(self._policy, "quantile_net") else values]
        if self._seen.get("mode") is not action:
            return []
        gaussian: Any = getattr(self._distribution, "distribution", None)
        if not hasattr(gaussian, "scale"):
            return [self._seen["proba_distribution"]]
        squashed = type(self._distribution).__name__.startswith("Squashed")
        self.tanh = squashed or getattr(self._distribution, "bijector", None) is not None
        return [gaussian.loc, gaussian.scale]


def _is_stock(definition: Any) -> bool:
    return str(definition.__module__).startswith(_STOCK)
