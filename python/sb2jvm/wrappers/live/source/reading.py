"""Follows a wrapper's `reset` and `step` into the code that they call, and notes what that code may change."""

import ast
import inspect
import math
import sys
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.copies import EnvApi
from sb2jvm.wrappers.live.live_spaces import GymSpace, descends_from, gym_space_class_name, is_library_code
from sb2jvm.wrappers.live.sides import RESET_AND_STEP_METHODS, PossibleChange, Side
from sb2jvm.wrappers.live.source.library_calls import (
    LibraryCalls,
    is_covered_by_call_tables,
    is_read_only_torch_module,
    package_of,
)
from sb2jvm.wrappers.live.source.syntax import Arguments, Frame, SyntaxWalk
from sb2jvm.wrappers.live.source.values import (
    NO_REAL_OBJECT,
    UNKNOWN_RANK_LAYOUT,
    UNTRACKED_VALUE,
    AbstractValue,
    Layout,
    PossibleValues,
)
from sb2jvm.wrappers.live.source_finding import FunctionSyntaxTree, syntax_tree_of

_MAX_CALL_DEPTH = 16
_ARRAY_METADATA_ATTRIBUTES = ("shape", "dtype", "size", "ndim", "nbytes", "itemsize")


@dataclass(frozen=True)
class WrapperContext:
    """Holds a wrapper whose source is to be read, with its inner environments and the layout of their values."""

    objects: list[Any]
    """This list holds the wrapper, followed by the environments inside it."""
    api: EnvApi
    observation: Layout
    action: Layout
    observation_space: Any
    dones_clear_memory: bool
    """This is true if a VecFrameStack or a recurrent policy gets the wrapper's `dones`, and starts afresh on them."""
    ruled_wrappers: list[Any]
    """These inner wrappers are exported by a hand-written rule, which assumes that nothing else changes their state."""
    known_class: type | None = None
    """This is a library class that the wrapper descends from. Its work is known, so its methods are not read."""
    needs_known_class: bool = False
    """If this is true, bypassing the library base class or using its attributes counts as a change."""


def changes_in_source(context: WrapperContext) -> dict[Side, PossibleChange]:
    """Returns why a wrapper may change the observation or the action. A value that passes untouched has no entry."""
    reader = _WrapperSourceReader(context)
    size = -1
    try:
        # The methods are read again until nothing new is stored, since one method may use what another has stored.
        while size < reader.heap.size:
            size = reader.heap.size
            for method in RESET_AND_STEP_METHODS:
                reader.read_method(method)
    # The user's objects can raise anything while they are inspected, and tracing the wrapper may still succeed.
    except Exception as error:
        reader.note_change_of_both_sides(f"has code that sb2jvm cannot follow: {error}", is_certain=False)
    return reader.changes()


@dataclass
class _MethodState:
    """Holds the reader's state while it reads one of the wrapper's `reset` and `step` methods."""

    method: str
    results: dict[Hashable, PossibleValues] = field(default_factory=dict)
    """This caches the results of calls that can neither change an observation or action nor step the environment."""
    is_complete: bool = True


class _WrapperSourceReader(SyntaxWalk):
    """Decides whether the calls and writes in a wrapper's source change an observation or an action."""

    def __init__(self, context: WrapperContext) -> None:
        super().__init__()
        self._context = context
        self._wrapper = self.heap.value_for_real_object(context.objects[0])
        self._origins: dict[Side, AbstractValue] = {
            "observation": self.new_tracked_value("observation", context.observation),
            "action": self.new_tracked_value("action", context.action),
        }
        self._state = self.new_tracked_value("state", None)
        """This value stands for the arrays that the environment keeps, and that it may emit as its observation."""
        self._unset = self.heap.value("an attribute that the environment has not set yet")
        """This value stands for an attribute that the environment's first reset may set to its observation."""
        self._inner_wrapper = self.new_tracked_value("inner wrapper", None)
        """This value stands for the settings and buffers of the inner wrappers that have a hand-written rule."""
        self._dones = self.new_tracked_value("dones", 1)
        self._aliases = {
            self._dones: "`dones`, by which a frame stack or a recurrent policy starts afresh",
            self.info_entry: "an entry of `info` that may be the observation",
            self._state: "an array of the environment's that may be the observation",
            self._inner_wrapper: "the state of a wrapper within it",
        }
        self._sides: dict[AbstractValue, Side] = dict.fromkeys(self._aliases, "observation")
        self._sides.update({origin: side for side, origin in self._origins.items()})
        self._originals: dict[AbstractValue, AbstractValue] = {}
        self._found: dict[AbstractValue, PossibleChange] = {}
        self._definitions: dict[FunctionType, FunctionSyntaxTree | None] = {}
        self._reading = _MethodState("")
        space = context.observation_space
        self._fields = set(space.spaces) if gym_space_class_name(space) == "Dict" else set()
        self._library = LibraryCalls(self, bool(self._fields))
        self._kept = _possible_observation_buffers(context.objects[1:], space)

    def changes(self) -> dict[Side, PossibleChange]:
        changes: dict[Side, PossibleChange] = {}
        for source, change in sorted(self._found.items(), key=lambda pair: _severity_sort_key(pair[1]), reverse=True):
            # A change to a copy of the observation or the action counts only if the wrapper passes that copy on.
            if side := self._sides.get(source):
                changes.setdefault(side, change)
        # Tracing the wrapper alone would not show its effect on other wrappers, however certain its other changes are.
        for source in self._found.keys() & {self._dones, self._inner_wrapper}:
            changes["observation"] = self._found[source]
        return changes

    def _note_change(self, values: Iterable[AbstractValue], reason: str, is_certain: bool, place: str = "") -> None:
        """Notes that these values may be changed. A `{}` in `reason` is replaced by a description of the value."""
        for source in {value.source for value in values if value.source}:
            is_alias = source in self._aliases
            name = self._aliases.get(source) or f"the {self._sides[self._originals.get(source, source)]}"
            change = PossibleChange(
                reason.replace("{}", name), place or self.current_line(), is_certain and not is_alias, is_alias
            )
            self._found[source] = max(self._found.get(source, change), change, key=_severity_sort_key)

    def note_change_of_both_sides(self, reason: str, is_certain: bool = True) -> None:
        self._note_change(self._origins.values(), reason, is_certain)

    def read_method(self, method: str) -> None:
        wrapper, api = self._wrapper, self._context.api
        function = inspect.getattr_static(wrapper.live, method, None)
        self.last_return, self.env_calls = "", 0
        is_sb3s_step = method == "step" and api is EnvApi.SB3 and function and is_library_code(function)
        if function is None or is_sb3s_step or self._is_base_class_method(function):
            return
        self._reading = _MethodState(method)
        arguments = Arguments([{self._origins["action"]}] if method in ("step", "step_async") else [])
        results = self.call_method({wrapper}, method, arguments)
        if not self._reading.is_complete:
            return
        if not self.env_calls:
            self.note_change_of_both_sides(f"has a `{method}` that does not call the environment's")
        elif method == "reset" and not api.has_gymnasium_signatures:
            self._check_passed_unchanged("observation", results, self.last_return)
        elif method != "step_async":
            firsts = [result.parts[0] if result.parts else {UNTRACKED_VALUE} for result in results]
            self._check_passed_unchanged("observation", set().union(*firsts), self.last_return)
        if method == "step_wait" and self._context.dones_clear_memory:
            dones = [result.parts[2:3] if result.parts else [] for result in results]
            if any(each != [{self._dones}] for each in dones):
                self._note_change([self._dones], "changes {}", False, self.last_return)

    def _check_passed_unchanged(self, side: Side, values: PossibleValues, place: str = "") -> None:
        origin = self._origins[side]
        for value in values:
            if self._originals.get(value) is origin:
                self._sides[value] = side
            elif value is not origin:
                self._note_change([origin], f"hands on another {side} than it got", True, place)

    def _is_base_class_method(self, function: object) -> bool:
        lineage = self._context.known_class.__mro__ if self._context.known_class else ()
        return any(vars(kind).get(name) is function for kind in lineage for name in RESET_AND_STEP_METHODS)

    def _call_inner_env(self, method: str, receiver: AbstractValue, arguments: Arguments) -> PossibleValues:
        """Models a call of `reset` or `step` on an inner environment, or on the wrapper's library base class."""
        context, reading = self._context, self._reading
        self.env_calls += 1
        is_next = receiver is self._wrapper or (receiver.live is context.objects[1] and not context.needs_known_class)
        # A repeated `reset` is harmless, since it only picks another first observation.
        is_repeated = method != "reset" and (self.loops > 0 or self.env_calls > 1)
        if method != reading.method or not is_next or is_repeated:
            self.note_change_of_both_sides(f"calls the environment's `{method}` in a way of its own")
        if method in ("step", "step_async"):
            place = self.last_return if self.innermost_user_frame().is_installed else ""
            self._check_passed_unchanged("action", arguments.all_values(), place)
        info = self.info
        if context.api is EnvApi.SB3 or descends_from(self._wrapper.live, "ParallelEnv"):
            info = self.heap.value("the infos of members", kind=list, items={info})
        observation = {self._origins["observation"]}
        if method == "reset":
            return {self.new_tuple([observation, {info}])} if context.api.has_gymnasium_signatures else observation
        ends = [{UNTRACKED_VALUE}, {UNTRACKED_VALUE}] if context.api.has_gymnasium_signatures else [{UNTRACKED_VALUE}]
        if context.dones_clear_memory:
            ends = [{self._dones}]
        return {self.new_tuple([observation, {UNTRACKED_VALUE}, *ends, {info}])}

    def _is_inner_env(self, value: AbstractValue) -> bool:
        return any(value.live is each for each in self._context.objects[1:])

    def note_write(self, value: AbstractValue, key: object = None) -> None:
        # A write under a string key cannot hit an array, so it matters only for the fields of a Dict observation.
        may_be_field = isinstance(value.layout, Mapping) or (value.layout is None and key in self._fields)
        if isinstance(key, str) and not may_be_field:
            return
        self._note_change([value], "writes into {}", True)
        # VecFrameStack emits its own buffer, so a write into the observation also changes the later ones.
        copying = [each for each in self._context.ruled_wrappers if not descends_from(each, "VecTransposeImage")]
        is_stacked = any(descends_from(each, "VecFrameStack") for each in copying[:1])
        if is_stacked and value.source is self._origins["observation"]:
            self.note_write(self._inner_wrapper)

    def store_into(self, owner: AbstractValue, key: Any, values: PossibleValues, is_attribute: bool = False) -> None:
        super().store_into(owner, key, values, is_attribute)
        if is_attribute:
            self._note_use_of_base_class_attribute(owner, key)
        for ruled in self._context.ruled_wrappers:
            is_setting = owner.live is ruled and key in vars(ruled)
            is_held = owner.is_real_object and any(owner.live is each for each in vars(ruled).values())
            if is_setting or (is_held and not self._is_inner_env(owner)):
                self.note_write(self._inner_wrapper)
        if owner is self._unset and not is_attribute:
            self.note_write(self._state, key)
        setter = inspect.getattr_static(type(owner.live), key if is_attribute else "__setitem__", None)
        if is_attribute:
            setter = setter.fset if isinstance(setter, property) else None
        if isinstance(setter, FunctionType) and not _is_from_installed_package(setter):
            self._call_function(
                setter, Arguments([{owner}, values] if is_attribute else [{owner}, {UNTRACKED_VALUE}, values])
            )

    def _note_setting_by_name(self, name: object) -> None:
        if any(name in vars(ruled) for ruled in self._context.ruled_wrappers):
            self.note_write(self._inner_wrapper)

    def attribute_values(self, owner: AbstractValue, name: str) -> PossibleValues:
        if owner.source:
            if name in _ARRAY_METADATA_ATTRIBUTES:
                return {UNTRACKED_VALUE}
            return {self.heap.view_of(owner, UNKNOWN_RANK_LAYOUT if isinstance(owner.layout, int) else None)}
        self._note_use_of_base_class_attribute(owner, name)
        if name == "__dict__":
            self.note_change_of_both_sides("uses `__dict__`", is_certain=False)
        stored = owner.attributes.get(name, set())
        if self.env_calls and self._is_inner_env(owner) and inspect.getattr_static(owner.live, name, None) is None:
            stored = {*stored, self._unset}
        found = self._live_attribute(owner, name) if owner.is_real_object or owner.kind else None
        if found is None:
            replacement = owner if owner is UNTRACKED_VALUE else self.heap.value((owner, "unknown attributes"))
            found = {replacement, *owner.items, *(value for part in owner.parts or () for value in part)}
        return found | stored

    def _note_use_of_base_class_attribute(self, owner: AbstractValue, name: str) -> None:
        """Notes a change if a subclass uses an attribute on which the rule for its library base class depends."""
        if owner is not self._wrapper or not self._context.needs_known_class or name in ("env", "venv", "num_envs"):
            return
        methods = [each for each in vars(self._context.known_class).values() if isinstance(each, FunctionType)]
        if name in vars(owner.live) and any(name in method.__code__.co_names for method in methods):
            self.note_change_of_both_sides(f"uses `{name}`, on which the work of its base class depends")

    def _live_attribute(self, owner: AbstractValue, name: str) -> PossibleValues | None:
        """Looks an attribute up as Python would, but runs no code.

        Returns None if the attribute cannot be found that way.
        """
        objects = self._context.objects
        depths = [depth for depth, each in enumerate(objects) if each is owner.live]
        if depths and name == "unwrapped":
            return {self.heap.value_for_real_object(objects[-1])}
        if (
            owner.kind and owner.is_real_object
        ):  # A value that has both a live object and a class is the result of `super()`.
            lineage = type(owner.live).__mro__
            classes = lineage[lineage.index(owner.kind) + 1 :]
            found = next((vars(kind)[name] for kind in classes if name in vars(kind)), NO_REAL_OBJECT)
            return (
                None
                if found is NO_REAL_OBJECT
                else self._bind_to_instance(found, self.heap.value_for_real_object(owner.live))
            )
        if not owner.is_real_object:
            found = inspect.getattr_static(owner.kind, name, NO_REAL_OBJECT)
            return self._bind_to_instance(found, owner) if isinstance(found, FunctionType | property) else None
        # Many wrappers forward the attributes that they lack to the environment inside, so that one is searched too.
        for holder in objects[depths[0] :] if depths else [owner.live]:
            found = inspect.getattr_static(holder, name, NO_REAL_OBJECT)
            if found is NO_REAL_OBJECT and _is_torch_module(holder):
                found = holder._modules.get(name, NO_REAL_OBJECT)
            if found is NO_REAL_OBJECT:
                continue
            of_class = (
                not isinstance(holder, type | ModuleType) and inspect.getattr_static(type(holder), name, 0) is found
            )
            if of_class or isinstance(found, staticmethod | classmethod):
                return self._bind_to_instance(found, self.heap.value_for_real_object(holder))
            return {
                self._state
                if self.env_calls and self._may_alias_env_observation(found)
                else self.heap.value_for_real_object(found)
            }
        return None

    def _may_alias_env_observation(self, live: object) -> bool:
        if type(live) is not np.ndarray:
            return any(live is each for each in self._kept)
        return any(type(each) is np.ndarray and np.may_share_memory(live, each) for each in self._kept)

    def _bind_to_instance(self, found: object, owner: AbstractValue) -> PossibleValues | None:
        """Returns a class's attribute as an instance sees it: a method is bound, and a property is read."""
        if isinstance(found, staticmethod):
            return {self.heap.value_for_real_object(found.__func__)}
        if isinstance(found, classmethod):
            kind = owner.live if isinstance(owner.live, type) else type(owner.live)
            return {self.heap.value_for_real_object(found.__func__, self.heap.value_for_real_object(kind))}
        if isinstance(found, FunctionType):
            return {self.heap.value_for_real_object(found, owner)}
        if (
            isinstance(found, property)
            and isinstance(found.fget, FunctionType)
            and not _is_from_installed_package(found.fget)
        ):
            return self._call_function(found.fget, Arguments([{owner}]))
        return None if hasattr(type(found), "__get__") else {self.heap.value_for_real_object(found)}

    def call_method(self, receivers: PossibleValues, name: str, arguments: Arguments) -> PossibleValues:
        results: PossibleValues = set()
        for receiver in receivers:
            is_wrapper_or_env = receiver is self._wrapper or self._is_inner_env(receiver)
            is_object = bool(receiver.is_real_object or receiver.kind)
            if is_wrapper_or_env and name in ("set_wrapper_attr", "set_attr"):
                self._note_setting_by_name(arguments.constant_at(0))
            if name in RESET_AND_STEP_METHODS and self._is_inner_env(receiver):
                results |= self._call_inner_env(name, receiver, arguments)
            elif is_wrapper_or_env and name == "get_wrapper_attr" and (key := arguments.constant_at(0)):
                results |= self.attribute_values(receiver, key)
            elif name in receiver.attributes or (is_object and self._live_attribute(receiver, name) is not None):
                results |= self.call(self.attribute_values(receiver, name), arguments)
            elif isinstance(receiver.live, ModuleType):
                results |= self._library.call_by_name(name, arguments)
            elif receiver.live is not None:
                results |= self._library.call_method(receiver, name, arguments)
        return results

    def call(self, callees: PossibleValues, arguments: Arguments) -> PossibleValues:
        results: PossibleValues = set()
        for callee in callees:
            if callee.definition:
                results |= self._read_body(*callee.definition, arguments)
            elif callable(callee.live):
                bound = arguments.with_first(callee.receiver) if callee.receiver else arguments
                results |= self._call_existing_object(callee.live, bound)
            elif callee.kind and not callee.is_container:
                results |= self.call_method({callee}, "__call__", arguments)
            elif not callee.is_real_object:
                results |= self.call_unknown(arguments.with_first(callee))
        return results

    def _call_existing_object(self, live: Any, arguments: Arguments) -> PossibleValues:
        if isinstance(live, MethodType):
            return self._call_existing_object(
                live.__func__, arguments.with_first(self.heap.value_for_real_object(live.__self__))
            )
        if isinstance(live, partial):
            keywords = {name: {self.heap.value_for_real_object(each)} for name, each in live.keywords.items()}
            positional = [*({self.heap.value_for_real_object(each)} for each in live.args), *arguments.positional]
            return self._call_existing_object(
                live.func, Arguments(positional, keywords | arguments.keywords, arguments.loose)
            )
        if isinstance(live, FunctionType):
            return self._call_function(live, arguments)
        if live is super:
            kind, owner = (
                arguments.constant_at(0, type) or self.frame.free_variable("__class__"),
                self.frame.first_argument(),
            )
            if isinstance(kind, type) and isinstance(owner, kind):
                return {self.heap.value((id(owner), kind), live=owner, kind=kind)}
        if live is setattr and any(map(self._is_inner_env, next(iter(arguments.positional), ()))):
            self._note_setting_by_name(arguments.constant_at(1))
        if live is getattr and (key := arguments.constant_at(1)):
            found = [self.attribute_values(owner, key) for owner in arguments.positional[0]]
            return set().union(*found, *arguments.positional[2:])
        if any(live is each for each in (locals, vars, globals, eval, exec)):
            self.note_change_of_both_sides(f"calls `{live.__name__}`", is_certain=False)
        if isinstance(live, type):
            return self._call_constructor(live, arguments)
        if is_read_only_torch_module(live):
            return {UNTRACKED_VALUE}
        if _is_torch_module(live) and not (live._forward_pre_hooks or live._forward_hooks):
            return self.call_method({self.heap.value_for_real_object(live)}, "forward", arguments)
        if isinstance(inspect.getattr_static(type(live), "__call__", None), FunctionType):
            return self.call_method({self.heap.value_for_real_object(live)}, "__call__", arguments)
        return self._library.call_function(live, arguments)

    def _call_constructor(self, kind: type, arguments: Arguments) -> PossibleValues:
        is_record = hasattr(kind, "__dataclass_fields__") and not hasattr(kind, "__post_init__")
        initializer = inspect.getattr_static(kind, "__init__")
        is_bare = initializer is object.__init__ and not arguments.all_values()
        if is_record or hasattr(kind, "_fields") or issubclass(kind, BaseException) or is_bare:
            return {self.new_object(arguments.all_values(), kind)}
        if not isinstance(initializer, FunctionType) or _is_from_installed_package(initializer):
            return self._library.call_function(kind, arguments)
        instance = self.new_object((), kind)
        self._call_function(initializer, arguments.with_first(instance))
        return {instance}

    def _call_function(self, function: FunctionType, arguments: Arguments) -> PossibleValues:
        name, firsts = function.__name__, next(iter(arguments.positional), set())
        first = next(iter(firsts)) if len(firsts) == 1 else UNTRACKED_VALUE
        if name in RESET_AND_STEP_METHODS and (
            self._is_inner_env(first) or (first is self._wrapper and self._is_base_class_method(function))
        ):
            return self._call_inner_env(name, first, arguments.without_first())
        is_own = not self.frames or (
            first is self._wrapper and (name in RESET_AND_STEP_METHODS or not is_library_code(function))
        )
        gets_tracked_value = is_own or bool(self.heap.tracked_values_within(arguments.all_values()))
        if (
            _is_from_installed_package(function)
            and not is_own
            and (is_covered_by_call_tables(function) or not gets_tracked_value)
        ):
            if "." in function.__qualname__ and first.is_real_object:
                return self._library.call_method(first, name, arguments.without_first())
            return self._library.call_function(function, arguments)
        if function not in self._definitions:
            self._definitions[function] = syntax_tree_of(function)
        definition = self._definitions[function]
        if definition is None:
            reason = f"calls `{name}`, whose source sb2jvm can read only if you define it in a file"
            if is_own and (name in RESET_AND_STEP_METHODS or not self.frames):
                self._reading.is_complete = False
                self.note_change_of_both_sides(reason, is_certain=False)
            return self.call_unknown(arguments, reason)
        if gets_tracked_value:
            return self._read_body(definition, Frame(function, _is_from_installed_package(function)), arguments)
        call = function, *map(frozenset, [*arguments.positional, *arguments.keywords.values(), arguments.loose])
        if call in self._reading.results:
            return self._reading.results[call]
        env_calls_before = self.env_calls
        results = self._read_body(definition, Frame(function, False), arguments)
        if self.env_calls == env_calls_before:
            self._reading.results[call] = results
        return results

    def _read_body(self, definition: FunctionSyntaxTree, outer: Frame, arguments: Arguments) -> PossibleValues:
        if len(self.frames) > _MAX_CALL_DEPTH or any(frame.definition is definition for frame in self.frames):
            return self.call_unknown(arguments)
        return self.read_call(definition, outer, arguments)

    def call_unknown(self, arguments: Arguments, reason: str = "") -> PossibleValues:
        node = self.innermost_user_frame().node if self.frames else None
        called = f"`{ast.unparse(node.func)}`" if isinstance(node, ast.Call) else "a function"
        reason = reason or f"gives {{}} to {called}, which may write into it"
        self._note_change(self.heap.tracked_values_within(arguments.all_values()), reason, is_certain=False)
        return {self.new_object()}

    def apply_operator(self, operands: PossibleValues) -> None:
        kinds = [each.kind or type(each.live) for each in operands]
        methods = [method for kind in kinds for base in kind.__mro__ for method in vars(base).values()]
        if any(isinstance(method, FunctionType) and not _is_from_installed_package(method) for method in methods):
            self.call_unknown(Arguments([operands]), "gives {} to an operator of its own, which may write into it")

    def tracked_copy_of(self, value: AbstractValue) -> AbstractValue:
        """Tracks an exact copy of the observation or the action, which the wrapper may pass on unchanged."""
        if value not in self._origins.values():
            return UNTRACKED_VALUE
        copy = self.new_tracked_value((self.call_site(), value), value.layout)
        self._originals[copy] = value
        return copy


def _severity_sort_key(change: PossibleChange) -> tuple[bool, bool]:
    return change.is_certain, change.escapes_tracing


def _is_torch_module(live: object) -> bool:
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(live).__mro__)


def _is_from_installed_package(function: FunctionType) -> bool:
    """Returns whether a function belongs to Python or to an installed package, and not to the user's own files."""
    is_pythons = package_of(function) in sys.stdlib_module_names and function.__module__ not in (None, "builtins")
    return is_pythons or "-packages" in function.__code__.co_filename or is_library_code(function)


def _possible_observation_buffers(environments: list[Any], space: GymSpace) -> list[Any]:
    """Returns the arrays and dictionaries that the environments keep and may emit as their observation.

    The search covers the environments' attributes, and the attributes and entries of those.
    """
    kept = [value for env in environments for value in vars(env).values() if not gym_space_class_name(value)]
    for value in list(kept):
        with suppress(AttributeError):
            kept += value.values() if type(value) is dict else object.__getattribute__(value, "__dict__").values()
    layouts = [
        (leaf.shape, leaf.dtype) for leaf in leaf_values(space, space) if getattr(leaf, "shape", None) is not None
    ]

    def may_be_observation(array: Array) -> bool:
        """Returns whether a field of the observation could be this array, or a slice of it."""
        for shape, dtype in layouts:
            if array.shape == shape or (array.dtype == dtype and array.size > math.prod(shape) > 1):
                return True
        return False

    fields = space.spaces.keys() if gym_space_class_name(space) == "Dict" else None
    arrays = [each for each in kept if type(each) is np.ndarray and may_be_observation(each)]
    return arrays + [each for each in kept if type(each) is dict and each.keys() == fields]
