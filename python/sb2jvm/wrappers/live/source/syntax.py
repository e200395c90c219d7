"""Walks a function's syntax tree, and works out the set of values that each expression may have."""

from __future__ import annotations

import ast
import builtins
import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from sb2jvm.wrappers.live.source.values import (
    NO_REAL_OBJECT,
    UNKNOWN_RANK_LAYOUT,
    UNTRACKED_VALUE,
    AbstractHeap,
    AbstractValue,
    Layout,
    PossibleValues,
)
from sb2jvm.wrappers.live.source_finding import FunctionSyntaxTree

_MAX_EVALUATED_EXPRESSIONS = 200_000


@dataclass
class Arguments:
    positional: list[PossibleValues] = field(default_factory=list)
    keywords: dict[str, PossibleValues] = field(default_factory=dict)
    loose: PossibleValues = field(default_factory=set)
    """These values come from `*args` or `**kwargs`, so they may fill any parameter that has no other argument."""

    def all_values(self) -> PossibleValues:
        return self.loose.union(*self.positional, *self.keywords.values())

    def with_first(self, first: AbstractValue) -> Arguments:
        return Arguments([{first}, *self.positional], self.keywords, self.loose)

    def without_first(self) -> Arguments:
        """Returns the arguments without the first positional one."""
        return Arguments(self.positional[1:], self.keywords, self.loose)

    def constant_at(self, position: int, kind: type = str) -> Any:
        """Returns the positional argument if it is known to be one existing object of this `kind`, or else None."""
        found = _single_known_object(self.positional[position]) if position < len(self.positional) else None
        return found if isinstance(found, kind) else None


def _single_known_object(values: PossibleValues) -> Any:
    return next(iter(values)).live if len(values) == 1 else NO_REAL_OBJECT


@dataclass
class Frame:
    """Holds the state of one function call while the function's source is read."""

    function: FunctionType
    is_installed: bool
    definition: FunctionSyntaxTree | None = None
    node: ast.AST | None = None
    """This is the statement or expression that is being read."""
    variables: dict[Hashable, PossibleValues] = field(default_factory=dict)
    """This holds the local variables by name, and the attributes and entries that the call assigned by (owner, name).
    """
    assigned: dict[Hashable, PossibleValues] = field(default_factory=dict)
    """This holds every value that each variable has had in the current block of statements."""
    results: PossibleValues = field(default_factory=set)
    env_calls: int = 0
    """This is the highest number of calls to the environment's `step` or `reset` before any `return` so far."""

    def free_variable(self, name: str) -> Any:
        """Returns a variable of the function's closure, module or built-ins, or NO_REAL_OBJECT if there is none."""
        function = self.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        with suppress(KeyError, ValueError):
            return cells[name].cell_contents
        return function.__globals__.get(name, vars(builtins).get(name, NO_REAL_OBJECT))

    def first_argument(self) -> Any:
        parameters = self.definition.args.args if self.definition else []
        return _single_known_object(self.variables[parameters[0].arg]) if parameters else NO_REAL_OBJECT


class SyntaxWalk(ABC):
    """Reads source code through every branch, and repeats each loop until its variables gain no further value."""

    def __init__(self) -> None:
        self.heap = AbstractHeap()
        self.info_entry = self.new_tracked_value("an entry of info", None)
        """This value stands for any entry of `info`, which may be the very array that is the observation."""
        self.info = self.heap.value("info", kind=dict, items={self.info_entry})
        self.frames: list[Frame] = []
        self.loops = 0
        self.env_calls = 0
        """This counts how often the inner environment may have been stepped or reset on the current path."""
        self._effort = 0
        self.last_return = ""
        """This is the file and line of the latest `return` in the user's code."""
        self._outer_names: dict[str, PossibleValues] = {}
        """This holds the values that the code assigns to each name that it declares `global` or `nonlocal`."""

    @abstractmethod
    def call(self, callees: PossibleValues, arguments: Arguments) -> PossibleValues: ...

    @abstractmethod
    def call_method(self, receivers: PossibleValues, name: str, arguments: Arguments) -> PossibleValues: ...

    @abstractmethod
    def attribute_values(self, owner: AbstractValue, name: str) -> PossibleValues: ...

    @abstractmethod
    def note_write(self, value: AbstractValue, key: object = None) -> None:
        """Handles code that writes into the observation, the action or a value that shares their memory."""

    @abstractmethod
    def call_unknown(self, arguments: Arguments) -> PossibleValues:
        """Handles a call of unknown code, which may write into its arguments."""

    @abstractmethod
    def apply_operator(self, operands: PossibleValues) -> None:
        """Handles an arithmetic operator, which the user's own class may define so that it writes into an operand."""

    @abstractmethod
    def tracked_copy_of(self, value: AbstractValue) -> AbstractValue: ...

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def call_site(self) -> Hashable:
        return tuple(frame.node for frame in self.frames)

    def innermost_user_frame(self) -> Frame:
        """Returns the innermost call in the user's own code, or the outermost call if none is the user's."""
        return next((frame for frame in reversed(self.frames) if not frame.is_installed), self.frames[0])

    def current_line(self) -> str:
        """Returns the file and line that is being read."""
        if not self.frames:
            return ""
        frame = self.innermost_user_frame()
        file = frame.function.__code__.co_filename
        # A function that cloudpickle sent to a worker process has lost its file's name, but its globals still hold it.
        if file.startswith("<"):
            file = frame.function.__globals__.get("__file__", file)
        return f"{file}:{getattr(frame.node, 'lineno', frame.function.__code__.co_firstlineno)}"

    def new_tracked_value(self, key: Hashable, layout: Layout) -> AbstractValue:
        value = self.heap.value(key, layout=layout)
        value.source = value
        return value

    def new_object(self, items: Iterable[AbstractValue] = (), kind: type | None = None) -> AbstractValue:
        """Returns the value that stands for the list, dictionary or object which the current expression creates."""
        value = self.heap.value((self.call_site(), kind), kind=kind)
        self.heap.add_values(value.items, items)
        return value

    def new_tuple(self, parts: Sequence[PossibleValues], further: Iterable[AbstractValue] = ()) -> AbstractValue:
        value = self.heap.value((self.call_site(), len(parts)), parts=[set() for _ in parts])
        for held, part in zip(value.parts or (), parts, strict=True):
            self.heap.add_values(held, part)
        self.heap.add_values(value.items, further)
        return value

    def store_into(self, owner: AbstractValue, key: Any, values: PossibleValues, is_attribute: bool = False) -> None:
        if owner.source:
            self.note_write(owner, None if is_attribute else key)
        # Only a list that was made from a tuple both has numbered parts and can be assigned to.
        elif owner.parts is not None:
            for index, part in enumerate(owner.parts):
                if not isinstance(key, int) or key in (index, index - len(owner.parts)):
                    self.heap.add_values(part, {*values, UNTRACKED_VALUE})
        elif owner.can_hold_references:
            is_named = is_attribute or (owner.kind is dict and isinstance(key, str) and key)
            held = owner.attributes.setdefault(key, set()) if is_named else owner.items
            # A stored observation may come from an earlier step. Adding None makes returning it count as a change.
            self.heap.add_values(held, {*values, self.heap.value_for_real_object(None)})
        for frame in self.frames:
            for known in (frame.variables, frame.assigned):
                for name in [name for name in known if isinstance(name, tuple) and name[0] is owner]:
                    if name[1] == key or not isinstance(key, str):
                        known[name] = known[name] | values

    def read_call(self, definition: FunctionSyntaxTree, outer: Frame, arguments: Arguments) -> PossibleValues:
        """Reads one call of a function, and returns its possible results.

        A nested function sees the variables of `outer`.
        """
        variables: dict[Hashable, PossibleValues] = {
            name: values for name, values in outer.variables.items() if isinstance(name, str)
        }
        frame = Frame(outer.function, outer.is_installed, definition, definition, variables)
        self.frames.append(frame)
        self._bind_parameters(definition.args, arguments)
        if isinstance(definition, ast.Lambda):
            self._read_statement(ast.copy_location(ast.Return(definition.body), definition))
        else:
            self._read_statements(definition.body)
        self.frames.pop()
        self.env_calls = max(self.env_calls, frame.env_calls)
        return frame.results or {UNTRACKED_VALUE}

    def _bind_parameters(self, parameters: ast.arguments, arguments: Arguments) -> None:
        positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
        given = {**dict(zip(positional, arguments.positional, strict=False)), **arguments.keywords}
        defaults = dict(zip(reversed(positional), reversed(parameters.defaults), strict=False))
        for name in (*positional, *(each.arg for each in parameters.kwonlyargs)):
            self._set_variable(
                name, given.get(name) or {UNTRACKED_VALUE, *arguments.loose, *self._possible_values(defaults.get(name))}
            )
        if parameters.vararg:
            further = self.new_tuple(arguments.positional[len(positional) :], arguments.loose)
            self._set_variable(parameters.vararg.arg, {further})
        if parameters.kwarg:
            keywords = self.new_object(arguments.loose.union(*arguments.keywords.values()), dict)
            self._set_variable(parameters.kwarg.arg, {keywords})

    def _set_variable(self, name: Hashable, values: PossibleValues) -> None:
        self.frame.variables[name] = values
        self.frame.assigned[name] = self.frame.assigned.get(name, set()) | values
        if isinstance(name, str) and name in self._outer_names:
            self.heap.add_values(self._outer_names[name], values)

    @contextmanager
    def _block_that_may_be_skipped(self) -> Iterator[None]:
        """Surrounds code that may be skipped or left early.

        Afterwards a variable may have any value that it had inside.
        """
        frame = self.frame
        outer, before = frame.assigned, set(frame.variables)
        frame.assigned = dict(frame.variables)
        yield
        frame.variables = {
            name: each for name, each in frame.assigned.items() if isinstance(name, str) or name in before
        }
        frame.assigned = {**outer, **{name: each | outer.get(name, set()) for name, each in frame.variables.items()}}

    def _loop_until_stable(self) -> Iterator[None]:
        self.loops += 1
        earlier = None
        while earlier != self.frame.variables:
            earlier = dict(self.frame.variables)
            with self._block_that_may_be_skipped():
                yield
        self.loops -= 1

    def _read_statements(self, statements: Iterable[ast.AST]) -> None:
        for statement in statements:
            self._read_statement(statement)

    def _read_statement(self, node: ast.AST) -> None:
        self.frame.node = node
        match node:
            case ast.Assign(targets, value):
                values = self._possible_values(value)
                for target in targets:
                    self._assign_target(target, values)
            case ast.AnnAssign(target, _, value) if value:
                self._assign_target(target, self._possible_values(value))
            case ast.AugAssign(target, _, value):
                self._assign_target(target, self._read_augmented_assignment(target, self._possible_values(value)))
            case ast.Delete(targets):
                for target in targets:
                    self._assign_target(target, {UNTRACKED_VALUE})
            case ast.Return(value):
                self.frame.results |= self._possible_values(value)
                self.frame.env_calls = max(self.frame.env_calls, self.env_calls)
                self.last_return = self.current_line() if not self.frame.is_installed else self.last_return
            case ast.If(test, body, orelse):
                self._possible_values(test)
                before, afterwards = self.env_calls, []
                for branch in (body, orelse):
                    self.env_calls = before
                    with self._block_that_may_be_skipped():
                        self._read_statements(branch)
                    if not (branch and isinstance(branch[-1], ast.Return)):
                        afterwards.append(self.env_calls)
                self.env_calls = max(afterwards, default=before)
            case ast.For() | ast.While():
                looped = set()
                if isinstance(node, ast.For):
                    looped = self.heap.loop_elements(self._possible_values(node.iter))
                for _ in self._loop_until_stable():
                    if isinstance(node, ast.For):
                        self._assign_target(node.target, looped)
                    else:
                        self._possible_values(node.test)
                    self._read_statements([*node.body, *node.orelse])
            case ast.withitem(context, target) if target:
                self._assign_target(target, {self.new_object(self._possible_values(context))})
            case ast.Match(subject, cases):
                captured = self._possible_values(subject)
                captured |= self.heap.tracked_values_within(captured)
                for pattern in (each for case in cases for each in ast.walk(case.pattern)):
                    if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                        self._set_variable(name, captured | self.heap.elements(captured))
                self._read_statements(cases)
            case ast.FunctionDef(name):
                self._set_variable(name, self._possible_values(node))
            case ast.Global(names) | ast.Nonlocal(names):
                for name in names:
                    self._outer_names.setdefault(name, {self.heap.value_for_real_object(None)})
            case ast.Import() | ast.ImportFrom():
                self._read_import(node)
            case ast.expr():
                self._possible_values(node)
            case _:
                for _, child in ast.iter_fields(node):
                    if isinstance(child, list):
                        with self._block_that_may_be_skipped():
                            self._read_statements(each for each in child if isinstance(each, ast.AST))
                    elif isinstance(child, ast.AST):
                        self._read_statement(child)

    def _read_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            found: Any = sys.modules.get(alias.name if alias.asname else name, NO_REAL_OBJECT)
            if isinstance(node, ast.ImportFrom):
                found = getattr(sys.modules.get(node.module or ""), "__dict__", {}).get(alias.name, NO_REAL_OBJECT)
            self._set_variable(
                name, {UNTRACKED_VALUE if found is NO_REAL_OBJECT else self.heap.value_for_real_object(found)}
            )

    def _assign_target(self, target: ast.expr, values: PossibleValues) -> None:
        match target:
            case ast.Name(name):
                self._set_variable(name, values)
            case ast.Tuple(targets) | ast.List(targets):
                self._unpack_targets(targets, values)
            case ast.Attribute(owner) | ast.Subscript(owner):
                owners, key = self._possible_values(owner), self._constant_key(target)
                for each in owners:
                    self.store_into(each, key, values, isinstance(target, ast.Attribute))
                if len(owners) == 1 and isinstance(key, str) and key and not owners & {UNTRACKED_VALUE}:
                    self._set_variable((*owners, key), values)

    def _unpack_targets(self, targets: list[ast.expr], values: PossibleValues) -> None:
        star = next((index for index, each in enumerate(targets) if isinstance(each, ast.Starred)), len(targets))
        found: list[PossibleValues] = [set() for _ in targets]
        for value in values:
            parts = value.parts or []
            is_exact = value.parts is not None and not value.items and len(parts) >= len(targets) - 1
            for index in range(len(targets)):
                if index < min(star, len(parts)):
                    found[index] |= parts[index]
                elif is_exact and index > star:
                    found[index] |= parts[index - len(targets)]
                elif is_exact and index == star:
                    found[index].update(*parts[star : len(parts) - len(targets) + star + 1])
                elif value.parts is not None:
                    found[index].update(value.items, *parts[star:])
                else:
                    found[index] |= self.heap.loop_elements([value])
        for target, each in zip(targets, found, strict=True):
            if isinstance(target, ast.Starred):
                self._assign_target(target.value, {self.new_object(each, list)})
            else:
                self._assign_target(target, each or {UNTRACKED_VALUE})

    def _read_augmented_assignment(self, target: ast.expr, operand: PossibleValues) -> PossibleValues:
        """Returns the result of an operator such as `+=`, and notes that it changes arrays and lists in place."""
        # An entry of `info` may be the observation, but an entry that is summed into a reward or a statistic is a
        # number.
        if isinstance(target, ast.Name):
            is_number = target.id in _variables_holding_numbers(self.frame.definition)
        else:
            is_number = not (isinstance(target, ast.Subscript) and self.info in self._possible_values(target.value))
        if any(type(each.live) is np.ndarray or each.is_mutable_tracked_value for each in operand - {self.info_entry}):
            is_number = False
        values = {each for each in self._possible_values(target) if not (is_number and each.source is self.info_entry)}
        self.apply_operator(values | operand)
        for value in values:
            if value.is_mutable_tracked_value:
                self.note_write(value)
            elif value.is_container:
                self.store_into(value, None, self.heap.elements(operand))
        return {UNTRACKED_VALUE, *values}

    def _constant_key(self, node: ast.Attribute | ast.Subscript) -> Any:
        """Returns an attribute's name or a constant index. An f-string index gives "", which stands for any string."""
        if isinstance(node, ast.Attribute):
            return node.attr
        values = self._possible_values(node.slice)
        return "" if isinstance(node.slice, ast.JoinedStr) else _single_known_object(values)

    def _possible_values(self, node: ast.AST | None) -> PossibleValues:
        if node is None:
            return {UNTRACKED_VALUE}
        self._effort += 1
        if self._effort > _MAX_EVALUATED_EXPRESSIONS:
            raise OverflowError("the code is too long to follow")
        around, self.frame.node = self.frame.node, node
        values = self._evaluate(node)
        self.frame.node = around
        return values or {UNTRACKED_VALUE}

    def _evaluate(self, node: ast.AST) -> PossibleValues:
        heap = self.heap
        match node:
            case ast.Constant(constant):
                return {heap.value_for_real_object(constant)}
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return {heap.value(("minus", number), live=-number)}
            case ast.Name(name):
                free = self.frame.free_variable(name)
                values = self.frame.variables.get(name) or {
                    UNTRACKED_VALUE if free is NO_REAL_OBJECT else heap.value_for_real_object(free)
                }
                return values | self._outer_names.get(name, set())
            case ast.Attribute(owner) | ast.Subscript(owner):
                owners, key = self._possible_values(owner), self._constant_key(node)
                found: PossibleValues = set()
                for each in owners:
                    if isinstance(key, str) and (each, key) in self.frame.variables:
                        found |= self.frame.variables[each, key]
                    elif isinstance(node, ast.Attribute):
                        found |= self.attribute_values(each, key)
                    else:
                        found |= self._subscript_values(each, node.slice, key)
                return found
            case ast.Call(ast.Attribute(receiver, name)):
                return self.call_method(self._possible_values(receiver), name, self._call_arguments(node))
            case ast.Call(function):
                return self.call(self._possible_values(function), self._call_arguments(node))
            case ast.Tuple(entries):
                arguments = self._expand_starred(entries)
                return {self.new_tuple(arguments.positional, arguments.loose)}
            case ast.List(entries) | ast.Set(entries):
                return {self.new_object(self._expand_starred(entries).all_values(), list)}
            case ast.Dict(keys, entries):
                held = []
                for key, entry in zip(keys, entries, strict=True):
                    values = self._possible_values(entry)
                    held.append(values if key else heap.elements(values))  # An entry without a key is a `**`.
                self._read_statements(filter(None, keys))
                return {self.new_object(set().union(*held), dict)}
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return {self._read_comprehension(node)}
            case ast.IfExp(test, body, orelse):
                self._possible_values(test)
                return self._possible_values(body) | self._possible_values(orelse)
            case ast.BoolOp(_, operands):
                return set().union(*map(self._possible_values, operands))
            case ast.NamedExpr(target, value):
                self._set_variable(target.id, self._possible_values(value) | self.frame.variables.get(target.id, set()))
                return self.frame.variables[target.id]
            # An operator on arrays gives a new array, but on lists and tuples the result shares their elements.
            case ast.BinOp(left, _, right):
                values = self._possible_values(left) | self._possible_values(right)
                self.apply_operator(values)
                containers = [each for each in values if each.is_container]
                return {self.new_object(heap.elements(containers), list)} if containers else {UNTRACKED_VALUE}
            case ast.Lambda() | ast.FunctionDef():
                function_value = self.new_object()
                function_value.definition = node, self.frame
                return {function_value}
            case ast.Yield(value) | ast.YieldFrom(value):
                yielded = self._possible_values(value)
                self.frame.results.add(self.new_object(yielded | heap.elements(yielded)))
                return {UNTRACKED_VALUE}
        for child in ast.iter_child_nodes(node):
            self._possible_values(child)
        return {UNTRACKED_VALUE}

    def _subscript_values(self, owner: AbstractValue, index: ast.expr, key: object) -> PossibleValues:
        parts, layout = owner.parts, owner.layout
        if parts is not None and isinstance(key, int) and -len(parts) * (not owner.items) <= key < len(parts):
            return parts[key]
        if isinstance(layout, Mapping) and isinstance(key, str | int) and key in layout:
            return {self.heap.view_of(owner, layout[key])}
        if not isinstance(layout, int):
            elements = self.heap.elements([owner], key)
            return {self.new_object(elements, list)} if isinstance(index, ast.Slice) and not owner.source else elements
        if isinstance(index, ast.Slice):
            return {self.heap.view_of(owner, layout)}
        indices = index.elts if isinstance(index, ast.Tuple) else [index]
        if layout == UNKNOWN_RANK_LAYOUT or not all(map(self._is_number_or_array_index, indices)):
            return {self.heap.view_of(owner, UNKNOWN_RANK_LAYOUT)}
        return {self.heap.view_of(owner, layout - len(indices)) if layout > len(indices) else UNTRACKED_VALUE}

    def _is_number_or_array_index(self, index: ast.expr) -> bool:
        """Returns whether an index is a number or an array. Any other index may give a view that keeps all its axes."""
        if isinstance(index, ast.Slice):
            return False
        picking = int, np.integer, np.ndarray, list
        values = self._possible_values(index)
        return all(each is UNTRACKED_VALUE or each.source or issubclass(type(each.live), picking) for each in values)

    def _read_comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> AbstractValue:
        targets = [each for generator in node.generators for each in ast.walk(generator.target)]
        own_names = {each.id for each in targets if isinstance(each, ast.Name)}
        shadowed = {name: values for name, values in self.frame.variables.items() if name in own_names}
        assigned = {name: values for name, values in self.frame.assigned.items() if name in own_names}
        self.loops += 1
        for generator in node.generators:
            self._assign_target(generator.target, self.heap.loop_elements(self._possible_values(generator.iter)))
            self._read_statements(generator.ifs)
        if isinstance(node, ast.DictComp):
            self._possible_values(node.key)
        held = self._possible_values(node.value if isinstance(node, ast.DictComp) else node.elt)
        self.loops -= 1
        self.frame.variables.update(shadowed)
        self.frame.assigned.update(assigned)
        return self.new_object(held, dict if isinstance(node, ast.DictComp) else list)

    def _expand_starred(self, entries: Sequence[ast.expr]) -> Arguments:
        """Evaluates a sequence of arguments or entries. Positions after a `*` of unknown length are unknown."""
        spread, is_placed = Arguments(), True
        for entry in entries:
            values = self._possible_values(entry.value if isinstance(entry, ast.Starred) else entry)
            parts = [values]
            if isinstance(entry, ast.Starred):
                first = next(iter(values))
                if len(values) == 1 and first.parts is not None and not first.items:
                    parts = first.parts
                else:
                    parts, is_placed = [self.heap.loop_elements(values)], False
            if is_placed:
                spread.positional += parts
            else:
                spread.loose.update(*parts)
        return spread

    def _call_arguments(self, call: ast.Call) -> Arguments:
        arguments = self._expand_starred(call.args)
        for keyword in call.keywords:
            if keyword.arg:
                arguments.keywords[keyword.arg] = self._possible_values(keyword.value)
            else:
                arguments.loose |= self.heap.elements(self._possible_values(keyword.value)) - {
                    UNTRACKED_VALUE,
                    self.heap.value_for_real_object(None),
                }
        return arguments


def _variables_holding_numbers(definition: FunctionSyntaxTree | None) -> set[str]:
    """Returns the variables that are taken for plain numbers: they feed a result or a reward, and are never indexed."""
    nodes = list(ast.walk(definition)) if definition else []
    sums: list[ast.AST] = []
    for node in nodes:
        if isinstance(node, ast.Return) and node.value:
            sums += node.value.elts[1:2] if isinstance(node.value, ast.Tuple) else [node.value]
    names: set[str] = set()
    while sums:
        new = {each.id for each in ast.walk(sums.pop()) if isinstance(each, ast.Name)} - names
        names |= new
        for node in nodes:
            targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
            if isinstance(node, ast.Assign | ast.AugAssign) and any(getattr(each, "id", "") in new for each in targets):
                sums.append(node.value)
    arrays = [node.value for node in nodes if isinstance(node, ast.Subscript | ast.Attribute)]
    return names - {each.id for each in arrays if isinstance(each, ast.Name)}
