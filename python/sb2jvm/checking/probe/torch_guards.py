"""Refuses torch code that a trace would get wrong, and rewrites its Python branches as `torch.where`."""

import contextlib
import dis
import pickle
import random
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
import torch

from .patching import patch_attribute
from .python_state import globals_used_by_methods, snapshot_variables
from .tensors import NetworkTensors
from .torch_conditions import Condition, ConditionKey, forcing_conditions
from .torch_flow import FROM_EARLIER_CALL_LABEL, new_dependency_tracker
from .user_code import STATE, KnownFailure

ForwardFunction = Callable[[NetworkTensors], NetworkTensors]

# The number of branches is limited because each adds a copy of the later layers to the export.
_MAX_BRANCHES = 8
_MAX_FORWARD_CALLS = 64
_USE_TORCH_WHERE_ADVICE = "Compute both sides, and choose between them with torch.where."


class _Branch(NamedTuple):
    """Records one path through the network's Python conditions, and the operations on that path."""

    conditions: List[Condition]
    operations: List[object]
    shapes: List[torch.Size]

    def answers(self) -> Dict[ConditionKey, bool]:
        return {condition.key: condition.answer for condition in self.conditions}


def make_safe_to_trace(
    example: NetworkTensors, forward: ForwardFunction, modules: Sequence[torch.nn.Module], may_drop_memory: bool
) -> Tuple[ForwardFunction, List[float]]:
    """Returns a function that computes what `forward` does and is safe to trace, or raises `KnownFailure`.

    The second result lists the numbers that the code compares its inputs with.

    `modules` are the network's modules. `may_drop_memory` says that the export is not compared with the trainer's own
    action call, so nothing else would notice that the user's function leaves out a recurrent layer's state.
    """
    explorer = _BranchExplorer(example, forward)
    at_first = _snapshot_python_state(modules)
    explorer.run_with_forced_conditions({}, checked=False)  # A first call shows which tensors persist between calls.
    explorer.flow.treat_caches_as_constants()
    before = _snapshot_python_state(modules)
    branches = explorer.find_branches({})
    explorer.run_with_forced_conditions({})
    after = _snapshot_python_state(modules)
    if len(branches) > 1:  # A branch in the first call may have switched the network to another phase for good.
        before.update(at_first)
    for name in {**before, **after}:
        if before.get(name) != after.get(name):
            raise KnownFailure(
                f"A call of the network changes {name}, and a trace would keep one value of it for ever. Switch "
                "off the counting or the noise that does so, or make it a tensor of the network's state."
            )
    for kind in explorer.flow.stateless_recurrent_layers.values():
        if kind and may_drop_memory:
            raise KnownFailure(
                f"The actor's {kind} starts afresh at each step, so the export would have no memory. Pass a function "
                "`actor(obs, *state)` that returns `(result, *state)`, and give the first values with ",
                STATE,
                ". If the trainer carries no state either, pass its own action call as `act`.",
            )
    _refuse_caching_of_first_input(example, forward, modules)
    merged = _merge_branches_with_where(forward, branches) if branches[0].conditions else forward
    return merged, sorted(explorer.flow.compared_numbers)


def _refuse_caching_of_first_input(
    example: NetworkTensors, forward: ForwardFunction, modules: Sequence[torch.nn.Module]
) -> None:
    """Raises `KnownFailure` for code like `if self.origin is None: self.origin = x`, by clearing tensor attributes."""
    for module in dict.fromkeys(part for root in modules for part in root.modules()):
        for name in [name for name, value in vars(module).items() if torch.is_tensor(value)]:
            explorer = _BranchExplorer(example, forward)
            with patch_attribute(module, name, None):
                with contextlib.suppress(Exception):  # Most code cannot run without the tensor.
                    explorer.run_with_forced_conditions({}, checked=False)
                if getattr(module, name) is not None:
                    explorer.flow.treat_caches_as_constants()
                    explorer.run_with_forced_conditions({})


class _BranchExplorer:
    def __init__(self, example: NetworkTensors, forward: ForwardFunction) -> None:
        self.flow = new_dependency_tracker()
        self._example = example
        self._forward = forward
        self._count = 0

    def find_branches(self, answers: Dict[ConditionKey, bool]) -> List[_Branch]:
        """Returns each path through the conditions that starts with these answers, except for paths that raise."""
        conditions: List[Condition] = []
        branch = self.run_with_forced_conditions(answers, conditions=conditions)
        found = [branch] if branch else []
        answers = dict(answers)
        for condition in conditions[len(answers) :]:
            self._count += 1
            if self._count > _MAX_FORWARD_CALLS or len(conditions) > _MAX_FORWARD_CALLS:
                raise _too_many_branches_error(condition)
            found += self.find_branches({**answers, condition.key: not condition.answer})
            answers[condition.key] = condition.answer
        return found

    def run_with_forced_conditions(
        self, answers: Dict[ConditionKey, bool], checked: bool = True, conditions: Optional[List[Condition]] = None
    ) -> Optional[_Branch]:
        """Runs the network with its conditions forced to `answers`, and returns the path taken, or None if it raises.

        The conditions that were met are appended to `conditions` in both cases.
        """
        flow, inputs = self.flow, [tensor.clone() for tensor in self._example.inputs()]
        with forcing_conditions(answers, flow.varies_between_steps) as asked:
            try:
                with flow.tracking_call(inputs):
                    results = self._forward(self._example.with_inputs(inputs)).results()
            except (Exception, SystemExit) as error:
                if not answers:
                    raise
                _refuse_unless_deliberate_raise(error, asked[: len(answers)][-1], asked)
                return None
            finally:
                if conditions is not None:
                    conditions += asked
        if checked and flow.python_conversions:
            raise KnownFailure(
                f"In {flow.python_conversions[0]}, a value that changes from step to step leaves torch for Python or "
                "NumPy, and a trace would keep one value of it for ever. Compute with tensors there: for example, use "
                "torch.clamp in place of `max(x.item(), 1)`, and torch.stack in place of `torch.tensor([a, b])`. If "
                "the line only logs, remove it. In place of a packed sequence, run the layer on the padded one and "
                "`gather` its output at the last real step."
            )
        deciding = [*results, *(condition.truth for condition in asked)]
        if checked and any(FROM_EARLIER_CALL_LABEL in flow.labels_of(tensor) for tensor in deciding):
            raise KnownFailure(
                "The network keeps a memory in a buffer or an attribute, and an export would lose it. Make that tensor "
                "a part of the state: for export_actor, pass a function `actor(obs, *state)` that returns "
                "`(result, *state)`, and give the first values with ",
                STATE,
                ". If it holds running statistics, update them in training mode only.",
            )
        return _Branch(asked, [*flow.operations, flow.describe_operand(results)], [result.shape for result in results])


def _refuse_unless_deliberate_raise(error: BaseException, condition: Condition, asked: Sequence[Condition]) -> None:
    """Raises `KnownFailure` unless the error is an exit, or comes from a `raise` in a file that has a condition.

    Any other error in a forced branch may only mean that the example input does not suit that branch.
    """
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last is not None
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    is_beside_condition = any(code.co_filename == each.key[0].co_filename for each in asked)
    if not isinstance(error, SystemExit) and not (is_raise and is_beside_condition):
        raise KnownFailure(
            f"The network has a Python condition on the observation in {condition.place}, and its other side cannot "
            f"be traced ({type(error).__name__}: {str(error)[:200]}). {_USE_TORCH_WHERE_ADVICE}"
        ) from error


def _too_many_branches_error(condition: Condition) -> KnownFailure:
    return KnownFailure(
        f"The network has Python conditions on the observation, such as that in {condition.place}, with more than "
        f"{_MAX_BRANCHES} ways through them. {_USE_TORCH_WHERE_ADVICE}"
    )


def _merge_branches_with_where(forward: ForwardFunction, branches: List[_Branch]) -> ForwardFunction:
    """Returns a function that runs every branch, and selects the results of the branch whose conditions are true."""
    first = branches[0]
    others = [branch for branch in branches[1:] if branch.operations != first.operations]
    if len(others) >= _MAX_BRANCHES:
        raise _too_many_branches_error(first.conditions[0])
    if any(branch.shapes != first.shapes for branch in others):
        raise KnownFailure(
            f"The shape of the network's result depends on a Python condition in {first.conditions[0].place}. "
            f"{_USE_TORCH_WHERE_ADVICE}"
        )

    def run_branch(branch: _Branch, given: NetworkTensors) -> Tuple[NetworkTensors, List[Condition]]:
        inputs = [tensor.clone() for tensor in given.inputs()]
        with forcing_conditions(branch.answers(), lambda tensor: False) as asked:
            network = forward(given.with_inputs(inputs))
        if [condition.key for condition in asked] != list(branch.answers()):
            raise KnownFailure(
                f"The condition in {branch.conditions[0].place} is not asked in a trace. {_USE_TORCH_WHERE_ADVICE}"
            )
        return network, asked

    def run_all_branches(given: NetworkTensors) -> NetworkTensors:
        network = run_branch(first, given)[0]
        results = network.results()
        for branch in others:
            other, asked = run_branch(branch, given)
            truths = [condition.truth if condition.answer else 1 - condition.truth for condition in asked]
            is_taken = torch.cat(truths).sum() > len(truths) - 0.5
            results = [torch.where(is_taken, *pair) for pair in zip(other.results(), results)]
        return network.with_results(results)

    return run_all_branches


def _snapshot_python_state(modules: Sequence[torch.nn.Module]) -> Dict[str, bytes]:
    """Returns a snapshot of the numbers, strings, arrays and random generators that a call could change."""
    state = {
        "the state of Python's random numbers": pickle.dumps(random.getstate()),
        "the state of NumPy's": pickle.dumps(np.random.get_state()),
    }
    parts = [part for root in modules for part in root.modules()]
    for index, module in enumerate(parts):
        for name, value in snapshot_variables({**vars(type(module)), **vars(module)}).items():
            state[f"`{name}` of {type(module).__name__} (module {index})"] = value
    for kind in dict.fromkeys(map(type, parts)):
        for name, value in snapshot_variables(globals_used_by_methods(kind)).items():
            state[f"the global `{name}` that {kind.__name__} uses"] = value
    return state
