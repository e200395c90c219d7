"""Finds the variables of a wrapper or a network that the environment, or another wrapper, can change."""

import functools
import inspect
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from sb2jvm.wrappers.live.known_code import IMMUTABLE, comes_from_rl_library, is_users_code, package_of
from sb2jvm.wrappers.live.live_spaces import GymEnv, descends_from, kind_of
from sb2jvm.wrappers.live.variables import attributes_of, label_of
from sb2jvm.wrappers.live.writes import (
    ReachedVariable,
    assigns_to_space,
    callbacks_passed_out,
    may_assign,
    may_set_by_name,
    names_used_by,
    only_reads,
)

_PLAIN_OBJECTS = (SimpleNamespace, Namespace)
# These methods cannot change a variable later: constructors have already run, and dataclasses generate the rest.
_HARMLESS_METHODS = ("__init__", "__post_init__", "__eq__", "__hash__", "__repr__")
_ENTRY_POINTS = ("forward", "__call__", "_predict", "extract_features", "get_distribution")
_DATA = (dict, list, tuple, np.ndarray, *_PLAIN_OBJECTS)


def is_environment(value: object) -> bool:
    return not isinstance(value, type) and descends_from(value, "Env", "VectorEnv", "VecEnv", "ParallelEnv", "AECEnv")


def packages_of(wrapper: GymEnv) -> set[str]:
    """Returns the packages that define a wrapper's classes, and the function that a Transform wrapper was given."""
    function = vars(wrapper).get("func", vars(wrapper).get("f"))
    function = getattr(function, "func", function)
    code = [*type(wrapper).__mro__, *([function] if isinstance(function, FunctionType) else [])]
    return {package_of(each) for each in code} - {"builtins", "typing", "abc", "numpy"}


@dataclass(eq=False)
class SharedVariables:
    """Holds what can be learnt about a wrapper's variables only in the process where the live wrapper runs."""

    changers: dict[str, str]
    """This maps each variable that cannot be shown to be constant to the name of the code that may change it."""
    outer_values: dict[str, Any]
    """This holds the values of the globals and class attributes, which may differ in another process."""


def find_shared_variables(wrapper: GymEnv, outermost: GymEnv) -> SharedVariables:
    own = _ReachableCode(wrapper, [wrapper], enters_environments=False)
    others = _ReachableCode(wrapper, [outermost, *_with_inner_envs(wrapper)[1:2]], enters_environments=True)
    others.add_methods_called_from_outside()
    findings = SharedVariables({}, {})
    for variable in own.variables:
        if (
            changer := others.find_assigner(variable)
            or others.find_in_place_writer(variable)
            or own.find_writer_through_view(variable)
        ):
            findings.changers[variable.label] = changer
        is_data = isinstance(variable.value, IMMUTABLE) or type(variable.value) in _DATA
        if is_data and isinstance(variable.owner, dict | type):
            findings.outer_values[variable.label] = variable.value
    if changer := others.find_space_writer():
        findings.changers.update({"Box.low": changer, "Box.high": changer})
    for (
        variable
    ) in own.variables:  # Two variables with different values may share a label, and then neither value is kept.
        if findings.outer_values.get(variable.label, variable.value) is not variable.value:
            del findings.outer_values[variable.label]
    return findings


def find_shared_input(network: object, env: GymEnv) -> tuple[str, str] | None:
    """Returns a variable that the network reads and the environment may change, with the code that may change it."""
    holder = SimpleNamespace(_root=network)
    own = _ReachableCode(holder, [holder], enters_environments=False)
    others = _ReachableCode(holder, [env], enters_environments=True)
    running = {
        each for each in own.users_functions() if each.__name__ in (*_ENTRY_POINTS, getattr(network, "__name__", ""))
    }
    names: set[str] = set()
    while new_names := {name for function in running for name in names_used_by(function)} - names:
        names |= new_names
        running |= {each for each in own.users_functions() | others.users_functions() if each.__name__ in names}
        running |= {
            variable.value
            for variable in own.variables
            if variable.name in names and isinstance(variable.value, FunctionType)
        }
    # A self-play environment holds the network, whose own functions must not count as the environment's.
    others.ignore_functions(running & own.users_functions())
    variables = [
        variable for variable in own.variables if variable.name in names and not _is_part_of_network(variable.value)
    ]
    if any(is_environment(variable.value) for variable in variables):
        attributes = {name for function in running for name in function.__code__.co_names}
        variables += [
            variable
            for variable in others.variables
            if variable.name in attributes and not _is_part_of_network(variable.value)
        ]
    for variable in variables:
        if changer := others.find_assigner(variable) or others.find_in_place_writer(variable):
            return variable.name, changer
    return None


def _is_part_of_network(value: object) -> bool:
    """Returns whether a value is a layer, a function, a weight or a device. A plain tensor may be shared state."""
    return callable(value) or (package_of(type(value)) == "torch" and type(value).__name__ != "Tensor")


def _with_inner_envs(env: GymEnv) -> list[Any]:
    """Returns an environment, followed by the environments that it wraps."""
    attributes = getattr(env, "__dict__", {})
    inner = attributes.get("env", attributes.get("venv"))
    return [env] if inner is None or inner is env else [env, *_with_inner_envs(inner)]


class _ReachableCode:
    """Collects the variables and the functions that can be reached from some root objects.

    A search from the wrapper stops at environments. A search from the environment enters them, and stops at the
    wrapper.
    """

    def __init__(self, wrapper: GymEnv, roots: list[Any], enters_environments: bool) -> None:
        self.variables: list[ReachedVariable] = []
        self._wrapper = wrapper
        self._enters_environments = enters_environments
        self._packages = packages_of(wrapper)
        self._users: dict[str, list[tuple[FunctionType, Any]]] = defaultdict(list)
        """This maps a name to the functions that use it, each with the object whose method the function is."""
        self._holders: dict[int, list[ReachedVariable]] = defaultdict(list)
        self._names: dict[int, set[str]] = defaultdict(set)
        """This maps an object's id to the names of the variables that hold the object."""
        self._met: dict[Any, Any] = {}
        self._pending: list[tuple[Any, Any]] = [(root, None) for root in roots]
        self._search()

    def _search(self) -> None:
        while self._pending:
            value, instance = self._pending.pop()
            if not self._is_first_visit(value, id(instance)):
                continue
            if isinstance(value, FunctionType):
                self._add_function(value, instance)
            elif isinstance(value, type):
                self._add_class(value, instance)
            elif self._should_search(value):
                self._packages |= packages_of(value) if hasattr(type(value), "step") else set()
                self._pending.append((type(value), value))
                attributes = attributes_of(value)
                torch_buffers = attributes.get("_buffers", {}) if "_modules" in attributes else {}
                for name, part in {**attributes, **torch_buffers}.items():
                    self._add_variable(value, name, label_of(value, name), part)

    def _should_search(self, value: Any) -> bool:
        if value is self._wrapper:
            return not self._enters_environments
        return not is_environment(value) or (self._enters_environments and not self._is_same_wrapper_elsewhere(value))

    def _is_same_wrapper_elsewhere(self, env: GymEnv) -> bool:
        """Returns whether `env` is the same kind of wrapper in another sub-environment, which runs the same code."""
        is_within = any(each is env for each in _with_inner_envs(self._wrapper))
        is_around = any(each is self._wrapper for each in _with_inner_envs(env))
        return type(env) is type(self._wrapper) and not (is_within or is_around)

    def _has_known_code(self, definition: object) -> bool:
        if comes_from_rl_library(definition):
            return package_of(definition) != "sb2jvm"
        return is_users_code(definition, self._packages)

    def _add_class(self, kind: type, instance: object) -> None:
        """Collects a class's methods and attributes.

        The wrapper's methods are left out if code only names its class.
        """
        only_names_wrapper = self._enters_environments and instance is None and isinstance(self._wrapper, kind)
        for base in filter(self._has_known_code, kind.__mro__):
            has_new_variables = not comes_from_rl_library(base) and self._is_first_visit(base, "variables")
            for name, value in vars(base).items():
                functions = _functions_in(value)
                if name not in _HARMLESS_METHODS and not only_names_wrapper:
                    self._pending += [(function, instance) for function in functions]
                if has_new_variables and not functions and not name.endswith("__"):
                    self._add_variable(base, name, label_of(base, name), value)

    def _is_first_visit(self, value: object, role: object) -> bool:
        """Returns whether the search meets a value in this role for the first time, and keeps it so its id stays
        unique.
        """
        key = id(value), role
        is_new = key not in self._met
        self._met[key] = value
        return is_new

    def _add_function(self, function: FunctionType, instance: object) -> None:
        if not (self._has_known_code(function) or comes_from_rl_library(function)):
            return
        code, names = function.__code__, names_used_by(function)
        for name in names:
            self._users[name].append((function, instance))
        if not self._is_first_visit(function, "variables"):
            return
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != CellType() and name != "__class__":
                self._add_variable(cell, name, name, cell.cell_contents)
        defaults = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        for name, value in [*defaults, *(function.__kwdefaults__ or {}).items()]:
            self._add_variable(None, name, name, value)
        scopes = [] if comes_from_rl_library(function) else [function.__globals__]
        for scope in scopes:
            for name in names & scope.keys():
                value = scope[name]
                self._add_variable(scope, name, name, value)
                if self._is_users_module(value) and all(vars(value) is not each for each in scopes):
                    scopes.append(vars(value))

    def _is_users_module(self, value: object) -> bool:
        return (
            isinstance(value, ModuleType) and is_users_code(value, self._packages) and not comes_from_rl_library(value)
        )

    def _add_variable(self, owner: object, name: str, label: str, value: object) -> None:
        variable = ReachedVariable(owner, name, label, value, [])
        pending, met = [value], set()
        while pending:
            part = pending.pop()
            if not isinstance(part, (*IMMUTABLE, ModuleType, np.ufunc)) and id(part) not in met:
                met.add(id(part))
                pending += self._contents_of(part, variable)
        self.variables.append(variable)
        for each in (owner, *variable.buffers):
            self._holders[id(each)].append(variable)

    def _contents_of(self, value: object, variable: ReachedVariable) -> Collection[Any]:
        """Returns the objects inside a variable's value, and notes the value if it can be changed in place.

        An object of the user's own class is queued instead, since its attributes are variables in their own right.
        """
        if isinstance(value, FunctionType | type):
            self._pending.append((value, None))
        elif isinstance(value, MethodType):
            self._pending.append((value.__func__, value.__self__))
            return [value.__self__]
        elif isinstance(value, BuiltinMethodType):
            return [value.__self__]
        elif isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, np.ndarray):
            variable.buffers.append(_memory_owner(value))
        elif isinstance(value, tuple):
            return value
        elif isinstance(value, dict | list | set | deque):
            variable.buffers.append(value)
            return list(dict.values(value) if isinstance(value, dict) else value)
        elif kind_of(value):
            # All wrappers share their spaces, so changes to a space are looked for separately, by `space_changer`.
            pass
        elif is_environment(value) or isinstance(value, _PLAIN_OBJECTS) or self._has_known_code(type(value)):
            self._pending.append((value, None))
            self._names[id(value)].add(variable.name)
        elif not inspect.isroutine(value) and type(value) is not type(np.sum):
            variable.buffers.append(value)
            return attributes_of(value).values()
        return ()

    def users_functions(self) -> set[FunctionType]:
        """Returns the reachable functions that the user wrote."""
        return {
            function for users in self._users.values() for function, _ in users if not comes_from_rl_library(function)
        }

    def ignore_functions(self, functions: Collection[FunctionType]) -> None:
        for users in self._users.values():
            users[:] = [user for user in users if user[0] not in functions]

    def add_methods_called_from_outside(self) -> None:
        """Adds the wrapper's methods that outside code calls by name, or that the wrapper passed out as callbacks."""
        lineage = type(self._wrapper).__mro__
        bases = list(filter(comes_from_rl_library, lineage))
        for kind in filter(self._has_known_code, lineage):
            callbacks = set() if kind in bases else callbacks_passed_out(vars(kind).get("__init__"))
            for name, value in vars(kind).items():
                callers = () if any(hasattr(base, name) for base in bases) else self._users.get(name, ())
                is_named = any(
                    not (comes_from_rl_library(caller) or isinstance(owner, kind)) for caller, owner in callers
                )
                # MaskablePPO calls `action_masks` from outside.
                if is_named or name in callbacks or name == "action_masks":
                    self._pending += [(function, self._wrapper) for function in _functions_in(value)]
        self._search()

    def find_space_writer(self) -> str:
        """Returns the name of a function that assigns to a space or to its bounds, or "" if there is none."""
        for function, _ in self._users["observation_space"] + self._users["action_space"]:
            if not comes_from_rl_library(function) and assigns_to_space(function):
                return function.__qualname__
        return ""

    def find_assigner(self, variable: ReachedVariable) -> str:
        """Returns the name of a function that may assign a new value to a variable, or "" if there is none."""
        is_reached = (
            id(variable.owner) in self._holders or variable.owner is self._wrapper or isinstance(variable.owner, type)
        )
        if variable.owner is None or not is_reached:
            return ""
        for function, instance in self._users.get(variable.name, ()):
            if (instance is variable.owner or not comes_from_rl_library(function)) and may_assign(
                function, instance, variable
            ):
                return function.__qualname__
        for function, instance in self._users["setattr"] + self._users["__dict__"]:
            holders = self._names[id(variable.owner)]
            if not comes_from_rl_library(function) and (
                instance is variable.owner or may_set_by_name(function, holders)
            ):
                return function.__qualname__
        return ""

    def find_in_place_writer(self, variable: ReachedVariable) -> str:
        """Returns the name of a function that may change a variable's array or container in place, or ""."""
        if any(isinstance(buffer, _NativeMemory) for buffer in variable.buffers):
            return "the owner of its memory"
        aliases = [alias for buffer in variable.buffers for alias in self._holders.get(id(buffer), ())]
        if changer := self._find_writer_of(aliases):
            return changer
        if variable.owner is self._wrapper and variable.buffers:
            for function, instance in self._users.get(variable.name, ()):
                receivers = ("self",) if instance is variable.owner else ("env", "wrapper")
                if not comes_from_rl_library(function) and not only_reads(function, variable, receivers):
                    return function.__qualname__
        return ""

    def find_writer_through_view(self, variable: ReachedVariable) -> str:
        """Returns the name of a function that may write an array through another view of its memory, or ""."""
        if not isinstance(variable.value, np.ndarray):
            return ""
        holders = self._holders[id(variable.buffers[0])]
        return self._find_writer_of(
            [each for each in holders if isinstance(each.value, np.ndarray) and each.value is not variable.value]
        )

    def _find_writer_of(self, variables: list[ReachedVariable]) -> str:
        for variable in variables:
            for function, _ in self._users.get(variable.name, ()):
                if not only_reads(function, variable, ("",)):
                    return function.__qualname__
        return ""


class _NativeMemory:
    """Marks an array whose memory belongs to native code, as that of MuJoCo's `qpos` does."""


def _memory_owner(array: object) -> Any:
    """Returns the object that owns an array's memory: an array, the bytes of a pickle, or a torch tensor."""
    owner = array
    while isinstance(owner, memoryview) or (type(owner) is np.ndarray and owner.base is not None):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    is_known = isinstance(owner, np.ndarray | bytes | bytearray) or type(owner).__name__ == "Tensor"
    return owner if is_known else _NativeMemory()


def _functions_in(attribute: Any) -> list[FunctionType]:
    """Returns the functions behind a class's attribute, such as a property's getter and setter."""
    if isinstance(attribute, property):
        candidates = [attribute.fget, attribute.fset]
    else:
        candidates = [attribute.__func__ if isinstance(attribute, staticmethod | classmethod) else attribute]
    return [each for each in candidates if isinstance(each, FunctionType)]
