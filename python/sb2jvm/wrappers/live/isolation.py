"""Copies a wrapper with its classes, functions, closures and globals, so that running the copy changes no original.

An object that sb2jvm does not understand, such as a clock, a file or a random generator, becomes an `UnknownValue`.
"""

import builtins
import functools
import inspect
from abc import ABC, ABCMeta
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from types import (
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Generic

import numpy as np

from sb2jvm.numpy_tracer.branches import PASS_PLAY_ADVICE, USER_CODE_MARKER_GLOBAL, is_tracing_without_play
from sb2jvm.numpy_tracer.unknown import UnknownValue, mark_strings_as_logged
from sb2jvm.wrappers.live.known_code import (
    IMMUTABLE_TYPES,
    comes_from_python_or_numpy,
    comes_from_rl_library,
    is_pure,
    is_users_code,
    package_of,
)
from sb2jvm.wrappers.live.variables import Variable, attributes_of, qualified_attribute_name

_CONTAINERS = (OrderedDict, defaultdict, dict, deque, list, set, frozenset, tuple, SimpleNamespace, object)
_CLASS_ATTRIBUTES_NOT_COPIED = (
    "__dict__",
    "__weakref__",
    "__slots__",
    "__init_subclass__",
    "__del__",
    "__abstractmethods__",
    "_abc_impl",
)
_PACKAGES_OF_PLAIN_VALUES = ("builtins", "numpy", "sb2jvm")
_CACHED_FUNCTION_TYPE = type(functools.cache(abs))


@dataclass(frozen=True)
class IsolationRules:
    """Says which objects an isolated copy of a wrapper gets in place of the real ones."""

    packages: Collection[str]
    """These installed packages define the wrapper. Refusals point at their lines, as they do at the user's own."""
    values: Mapping[str, Any]
    """This maps a variable's label, such as `Class.attribute`, to the value that the copy gets for it."""
    replacements: Mapping[int, Any]
    """This maps an object's id to the object that replaces it. With any entry, library code is copied too."""
    stub_for_environment: Callable[[Any], Any]
    """This function returns the stub that replaces an environment, and None for any other object."""


class IsolatingCopier:
    """Makes deep copies of objects and of their code. A global is copied when the copied code first reads it."""

    def __init__(self, rules: IsolationRules) -> None:
        self._variables: list[Variable] = []
        self._tracked: set[int] = set()
        """This set holds the ids of the copied objects whose attributes are tracked as variables."""
        self.users_functions: list[FunctionType] = []
        self._rules = rules
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._owners: list[tuple[Any, set[str]]] = []
        self._builtins = _CopiedGlobals(self, vars(builtins), is_tracked=False)
        self._builtins.update(print=_print_nothing, __import__=self._import_and_copy_module)

    def copy(self, value: object) -> Any:
        if id(value) in self._rules.replacements:
            return self._rules.replacements[id(value)]
        if isinstance(value, (*IMMUTABLE_TYPES, UnknownValue, MethodDescriptorType)) or value is NotImplemented:
            return value
        if id(value) not in self._copies:
            self._remember_copy(value, self._new_copy(value))
        return self._copies[id(value)][1]

    def _remember_copy(self, value: object, copy: object) -> Any:
        """Remembers and returns a value's copy. The original is kept alive too, so that its id is not reused."""
        return self._copies.setdefault(id(value), (value, copy))[1]

    def _new_copy(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._copy_class(value)
        if isinstance(value, FunctionType) and self._needs_copy(value):
            return self._copy_function(value)
        if isinstance(value, ModuleType):
            return self._copy_module(value)
        if type(value) in (np.ndarray, np.memmap):
            return np.array(value) if value.dtype != object else _OpaqueObject(self, value)
        if isinstance(value, staticmethod | classmethod | functools.cached_property):
            return type(value)(self.copy(value.func if hasattr(value, "func") else value.__func__))
        if isinstance(value, property):
            return property(self.copy(value.fget), self.copy(value.fset))
        if isinstance(value, functools.partial):
            return functools.partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if isinstance(value, _CACHED_FUNCTION_TYPE):
            return _uncached(self.copy(value.__wrapped__))
        if is_set_of_strings(value):
            return SetInOrder(value)
        # A function with a `dispatch` attribute was made by `functools.singledispatch`.
        if isinstance(value, FunctionType) and "dispatch" in vars(value):
            return functools.partial(self._call_copied_overload, vars(value)["dispatch"])
        if isinstance(value, MappingProxyType):
            return self.copy(dict(value))
        if (replacement := self._rules.stub_for_environment(value)) is not None:
            return self.copy(replacement)
        if type(value).__name__ in ("method", "builtin_function_or_method"):
            return self._copy_method(value)
        if isinstance(value, FunctionType | np.ufunc) or type(value) is type(np.sum):
            return value if self._is_safe_to_share(value) else _OpaqueObject(self, value)
        return self._copy_instance(value)

    def _call_copied_overload(self, choose: Callable[[type], Any], first: object, *others: object) -> Any:
        """Calls a copy of the `singledispatch` overload that is registered for the first argument's original class."""
        originals = (value for value, copy in self._copies.values() if copy is type(first))
        return self.copy(choose(next(originals, type(first))))(first, *others)

    def _needs_copy(self, code: object) -> bool:
        if comes_from_rl_library(code):  # A library's closure is always copied, since it may hold the user's function.
            is_closure = isinstance(code, FunctionType) and "<locals>" in code.__qualname__
            return is_closure or (bool(self._rules.replacements) and package_of(code) != "sb2jvm")
        # pytest's code is not copied: it rewrites `assert` into calls that would lead to its whole session.
        return not comes_from_python_or_numpy(code) and package_of(code) != "_pytest"

    def _is_safe_to_share(self, code: object) -> bool:
        return is_pure(code) or comes_from_rl_library(code)

    def _copy_method(self, method: Any) -> Any:
        if isinstance(method.__self__, ModuleType | None):
            return method if is_pure(method) else _OpaqueObject(self, method)
        owner = self.copy(method.__self__)
        if isinstance(owner, UnknownValue):
            return owner.derived_unknown(method.__name__)
        if not hasattr(method, "__func__"):
            return getattr(owner, method.__name__)
        return type(method)(self.copy(method.__func__), owner)

    def _copy_module(self, module: ModuleType) -> Any:
        if not (self._needs_copy(module) or comes_from_rl_library(module)):
            return _OpaqueObject(self, module)
        return _CopiedModule(self._copy_globals(vars(module), module))

    def _copy_globals(self, real: dict[str, Any], definition: object) -> "_CopiedGlobals":
        if id(real) not in self._copies:
            is_own = not comes_from_rl_library(definition)
            scope = self._remember_copy(real, _CopiedGlobals(self, real, is_own))
            scope.update(__builtins__=self._builtins, __name__=real.get("__name__", ""))
            scope["__package__"] = real.get("__package__")
            if is_own:
                if is_users_code(definition, self._rules.packages):
                    scope[USER_CODE_MARKER_GLOBAL] = True
                scope.known.update(scope)
                self._owners.append((scope, scope.known))
        found: _CopiedGlobals = self._copies[id(real)][1]
        return found

    def _import_and_copy_module(self, *arguments: Any) -> Any:
        return self.copy(builtins.__import__(*arguments))

    def _copy_function(self, function: FunctionType) -> FunctionType:
        code, cells = function.__code__, function.__closure__ or ()
        new_cells = [cell for cell in cells if id(cell) not in self._copies]
        closure = tuple(self._remember_copy(cell, CellType()) for cell in cells)
        copy = FunctionType(code, self._copy_globals(function.__globals__, function), function.__name__, None, closure)
        # The copy is remembered before its closure is filled, since a recursive function's closure holds the function.
        self._remember_copy(function, copy)
        for name, cell, cell_copy in zip(code.co_freevars, cells, closure, strict=True):
            # Reading an empty closure cell would raise an error.
            if any(cell is each for each in new_cells) and cell != CellType():
                cell_copy.cell_contents = self.copy_variable_value(name, cell.cell_contents)
                self.add_variable(cell_copy, "cell_contents", name)
        defaults = function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        copy.__defaults__ = tuple(map(self.copy_variable_value, names, defaults))
        keyword_defaults = function.__kwdefaults__ or {}
        copy.__kwdefaults__ = {name: self.copy_variable_value(name, each) for name, each in keyword_defaults.items()}
        if not comes_from_rl_library(function):
            self.users_functions.append(function)
            if defaults:
                self.add_variable(copy, "__defaults__", ", ".join(names))
            if copy.__kwdefaults__:
                self.add_variable(copy, "__kwdefaults__", ", ".join(copy.__kwdefaults__))
            self._copy_attributes(copy, function, vars(function))
        return copy

    def _copy_class(self, kind: type) -> Any:
        if issubclass(kind, Enum):
            return kind
        if not self._needs_copy(kind):
            return kind if self._is_safe_to_share(kind) else _OpaqueObject(self, kind)
        # A class that native code or a metaclass made cannot be rebuilt from its attributes.
        if "__module__" not in vars(kind) or type(kind) not in (type, ABCMeta):
            return _OpaqueObject(self, kind)
        real_bases = [base for base in kind.__bases__ if base not in (Generic, ABC)]
        bases = tuple(base if is_pure(base) else self.copy(base) for base in real_bases)
        if id(kind) in self._copies:  # Copying a base class has already copied this class, since the base refers to it.
            return self._copies[id(kind)][1]
        if any(isinstance(base, UnknownValue) for base in bases):
            return _OpaqueObject(self, kind)
        copy = self._remember_copy(kind, type(kind.__name__, bases, {"__module__": kind.__module__}))
        copy.__abstractmethods__ = frozenset()
        for name, value in vars(kind).items():
            is_code = isinstance(value, FunctionType | staticmethod | classmethod | property)
            if name in _CLASS_ATTRIBUTES_NOT_COPIED or isinstance(value, MemberDescriptorType):
                continue
            if (name.endswith("__") and not is_code) or name in getattr(kind, "_fields", ()):
                setattr(copy, name, value)
            else:
                setattr(copy, name, self.copy_variable_value(qualified_attribute_name(kind, name), value))
                if isinstance(value, functools.cached_property):
                    vars(copy)[name].__set_name__(copy, name)
        if not comes_from_rl_library(kind):
            self._track_attributes(copy)
        return copy

    def _copy_instance(self, value: Any) -> Any:
        real_kind = type(value)
        if real_kind.__module__ in ("typing", "operator", "types") and real_kind is not SimpleNamespace:
            return value
        kind = real_kind if real_kind in _CONTAINERS else self.copy(real_kind)
        base: Any = next(each for each in real_kind.__mro__ if each in _CONTAINERS or "__module__" not in vars(each))
        if not isinstance(kind, type) or base not in _CONTAINERS:
            return _OpaqueObject(self, value)
        if base in (tuple, frozenset):
            return base.__new__(kind, map(self.copy, value))
        copy = self._remember_copy(value, base.__new__(kind))
        if issubclass(base, dict):
            for key, part in base.items(value):
                base.__setitem__(copy, self.copy(key), self.copy(part))
        elif base in (deque, list, set):
            base.__init__(copy, map(self.copy, value), *([value.maxlen] if base is deque else []))
        if base is defaultdict:
            copy.default_factory = self.copy(value.default_factory)
        # An attribute dictionary, such as EasyDict, uses itself as its `__dict__`.
        if hasattr(copy, "__dict__") and getattr(value, "__dict__", None) is value:
            object.__setattr__(copy, "__dict__", copy)
        elif hasattr(copy, "__dict__"):
            self._copy_attributes(copy, value, attributes_of(value))
        return copy

    def _copy_attributes(self, copy: object, original: object, attributes: Mapping[str, Any]) -> None:
        self._tracked.add(id(copy))
        for name, value in attributes.items():
            vars(copy)[name] = self.copy_variable_value(qualified_attribute_name(original, name), value)
        if package_of(type(copy)) != "sb2jvm":
            self._track_attributes(copy)

    def copy_variable_value(self, label: str, value: object) -> Any:
        return self.copy(self._rules.values.get(label, value))

    def _track_attributes(self, owner: object) -> None:
        self._owners.append((owner, set(vars(owner))))
        for name in vars(owner):
            if not name.endswith("__"):
                self.add_variable(owner, name, name)

    def add_variable(self, owner: object, key: str, name: str) -> None:
        self._variables.append(Variable(owner, key, name, self._tracked))

    def variables(self) -> list[Variable]:
        """Returns the variables of the copy, including attributes and globals that its code has created since."""
        for owner, known in self._owners:
            for name in sorted((owner if isinstance(owner, _CopiedGlobals) else vars(owner)).keys() - known):
                known.add(name)
                self._variables.append(Variable(owner, name, name, self._tracked, is_new=True))
        return list(self._variables)


def _uncached(function: Any) -> Callable[..., object]:
    """Returns a function that computes a cached function's result anew. Other code may have changed a cached object."""

    def call_or_give_unknown(*arguments: object, **options: object) -> object:
        result = function(*arguments, **options)
        if (
            isinstance(result, dict | list | SimpleNamespace)
            or package_of(type(result)) not in _PACKAGES_OF_PLAIN_VALUES
        ):
            reason = f"uses the cached result of `{function.__name__}`, which other code may have changed"
            return UnknownValue(reason, "Read it once in the wrapper's `__init__`.").derived_unknown()
        return result

    return call_or_give_unknown


def is_set_of_strings(value: Any) -> bool:
    return type(value) in (set, SetInOrder) and len(value) > 1 and all(type(each) is str for each in value)


class SetInOrder(set[str]):
    """Is a copy of a set that keeps the original's order, in which a wrapper may concatenate a Dict's fields."""

    def __init__(self, items: Collection[str]) -> None:
        super().__init__(items)
        self._rank = {item: rank for rank, item in enumerate(items)}

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__(), key=lambda item: self._rank.get(item, len(self._rank))))


def _print_nothing(*arguments: object, **options: object) -> None:
    """Replaces `print`, so that a copied wrapper stays silent. The arguments still count as logged."""
    mark_strings_as_logged(*arguments)


class _CopiedGlobals(dict[str, Any]):
    """Holds the globals of copied functions, and copies each real global when it is first read."""

    def __init__(self, isolation: IsolatingCopier, real: dict[str, Any], is_tracked: bool) -> None:
        self.known: set[str] = set()
        self.real = real
        self._isolation = isolation
        self._is_tracked = is_tracked

    def __missing__(self, name: str) -> Any:
        value = self.real[name]
        copy = self._isolation.copy_variable_value(name, value) if self._is_tracked else self._isolation.copy(value)
        self[name] = copy
        if self._is_tracked and name not in self.known:
            self.known.add(name)
            self._isolation.add_variable(self, name, name)
        return copy


class _CopiedModule:
    """Replaces a module in copied code. Its attributes are the copied globals of the real module."""

    def __init__(self, scope: _CopiedGlobals) -> None:
        vars(self)["_globals"] = scope

    def __getattr__(self, name: str) -> Any:
        if name not in self._globals and name not in self._globals.real:
            raise AttributeError(name)
        return self._globals[name]

    def __setattr__(self, name: str, value: object) -> None:
        self._globals[name] = value


class _OpaqueObject(UnknownValue):
    """Replaces an object whose code sb2jvm does not understand. Only its plain data attributes can be read."""

    def __init__(self, isolation: IsolatingCopier, real: Any) -> None:
        is_code = isinstance(real, type | ModuleType) or inspect.isroutine(real)
        named = real if is_code else type(real)
        name = named.__name__ if isinstance(named, ModuleType) else f"{named.__module__}.{named.__name__}"
        is_random = "rand" in name.lower()
        if is_random:
            super().__init__(f"draws random numbers with {name}")
        else:
            super().__init__(f"uses {name}, which is outside the Python and NumPy that sb2jvm records")
        vars(self).update(_isolation=isolation, _real=real, _is_data=not (is_code or is_random))

    def __getattr__(self, name: str) -> Any:
        is_plain = isinstance(self._real, ModuleType) or name in getattr(self._real, "__dict__", ())
        if is_plain or (self._is_data and not is_tracing_without_play()):
            return self._isolation.copy(getattr(self._real, name))
        if self._is_data and not name.startswith("__") and not callable(getattr(type(self._real), name, None)):
            return UnknownValue(self._reason, PASS_PLAY_ADVICE).derived_unknown_that_may_be_none(name)
        return super().__getattr__(name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._real)

    def __getitem__(self, key: object) -> Any:
        if self._is_data and not is_tracing_without_play():
            return self._isolation.copy(self._real[key])
        return UnknownValue(self._reason, PASS_PLAY_ADVICE if self._is_data else "").derived_unknown_that_may_be_none()
