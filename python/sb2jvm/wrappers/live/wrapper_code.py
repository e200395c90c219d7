"""Looks through the functions of a traced wrapper for what tracing cannot see: `is` tests and `except` clauses."""

import ast
import dis
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from types import CodeType, FunctionType

from sb2jvm.numpy_tracer.branches import file_and_line
from sb2jvm.wrappers.live.sides import METHODS_UNUSED_IN_STEPS
from sb2jvm.wrappers.live.source_finding import nested_code_objects, syntax_nodes

_MAIN_METHODS = ("observation", "action", "step", "step_wait", "step_async", "reset")
_METHODS_OUTSIDE_STEPS = ("__init__", "__eq__", "__repr__", *METHODS_UNUSED_IN_STEPS)
# `info.get("key")` gives None in one traced run, and an unknown value in another.
_INFO_GET_CALL_PATTERN = re.compile(r"(info|infos\[\w+\]|options|kwargs)\.get\([^,]+(, None)?\)")


class WrapperCode:
    """Answers questions about the user's functions that tracing has reached. The list `functions` grows meanwhile."""

    def __init__(self, functions: Sequence[FunctionType]) -> None:
        self._all_functions = functions
        self._syntax_nodes = cache(syntax_nodes)
        self._identity_tests = cache(lambda function: list(_identity_tests(function, self._syntax_nodes(function))))

    def _functions(self) -> list[FunctionType]:
        return [each for each in self._all_functions if each.__name__ not in _METHODS_OUTSIDE_STEPS]

    def _code_objects(self) -> list[CodeType]:
        return [code for function in self._functions() for code in nested_code_objects(function.__code__)]

    def constants(self) -> list[object]:
        return [constant for code in self._code_objects() for constant in code.co_consts]

    def names(self) -> set[str]:
        """Returns the names of the variables and attributes that the functions use, and their string constants."""
        names = {constant for constant in self.constants() if isinstance(constant, str)}
        for code in self._code_objects():
            names.update(code.co_names, code.co_freevars, code.co_varnames)
        return names

    def location_of_main_method(self) -> str:
        """Returns the file and first line of the wrapper's main method, or "" if the user wrote none of its code."""
        codes = sorted(self._code_objects(), key=lambda code: code.co_name not in _MAIN_METHODS)
        return file_and_line(codes[0].co_filename, codes[0].co_firstlineno) if codes else ""

    def location_of_first_use(self, name: str) -> str:
        """Returns the file and line at which the functions first use a variable."""
        for code in self._code_objects():
            for place, instruction in _instructions_with_lines(code):
                if instruction.argval == name:
                    return place
        return ""

    def find_identity_test(self, unknown_names: Collection[str]) -> str:
        """Returns the file and line of an `is` test on a value that tracing may not know, or "" if there is none.

        Tracing knows the arguments of `reset`, and the wrapper's attributes apart from `unknown_names`.
        """
        for function in self._functions():
            for place, operand in self._identity_tests(function):
                is_attribute = re.fullmatch(r"self\.\w+", operand) and operand[len("self.") :] not in unknown_names
                if not (is_attribute or operand in ("seed", "options")):
                    return place
        return ""

    def find_exception_handler(self) -> str:
        """Returns the file and line of an `except` clause after which the wrapper may compute something else."""
        for function in self._functions():
            for node in self._syntax_nodes(function):
                # A `try` around nothing but calls, such as those of a logger, changes no result by failing.
                if not isinstance(node, ast.Try) or _try_block_only_makes_calls(
                    [*node.body, *node.orelse], node.handlers
                ):
                    continue
                for handler in node.handlers:
                    if not isinstance(handler.body[-1], ast.Raise):
                        return file_and_line(function.__code__.co_filename, handler.lineno)
        return ""


def _try_block_only_makes_calls(body: list[ast.stmt], handlers: list[ast.ExceptHandler]) -> bool:
    statements = body + [statement for handler in handlers for statement in handler.body]
    return all(isinstance(statement, ast.Expr | ast.Pass) for statement in statements)


@lru_cache(maxsize=1024)
def _instructions_with_lines(code: CodeType) -> list[tuple[str, dis.Instruction]]:
    """Returns each bytecode instruction of a function, with its file and line."""
    line, lines = code.co_firstlineno, dict(dis.findlinestarts(code))
    found = []
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        found.append((file_and_line(code.co_filename, line), instruction))
    return found


def _identity_tests(function: FunctionType, nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yields the file and line of each `is` test, with the tested expression. That is "" if it cannot be known."""
    for code in () if nodes else nested_code_objects(function.__code__):
        for place, instruction in _instructions_with_lines(code):
            if instruction.opname == "IS_OP" or instruction.opname.endswith("_NONE"):
                yield place, ""
    for node in nodes:
        match node:
            case ast.Compare(operand, [ast.Is() | ast.IsNot()], [other]):
                place = file_and_line(function.__code__.co_filename, node.lineno)
                if ast.unparse(other) in ("True", "False"):
                    yield place, ""  # Any comparison may make the operand unknown.
                elif not (ast.unparse(other) == "None" and _is_info_get_result(operand, nodes)):
                    yield place, ast.unparse(operand)


def _is_info_get_result(operand: ast.expr, nodes: list[ast.AST]) -> bool:
    """Returns whether an expression is `info.get(key)`, or a variable that is only ever assigned such a result."""
    sources = [operand]
    if isinstance(operand, ast.Name):
        assignments = [node for node in nodes if isinstance(node, ast.Assign)]
        sources = [each.value for each in assignments if operand.id in map(ast.unparse, each.targets)]
    return bool(sources) and all(_INFO_GET_CALL_PATTERN.fullmatch(ast.unparse(source)) for source in sources)
