"""Collects the variables and the code that can be reached from a wrapper, a network or an environment."""

import functools
import inspect
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Collection
from enum import Enum
from types import BuiltinMethodType, CellType, FunctionType, GeneratorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from sb2jvm.wrappers.live.known_code import IMMUTABLE_TYPES, comes_from_rl_library, is_users_code, package_of
from sb2jvm.wrappers.live.live_spaces import GymEnv, descends_from, gym_space_class_name
from sb2jvm.wrappers.live.sides import RESET_AND_STEP_METHODS
from sb2jvm.wrappers.live.variables import attributes_of, qualified_attribute_name
from sb2jvm.wrappers.live.writes import (
    ReachedVariable,
    assigns_to_space,
    attributes_passed_as_arguments,
    may_assign,
    may_call_setattr_on,
    modules_imported_by,
    names_used_by,
    only_reads_variable,
    string_literals_of,
)

NAMESPACE_TYPES = (SimpleNamespace, Namespace)
# These methods are skipped: a constructor has already run, and a dataclass generates the others without source.
_SKIPPED_METHODS = ("__init__", "__post_init__", "__eq__", "__hash__", "__repr__")


def is_environment(value: object) -> bool:
    return not isinstance(value, type) and descends_from(value, "Env", "VectorEnv", "VecEnv", "ParallelEnv", "AECEnv")


def packages_defining_wrapper(wrapper: GymEnv) -> set[str]:
    """Returns the packages that define a wrapper's classes, and the function that a Transform wrapper was given."""
    function = vars(wrapper).get("func", vars(wrapper).get("f"))
    function = getattr(function, "func", function)
    code = [*type(wrapper).__mro__, *([function] if isinstance(function, FunctionType) else [])]
    return {package_of(each) for each in code} - {"builtins", "typing", "abc", "numpy"}


def env_and_inner_envs(env: GymEnv) -> list[Any]:
    """Returns an environment, followed by the environments that it wraps."""
    attributes = getattr(env, "__dict__", {})
    inner = attributes.get("env", attributes.get("venv"))
    return [env] if inner is None or inner is env else [env, *env_and_inner_envs(inner)]


class ReachableCode:
    """Collects the variables and the functions that can be reached from some root objects.

    A search from the wrapper stops at environments. A search from the environment enters them, and stops at the
    wrapper.
    """

    def __init__(self, wrapper: Any, roots: list[Any], enters_environments: bool) -> None:
        self.variables: list[ReachedVariable] = []
        self.space_bounds: list[object] = []
        self._wrapper = wrapper
        self._enters_environments = enters_environments
        self._packages = packages_defining_wrapper(wrapper)
        self._users: dict[str, list[tuple[FunctionType, Any]]] = defaultdict(list)
        """This maps a name to the functions that use it, each with the object whose method the function is."""
        self._holders: dict[int, list[ReachedVariable]] = defaultdict(list)
        self._names: dict[int, set[str]] = defaultdict(set)
        """This maps an object's id to the names of the variables that hold the object."""
        self._strings: set[str] = set()
        """These are the strings in the variables, any of which may name an attribute or a method."""
        self._literals: set[str] = set()
        """These are the strings in the user's functions."""
        self._generators: dict[int, str] = {}
        self._constructors: list[tuple[Any, Any]] = []
        self._met: dict[Any, Any] = {}
        self._pending: list[tuple[Any, Any]] = [(root, None) for root in roots]
        self._search()

    def _search(self) -> None:
        while self._pending:
            value, instance = self._pending.pop()
            if not self._is_first_visit(value, id(instance)):
                pass
            elif isinstance(value, FunctionType):
                self._add_function(value, instance)
            elif isinstance(value, type):
                self._add_class(value, instance)
            elif self._should_search(value):
                self._packages |= packages_defining_wrapper(value) if hasattr(type(value), "step") else set()
                self._pending.append((type(value), value))
                attributes = attributes_of(value)
                for name, part in {**attributes, **_untrained_tensors(attributes)}.items():
                    self._add_variable(value, name, qualified_attribute_name(value, name), part)
            # Some games start each episode by calling a constructor again.
            if not self._pending and any(
                each.__name__ != "__init__" for each, _ in self._user_functions_using("__init__")
            ):
                self._pending, self._constructors = self._constructors, []

    def _should_search(self, value: Any) -> bool:
        if value is self._wrapper:
            return not self._enters_environments
        return not is_environment(value) or (
            self._enters_environments and not self._is_same_wrapper_in_other_sub_env(value)
        )

    def _is_same_wrapper_in_other_sub_env(self, env: GymEnv) -> bool:
        """Returns whether `env` is the same kind of wrapper in another sub-environment, which runs the same code."""
        is_within = any(each is env for each in env_and_inner_envs(self._wrapper))
        is_around = any(each is self._wrapper for each in env_and_inner_envs(env))
        return type(env) is type(self._wrapper) and not (is_within or is_around)

    def _is_user_or_rl_library_code(self, definition: object) -> bool:
        if comes_from_rl_library(definition):
            return package_of(definition) != "sb2jvm"
        return is_users_code(definition, self._packages)

    def _add_class(self, kind: type, instance: object) -> None:
        """Collects a class's methods and attributes.

        The wrapper's methods are left out if code only names its class.
        """
        only_names_wrapper = self._enters_environments and instance is None and isinstance(self._wrapper, kind)
        for base in filter(self._is_user_or_rl_library_code, kind.__mro__):
            is_fixed = comes_from_rl_library(base) or issubclass(base, Enum)
            has_new_variables = not is_fixed and self._is_first_visit(base, "variables")
            for name, value in vars(base).items():
                functions = _functions_behind_attribute(value)
                if name not in _SKIPPED_METHODS and not only_names_wrapper:
                    self._pending += [(function, instance) for function in functions]
                # A class that code names may be constructed later. An existing object has had its constructor.
                if name == "__init__" and not (comes_from_rl_library(base) or only_names_wrapper):
                    queue = self._pending if instance is None else self._constructors
                    queue += [(function, instance) for function in functions]
                if has_new_variables and not functions and not name.endswith("__"):
                    self._add_variable(base, name, qualified_attribute_name(base, name), value)

    def _is_first_visit(self, value: object, role: object) -> bool:
        """Returns whether the search meets a value in this role for the first time.

        The value is kept alive, so that no other object gets its id.
        """
        key = id(value), role
        is_new = key not in self._met
        self._met[key] = value
        return is_new

    def _add_function(self, function: FunctionType, instance: object) -> None:
        # A decorator's function holds the method that it decorates, which runs on the same object.
        if instance is not None:
            cells = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
            self._pending += [(each, instance) for each in cells if isinstance(each, FunctionType)]
        if not (self._is_user_or_rl_library_code(function) or comes_from_rl_library(function)):
            return
        code, names = function.__code__, names_used_by(function)
        cells_by_name = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        # A function that a method defined, such as a listener, acts on that method's object.
        if (
            instance is None
            and not comes_from_rl_library(function)
            and cells_by_name.get("self", CellType()) != CellType()
        ):
            instance = cells_by_name["self"].cell_contents
        for name in names:
            self._users[name].append((function, instance))
        if not self._is_first_visit(function, "variables"):
            return
        for name, cell in cells_by_name.items():
            if cell != CellType() and name != "__class__":
                self._add_variable(cell, name, name, cell.cell_contents)
        defaults = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        for name, value in [*defaults, *(function.__kwdefaults__ or {}).items()]:
            self._add_variable(None, name, name, value)
        if comes_from_rl_library(function):
            return
        self._literals |= string_literals_of(code)
        scopes = [function.__globals__, *map(vars, filter(self._is_users_module, modules_imported_by(function)))]
        for scope in scopes:
            for name in names & scope.keys():
                value = scope[name]
                self._add_variable(scope, name, name, value)
                if self._is_users_module(value) and all(vars(value) is not each for each in scopes):
                    scopes.append(vars(value))

    def _add_generator(self, generator: Any) -> None:
        """Notes the containers that a suspended generator holds, which it may change whenever it is resumed."""
        held = generator.gi_frame.f_locals.values() if generator.gi_frame else ()
        self._generators.update({id(each): generator.__qualname__ for each in held})

    def _is_users_module(self, value: object) -> bool:
        return (
            isinstance(value, ModuleType) and is_users_code(value, self._packages) and not comes_from_rl_library(value)
        )

    def _add_variable(self, owner: object, name: str, label: str, value: object) -> None:
        variable = ReachedVariable(owner, name, label, value, [])
        pending, met = [value], set()
        while pending:
            part = pending.pop()
            if isinstance(part, str):
                self._strings.add(part)
            if not isinstance(part, (*IMMUTABLE_TYPES, ModuleType, np.ufunc)) and id(part) not in met:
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
        elif isinstance(value, GeneratorType):
            variable.buffers.append(value)
            self._add_generator(value)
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
            if not isinstance(value, dict):
                return list(value)
            entries = value if issubclass(type(value), dict) else dict(value)  # Keras's proxies only claim to be dicts.
            return [*dict.keys(entries), *dict.values(entries)]
        elif gym_space_class_name(value):
            # All wrappers share their spaces, so `find_function_changing_space` looks for changes to those.
            self.space_bounds += [getattr(value, name) for name in ("low", "high") if hasattr(value, name)]
        elif (
            is_environment(value) or isinstance(value, NAMESPACE_TYPES) or self._is_user_or_rl_library_code(type(value))
        ):
            self._pending.append((value, None))
            self._names[id(value)].add(variable.name)
            variable.holds_environment |= is_environment(value)
        elif not inspect.isroutine(value) and type(value) is not type(np.sum):
            variable.buffers.append(value)
            return attributes_of(value).values()
        return ()

    def functions(self, with_libraries: bool = False) -> set[FunctionType]:
        """Returns the reachable functions that the user wrote, and on request those of Gymnasium and the trainer."""
        found = {function for users in self._users.values() for function, _ in users}
        return {function for function in found if with_libraries or not comes_from_rl_library(function)}

    def _user_functions_using(self, *names: str) -> list[tuple[FunctionType, object]]:
        """Returns the user's own functions that use one of these names, each with the object whose method it is."""
        found = [user for name in names for user in self._users.get(name, ())]
        return [(function, instance) for function, instance in found if not comes_from_rl_library(function)]

    def ignore_functions(self, functions: Collection[FunctionType]) -> None:
        for users in self._users.values():
            users[:] = [user for user in users if user[0] not in functions]

    def add_methods_called_from_outside(self) -> None:
        """Adds the wrapper's methods that outside code may run, and the methods that those call in turn."""
        lineage = type(self._wrapper).__mro__
        library_bases = list(filter(comes_from_rl_library, lineage))
        # MaskablePPO calls `action_masks` from outside.
        callbacks = {"action_masks"}
        methods: list[tuple[str, object]] = []
        for kind in filter(self._is_user_or_rl_library_code, lineage):
            methods += vars(kind).items()
            if kind not in library_bases:
                callbacks |= attributes_passed_as_arguments(vars(kind).get("__init__"))
        known_count = -1
        while known_count < len(self._met):
            known_count = len(self._met)
            for name, method in methods:
                is_own = not any(hasattr(base, name) for base in library_bases)
                if (name in callbacks and isinstance(method, FunctionType)) or (
                    is_own and self._is_called_by_name(name)
                ):
                    self._pending += [(function, self._wrapper) for function in _functions_behind_attribute(method)]
            self._search()

    def _is_called_by_name(self, name: str) -> bool:
        """Returns whether reachable code may call the wrapper's method of this name."""
        if name in self._strings and self._user_functions_using("env_method", "call", "get_wrapper_attr"):
            return True
        # The same wrapper in another sub-environment calls only its own methods.
        callers = [owner for _, owner in self._user_functions_using(name)]
        return any(caller is self._wrapper or type(caller) is not type(self._wrapper) for caller in callers)

    def _runs_only_in_constructor(self, function: FunctionType, visited: Collection[str] = ()) -> bool:
        """Returns whether only constructors lead to a function. `visited` names its callees, to stop at a circle."""
        name = function.__name__
        if name == "__init__":
            return True
        if name in RESET_AND_STEP_METHODS or name in visited:
            return False
        callers = [each for each, _ in [*self._users.get(name, ()), *self._constructors] if name in names_used_by(each)]
        callers = [each for each in callers if each.__name__ != name]  # An override calls its base's method by name.
        return bool(callers) and all(self._runs_only_in_constructor(each, [*visited, name]) for each in callers)

    def find_function_changing_space(self) -> str:
        """Returns the name of a function that may change a space or its bounds, or "" if there is none."""
        for function, _ in self._user_functions_using("observation_space", "action_space"):
            if assigns_to_space(function) and not self._runs_only_in_constructor(function):
                return function.__qualname__
        # A space that a property computes changes with the variables that the property reads.
        getters = [each for each in self.functions() if each.__name__ in ("observation_space", "action_space")]
        names = {name for getter in getters if getter.__code__.co_argcount == 1 for name in getter.__code__.co_names}
        for variable in self.variables:
            if (
                variable.name in names
                and not gym_space_class_name(variable.value)
                and (changer := self.find_function_changing(variable))
            ):
                return changer
        return ""

    def find_function_changing(self, variable: ReachedVariable) -> str:
        """Returns the name of a function that may assign to a variable or change its value in place, or ""."""
        return self._find_function_assigning(variable) or self._find_in_place_writer(variable)

    def _find_function_assigning(self, variable: ReachedVariable) -> str:
        owner = variable.owner
        is_reached = id(owner) in self._holders or owner is self._wrapper or isinstance(owner, type)
        if owner is None or not is_reached:
            return ""
        for function, instance in self._users.get(variable.name, ()):
            is_relevant = instance is owner or not comes_from_rl_library(function)
            if is_relevant and may_assign(function, instance, variable):
                return function.__qualname__
        for function, instance in self._user_functions_using("setattr", "__dict__"):
            if instance is owner or may_call_setattr_on(function, self._names[id(owner)]):
                return function.__qualname__
        if owner is self._wrapper:
            setters = [function for function, _ in self._user_functions_using("set_attr", "set_wrapper_attr")]
            is_named = variable.name in self._strings or variable.name in self._literals
            return setters[0].__qualname__ if setters and is_named else ""
        return self._find_access_by_string(variable, "setattr", "vars", "__dict__")

    def _find_access_by_string(self, variable: ReachedVariable, *accessors: str) -> str:
        """Returns the name of a function that uses one of the `accessors`, if some string names the variable, or ""."""
        users = self._user_functions_using(*accessors) if variable.name in self._strings else []
        return users[0][0].__qualname__ if users else ""

    def _find_in_place_writer(self, variable: ReachedVariable) -> str:
        if any(isinstance(buffer, _NativeMemory) for buffer in variable.buffers):
            return "the owner of its memory"
        for buffer in variable.buffers:
            if id(buffer) in self._generators:
                return self._generators[id(buffer)]
        aliases = [alias for buffer in variable.buffers for alias in self._holders.get(id(buffer), ())]
        for tensor in filter(_is_dense_cpu_tensor, variable.buffers):  # `torch.from_numpy` shares an array's memory.
            values = tensor.detach().numpy()
            arrays = [each for each in self.variables if isinstance(each.value, np.ndarray)]
            aliases += [each for each in arrays if np.may_share_memory(each.value, values)]
        if changer := self._find_writer_of(aliases):
            return changer
        if variable.owner is self._wrapper and variable.buffers:
            for function, instance in self._user_functions_using(variable.name):
                receivers = ("self",) if instance is variable.owner else ("env", "wrapper")
                if not only_reads_variable(function, variable, receivers):
                    return function.__qualname__
        return ""

    def find_writer_through_view(self, variable: ReachedVariable) -> str:
        """Returns the name of a function that may write an array through another view of its memory, or ""."""
        if not isinstance(variable.value, np.ndarray):
            return ""
        holders = self._holders[id(variable.buffers[0])]
        views = [each for each in holders if isinstance(each.value, np.ndarray) and each.value is not variable.value]
        return self._find_writer_of(views)

    def _find_writer_of(self, variables: list[ReachedVariable]) -> str:
        for variable in variables:
            for function, instance in self._users.get(variable.name, ()):
                fills_new_object = function.__name__ == "__init__" and instance is None
                if not fills_new_object and not only_reads_variable(function, variable, ("",)):
                    return function.__qualname__
            changer = self._find_access_by_string(variable, "getattr")
            if changer and isinstance(variable.value, np.ndarray | list | dict):
                return changer
        return ""


class _NativeMemory:
    """Marks an array whose memory belongs to native code, as that of MuJoCo's `qpos` does."""


def _untrained_tensors(attributes: dict[str, Any]) -> dict[str, Any]:
    """Returns the buffers and the frozen weights among a torch module's attributes. Any other object has none."""
    if "_modules" not in attributes:
        return {}
    weights = attributes.get("_parameters", {}).items()
    frozen = {name: each for name, each in weights if each is not None and not each.requires_grad}
    return {**dict(attributes.get("_buffers", {}).items()), **frozen}


def _is_dense_cpu_tensor(value: Any) -> bool:
    is_tensor = type(value).__name__ == "Tensor" and package_of(type(value)) == "torch"
    return is_tensor and value.is_cpu and str(value.layout) == "torch.strided" and "bfloat" not in str(value.dtype)


def _memory_owner(array: object) -> Any:
    """Returns the object that owns an array's memory: an array, the bytes of a pickle, or a torch tensor."""
    owner = array
    while isinstance(owner, memoryview) or (type(owner) is np.ndarray and owner.base is not None):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    is_known = isinstance(owner, np.ndarray | bytes | bytearray) or type(owner).__name__ == "Tensor"
    return owner if is_known else _NativeMemory()


def _functions_behind_attribute(attribute: Any) -> list[FunctionType]:
    """Returns the functions behind a class's attribute, such as a property's getter and setter."""
    if isinstance(attribute, property):
        candidates = [attribute.fget, attribute.fset]
    elif isinstance(attribute, staticmethod | classmethod):
        candidates = [attribute.__func__]
    elif hasattr(type(attribute), "__get__") and not isinstance(attribute, FunctionType):
        candidates = list(attributes_of(attribute).values())  # A decorator that is an object holds the method.
    else:
        candidates = [attribute]
    return [each for each in candidates if isinstance(each, FunctionType)]
