"""Refuses the torch code that a trace would get wrong, and turns its Python branches into a choice among tensors."""

import dis
import pickle
import random
import types
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
import torch

from .tensors import Tensors
from .torch_conditions import Condition, Key, answering
from .torch_flow import EARLIER, new_flow
from .user_code import STATE, Unusable

Forward = Callable[[Tensors], Tensors]

# Each branch that is kept adds a copy of what follows it to the export.
_MOST_BRANCHES = 8
_MOST_CALLS = 64
_STATE_DEPTH = 2
_PLAIN_STATE = (int, float, np.generic, np.ndarray, np.random.RandomState, random.Random)
_USE_WHERE = "Compute both sides, and choose between them with torch.where."


class _Branch(NamedTuple):
    """One way through the network's conditions."""

    conditions: List[Condition]
    operations: List[Any]
    shapes: List[Any]

    def answers(self) -> Dict[Key, bool]:
        return {condition.key: condition.answer for condition in self.conditions}


def guarded(example: Tensors, forward: Forward, modules: Sequence[Any], may_drop_memory: bool) -> Forward:
    """A function that computes what `forward` does, and that a trace holds whole.

    `modules` are the network's. `may_drop_memory` says that no trainer's own call judges the export, so that the
    user's function may have left out a recurrent layer's state.
    """
    calls = _Calls(example, forward)
    calls.run({}, checked=False)  # The first call tells the tensors that last from those that each call makes.
    before = _plain_state(modules)
    branches = calls.branches({})
    calls.run({})
    after = _plain_state(modules)
    for name in before:
        if before[name] != after.get(name):
            raise Unusable(
                f"Each call of the network changes {name}, and a trace would keep one value of it for ever. Switch "
                "off the counting or the noise that does so, or make it a tensor of the network's state."
            )
    for kind in calls.flow.single_steps.values():
        if kind and may_drop_memory:
            raise Unusable(
                f"The actor's {kind} starts afresh at each step, so the export would have no memory. Pass a function "
                "`actor(obs, *state)` that returns `(result, *state)`, and give the first values with ",
                STATE,
                ". If the trainer carries no state either, pass its own action call as `act`.",
            )
    return _choosing(forward, branches) if branches[0].conditions else forward


class _Calls:
    def __init__(self, example: Tensors, forward: Forward) -> None:
        self.flow = new_flow()
        self._example = example
        self._forward = forward
        self._count = 0

    def branches(self, answers: Dict[Key, bool]) -> List[_Branch]:
        """Each way through the conditions that starts with these answers, but for those that only raise."""
        conditions: List[Condition] = []
        branch = self.run(answers, conditions=conditions)
        found = [branch] if branch else []
        answers = dict(answers)
        for condition in conditions[len(answers) :]:
            self._count += 1
            if self._count > _MOST_CALLS or len(conditions) > _MOST_CALLS:
                raise _too_many(condition)
            found += self.branches({**answers, condition.key: not condition.answer})
            answers[condition.key] = condition.answer
        return found

    def run(
        self, answers: Dict[Key, bool], checked: bool = True, conditions: Optional[List[Condition]] = None
    ) -> Optional[_Branch]:
        """The result is None if the answers lead to a `raise`. `conditions` gains those that were asked either way."""
        flow, inputs = self.flow, [tensor.clone() for tensor in self._example.inputs()]
        with answering(answers, flow.varies) as asked:
            try:
                with flow.following(inputs):
                    results = self._forward(self._example.with_inputs(inputs)).results()
            except (Exception, SystemExit) as error:
                if not answers:
                    raise
                _refuse_unless_meant(error, asked[: len(answers)][-1], asked)
                return None
            finally:
                if conditions is not None:
                    conditions += asked
        if checked and flow.exits:
            raise Unusable(
                f"In {flow.exits[0]}, a value that changes from step to step leaves torch for Python or NumPy, and a "
                "trace would keep one value of it for ever. Compute with tensors there: for example, use torch.clamp "
                "in place of `max(x.item(), 1)`, and torch.stack in place of `torch.tensor([a, b])`. If the line only "
                "logs, remove it."
            )
        deciding = [*results, *(condition.truth for condition in asked)]
        if checked and any(EARLIER in flow.labels_of(tensor) for tensor in deciding):
            raise Unusable(
                "The network keeps a memory in a buffer or an attribute, and an export would lose it. Make that tensor "
                "a part of the state: for export_actor, pass a function `actor(obs, *state)` that returns "
                "`(result, *state)`, and give the first values with ",
                STATE,
                ". If it holds running statistics, update them in training mode only.",
            )
        return _Branch(asked, [*flow.operations, flow.describe(results)], [result.shape for result in results])


def _refuse_unless_meant(error: BaseException, condition: Condition, asked: Sequence[Condition]) -> None:
    """A branch may also fail only because the example does not suit it. So a `raise` beside a condition is needed."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last is not None
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    if not (
        isinstance(error, SystemExit)
        or (is_raise and any(code.co_filename == each.key[0].co_filename for each in asked))
    ):
        raise Unusable(
            f"The network has a Python condition on the observation in {condition.place}, and its other side cannot "
            f"be traced ({type(error).__name__}: {str(error)[:200]}). {_USE_WHERE}"
        ) from error


def _too_many(condition: Condition) -> Unusable:
    return Unusable(
        f"The network has Python conditions on the observation, such as that in {condition.place}, with more than "
        f"{_MOST_BRANCHES} ways through them. {_USE_WHERE}"
    )


def _choosing(forward: Forward, branches: List[_Branch]) -> Forward:
    """A function that runs each branch, and takes the results of the one whose conditions hold."""
    first = branches[0]
    others = [branch for branch in branches[1:] if branch.operations != first.operations]
    if len(others) >= _MOST_BRANCHES:
        raise _too_many(first.conditions[0])
    if any(branch.shapes != first.shapes for branch in others):
        raise Unusable(
            f"The shape of the network's result depends on a Python condition in {first.conditions[0].place}. "
            f"{_USE_WHERE}"
        )

    def run(branch: _Branch, given: Tensors) -> Any:
        inputs = [tensor.clone() for tensor in given.inputs()]
        with answering(branch.answers(), lambda tensor: False) as asked:
            network = forward(given.with_inputs(inputs))
        if [condition.key for condition in asked] != list(branch.answers()):
            raise Unusable(f"The condition in {branch.conditions[0].place} is not asked in a trace. {_USE_WHERE}")
        return network, asked

    def choosing(given: Tensors) -> Tensors:
        network: Tensors = run(first, given)[0]
        results = network.results()
        for branch in others:
            other, asked = run(branch, given)
            truths = [condition.truth if condition.answer else 1 - condition.truth for condition in asked]
            is_taken = torch.cat(truths).sum() > len(truths) - 0.5
            results = [torch.where(is_taken, *pair) for pair in zip(other.results(), results)]
        return network.with_results(results)

    return choosing


def _plain_state(modules: Sequence[Any]) -> Dict[str, bytes]:
    """The numbers, arrays and random generators that a call could change, by their names for a message."""
    state = {"the state of Python's random numbers": random.getstate(), "the state of NumPy's": np.random.get_state()}
    for index, module in enumerate(part for root in modules for part in root.modules()):
        for name, value in _plain_values({**vars(type(module)), **vars(module)}, _STATE_DEPTH):
            state[f"`{name}` of {type(module).__name__} (module {index})"] = getattr(value, "bit_generator", value)
    return {name: pickle.dumps(value) for name, value in state.items()}


def _plain_values(holder: Dict[Any, Any], depth: int) -> Iterator[Tuple[str, Any]]:
    """Those in these variables, and within the dictionaries, lists and objects that they hold, such as a schedule."""
    for name, value in holder.items():
        if isinstance(value, _PLAIN_STATE) or type(value).__name__ == "Generator":
            yield str(name), value
        elif depth and not isinstance(value, (torch.nn.Module, type, types.ModuleType)):
            parts = dict(enumerate(value)) if type(value) is list else getattr(value, "__dict__", value)
            if isinstance(parts, dict):
                yield from ((f"{name}.{key}", part) for key, part in _plain_values(parts, depth - 1))
