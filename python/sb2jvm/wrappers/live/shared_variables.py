"""Finds the variables of a wrapper or a network that the environment, or another wrapper, can change."""

from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from sb2jvm.wrappers.live.known_code import IMMUTABLE_TYPES, comes_from_rl_library, package_of
from sb2jvm.wrappers.live.live_spaces import GymEnv
from sb2jvm.wrappers.live.reachable_code import NAMESPACE_TYPES, ReachableCode, env_and_inner_envs
from sb2jvm.wrappers.live.writes import names_used_by

_FORWARD_PASS_METHOD_NAMES = ("forward", "__call__", "predict")
_DATA_TYPES = (dict, list, tuple, np.ndarray, *NAMESPACE_TYPES)
_SPACE_ATTRIBUTE_LABELS = ("Box.low", "Box.high", "Discrete.n", "Discrete.start", "MultiDiscrete.nvec")


@dataclass(eq=False)
class SharedVariables:
    """Holds what can be learnt about a wrapper's variables only in the process where the live wrapper runs."""

    writer_by_variable: dict[str, str]
    """This maps each variable that cannot be shown to be constant to the name of the code that may change it."""
    outer_values: dict[str, Any]
    """This holds the values of the globals and class attributes, which may differ in another process."""


def find_shared_variables(wrapper: GymEnv, outermost: GymEnv) -> SharedVariables:
    own = ReachableCode(wrapper, [wrapper], enters_environments=False)
    others = ReachableCode(wrapper, [outermost, *env_and_inner_envs(wrapper)[1:2]], enters_environments=True)
    others.add_methods_called_from_outside()
    shared = SharedVariables({}, {})
    for variable in own.variables:
        if changer := others.find_function_changing(variable) or own.find_writer_through_view(variable):
            shared.writer_by_variable[variable.label] = changer
        is_data = isinstance(variable.value, IMMUTABLE_TYPES) or type(variable.value) in _DATA_TYPES
        if is_data and isinstance(variable.owner, dict | type):
            shared.outer_values[variable.label] = variable.value
    if changer := others.find_function_changing_space():
        bounds = set(map(id, others.space_bounds))
        kept_bounds = [variable.label for variable in own.variables if id(variable.value) in bounds]
        shared.writer_by_variable.update(dict.fromkeys([*_SPACE_ATTRIBUTE_LABELS, *kept_bounds], changer))
    # Two variables with different values may share a label, and then neither value is kept.
    for variable in own.variables:
        if shared.outer_values.get(variable.label, variable.value) is not variable.value:
            del shared.outer_values[variable.label]
    return shared


def find_env_state_read_by_network(network: object, env: GymEnv) -> tuple[str, str] | None:
    """Returns a variable that the network reads and the environment may change, with the code that may change it."""
    holder = SimpleNamespace(_root=network)
    own = ReachableCode(holder, [holder], enters_environments=False)
    others = ReachableCode(holder, [env], enters_environments=True)
    running = _functions_of_forward_pass(network, own, others)
    # A self-play environment holds the network, whose own functions must not count as the environment's.
    others.ignore_functions(running & own.functions())
    names = {name for function in running for name in names_used_by(function)}
    if isinstance(network, partial):
        names.add("_root")  # The arguments that a partial holds are inputs of the network.
    variables = [variable for variable in own.variables if variable.name in names]
    if any(variable.holds_environment for variable in variables):
        # A library's getter, such as `get_original_obs`, reads the environment's state on the network's behalf.
        getters = [each for each in others.functions(with_libraries=True) if each.__name__.startswith("get_")]
        names |= {name for getter in getters if getter.__name__ in names for name in names_used_by(getter)}
        variables += [variable for variable in others.variables if variable.name in names]
    for variable in variables:
        if not _is_part_of_network(variable.value) and (changer := others.find_function_changing(variable)):
            return variable.name, changer
    return None


def _functions_of_forward_pass(network: Any, own: ReachableCode, others: ReachableCode) -> set[FunctionType]:
    """Returns the user's functions that a call of the network may run, going by the names that each function uses.

    The names lead through the trainer's own code too, which calls the methods that the user overrides.
    """
    candidates = own.functions(with_libraries=True) | others.functions()
    names = {*_FORWARD_PASS_METHOD_NAMES, getattr(_function_behind(network), "__name__", "")}
    running = {function for function in own.functions(with_libraries=True) if function.__name__ in names}
    for module in network.modules() if hasattr(network, "_modules") else ():
        hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
        running |= candidates.intersection(getattr(hook, "__func__", hook) for hook in hooks)
    names = set()
    while new_names := {name for function in running for name in names_used_by(function)} - names:
        names |= new_names
        running |= {function for function in candidates if function.__name__ in names}
        for variable in own.variables:
            function = _function_behind(variable.value)
            if variable.name in names and isinstance(function, FunctionType):
                running.add(function)
    return {function for function in running if not comes_from_rl_library(function)}


def _function_behind(value: object) -> object:
    if isinstance(value, partial):
        return _function_behind(value.func)
    return value.__func__ if isinstance(value, MethodType) else value


def _is_part_of_network(value: object) -> bool:
    """Returns whether a value is a layer, a function, a trained weight or a device. Other tensors may be shared."""
    is_untrained_tensor = hasattr(type(value), "requires_grad") and not value.requires_grad  # type: ignore[attr-defined]
    return callable(value) or (package_of(type(value)) == "torch" and not is_untrained_tensor)
