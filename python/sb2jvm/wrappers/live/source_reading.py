"""Shows from its source that a wrapper's method hands observations and actions on unchanged.

Running the method could not show that, since it may change them only rarely. And a method that shapes rewards or writes
a log uses much that a copy lacks. Whatever this reading does not understand counts as a change.
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, Literal, TypeAlias

from sb2jvm.wrappers.live.source_finding import definition_of

Receiver: TypeAlias = Literal["inner", "super"]

MOVES = ("reset", "step", "step_async", "step_wait")
"""The methods through which observations and actions pass."""

_CHANGING_METHODS = {
    *("fill", "sort", "put", "partition", "resize", "itemset", "setfield", "byteswap", "reverse", "remove"),
    *("pop", "popitem", "update", "clear", "setdefault", "append", "extend", "insert", "__setitem__"),
}
_CHANGING_FUNCTIONS = {"copyto", "put", "place", "putmask", "put_along_axis", "fill_diagonal", "shuffle", "at"}
# The result of any other library function may be a view of its argument.
_MAKING_NEW_VALUES = {
    *("float", "int", "bool", "abs", "len", "round", "str", "item", "tolist", "deepcopy", "array", "clip", "where"),
    *("sum", "mean", "min", "max", "norm", "dot", "square", "sqrt", "exp", "log", "sin", "cos", "tanh", "any", "all"),
}


class _Unclear(Exception):
    pass


def passes_through(function: Any, method: str, wrapper: Any) -> Receiver | None:
    """Whose method of the same name `function` calls, if nothing changes on the way there and back."""
    try:
        return _read(function, method, wrapper)
    except _Unclear:
        return None


def _read(function: Any, method: str, wrapper: Any) -> Receiver:
    body = _Body(function, wrapper)
    calls = [node for node in body.nodes if isinstance(node, ast.Call) and _is_move(node)]
    receivers = {_receiver(call, method, body.self_name) for call in calls}
    if len(receivers) != 1:
        raise _Unclear
    watched: set[str] = set()
    if method != "reset":  # A second reset only picks another first observation.
        loops = (ast.For, ast.While, ast.comprehension, ast.ListComp, ast.GeneratorExp, ast.Lambda, ast.FunctionDef)
        if len(calls) > 1 or any(isinstance(node, loops) and calls[0] in ast.walk(node) for node in body.nodes):
            raise _Unclear
    if method in ("step", "step_async"):
        passed = [*calls[0].args, *(keyword.value for keyword in calls[0].keywords)]
        action = body.parameters[1:2]
        if [ast.unparse(each) for each in passed] != action or not action or body.bindings(action[0]):
            raise _Unclear
        watched.update(action)
    if method != "step_async":
        watched |= _returned_names(body, calls)
    body.check_changes_nothing(watched, calls, set())
    return receivers.pop()


def _is_move(call: ast.Call) -> bool:
    if not (isinstance(call.func, ast.Attribute) and call.func.attr in MOVES):
        return False
    receiver = ast.unparse(call.func.value)
    return receiver == "self" or any(word in receiver.lower() for word in ("env", "unwrapped", "super(", "wrapper"))


def _receiver(call: ast.Call, method: str, self_name: str) -> Receiver:
    called = ast.unparse(call.func)
    if called in (f"{self_name}.env.{method}", f"{self_name}.venv.{method}"):
        return "inner"
    if called.startswith("super(") and called.endswith(f").{method}"):
        return "super"
    raise _Unclear


def _returned_names(body: "_Body", calls: list[ast.Call]) -> set[str]:
    """The names that hold the observation or the whole result, once each `return` is known to give one of them."""
    wholes, firsts, trusted = set(), set(), []
    for node in body.nodes:
        match node:
            case ast.Assign([ast.Name() as name], value) if value in calls:
                wholes.add(name.id)
                trusted.append(name)
            case ast.Assign([ast.Tuple([ast.Name() as name, *_])], value) if value in calls or _is_in(value, wholes):
                firsts.add(name.id)
                trusted.append(name)
    for held in wholes | firsts:
        if held in body.parameters or any(binding not in trusted for binding in body.bindings(held)):
            raise _Unclear
    for result in body.results():
        starts_with_observation = isinstance(result, ast.Tuple) and result.elts and _is_in(result.elts[0], firsts)
        if not (result in calls or _is_in(result, wholes) or starts_with_observation):
            raise _Unclear
    return wholes | firsts


def _is_in(node: ast.AST | None, names: set[str]) -> bool:
    return isinstance(node, ast.Name) and node.id in names


class _Body:
    """The syntax of one function, and the objects that its names stand for."""

    def __init__(self, function: Any, wrapper: Any) -> None:
        definition = definition_of(function) if isinstance(function, FunctionType) else None
        if definition is None:
            raise _Unclear
        self._function: FunctionType = function
        self._wrapper = wrapper
        statements = [ast.Return(definition.body)] if isinstance(definition, ast.Lambda) else definition.body
        self.nodes = [node for statement in statements for node in ast.walk(statement)]
        arguments = definition.args
        self.parameters = [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
        self.self_name = self.parameters[0] if self.parameters else ""
        self._path: set[CodeType] = set()
        self._allowed: list[ast.Call] = []
        self._shared: set[str] = set()

    def bindings(self, name: str) -> list[ast.Name]:
        return [n for n in self.nodes if isinstance(n, ast.Name) and n.id == name and not isinstance(n.ctx, ast.Load)]

    def results(self) -> list[ast.expr | None]:
        inner = [n for node in self.nodes if isinstance(node, ast.FunctionDef) for n in ast.walk(node)]
        return [node.value for node in self.nodes if isinstance(node, ast.Return) and node not in inner]

    def check_changes_nothing(self, watched: set[str], allowed: list[ast.Call], path: set[CodeType]) -> bool:
        """Raises if the function may write into a watched value, or move the environment except by an allowed call.

        Returns whether its result may share memory with a watched value.
        """
        self._path = {*path, self._function.__code__}
        self._allowed = allowed
        self._shared = set(watched)
        count = -1
        while count < len(self._shared):
            count = len(self._shared)
            self._shared.update(self._new_aliases())
        if any(self._writes(node) for node in self.nodes):
            raise _Unclear
        return any(self._shares(result) for result in self.results())

    def _new_aliases(self) -> Iterator[str]:
        for node in self.nodes:
            targets: list[ast.expr] = []
            match node:
                case ast.Assign([ast.Tuple([_, *_] as parts)], ast.Name()) if self._shares(node.value):
                    # The reward and the `info` of a step's result are free to change.
                    targets = parts[:1] if ast.unparse(parts[0]) in self._shared else parts
                case ast.Assign() if self._shares(node.value):
                    targets = node.targets
                case ast.AnnAssign() | ast.NamedExpr() if self._shares(node.value):
                    targets = [node.target]
                case ast.For() | ast.comprehension() if self._shares(node.iter):
                    targets = [node.target]
            for target in targets:
                yield from map(ast.unparse, target.elts if isinstance(target, ast.Tuple | ast.List) else [target])

    def _shares(self, node: ast.AST | None) -> bool:
        """Whether an expression may share memory with a watched value."""
        match node:
            case ast.Name() | ast.Attribute() | ast.Subscript() if ast.unparse(node) in self._shared:
                return True
            case ast.Attribute() | ast.Subscript() | ast.Starred() | ast.NamedExpr():
                return self._shares(node.value)
            case ast.Tuple() | ast.List() | ast.Dict() | ast.IfExp() | ast.BoolOp():
                return any(map(self._shares, ast.iter_child_nodes(node)))
            case ast.Call() if node not in self._allowed:
                if callee := self._callee(node):
                    return self._follow(callee, node)
                makes_new = _last_name(node) in _MAKING_NEW_VALUES
                return not makes_new and (self._shares(node.func) or any(map(self._shares, _arguments(node))))
        return False

    def _writes(self, node: ast.AST) -> bool:
        match node:
            case ast.Subscript() | ast.Attribute() if not isinstance(node.ctx, ast.Load):
                return self._shares(node.value)
            case ast.AugAssign():
                return self._shares(node.target)
            case ast.keyword("out"):
                return self._shares(node.value)
            case ast.Call() if node not in self._allowed:
                if callee := self._callee(node):
                    self._follow(callee, node)
                    return False
                name = _last_name(node)
                in_place = name.endswith("_") or any(each.arg in ("copy", "inplace") for each in node.keywords)
                if (name in _CHANGING_METHODS or in_place) and self._shares(node.func):
                    return True
                if (name in _CHANGING_FUNCTIONS or in_place) and any(map(self._shares, node.args[:1])):
                    return True
                # A NumPy function's last argument may be the array that it writes into.
                repeats = len(node.args) > 1 and ast.unparse(node.args[-1]) == ast.unparse(node.args[0])
                return _is_move(node) or (repeats and name != "dot" and self._shares(node.args[0]))
        return False

    def _callee(self, call: ast.Call) -> FunctionType | None:
        """The function that a call runs, where it is Python code of the user's."""
        function = self._function
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = {**function.__globals__, **{name: cell.cell_contents for name, cell in cells}}
        if inspect.getattr_static(self._wrapper, function.__name__, None) is not None:  # It is a method.
            scope[self.self_name] = self._wrapper
        first, *attributes = ast.unparse(call.func).split(".")
        found = scope.get(first)
        for attribute in attributes:
            found = inspect.getattr_static(found, attribute, None)
        found = getattr(found, "__func__", None) or getattr(found, "func", found)
        if callable(found) and not isinstance(found, FunctionType | type):
            found = inspect.getattr_static(found, "__call__", None)
        if not isinstance(found, FunctionType) or _is_installed(found, function) or found.__name__ in MOVES:
            return None
        return found

    def _follow(self, callee: FunctionType, call: ast.Call) -> bool:
        if callee.__code__ in self._path:
            raise _Unclear
        body = _Body(callee, self._wrapper)
        on_self = isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value) == self.self_name
        is_method = on_self and len(body.parameters) > len(call.args)
        parameters = body.parameters[1:] if is_method else body.parameters
        attributes = [name.partition(".")[2] for name in self._shared if name.startswith(f"{self.self_name}.")]
        watched = {f"{body.self_name}.{attribute}" for attribute in attributes}
        if any(map(self._shares, _arguments(call))):
            gathering = callee.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
            if gathering or call.keywords or len(call.args) != len(parameters):
                watched.update(set(callee.__code__.co_varnames) - ({body.self_name} if is_method else {"self"}))
            else:
                watched.update(name for name, each in zip(parameters, call.args, strict=True) if self._shares(each))
        return body.check_changes_nothing(watched, [], self._path)


def _is_installed(callee: FunctionType, caller: FunctionType) -> bool:
    """Whether a function belongs to Python or to another package than the caller's."""
    package = str(callee.__module__).partition(".")[0]
    if package == str(caller.__module__).partition(".")[0]:
        return False
    return package in sys.stdlib_module_names or "-packages" in callee.__code__.co_filename


def _last_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]
