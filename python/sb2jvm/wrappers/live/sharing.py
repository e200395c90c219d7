"""Finds the variables of a wrapper that the environment, or another wrapper, can change."""

import ast
import dis
import functools
import inspect
import re
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from sb2jvm.wrappers.live.live_spaces import descends_from, kind_of
from sb2jvm.wrappers.live.source_finding import definition_of, nested_codes
from sb2jvm.wrappers.live.understood import IMMUTABLE, is_of_library, is_users, package_of
from sb2jvm.wrappers.live.variables import attributes_of, label_of

_PLAIN_OBJECTS = (SimpleNamespace, Namespace)
_SPACE = r"[\w.]*\.(observation|action)_space\b"
_SETTERS = {"setattr", "set_attr", "set_wrapper_attr"}
_READING_ATTRIBUTES = {
    "shape",
    "dtype",
    "size",
    "ndim",
    "keys",
    "copy",
    "astype",
    "tolist",
    "sum",
    "mean",
    "min",
    "max",
}
_READING_CALLS = {
    *(
        "len",
        "print",
        "min",
        "max",
        "sum",
        "abs",
        "array",
        "clip",
        "where",
        "minimum",
        "maximum",
        "dot",
        "mean",
        "norm",
    ),
    *("concatenate", "append", "interp", "digitize", "zeros_like", "ones_like", "uniform", "normal", "deepcopy"),
}


def is_environment(value: Any) -> bool:
    return not isinstance(value, type) and descends_from(value, "Env", "VectorEnv", "VecEnv", "ParallelEnv", "AECEnv")


def packages_of(wrapper: Any) -> set[str]:
    """The packages that define a wrapper's classes, and a function that it was given."""
    function = vars(wrapper).get("func", vars(wrapper).get("f"))
    function = getattr(function, "func", function)
    code = [*type(wrapper).__mro__, *([function] if isinstance(function, FunctionType) else [])]
    return {package_of(each) for each in code} - {"builtins", "typing", "abc", "numpy"}


@dataclass(eq=False)
class Findings:
    """What only the process that holds the live wrapper can tell. Both dictionaries go by the variables' labels."""

    changers: dict[str, str]
    """For each variable that cannot be shown constant, the name of the code that may change it."""
    outer_values: dict[str, Any]
    """The data in globals and class attributes, which another process may have otherwise."""


def examine(wrapper: Any, outermost: Any) -> Findings:
    own = _Reach(wrapper, [wrapper], enters_environments=False)
    others = _Reach(wrapper, [outermost, *_nested(wrapper)[1:2]], enters_environments=True)
    others.add_methods_called_from_outside()
    findings = Findings({}, {})
    for slot in own.slots:
        if changer := others.rebinder(slot) or others.writer(slot):
            findings.changers[slot.label] = changer
        is_data = isinstance(slot.value, IMMUTABLE) or type(slot.value) in (
            dict,
            list,
            tuple,
            np.ndarray,
            *_PLAIN_OBJECTS,
        )
        if is_data and isinstance(slot.owner, dict | type):
            findings.outer_values[slot.label] = slot.value
    if changer := others.space_changer():
        findings.changers.update({"Box.low": changer, "Box.high": changer})
    for slot in own.slots:  # Two variables may have one label.
        if findings.outer_values.get(slot.label, slot.value) is not slot.value:
            del findings.outer_values[slot.label]
    return findings


def _nested(env: Any) -> list[Any]:
    """An environment, and those within it."""
    attributes = getattr(env, "__dict__", {})
    inner = attributes.get("env", attributes.get("venv"))
    return [env] if inner is None or inner is env else [env, *_nested(inner)]


@dataclass(eq=False)
class _Slot:
    """A variable: an attribute of an object, a class or a module, or a closure's cell."""

    owner: Any
    name: str
    label: str
    value: Any
    buffers: list[Any]
    """The lists, dictionaries, arrays and opaque objects in the value. They change without any assignment."""


class _Reach:
    """The variables and the code that can be reached from some objects."""

    def __init__(self, wrapper: Any, roots: list[Any], enters_environments: bool) -> None:
        self.slots: list[_Slot] = []
        self._wrapper = wrapper
        self._enters_environments = enters_environments
        self._packages = packages_of(wrapper)
        self._users: dict[str, list[tuple[FunctionType, Any]]] = defaultdict(list)
        """For each name, the functions that use it, each with the object whose method it is."""
        self._holders: dict[int, list[_Slot]] = defaultdict(list)
        self._names: dict[int, set[str]] = defaultdict(set)
        """For the id of each object, the names of the variables that hold it."""
        self._met: dict[Any, Any] = {}
        self._pending: list[tuple[Any, Any]] = [(root, None) for root in roots]
        self._walk()

    def _walk(self) -> None:
        while self._pending:
            value, instance = self._pending.pop()
            if (id(value), id(instance)) in self._met:
                continue
            self._met[id(value), id(instance)] = value
            if isinstance(value, FunctionType):
                self._add_function(value, instance)
            elif isinstance(value, type):
                self._add_class(value, instance)
            elif self._is_entered(value):
                self._packages |= packages_of(value) if hasattr(type(value), "step") else set()
                self._pending.append((type(value), value))
                for name, part in attributes_of(value).items():
                    self._add_slot(value, name, label_of(value, name), part)

    def _is_entered(self, value: Any) -> bool:
        if value is self._wrapper or not is_environment(value):
            return value is not self._wrapper or not self._enters_environments
        # The same wrapper of another member of a vector runs the same code, which is judged where it is traced.
        is_twin = type(value) is type(self._wrapper) and not (
            any(each is value for each in _nested(self._wrapper))
            or any(each is self._wrapper for each in _nested(value))
        )
        return self._enters_environments and not is_twin

    def _has_known_code(self, definition: Any) -> bool:
        return is_users(definition, self._packages) or (
            is_of_library(definition) and package_of(definition) != "sb2jvm"
        )

    def _add_class(self, kind: type, instance: Any) -> None:
        runs_wrapper = self._enters_environments and instance is None and isinstance(self._wrapper, kind)
        for base in filter(self._has_known_code, kind.__mro__):
            for name, value in vars(base).items():
                functions = _functions_in(value)
                if functions and name not in ("__init__", "__post_init__") and not runs_wrapper:
                    self._pending += [(function, instance) for function in functions]
                elif (
                    not (functions or name.endswith("__") or is_of_library(base)) and (id(base), name) not in self._met
                ):
                    self._met[id(base), name] = base
                    self._add_slot(base, name, label_of(base, name), value)

    def _add_function(self, function: FunctionType, instance: Any) -> None:
        if not (self._has_known_code(function) or is_of_library(function)):
            return
        code, names = function.__code__, _names_in(function)
        for name in names:
            self._users[name].append((function, instance))
        if (id(function), "variables") in self._met:
            return
        self._met[id(function), "variables"] = function
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != CellType() and name != "__class__":
                self._add_slot(cell, name, name, cell.cell_contents)
        defaults = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        for name, value in [*defaults, *(function.__kwdefaults__ or {}).items()]:
            self._add_slot(None, name, name, value)
        scopes = [] if is_of_library(function) else [function.__globals__]
        for scope in scopes:
            for name in names & scope.keys():
                value = scope[name]
                self._add_slot(scope, name, name, value)
                if self._is_users_module(value) and all(vars(value) is not each for each in scopes):
                    scopes.append(vars(value))

    def _is_users_module(self, value: Any) -> bool:
        return isinstance(value, ModuleType) and is_users(value, self._packages) and not is_of_library(value)

    def _add_slot(self, owner: Any, name: str, label: str, value: Any) -> None:
        slot = _Slot(owner, name, label, value, [])
        pending, met = [value], set()
        while pending:
            part = pending.pop()
            if not isinstance(part, (*IMMUTABLE, ModuleType, np.ufunc)) and id(part) not in met:
                met.add(id(part))
                pending += self._parts_of(part, slot)
        self.slots.append(slot)
        for each in (owner, *slot.buffers):
            self._holders[id(each)].append(slot)

    def _parts_of(self, value: Any, slot: _Slot) -> Collection[Any]:
        """Notes a buffer of the slot, and gives what it holds. Objects with known code have variables of their own."""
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
            slot.buffers.append(_memory_of(value))
        elif isinstance(value, tuple):
            return value
        elif isinstance(value, dict | list | set | deque):
            slot.buffers.append(value)
            return list(dict.values(value) if isinstance(value, dict) else value)
        elif kind_of(value):
            pass  # All levels share a space, and `space_changer` judges it.
        elif is_environment(value) or isinstance(value, _PLAIN_OBJECTS) or self._has_known_code(type(value)):
            self._pending.append((value, None))
            self._names[id(value)].add(slot.name)
        elif not inspect.isroutine(value) and type(value) is not type(np.sum):
            slot.buffers.append(value)
            return attributes_of(value).values()
        return ()

    def add_methods_called_from_outside(self) -> None:
        """A method of the wrapper's own is the others' code if they name it, or if it was handed out as a callback."""
        lineage = type(self._wrapper).__mro__
        bases = list(filter(is_of_library, lineage))
        for kind in filter(self._has_known_code, lineage):
            callbacks = set() if kind in bases else _handed_out(vars(kind).get("__init__"))
            for name, value in vars(kind).items():
                callers = () if any(hasattr(base, name) for base in bases) else self._users.get(name, ())
                is_named = any(not (is_of_library(caller) or isinstance(owner, kind)) for caller, owner in callers)
                if is_named or name in callbacks:
                    self._pending += [(function, self._wrapper) for function in _functions_in(value)]
        self._walk()

    def space_changer(self) -> str:
        """The name of a function that assigns to a space or to its bounds, if there is one."""
        for function, _ in self._users["observation_space"] + self._users["action_space"]:
            definition = None if is_of_library(function) else definition_of(function)
            for node in ast.walk(definition) if definition else ():
                if isinstance(getattr(node, "ctx", None), ast.Store) and re.match(_SPACE, ast.unparse(node)):
                    return function.__qualname__
        return ""

    def rebinder(self, slot: _Slot) -> str:
        """The name of a function that may assign to a variable, if there is one."""
        is_reached = id(slot.owner) in self._holders or slot.owner is self._wrapper or isinstance(slot.owner, type)
        if slot.owner is None or not is_reached:
            return ""
        for function, instance in self._users.get(slot.name, ()):
            if (instance is slot.owner or not is_of_library(function)) and _assigns(function, instance, slot):
                return function.__qualname__
        for function, instance in self._users["setattr"] + self._users["__dict__"]:
            names_owner = self._names[id(slot.owner)].intersection(function.__code__.co_names)
            if not is_of_library(function) and (instance is slot.owner or names_owner):
                return function.__qualname__
        return ""

    def writer(self, slot: _Slot) -> str:
        """The name of a function that does more than read one of a variable's buffers, if there is one."""
        if any(isinstance(buffer, _OutsideMemory) for buffer in slot.buffers):
            return "the owner of its memory"
        aliases = [alias for buffer in slot.buffers for alias in self._holders.get(id(buffer), ())]
        for alias in aliases:
            for function, _ in self._users.get(alias.name, ()):
                if not _only_reads(function, alias, ("",)):
                    return function.__qualname__
        if slot.owner is self._wrapper and slot.buffers:
            for function, instance in self._users.get(slot.name, ()):
                receivers = ("self",) if instance is slot.owner else ("env", "wrapper")
                if not is_of_library(function) and not _only_reads(function, slot, receivers):
                    return function.__qualname__
        return ""


class _OutsideMemory:
    """The memory of an array that only views what native code holds, as MuJoCo's `qpos` does."""


def _memory_of(array: Any) -> Any:
    """The object that owns an array's numbers. Unpickled arrays lie in bytes, and those of `.numpy()` in a tensor."""
    owner = array
    while isinstance(owner, memoryview) or (type(owner) is np.ndarray and owner.base is not None):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    is_known = isinstance(owner, np.ndarray | bytes | bytearray) or type(owner).__name__ == "Tensor"
    return owner if is_known else _OutsideMemory()


def _functions_in(attribute: Any) -> list[FunctionType]:
    """The functions that a class's attribute runs."""
    if isinstance(attribute, property):
        candidates = [attribute.fget, attribute.fset]
    else:
        candidates = [attribute.__func__ if isinstance(attribute, staticmethod | classmethod) else attribute]
    return [each for each in candidates if isinstance(each, FunctionType)]


def _handed_out(constructor: Any) -> set[str]:
    """The attributes that a constructor passes to other code, as in `Thread(target=self.poll)`."""
    definition = definition_of(constructor) if isinstance(constructor, FunctionType) else None
    calls = [node for node in ast.walk(definition) if isinstance(node, ast.Call)] if definition else []
    arguments = [each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords))]
    return {each.attr for each in arguments if isinstance(each, ast.Attribute)}


def _names_in(function: FunctionType) -> set[str]:
    names = {*function.__code__.co_freevars, *function.__code__.co_varnames}
    for code in nested_codes(function.__code__):
        names.update(code.co_names)
        if _SETTERS.intersection(code.co_names):
            names.update(each for each in code.co_consts if isinstance(each, str))
    return names


def _assigns(function: FunctionType, instance: Any, slot: _Slot) -> bool:
    """Reads the instructions, since a function may have no source."""
    for code in nested_codes(function.__code__):
        if slot.name in code.co_consts and _SETTERS.intersection(code.co_names):
            return True
        instructions = [each for each in dis.get_instructions(code) if each.opname not in ("COPY", "DUP_TOP")]
        is_on_self = False
        for before, instruction in pairwise(instructions):
            if instruction.argval != slot.name:
                continue
            if not before.opname.startswith(("SWAP", "ROT")):  # These stand before the store of `self.x += 1`.
                is_on_self = (
                    before.argval[-1:] == ("self",) if isinstance(before.argval, tuple) else before.argval == "self"
                )
            if instruction.opname == "STORE_ATTR" and not isinstance(slot.owner, CellType):
                if instance is slot.owner or not is_on_self:
                    return True
            elif (instruction.opname == "STORE_GLOBAL" and function.__globals__ is slot.owner) or (
                instruction.opname == "STORE_DEREF" and any(cell is slot.owner for cell in function.__closure__ or ())
            ):
                return True
    return False


def _only_reads(function: FunctionType, slot: _Slot, receivers: tuple[str, ...]) -> bool:
    """Whether every use of a variable in a function is known to leave its buffers as they are.

    An attribute counts as the variable if the expression before its dot ends with one of the `receivers`.
    """
    definition = definition_of(function)
    if definition is None:
        return False
    parents = {child: node for node in ast.walk(definition) for child in ast.iter_child_nodes(node)}
    is_bare = slot.owner is None or isinstance(slot.owner, CellType) or slot.owner is function.__globals__
    for node in ast.walk(definition):
        if is_bare:
            is_use = isinstance(node, ast.Name) and node.id == slot.name
        else:
            is_named = isinstance(node, ast.Attribute) and node.attr == slot.name
            is_use = is_named and ast.unparse(node).rpartition(".")[0].endswith(receivers)
        if is_use and not _is_read(node, slot.value, parents, is_variable=True):
            return False
    return True


def _is_read(node: Any, value: Any, parents: dict[ast.AST, ast.AST], is_variable: bool = False) -> bool:
    """Whether the expression around `node`, which stands for `value`, neither changes that value nor keeps it."""
    parent = parents[node]
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return is_variable and not isinstance(parent, ast.AugAssign)
    if isinstance(value, IMMUTABLE):
        return True
    match parent:
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.If() | ast.FormattedValue():
            return True
        case ast.Subscript(container, key) if container is node:
            return all(_is_read(parent, part, parents) for part in _parts(value, key))
        case ast.Subscript():
            return True
        case ast.Attribute(_, "get") if isinstance(call := parents[parent], ast.Call) and call.args:
            return all(_is_read(call, part, parents) for part in _parts(value, call.args[0]))
        case ast.Attribute(_, name) if isinstance(value, dict) and name in value:
            return _is_read(parent, value[name], parents)
        case ast.Attribute(_, name):
            return name in _READING_ATTRIBUTES and isinstance(parent.ctx, ast.Load)
        case ast.For() | ast.comprehension() | ast.Starred() | ast.Assign([ast.Tuple()]):
            return all(isinstance(part, IMMUTABLE) for part in _parts(value, None))
        case ast.keyword(name):
            return name != "out" and _is_reading_call(parents[parent], None)
    return _is_reading_call(parent, node)


def _is_reading_call(call: ast.AST, argument: ast.AST | None) -> bool:
    if not isinstance(call, ast.Call) or (argument is not None and argument not in call.args[:3]):
        return False
    owner, _, name = ast.unparse(call.func).rpartition(".")
    return name in _READING_CALLS and (
        owner in ("", "np", "numpy", "np.linalg", "copy") or owner.endswith(("random", "rng"))
    )


def _parts(value: Any, key: ast.AST | None) -> list[Any]:
    """What indexing a value may give."""
    if isinstance(value, np.ndarray):
        is_number = value.ndim == len(getattr(key, "elts", [key])) and not (key and ":" in ast.unparse(key))
        return [0 if is_number else value]
    if isinstance(value, dict) and isinstance(key, ast.Constant) and key.value in value:
        return [value[key.value]]
    if isinstance(value, dict | list | tuple | set | deque):
        return [*(value.values() if isinstance(value, dict) else value)] or [0]
    return [value]
