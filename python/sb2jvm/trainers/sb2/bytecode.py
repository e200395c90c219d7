"""Reads a constructor that only passes constants on to its base class, from its Python 3.6 to 3.8 bytecode.

The instructions are interpreted here, on inert values. Any that is not in the short list below is refused.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from sb2jvm.loading.pickled_objects import Global, PickledObject

_OPCODES = {
    1: "POP_TOP",
    83: "RETURN_VALUE",
    100: "LOAD_CONST",
    102: "BUILD_TUPLE",
    103: "BUILD_LIST",
    105: "BUILD_MAP",
    106: "LOAD_ATTR",
    116: "LOAD_GLOBAL",
    124: "LOAD_FAST",
    125: "STORE_FAST",
    131: "CALL_FUNCTION",
    136: "LOAD_DEREF",
    141: "CALL_FUNCTION_KW",
    142: "CALL_FUNCTION_EX",
    151: "BUILD_MAP_UNPACK_WITH_CALL",
    156: "BUILD_CONST_KEY_MAP",
    158: "BUILD_TUPLE_UNPACK_WITH_CALL",
    160: "LOAD_ATTR",  # This is LOAD_METHOD, which acts alike here.
    161: "CALL_FUNCTION",  # This is CALL_METHOD, which acts alike here.
}
_STORE_ATTR = 95
_HAS_VARARGS, _HAS_VARKEYWORDS = 4, 8
_MAX_CODE_BYTES = 1000
_MAX_ARGUMENTS = 100


class Unreadable(Exception):
    """The constructor does more than pass constants on."""


class Call(NamedTuple):
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class _Method(NamedTuple):
    """`__init__` of the base class, with the arguments that are already bound to it."""

    bound: tuple[Any, ...]


class _Super(NamedTuple):
    instance: Any


def forwarded_call(function: PickledObject, owner: PickledObject, base: Any, call: Call) -> Call:
    """The arguments that `function`, the `__init__` of `owner`, gives to the `__init__` of `base`."""
    try:
        return _Frame(_Function.of(function), owner, base).run(call)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unreadable from error


class ConstructorFacts(NamedTuple):
    """The facts that a constructor's bytecode shows without being interpreted."""

    sets_attributes: bool
    names: set[str]
    """The names of the globals and attributes that the constructor reads."""
    strings: set[str]
    """The constructor's string constants, which include the names of the keyword arguments that it passes."""


def constructor_facts(function: PickledObject) -> ConstructorFacts:
    try:
        code = function.args[0].args
        instructions, constants, names = code[_start_of_instructions(code) :][:3]
        parts = [part for constant in constants for part in (constant if isinstance(constant, tuple) else [constant])]
        return ConstructorFacts(
            _STORE_ATTR in instructions[::2], set(names), {part for part in parts if isinstance(part, str)}
        )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unreadable from error


def _start_of_instructions(code: Sequence[Any]) -> int:
    """The position of the instructions among a code object's fields. Python 3.8 put one more field before them."""
    return [type(field) for field in code].index(bytes)


@dataclass
class _Function:
    instructions: bytes
    constants: Sequence[Any]
    names: Sequence[str]
    variables: Sequence[str]
    signature: Signature
    scope: Mapping[str, Any]
    cells: Sequence[Any]

    @classmethod
    def of(cls, function: PickledObject) -> "_Function":
        code = function.args[0].args
        start = _start_of_instructions(code)
        instructions, constants, names, variables = code[start : start + 4]
        if isinstance(function.state, dict):  # cloudpickle saved a function's state as a dict before 1.5.
            scope, defaults, cells = (function.state[key] for key in ("globals", "defaults", "closure_values"))
            keyword_defaults = function.state.get("kwdefaults")
        else:
            slots = function.state[1]
            scope, defaults, keyword_defaults = (slots[f"__{key}__"] for key in ("globals", "defaults", "kwdefaults"))
            cells = [cell.args[0] for cell in slots["__closure__"] or ()]
        shared_with_inner_functions = code[-1]
        if shared_with_inner_functions or len(instructions) > _MAX_CODE_BYTES:
            raise Unreadable
        signature = _signature(variables, code[0], code[start - 4], code[start - 1], defaults, keyword_defaults)
        return cls(instructions, constants, names, variables, signature, scope, cells or ())


def _signature(
    variables: Sequence[str], positional: int, keyword_only: int, flags: int, defaults: Any, keyword_defaults: Any
) -> Signature:
    # The defaults belong to the last positional parameters.
    known = dict(zip(reversed(variables[:positional]), reversed(defaults or ()), strict=False))
    known.update(keyword_defaults or {})
    kinds: list[Any] = [Parameter.POSITIONAL_OR_KEYWORD] * min(positional, _MAX_ARGUMENTS)
    kinds += [Parameter.KEYWORD_ONLY] * min(keyword_only, _MAX_ARGUMENTS)
    if flags & _HAS_VARARGS:
        kinds.append(Parameter.VAR_POSITIONAL)
    if flags & _HAS_VARKEYWORDS:
        kinds.append(Parameter.VAR_KEYWORD)
    parameters = [
        Parameter(name, kind, default=known.get(name, Parameter.empty))
        for name, kind in zip(variables, kinds, strict=False)
    ]
    return Signature(sorted(parameters, key=lambda parameter: parameter.kind))


class _Frame:
    """Interprets one constructor, and notes its call of the base class's `__init__`."""

    def __init__(self, function: _Function, owner: PickledObject, base: Any) -> None:
        self._function, self._owner, self._base = function, owner, base
        self._instance = object()
        self._stack: list[Any] = []
        self._locals: dict[str, Any] = {}
        self._forwarded: list[Call] = []

    def run(self, call: Call) -> Call:
        bound = self._function.signature.bind(self._instance, *call.args, **call.kwargs)
        bound.apply_defaults()
        self._locals = dict(bound.arguments)
        for name, argument in self._instructions():
            if name == "RETURN_VALUE":
                (forwarded,) = self._forwarded
                return forwarded
            if name == "POP_TOP":
                self._stack.pop()
            elif name == "STORE_FAST":
                self._locals[self._function.variables[argument]] = self._stack.pop()
            else:
                self._stack.append(self._value(name, argument))
        raise Unreadable

    def _instructions(self) -> Iterator[tuple[str, int]]:
        code = self._function.instructions
        return ((_OPCODES[opcode], argument) for opcode, argument in zip(code[::2], code[1::2], strict=True))

    def _take(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _value(self, name: str, argument: int) -> Any:
        function = self._function
        match name:
            case "LOAD_CONST":
                return function.constants[argument]
            case "LOAD_FAST":
                return self._locals[function.variables[argument]]
            case "LOAD_DEREF":
                return function.cells[argument]
            case "LOAD_GLOBAL":
                return function.scope.get(function.names[argument], Global("builtins", function.names[argument]))
            case "LOAD_ATTR":
                return self._attribute(self._stack.pop(), function.names[argument])
            case "BUILD_TUPLE":
                return tuple(self._take(argument))
            case "BUILD_LIST":
                return self._take(argument)
            case "BUILD_MAP":
                items = self._take(2 * argument)
                return _keyed(items[::2], items[1::2])
            case "BUILD_CONST_KEY_MAP":
                *values, keys = self._take(argument + 1)
                return _keyed(keys, values)
            case "BUILD_TUPLE_UNPACK_WITH_CALL":
                return tuple(item for part in self._take(argument) for item in part[:_MAX_ARGUMENTS])
            case "BUILD_MAP_UNPACK_WITH_CALL":
                return {key: value for part in self._take(argument) for key, value in part.items()}
            case "CALL_FUNCTION":
                callee, *args = self._take(argument + 1)
                return self._call(callee, args, {})
            case "CALL_FUNCTION_KW":
                callee, *args, keys = self._take(argument + 2)
                return self._call(callee, args[: -len(keys)], _keyed(keys, args[-len(keys) :]))
            case _:  # Only CALL_FUNCTION_EX is left.
                callee, args, *kwargs = self._take(argument + 2)
                return self._call(callee, args, kwargs[0] if kwargs else {})

    def _attribute(self, owner: Any, name: str) -> Any:
        if name == "__init__" and isinstance(owner, _Super):
            return _Method((owner.instance,))
        if name == "__init__" and _same(owner, self._base):
            return _Method(())
        return Global(_module_path(owner), name)

    def _call(self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        builtin = callee.path if isinstance(callee, Global) else None
        if builtin == "builtins.dict" and all(isinstance(argument, dict) for argument in args):
            return dict(*args, **kwargs)
        if builtin == "builtins.super" and (not args or (args[0] is self._owner and args[1] is self._instance)):
            return _Super(self._instance)
        if isinstance(callee, _Method):
            instance, *rest = *callee.bound, *args
            if instance is self._instance:
                self._forwarded.append(Call(rest, kwargs))
                return None
        raise Unreadable


def _keyed(keys: Sequence[Any], values: Sequence[Any]) -> dict[str, Any]:
    if not all(isinstance(key, str) for key in keys):
        raise Unreadable
    return dict(zip(keys, values, strict=True))


def _same(first: Any, second: Any) -> bool:
    return first is second or (isinstance(first, Global) and isinstance(second, Global) and first.path == second.path)


def _module_path(value: Any) -> str:
    """The dotted name of a module that was pickled by name, or of an attribute of one."""
    if isinstance(value, Global):
        return value.path
    if isinstance(value, PickledObject) and value.name in ("subimport", "import_module"):
        return str(value.args[0])
    if isinstance(value, PickledObject) and value.name in ("TFModuleWrapper", "DeprecationWrapper"):
        return str(value.state)
    raise Unreadable
