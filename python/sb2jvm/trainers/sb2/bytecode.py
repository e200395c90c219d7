"""Reads a constructor that only passes constants on to its base class, from its Python 3.6 to 3.8 bytecode.

This module interprets the bytecode on placeholder values, and refuses any instruction outside a short list.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from sb2jvm.loading.pickled_objects import PickledName, PickledObject

_SUPPORTED_OPCODE_NAMES = {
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
    160: "LOAD_ATTR",  # The interpreter treats LOAD_METHOD as LOAD_ATTR.
    161: "CALL_FUNCTION",  # The interpreter treats CALL_METHOD as CALL_FUNCTION.
}
_STORE_ATTR_OPCODE = 95
_HAS_VARARGS, _HAS_VARKEYWORDS = 4, 8
_MAX_CODE_BYTES = 1000
_MAX_ARGUMENTS = 100


class UnsupportedConstructor(Exception):
    """Signals that a policy's constructor does more than pass constants to its base class."""


class CallArguments(NamedTuple):
    args: Sequence[object]
    kwargs: Mapping[str, object]


class _BaseInitPlaceholder(NamedTuple):
    """Represents the base class's `__init__`, with the arguments that are already bound to it."""

    bound: tuple[object, ...]


class _SuperProxy(NamedTuple):
    instance: object


def base_init_arguments(
    function: PickledObject, owner: PickledObject, base: object, call: CallArguments
) -> CallArguments:
    """Returns the arguments that `function`, the `__init__` of class `owner`, passes to the `__init__` of `base`."""
    try:
        return _ConstructorInterpreter(_PickledFunction.from_pickle(function), owner, base).run_until_return(call)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnsupportedConstructor from error


class ConstructorBytecodeSummary(NamedTuple):
    """Holds the facts that a constructor's bytecode shows without being interpreted."""

    sets_attributes: bool
    names: set[str]
    """These are the names of the globals and attributes that the constructor reads."""
    strings: set[str]
    """These are the constructor's string constants, including the names of the keyword arguments that it passes."""


def summarize_constructor_bytecode(function: PickledObject) -> ConstructorBytecodeSummary:
    try:
        code = function.args[0].args
        instructions, constants, names = code[_index_of_bytecode_field(code) :][:3]
        strings = set()
        for constant in constants:
            parts = constant if isinstance(constant, tuple) else [constant]
            strings |= {part for part in parts if isinstance(part, str)}
        return ConstructorBytecodeSummary(_STORE_ATTR_OPCODE in instructions[::2], set(names), strings)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnsupportedConstructor from error


def _index_of_bytecode_field(code: Sequence[object]) -> int:
    """Returns the index of the bytecode among a pickled code object's fields, which Python 3.8 moved by one."""
    return [type(field) for field in code].index(bytes)


@dataclass
class _PickledFunction:
    instructions: bytes
    constants: Sequence[object]
    names: Sequence[str]
    variables: Sequence[str]
    signature: Signature
    scope: Mapping[str, object]
    cells: Sequence[object]

    @classmethod
    def from_pickle(cls, function: PickledObject) -> "_PickledFunction":
        code = function.args[0].args
        start = _index_of_bytecode_field(code)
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
            raise UnsupportedConstructor
        signature = _build_signature(variables, code[0], code[start - 4], code[start - 1], defaults, keyword_defaults)
        return cls(instructions, constants, names, variables, signature, scope, cells or ())


def _build_signature(
    variables: Sequence[str], positional: int, keyword_only: int, flags: int, defaults: Any, keyword_defaults: Any
) -> Signature:
    # A function's default values belong to its last positional parameters.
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


class _ConstructorInterpreter:
    """Interprets one constructor's bytecode, and records its call of the base class's `__init__`."""

    def __init__(self, function: _PickledFunction, owner: PickledObject, base: object) -> None:
        self._function, self._owner, self._base = function, owner, base
        self._instance = object()
        self._stack: list[Any] = []
        self._locals: dict[str, object] = {}
        self._forwarded: list[CallArguments] = []

    def run_until_return(self, call: CallArguments) -> CallArguments:
        bound = self._function.signature.bind(self._instance, *call.args, **call.kwargs)
        bound.apply_defaults()
        self._locals = dict(bound.arguments)
        for name, argument in self._decode_instructions():
            if name == "RETURN_VALUE":
                (forwarded,) = self._forwarded
                return forwarded
            if name == "POP_TOP":
                self._stack.pop()
            elif name == "STORE_FAST":
                self._locals[self._function.variables[argument]] = self._stack.pop()
            else:
                self._stack.append(self._evaluate_instruction(name, argument))
        raise UnsupportedConstructor

    def _decode_instructions(self) -> Iterator[tuple[str, int]]:
        code = self._function.instructions
        return (
            (_SUPPORTED_OPCODE_NAMES[opcode], argument) for opcode, argument in zip(code[::2], code[1::2], strict=True)
        )

    def _pop_values(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _evaluate_instruction(self, name: str, argument: int) -> object:
        function = self._function
        match name:
            case "LOAD_CONST":
                return function.constants[argument]
            case "LOAD_FAST":
                return self._locals[function.variables[argument]]
            case "LOAD_DEREF":
                return function.cells[argument]
            case "LOAD_GLOBAL":
                return function.scope.get(function.names[argument], PickledName("builtins", function.names[argument]))
            case "LOAD_ATTR":
                return self._evaluate_attribute(self._stack.pop(), function.names[argument])
            case "BUILD_TUPLE":
                return tuple(self._pop_values(argument))
            case "BUILD_LIST":
                return self._pop_values(argument)
            case "BUILD_MAP":
                items = self._pop_values(2 * argument)
                return _dict_with_string_keys(items[::2], items[1::2])
            case "BUILD_CONST_KEY_MAP":
                *values, keys = self._pop_values(argument + 1)
                return _dict_with_string_keys(keys, values)
            case "BUILD_TUPLE_UNPACK_WITH_CALL":
                return tuple(item for part in self._pop_values(argument) for item in part[:_MAX_ARGUMENTS])
            case "BUILD_MAP_UNPACK_WITH_CALL":
                return {key: value for part in self._pop_values(argument) for key, value in part.items()}
            case "CALL_FUNCTION":
                callee, *args = self._pop_values(argument + 1)
                return self._evaluate_call(callee, args, {})
            case "CALL_FUNCTION_KW":
                callee, *args, keys = self._pop_values(argument + 2)
                return self._evaluate_call(callee, args[: -len(keys)], _dict_with_string_keys(keys, args[-len(keys) :]))
            case _:  # The default case handles the CALL_FUNCTION_EX instruction.
                callee, args, *kwargs = self._pop_values(argument + 2)
                return self._evaluate_call(callee, args, kwargs[0] if kwargs else {})

    def _evaluate_attribute(self, owner: object, name: str) -> object:
        if name == "__init__" and isinstance(owner, _SuperProxy):
            return _BaseInitPlaceholder((owner.instance,))
        if name == "__init__" and _is_same_class(owner, self._base):
            return _BaseInitPlaceholder(())
        return PickledName(_module_path(owner), name)

    def _evaluate_call(self, callee: object, args: Sequence[object], kwargs: dict[str, object]) -> object:
        builtin = callee.path if isinstance(callee, PickledName) else None
        if builtin == "builtins.dict" and all(isinstance(argument, dict) for argument in args):
            return dict(*args, **kwargs)
        if builtin == "builtins.super" and (not args or (args[0] is self._owner and args[1] is self._instance)):
            return _SuperProxy(self._instance)
        if isinstance(callee, _BaseInitPlaceholder):
            instance, *rest = *callee.bound, *args
            if instance is self._instance:
                self._forwarded.append(CallArguments(rest, kwargs))
                return None
        raise UnsupportedConstructor


def _dict_with_string_keys(keys: Sequence[Any], values: Sequence[object]) -> dict[str, object]:
    if not all(isinstance(key, str) for key in keys):
        raise UnsupportedConstructor
    return dict(zip(keys, values, strict=True))


def _is_same_class(first: object, second: object) -> bool:
    return first is second or (
        isinstance(first, PickledName) and isinstance(second, PickledName) and first.path == second.path
    )


def _module_path(value: object) -> str:
    """Returns the dotted name of a module that was pickled by name, or of an attribute of one."""
    if isinstance(value, PickledName):
        return value.path
    if isinstance(value, PickledObject) and value.name in ("subimport", "import_module"):
        return str(value.args[0])
    if isinstance(value, PickledObject) and value.name in ("TFModuleWrapper", "DeprecationWrapper"):
        return str(value.state)
    raise UnsupportedConstructor
