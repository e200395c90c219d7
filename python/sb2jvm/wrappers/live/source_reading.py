"""Shows from its source that a wrapper hands observations and actions on unchanged.

Running the wrapper could not show that, since it may change them only rarely. And one that shapes rewards or writes a
log uses much that a copy lacks. So the reader follows the observation and the action through the wrapper's methods and
all that those call. It follows every branch, and runs nothing. Any use that is not a known read counts as a change.
"""

import ast
import inspect
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from sb2jvm.checking.probe.spaces import leaves
from sb2jvm.wrappers.live import known_calls as known
from sb2jvm.wrappers.live.copies import Convention
from sb2jvm.wrappers.live.live_spaces import descends_from, is_library_code
from sb2jvm.wrappers.live.source_finding import Definition, definition_of
from sb2jvm.wrappers.live.source_syntax import Arguments, Frame, SyntaxWalk
from sb2jvm.wrappers.live.source_values import ANY_ARRAY, NOT_LIVE, PLAIN, Change, Form, Side, Value, Values

MOVES = ("reset", "step", "step_async", "step_wait")
"""The methods through which observations and actions pass."""

_DEEPEST = 16


@dataclass(frozen=True)
class Setting:
    """A wrapper, and what the reader must know of its place."""

    objects: list[Any]
    """The wrapper, and the environments within it."""
    convention: Convention
    observation: Form
    action: Form
    observation_space: Any
    known_class: type | None = None
    """A library's class that the wrapper descends from. Its methods are not read, since their work is known."""
    needs_known_class: bool = False
    """Whether it is a change to bypass that class, or to touch its attributes."""


def changes_by(setting: Setting) -> dict[Side, Change]:
    """Has an entry for the observation, and one for the action, unless the source shows that it passes untouched."""
    reader = _Reader(setting)
    size = -1
    while size < reader.heap.size:  # One method may use what another has stored.
        size = reader.heap.size
        for method in MOVES:
            reader.read(method)
    return reader.changes()


@dataclass
class _Reading:
    """What is known while one of the `MOVES` is read."""

    method: str
    inner_calls: set[Any] = field(default_factory=set)
    results: dict[CodeType, Values] = field(default_factory=dict)
    """The results of the functions that were read without a watched argument. Once is enough for those."""
    is_complete: bool = True


class _Reader(SyntaxWalk):
    """Knows what calls, attributes and writes mean. `SyntaxWalk` does the rest."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self._setting = setting
        self._wrapper = self.heap.live(setting.objects[0])
        self._origins: dict[Side, Value] = {
            "observation": self.watched("observation", setting.observation),
            "action": self.watched("action", setting.action),
        }
        # The environment may keep the array that it hands out as its observation.
        self._state = self.watched("state", ANY_ARRAY)
        self._sides: dict[Value, Side] = {self.info_entry: "observation", self._state: "observation"}
        self._sides.update({origin: side for side, origin in self._origins.items()})
        self._originals: dict[Value, Value] = {}
        self._found: dict[Value, Change] = {}
        self._definitions: dict[FunctionType, Definition | None] = {}
        self._reading = _Reading("")
        space = setting.observation_space
        self._shapes = {getattr(leaf, "shape", None) for leaf in leaves(space, space)}
        self._fields = set(space.spaces) if isinstance(getattr(space, "spaces", None), Mapping) else set()

    def changes(self) -> dict[Side, Change]:
        changes: dict[Side, Change] = {}
        for source, change in self._found.items():
            side = self._sides.get(source)  # A copy has no side, unless it was handed on.
            if side and (side not in changes or change.is_certain > changes[side].is_certain):
                changes[side] = change
        return changes

    def _note(self, values: Iterable[Value], reason: str, is_certain: bool, place: str = "") -> None:
        """The `{}` of a reason takes the name of the value."""
        names = {self.info_entry: "an entry of `info` that may be the observation"}
        names[self._state] = "an array of the environment's that may be the observation"
        for source in {value.source for value in values if value.source}:
            name = names.get(source) or f"the {self._sides[self._originals.get(source, source)]}"
            change = Change(reason.replace("{}", name), place or self.place(), is_certain and source not in names)
            if source not in self._found or change.is_certain > self._found[source].is_certain:
                self._found[source] = change

    def _note_both(self, reason: str, is_certain: bool = True) -> None:
        self._note(self._origins.values(), reason, is_certain)

    # The way in and the way out

    def read(self, method: str) -> None:
        wrapper, convention = self._wrapper, self._setting.convention
        function = inspect.getattr_static(wrapper.live, method, None)
        is_sb3s_step = method == "step" and convention is Convention.SB3 and is_library_code(function)
        if function is None or is_sb3s_step or self._is_known(function):
            return
        self._reading = _Reading(method)
        arguments = Arguments([{self._origins["action"]}] if method in ("step", "step_async") else [])
        results = self.call_method({wrapper}, method, arguments)
        if not self._reading.is_complete:
            return
        if not self._reading.inner_calls:
            self._note_both(f"has a `{method}` that does not call the environment's")
        elif method == "reset" and not convention.is_modern:
            self._hand_on("observation", results, self.last_return)
        elif method != "step_async":
            firsts = [result.parts[0] if result.parts else {PLAIN} for result in results]
            self._hand_on("observation", set().union(*firsts), self.last_return)

    def _hand_on(self, side: Side, values: Values, place: str = "") -> None:
        origin = self._origins[side]
        for value in values:
            if self._originals.get(value) is origin:
                self._sides[value] = side
            elif value is not origin:
                self._note([origin], f"hands on another {side} than it got", True, place)

    def _is_known(self, function: Any) -> bool:
        lineage = self._setting.known_class.__mro__ if self._setting.known_class else ()
        return any(vars(kind).get(name) is function for kind in lineage for name in MOVES)

    def _move(self, method: str, receiver: Value, arguments: Arguments) -> Values:
        """A call of one of the `MOVES` of an environment within, or of the known class."""
        setting, reading = self._setting, self._reading
        reading.inner_calls.add(self.site())
        is_next = receiver is self._wrapper or (receiver.live is setting.objects[1] and not setting.needs_known_class)
        # A second reset only picks another first observation.
        is_repeated = method != "reset" and (self.loops > 0 or len(reading.inner_calls) > 1)
        if method != reading.method or not is_next or is_repeated:
            self._note_both(f"calls the environment's `{method}` in a way of its own")
        if method in ("step", "step_async"):
            self._hand_on("action", set().union(*arguments.positional, *arguments.keywords.values(), arguments.loose))
        info = self.info
        if setting.convention is Convention.SB3 or descends_from(self._wrapper.live, "ParallelEnv"):
            info = self.heap.value("the infos of members", kind=list, items={info})
        observation = {self._origins["observation"]}
        if method == "reset":
            return {self.tuple_of([observation, {info}])} if setting.convention.is_modern else observation
        ends = [{PLAIN}, {PLAIN}] if setting.convention.is_modern else [{PLAIN}]
        return {self.tuple_of([observation, {PLAIN}, *ends, {info}])}

    def _is_within(self, value: Value) -> bool:
        return any(value.live is each for each in self._setting.objects[1:])

    # Writes and attributes

    def write(self, value: Value, key: Any = None) -> None:
        # A text as the key shows a dictionary, and that is the observation only if the key is one of its fields.
        if not isinstance(key, str) or isinstance(value.form, Mapping) or (value.form is None and key in self._fields):
            self._note([value], "writes into {}", True)

    def attribute(self, owner: Value, name: str) -> Values:
        if owner.source:
            if name in known.ARRAY_FACTS:
                return {PLAIN}
            return {self.heap.part_of(owner, ANY_ARRAY if isinstance(owner.form, int) else None)}
        if owner is self._wrapper and self._setting.needs_known_class and name in self._known_attributes():
            self._note_both(f"uses `{name}`, on which the work of its base class depends")
        stored = owner.attributes.get(name, set())
        found = self._live_attribute(owner, name) if owner.is_live or owner.kind else None
        if found is None:
            stand_in = owner if owner is PLAIN else self.heap.value((owner, "unknown attributes"))
            found = {stand_in, *owner.items, *(value for part in owner.parts or () for value in part)}
        return found | stored

    def _known_attributes(self) -> set[str]:
        methods = [each for each in vars(self._setting.known_class).values() if isinstance(each, FunctionType)]
        names = {name for method in methods for name in method.__code__.co_names}
        return names.intersection(vars(self._wrapper.live)) - {"env", "venv", "num_envs"}

    def _live_attribute(self, owner: Value, name: str) -> Values | None:
        """Looks an attribute up as Python would, but runs no code. None if it cannot be found that way."""
        objects = self._setting.objects
        depths = [depth for depth, each in enumerate(objects) if each is owner.live]
        if depths and name == "unwrapped":
            return {self.heap.live(objects[-1])}
        if owner.kind and owner.is_live:  # This is the result of `super()`.
            lineage = type(owner.live).__mro__
            classes = lineage[lineage.index(owner.kind) + 1 :]
            found = next((vars(kind)[name] for kind in classes if name in vars(kind)), NOT_LIVE)
            return None if found is NOT_LIVE else self._bound(found, self.heap.live(owner.live))
        if not owner.is_live:
            found = inspect.getattr_static(owner.kind, name, NOT_LIVE)
            return self._bound(found, owner) if isinstance(found, FunctionType | property) else None
        # Many wrappers forward what they lack to the environment within.
        for holder in objects[depths[0] :] if depths else [owner.live]:
            found = inspect.getattr_static(holder, name, NOT_LIVE)
            if found is NOT_LIVE:
                continue
            of_class = (
                not isinstance(holder, type | ModuleType) and inspect.getattr_static(type(holder), name, 0) is found
            )
            if of_class or isinstance(found, staticmethod | classmethod):
                return self._bound(found, self.heap.live(holder))
            value = self.heap.live(found)
            value.is_environments |= owner.is_environments or self._is_within(self.heap.live(holder))
            is_like_observation = type(found) is np.ndarray and found.shape in self._shapes
            return {
                self._state if value.is_environments and is_like_observation and self._reading.inner_calls else value
            }
        return None

    def _bound(self, found: Any, owner: Value) -> Values | None:
        """An attribute of a class, as it is seen from an object."""
        if isinstance(found, staticmethod):
            return {self.heap.live(found.__func__)}
        if isinstance(found, classmethod):
            kind = owner.live if isinstance(owner.live, type) else type(owner.live)
            return {self.heap.live(found.__func__, self.heap.live(kind))}
        if isinstance(found, FunctionType):
            return {self.heap.live(found, owner)}
        if isinstance(found, property) and isinstance(found.fget, FunctionType) and not _is_installed(found.fget):
            return self._call_function(found.fget, Arguments([{owner}]))
        return None if hasattr(type(found), "__get__") else {self.heap.live(found)}

    # Calls

    def call_method(self, receivers: Values, name: str, arguments: Arguments) -> Values:
        results: Values = set()
        for receiver in _possible(receivers, lambda value: value.live is not None):
            is_level = receiver is self._wrapper or self._is_within(receiver)
            if name in MOVES and self._is_within(receiver):
                results |= self._move(name, receiver, arguments)
            elif is_level and name == "get_wrapper_attr" and (key := arguments.constant(0)):
                results |= self.attribute(receiver, key)
            elif receiver.source:
                results |= self._call_on_watched(receiver, name, arguments)
            elif name in receiver.attributes or (
                (receiver.is_live or receiver.kind) and self._live_attribute(receiver, name) is not None
            ):
                results |= self.call(self.attribute(receiver, name), arguments)
            elif isinstance(receiver.live, ModuleType):
                results |= self._call_by_name(name, arguments)
            else:
                results |= self._call_on_container(receiver, name, arguments)
        return results

    def call(self, callees: Values, arguments: Arguments) -> Values:
        results: Values = set()
        for callee in _possible(callees, lambda value: callable(value.live)):
            results |= self._call(callee, arguments.after(callee.receiver) if callee.receiver else arguments)
        return results

    def _call(self, callee: Value, arguments: Arguments) -> Values:
        live = callee.live
        if callee.definition:
            return self._run(*callee.definition, arguments)
        if callee.kind and not callee.is_live and callee.kind not in (list, dict):
            return self.call_method({callee}, "__call__", arguments)
        if not callee.is_live:
            return self._call_unknown(arguments.after(callee))
        if isinstance(live, MethodType):
            return self._call(self.heap.live(live.__func__), arguments.after(self.heap.live(live.__self__)))
        if isinstance(live, partial):
            keywords = {name: {self.heap.live(each)} for name, each in live.keywords.items()}
            positional = [*({self.heap.live(each)} for each in live.args), *arguments.positional]
            return self._call(
                self.heap.live(live.func), Arguments(positional, keywords | arguments.keywords, arguments.loose)
            )
        if isinstance(live, FunctionType):
            return self._call_function(live, arguments)
        if live is super:
            kind = arguments.constant(0, type) or self.frame.free_variable("__class__")
            if isinstance(owner := self.frame.first_argument(), kind if isinstance(kind, type) else ()):
                return {self.heap.value((id(owner), kind), live=owner, kind=kind)}
        if live is getattr and (key := arguments.constant(1)):
            found = [self.attribute(owner, key) for owner in arguments.positional[0]]
            return set().union(*found, *arguments.positional[2:])
        if isinstance(live, type):
            return self._construct(live, arguments)
        if isinstance(inspect.getattr_static(type(live), "__call__", None), FunctionType):
            return self.call_method({callee}, "__call__", arguments)
        if isinstance(live, np.ufunc):
            return self._call_reading(live.nin, arguments)
        if getattr(live, "__module__", None) in known.READING_MODULES:
            return {PLAIN}
        return self._call_by_name(getattr(live, "__name__", ""), arguments)

    def _construct(self, kind: type, arguments: Arguments) -> Values:
        is_record = hasattr(kind, "__dataclass_fields__") and not hasattr(kind, "__post_init__")
        if is_record or hasattr(kind, "_fields") or issubclass(kind, BaseException):
            return {self.made(arguments.all(), kind)}
        initializer = inspect.getattr_static(kind, "__init__")
        if not isinstance(initializer, FunctionType) or _is_installed(initializer):
            return self._call_by_name(kind.__name__, arguments)
        instance = self.made((), kind)
        self._call_function(initializer, arguments.after(instance))
        return {instance}

    def _call_function(self, function: FunctionType, arguments: Arguments) -> Values:
        first, name = arguments.positional[:1], function.__name__
        if name in MOVES and first and len(first[0]) == 1:
            (receiver,) = first[0]
            if self._is_within(receiver) or (receiver is self._wrapper and self._is_known(function)):
                return self._move(
                    name, receiver, Arguments(arguments.positional[1:], arguments.keywords, arguments.loose)
                )
        is_wrappers = first == [{self._wrapper}] and not (is_library_code(function) and name == "render")
        is_watching = bool(self.heap.watched_within(arguments.all())) or not self.frames
        if _is_installed(function) and not (is_wrappers and (name in MOVES or not is_library_code(function))):
            package = str(function.__module__).partition(".")[0]
            if package in known.READING_MODULES:
                return {PLAIN}
            if name in known.ALL or package in sys.stdlib_module_names or package == "numpy" or not is_watching:
                is_method = "." in function.__qualname__ and first and len(first[0]) == 1
                if is_method:
                    rest = Arguments(arguments.positional[1:], arguments.keywords, arguments.loose)
                    return self._call_on_container(next(iter(first[0])), name, rest)
                return self._call_by_name(name, arguments)
        if function not in self._definitions:
            self._definitions[function] = definition_of(function)
        definition = self._definitions[function]
        if definition is None:
            reason = f"has no source for `{name}`. If you define it in a file, sb2jvm can read it"
            if is_wrappers and name in MOVES:
                self._reading.is_complete = False
                self._note_both(reason, is_certain=False)
            return self._call_unknown(arguments, reason)
        if is_watching or is_wrappers:
            return self._run(definition, Frame(function, _is_installed(function)), arguments)
        if function.__code__ not in self._reading.results:
            self._reading.results[function.__code__] = {PLAIN}
            self._reading.results[function.__code__] = self._run(definition, Frame(function, False), arguments)
        return self._reading.results[function.__code__]

    def _run(self, definition: Definition, outer: Frame, arguments: Arguments) -> Values:
        if len(self.frames) > _DEEPEST or any(frame.definition is definition for frame in self.frames):
            return self._call_unknown(arguments)
        return self.run(definition, outer, arguments)

    def _call_on_watched(self, receiver: Value, name: str, arguments: Arguments) -> Values:
        may_be_dict = isinstance(receiver.form, Mapping) or (receiver.form is None and bool(self._fields))
        if receiver.source is self.info_entry and not (
            hasattr(np.ndarray, name) or (may_be_dict and hasattr(dict, name))
        ):
            return {receiver} | self._call_on_container(self.made(), name, arguments)
        if name in known.CHANGING_METHODS or name.endswith("_"):
            self.write(receiver)
            return {PLAIN}
        if name == "get" and isinstance(receiver.form, Mapping) and arguments.constant(0) in receiver.form:
            return {self.heap.part_of(receiver, receiver.form[arguments.constant(0)])}
        return self._call_by_name(name, arguments.after(receiver))

    def _call_on_container(self, receiver: Value, name: str, arguments: Arguments) -> Values:
        """A method of an object that is not watched, and whose code is not read."""
        if name in ("get", "pop", "setdefault"):
            defaults = set().union(*arguments.positional[1:])
            if name == "setdefault":
                self.store(receiver, arguments.constant(0), defaults)
            return self.heap.elements([receiver], arguments.constant(0)) | defaults | {PLAIN}
        if name not in known.STORES:
            return self._call_by_name(name, arguments.after(receiver))
        given = arguments.all()
        if name in ("extend", "update"):
            given = self.heap.elements(set().union(*arguments.positional)).union(*arguments.keywords.values())
        self.store(receiver, None, given)
        return {PLAIN}

    def _call_by_name(self, name: str, arguments: Arguments) -> Values:
        """A function or method of a library's. The receiver of a method is its first argument."""
        given, first = arguments.all(), next(iter(arguments.positional), set())
        if name in known.SEES_VARIABLES:
            self._note_both(f"calls `{name}`", is_certain=False)
        elements = self.heap.elements(given)
        for function in [
            value for value in given if value.definition or isinstance(value.live, FunctionType | MethodType)
        ]:
            elements |= self.call({function}, Arguments(loose=elements))  # It may be a `key`, or be mapped.
        self._call_reading(len(arguments.positional), arguments)
        has_switch = bool(arguments.keywords.keys() & {"copy", "inplace", "overwrite_input"})
        may_not_copy = has_switch or (name == "nan_to_num" and len(arguments.positional) > 1)
        if name in known.VIEWS or (name in known.COPIES and may_not_copy):
            return {self.heap.part_of(each, ANY_ARRAY) for each in self.heap.watched_within(given)} or {PLAIN}
        if name in known.SAME_ARRAY:
            return {PLAIN, *(each for each in first if each.can_change)}
        if name in ("copy", "deepcopy", "array", "int") and len(given) == len(first):
            return {self._copy(each, name) for each in first} or {PLAIN}
        if may_not_copy:
            return self._call_unknown(arguments)
        if name in ("zip", "enumerate", "items"):
            columns = [self.heap.looped(each) for each in arguments.positional]
            rows = {"zip": columns, "enumerate": [{PLAIN}, *columns[:1]], "items": [{PLAIN}, elements]}[name]
            return {self.made([self.tuple_of(rows)], list)}
        if name in known.CONTAINERS:
            return {self.made(elements.union(*arguments.keywords.values()), None if name == "defaultdict" else list)}
        if name in known.PICKS and not all(isinstance(each.form, int) for each in given):
            return elements | given
        if name in known.READS_BEFORE_OUT:
            return self._call_reading(known.READS_BEFORE_OUT[name], arguments)
        if name in known.READS or name in known.COPIES or name in known.PICKS:
            return {PLAIN}
        return self._call_unknown(arguments)

    def _copy(self, value: Value, name: str) -> Value:
        """An exact copy of the observation or the action may be handed on in its place, unless it was changed."""
        if name == "copy" and not isinstance(value.form, int) and value is not PLAIN:
            return self.made(self.heap.elements([value]), dict if value.kind is dict else list)
        if value not in self._origins.values() or (name == "int" and value.form != 0):
            return PLAIN
        copy = self.watched((self.site(), value), value.form)
        self._originals[copy] = value
        return copy

    def _call_reading(self, count: int, arguments: Arguments) -> Values:
        """A call that reads its first arguments, and writes into a further one or into `out`."""
        for value in self.heap.watched_within(
            set().union(*arguments.positional[count:], arguments.keywords.get("out", ()))
        ):
            self.write(value)
        return {PLAIN}

    def _call_unknown(self, arguments: Arguments, reason: str = "") -> Values:
        called = ast.unparse(self.frame.node.func) if self.frames and isinstance(self.frame.node, ast.Call) else ""
        reason = reason or f"gives {{}} to `{called or 'a function'}`, which may write into it"
        self._note(self.heap.watched_within(arguments.all()), reason, is_certain=False)
        return {self.made()}


def _possible(values: Values, can_serve: Any) -> Values:
    """Leaves out the live values that would only raise an error, unless no other value is left."""
    return {value for value in values if not value.is_live or can_serve(value)} or {PLAIN}


def _is_installed(function: FunctionType) -> bool:
    """Whether a function belongs to Python or to an installed package."""
    package = str(function.__module__).partition(".")[0]
    return (
        package in sys.stdlib_module_names or "-packages" in function.__code__.co_filename or is_library_code(function)
    )
