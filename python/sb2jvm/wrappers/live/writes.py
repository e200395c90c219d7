"""Reads whether a function can change a variable, or the lists and arrays that the variable holds."""

import ast
import dis
import re
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import resolve_name
from itertools import pairwise
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sb2jvm.wrappers.live.known_code import IMMUTABLE_TYPES
from sb2jvm.wrappers.live.source_finding import nested_code_objects, syntax_nodes, syntax_tree_of

_SPACE_ATTRIBUTE_PATTERN = r"[\w.]*\.(observation|action)_space\b|(?!self\.(low|high))[\w.]+\.(low|high)\b"
_CALLS_THAT_SET_BY_NAME = {"setattr", "set_attr", "set_wrapper_attr"}
_CALLS_THAT_LOOK_UP_BY_NAME = {"env_method", "get_attr", "call", "get_wrapper_attr", "getattr"}
_READ_ONLY_ATTRIBUTES = {"shape", "dtype", "size", "ndim", "keys", "copy", "astype", "tolist", "sum", "min", "max"}
_READ_ONLY_CALLS = {
    *("len", "print", "min", "max", "sum", "abs", "array", "clip", "where", "dot", "mean"),
    *("norm", "concatenate", "append", "interp", "digitize", "zeros_like", "uniform", "normal", "deepcopy"),
    *("str", "repr", "isinstance", "dump", "dumps"),
}


@dataclass(eq=False)
class ReachedVariable:
    """Describes a variable: an attribute of an object, a class or a module, or a variable of a closure."""

    owner: Any
    name: str
    label: str
    value: Any
    buffers: list[Any]
    """These are the lists, dictionaries, arrays and opaque objects in the value, which can all change in place."""
    holds_environment: bool = False
    """This is true if the value is an environment, or contains one, as a bound method does."""


def attributes_passed_as_arguments(constructor: object) -> set[str]:
    """Returns the attributes that a constructor passes to other code, such as `poll` in `Thread(target=self.poll)`."""
    arguments: list[ast.expr] = []
    for node in syntax_nodes(constructor) if isinstance(constructor, FunctionType) else ():
        if isinstance(node, ast.Call):
            arguments += node.args + [keyword.value for keyword in node.keywords]
    return {each.attr for each in arguments if isinstance(each, ast.Attribute)}


def names_used_by(function: FunctionType) -> set[str]:
    """Returns the names that a function uses, including strings that it may pass to `setattr` or `env_method`."""
    names = {*function.__code__.co_freevars, *function.__code__.co_varnames}
    for code in nested_code_objects(function.__code__):
        names.update(code.co_names)
        if (_CALLS_THAT_SET_BY_NAME | _CALLS_THAT_LOOK_UP_BY_NAME).intersection(code.co_names):
            names.update(string_literals_of(code))
    return names


def string_literals_of(code: CodeType) -> set[str]:
    """Returns the strings in a function's code. Python keeps a literal list's items, or a dict's keys, as a tuple."""
    groups = [each if isinstance(each, tuple | frozenset) else [each] for each in code.co_consts]
    return {each for group in groups for each in group if isinstance(each, str)}


def modules_imported_by(function: FunctionType) -> list[ModuleType]:
    """Returns the loaded modules that the `import` statements within a function name."""
    names = []
    for node in syntax_nodes(function):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                names.append(
                    resolve_name("." * node.level + (node.module or ""), function.__globals__.get("__package__"))
                )
    return [sys.modules[name] for name in names if name in sys.modules]


def may_call_setattr_on(function: FunctionType, holders: set[str]) -> bool:
    """Returns whether a function that uses `setattr` or `__dict__` may apply it to one of the variables `holders`."""
    named = holders.intersection(function.__code__.co_names)
    # Every wrapper mentions `env` in order to step it, so only passing `env` or using its `__dict__` counts.
    if named == {"env"} and (definition := syntax_tree_of(function)):
        return bool(re.search(r"\benv(,|\.__dict__|$)", ast.unparse(definition), re.MULTILINE))
    return bool(named)


def may_assign(function: FunctionType, instance: object, variable: ReachedVariable) -> bool:
    """Returns whether a function may assign to a variable. The bytecode is read, since there may be no source."""
    own_store = "STORE_GLOBAL" if function.__globals__ is variable.owner else None
    if any(cell is variable.owner for cell in function.__closure__ or ()):
        own_store = "STORE_DEREF"
    for code in nested_code_objects(function.__code__):
        if _CALLS_THAT_SET_BY_NAME.intersection(code.co_names) and variable.name in string_literals_of(code):
            return True
        instructions = [each for each in dis.get_instructions(code) if each.opname not in ("COPY", "DUP_TOP")]
        is_on_self = False
        for before, instruction in pairwise(instructions):
            if instruction.argval != variable.name:
                continue
            # In `self.x += 1`, a SWAP or ROT stands before the store, so the owner is the one seen at the load.
            if not before.opname.startswith(("SWAP", "ROT")):
                loaded = before.argval if isinstance(before.argval, tuple) else (before.argval,)
                is_on_self = loaded[-1:] == ("self",)
            if instruction.opname == "STORE_ATTR" and not isinstance(variable.owner, CellType):
                hides_class_attribute = isinstance(variable.owner, type) and isinstance(instance, variable.owner)
                if instance is variable.owner or hides_class_attribute or not is_on_self:
                    return True
            elif instruction.opname == own_store:
                return True
    return False


def only_reads_variable(function: FunctionType, variable: ReachedVariable, receivers: tuple[str, ...]) -> bool:
    """Returns whether every use of a variable in a function is known to leave its arrays and containers unchanged.

    An attribute counts as the variable if the expression before its dot ends with one of the `receivers`.
    """
    definition = syntax_tree_of(function)
    if definition is None:
        return False
    parents = {child: node for node in ast.walk(definition) for child in ast.iter_child_nodes(node)}
    is_bare = variable.owner is None or isinstance(variable.owner, CellType) or variable.owner is function.__globals__
    for node in ast.walk(definition):
        if is_bare:
            is_use = isinstance(node, ast.Name) and node.id == variable.name
        else:
            is_named = isinstance(node, ast.Attribute) and node.attr == variable.name
            is_use = is_named and ast.unparse(node).rpartition(".")[0].endswith(receivers)
        if is_use and not _is_read_only_use(node, variable.value, parents, is_variable=True):
            return False
    return True


def _is_read_only_use(node: Any, value: Any, parents: dict[ast.AST, ast.AST], is_variable: bool = False) -> bool:
    """Returns whether the expression around `node`, which evaluates to `value`, neither changes nor keeps the value."""
    parent = parents[node]
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return is_variable and not isinstance(parent, ast.AugAssign)
    if isinstance(value, IMMUTABLE_TYPES):
        return True
    match parent:
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.If() | ast.FormattedValue():
            return True
        case ast.Subscript(container, key) if container is node:
            return all(_is_read_only_use(parent, part, parents) for part in _possible_elements(value, key))
        case ast.Subscript():
            return True
        case ast.Attribute(_, "get") if isinstance(call := parents[parent], ast.Call) and call.args:
            return all(_is_read_only_use(call, part, parents) for part in _possible_elements(value, call.args[0]))
        case ast.Attribute(_, name) if isinstance(value, dict) and name in value:
            return _is_read_only_use(parent, value[name], parents)
        case ast.Attribute(_, name):
            return name in _READ_ONLY_ATTRIBUTES and isinstance(parent.ctx, ast.Load)
        case ast.For() | ast.comprehension() | ast.Starred() | ast.Assign([ast.Tuple()]):
            return all(isinstance(part, IMMUTABLE_TYPES) for part in _possible_elements(value, None))
        case ast.keyword(name):
            return name != "out" and _is_reading_call(parents[parent], None)
    return _is_reading_call(parent, node)


def _is_reading_call(call: ast.AST, argument: ast.AST | None) -> bool:
    if not isinstance(call, ast.Call) or (argument is not None and argument not in call.args[:3]):
        return False
    owner, _, name = ast.unparse(call.func).rpartition(".")
    if owner in ("np", "numpy") and isinstance(ufunc := vars(np).get(name), np.ufunc):
        return argument is None or argument in call.args[: ufunc.nin]
    return name in _READ_ONLY_CALLS and (
        owner in ("", "np", "numpy", "np.linalg", "copy", "json", "yaml") or owner.endswith(("random", "rng"))
    )


def _possible_elements(value: object, key: ast.AST | None) -> list[Any]:
    """Returns the objects that indexing a value may give. The number 0 stands for any immutable element."""
    if isinstance(value, np.ndarray):
        # Any index but a literal number may be a slice, which gives a view. A loop has no key, and takes one axis.
        indices = getattr(key, "elts", [key])
        are_numbers = all(index is None or ast.unparse(index).lstrip("-").isdigit() for index in indices)
        return [0 if are_numbers and len(indices) == value.ndim else value]
    if isinstance(value, dict) and isinstance(key, ast.Constant) and key.value in value:
        return [value[key.value]]
    if isinstance(value, dict | list | tuple | set | deque):
        return [*(value.values() if isinstance(value, dict) else value)] or [0]
    return [value]


def assigns_to_space(function: FunctionType) -> bool:
    """Returns whether a function assigns to an environment's space, or to a space's bounds."""
    for node in syntax_nodes(function):
        is_write = isinstance(getattr(node, "ctx", None), ast.Store) or getattr(node, "attr", "") == "fill"
        if is_write and re.match(_SPACE_ATTRIBUTE_PATTERN, ast.unparse(node)):
            return True
    return False
