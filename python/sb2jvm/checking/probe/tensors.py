"""Groups a network's input and output tensors, for torch and TensorFlow alike."""

from itertools import islice
from typing import Any, Dict, List, NamedTuple, Sequence

import numpy as np


class NetworkTensors(NamedTuple):
    """Holds a network's inputs and outputs. `previous` has the last `action` and `reward`, if the trainer has them."""

    observation: Sequence[Any]
    outputs: Sequence[Any] = ()
    state: Sequence[Any] = ()
    next_state: Sequence[Any] = ()
    initial_state: Sequence[Any] = ()
    previous: Dict[str, Any] = {}  # noqa: RUF012 - The shared default is never changed.

    def inputs(self) -> List[Any]:
        return [*self.observation, *self.state, *self.previous.values()]

    def results(self) -> List[Any]:
        return [*self.outputs, *self.next_state]

    def with_inputs(self, inputs: Sequence[Any]) -> "NetworkTensors":
        rest = iter(inputs)
        observation, state = list(islice(rest, len(self.observation))), list(islice(rest, len(self.state)))
        return self._replace(observation=observation, state=state, previous=dict(zip(self.previous, rest)))

    def with_results(self, results: Sequence[Any]) -> "NetworkTensors":
        return self._replace(outputs=results[: len(self.outputs)], next_state=results[len(self.outputs) :])

    def report(self, framework: str, inputs: List[str], results: List[str], values: List[Any]) -> Dict[str, Any]:
        """Returns JSON data with the name of each input and output in the saved graph, and an example of each input."""
        names = self.with_inputs(inputs).with_results(results)
        initial = [np.ravel(each).tolist() for each in self.initial_state] or [[0.0]] * len(self.state)
        return {
            "framework": framework,
            "values": {name: np.ravel(value).astype(float).tolist() for name, value in zip(inputs, values)},
            "observation": names.observation,
            "outputs": names.outputs,
            "state": list(zip(names.state, names.next_state, initial)),
            "previous": names.previous,
        }
