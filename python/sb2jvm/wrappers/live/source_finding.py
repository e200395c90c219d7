"""Finds the syntax tree of a loaded function, in its file or in a notebook's cell."""

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeAlias

FunctionSyntaxTree: TypeAlias = ast.FunctionDef | ast.Lambda
_SourceLocation: TypeAlias = tuple[str, int]
"""This type identifies a function in a file by its name and its first line."""

# These bytecode instructions are ignored, since they differ when a notebook compiles a function on its own.
_IGNORED_OPCODES = ("PUSH_NULL", "EXTENDED_ARG", "NOP")


def syntax_tree_of(function: FunctionType) -> FunctionSyntaxTree | None:
    """Returns a function's syntax tree, or None if no source compiles to its bytecode, as after an edit of the file."""
    code = function.__code__
    place = code.co_name, code.co_firstlineno
    for source in _candidate_sources(function):
        definitions, codes = _index_functions(source)
        found = definitions.get(place, [])
        if (
            len(found) == 1
            and place in codes
            and _comparable_instructions(codes[place]) == _comparable_instructions(code)
        ):
            return found[0]
    return None


def syntax_nodes(function: FunctionType) -> list[ast.AST]:
    """Returns all nodes of a function's syntax tree, or none if its source cannot be found."""
    definition = syntax_tree_of(function)
    return list(ast.walk(definition)) if definition else []


def notebook_cells() -> dict[str, Any]:
    """Returns the source of a notebook's cells, which `linecache` holds without a file."""
    return {name: entry for name, entry in list(linecache.cache.items()) if len(entry) > 1 and entry[1] is None}


def _candidate_sources(function: FunctionType) -> Iterator[str]:
    """Yields the source texts that may define a function. A function that cloudpickle sent has lost its file's name."""
    for name in (function.__code__.co_filename, function.__globals__.get("__file__", ""), *notebook_cells()):
        yield "".join(linecache.getlines(name, function.__globals__))


@lru_cache(maxsize=16)
def _index_functions(
    source: str,
) -> tuple[dict[_SourceLocation, list[FunctionSyntaxTree]], dict[_SourceLocation, CodeType]]:
    try:
        tree = ast.parse(source)
        module = compile(tree, "", "exec", dont_inherit=True)
    except SyntaxError:
        return {}, {}
    definitions: dict[_SourceLocation, list[FunctionSyntaxTree]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            definitions.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            definitions.setdefault((node.name, first_line), []).append(node)
    return definitions, {(code.co_name, code.co_firstlineno): code for code in nested_code_objects(module)}


def nested_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yields a code object, and the code objects of all functions that are defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code_objects(constant)


def _comparable_instructions(code: CodeType) -> list[tuple[str, Any]]:
    found = []
    for instruction in (each for part in nested_code_objects(code) for each in dis.get_instructions(part)):
        if instruction.opname not in _IGNORED_OPCODES:
            placed = instruction.opcode in dis.hasjrel or isinstance(instruction.argval, CodeType)
            found.append((instruction.opname.replace("METHOD", "ATTR"), None if placed else instruction.argval))
    return found
