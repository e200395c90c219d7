"""Reads a pickle without running its code. Arrays and containers are rebuilt; any other object is a `PickledObject`."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import IO, Any, ClassVar

import numpy as np

from sb2jvm.errors import refusing_corrupt_file
from sb2jvm.limits import MAX_PARSED_VALUES, MAX_PICKLED_STRING_BYTES, NestingChecker, check_size
from sb2jvm.loading import arrays
from sb2jvm.loading.pickled_objects import PickledName, PickledObject


def _attach_cloudpickle_state(skeleton: PickledObject, *state: object) -> PickledObject:
    """Stores the state that cloudpickle gives a class or function in a second call, whose result it may discard."""
    skeleton.state = state[0] if len(state) == 1 else state
    return skeleton


def _collection_builder(kind: Callable[..., object]) -> Callable[..., object]:
    return lambda items=(): kind(items if isinstance(items, list | tuple | dict) else ())


def _build_dict(pairs: Any = ()) -> dict[object, object]:
    if not all(isinstance(pair, list | tuple) and isinstance(pair[0], str | int) for pair in pairs):
        raise pickle.UnpicklingError("an OrderedDict is not made of pairs")
    return dict(pairs)


def _reconstruct_object(cls: PickledName | PickledObject, base: object, content: object) -> object:
    """Replaces `copyreg._reconstructor`, to which pickle's first protocols pass a container subclass's content."""
    return content if isinstance(content, dict | list) else PickledObject(cls)


_ALLOWED_CONSTRUCTORS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": _build_dict,
    "collections.defaultdict": lambda *factory: {},
    "builtins.set": _collection_builder(set),
    "builtins.frozenset": _collection_builder(frozenset),
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, encoding: str.encode(text, "latin-1"),
    "copyreg._reconstructor": _reconstruct_object,
    "copyreg.__newobj__": lambda cls, *args: PickledObject(cls, args),
    "numpy._reconstruct": arrays.placeholder_array,
    "numpy._frombuffer": arrays.array_from_buffer,
    "numpy.scalar": arrays.rebuild_scalar,
    "cloudpickle._numpy_frombuffer": arrays.array_from_buffer,  # Ray 1.0's copy of cloudpickle pickles arrays this way.
    "cloudpickle._class_setstate": _attach_cloudpickle_state,
    "cloudpickle._function_setstate": _attach_cloudpickle_state,
    "cloudpickle._fill_function": _attach_cloudpickle_state,
    "cloudpickle._rehydrate_skeleton_class": _attach_cloudpickle_state,
}
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_MAX_UNCHECKED_READ_BYTES = 1 << 20
_TUPLE_OPCODES = frozenset(pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3)


def _version_independent_name(maker: PickledName) -> str:
    """Returns a class or function's dotted name, without the submodules that NumPy and cloudpickle keep renaming."""
    packages = maker.module.split(".")
    if "cloudpickle" in packages:
        return f"cloudpickle.{maker.name}"
    if packages[0] == "numpy":
        return f"numpy.{maker.name}"
    return maker.path


class InertUnpickler(pickle._Unpickler):
    """Unpickles as Python does, but replaces every pickle instruction that would call a class or function.

    It builds on the pure-Python unpickler, since the C one allows neither replacing instructions nor bounding memory.
    Subclasses add `builders` (trusted functions by dotted name) and `persistent_load`.
    """

    builders: ClassVar[Mapping[str, Callable[..., object]]] = {}
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    metastack: list[list[Any]]
    pop_mark: Callable[[], list[Any]]

    def __init__(self, file: IO[bytes], name: object, limit: int = MAX_PARSED_VALUES) -> None:
        super().__init__(file)
        self._file, self._name, self._limit = file, name, limit
        self._containers: dict[PickledObject, object] = {}
        self._objects: list[PickledObject] = []
        self._array_states: list[object] = []
        self._copied = 0

    def load(self, before: Container[str] = ()) -> Any:
        """Reads one pickle. Reading a pickled dict stops at the first key that is in `before`."""
        self.read, self.readline = self._read_exactly, lambda: self._file.readline(1 << 20)
        self.stack, self.metastack, self.proto = [], [], 0
        self.append = self.stack.append
        tuples = NestingChecker(
            self._name
        )  # A tuple's depth is checked as it is built, since hashing recurses through it.
        read, dispatch = self._file.read, self.dispatch
        with refusing_corrupt_file(self._name):
            for count in range(self._limit):
                code = (read(1) or self._read_exactly(1))[0]
                if code == pickle.STOP[0]:
                    return self._check_nesting(self.stack.pop(), count)
                if code not in dispatch:
                    raise pickle.UnpicklingError(f"byte {code} is no pickle instruction")
                dispatch[code](self)
                if code in _TUPLE_OPCODES and tuple in map(type, self.stack[-1]):
                    tuples.check(self.stack[-1])
                at_key = len(self.metastack) == 1 and len(self.stack) % 2 and type(self.stack[-1]) is str
                if at_key and self.stack[-1] in before:
                    return self._check_nesting(dict(zip(self.stack[::2], self.stack[1::2], strict=False)), count)
        return check_size(self._name, self._limit + 1, self._limit, "pickle instructions or more")

    def find_class(self, module: str, name: str) -> PickledName:
        return PickledName(_PYTHON_2_MODULES.get(module, module), name)

    def _check_nesting(self, result: object, instructions: int) -> object:
        # The limit on values grows with the pickle, which may refer to one value many times, as RLlib's pickles do.
        nesting = NestingChecker(self._name, MAX_PARSED_VALUES + 8 * instructions)
        nesting.check(result)
        nesting.check(self._array_states)
        for each in self._objects:
            for part in (each.args, each.kwargs, each.state):
                nesting.check(part)
        return result

    def _read_exactly(self, size: int) -> bytes:
        if (
            size > _MAX_UNCHECKED_READ_BYTES
        ):  # Python allocates the whole size before it reads, so the size is checked first.
            check_size(f"A value in {self._name}", size, MAX_PICKLED_STRING_BYTES)
            position = self._file.tell()
            if position + size > self._file.seek(0, io.SEEK_END):
                raise EOFError("the pickle ends too soon")
            self._file.seek(position)
        data = self._file.read(size)
        if len(data) != size:
            raise EOFError("the pickle ends too soon")
        return data

    def _build_or_record_call(self, maker: object, args: object, kwargs: Any = None) -> object:
        if not isinstance(maker, PickledName | PickledObject) or not isinstance(args, tuple):
            raise pickle.UnpicklingError("the pickle calls something that is no class or function")
        builder = None
        if isinstance(maker, PickledName):
            builder = self.builders.get(maker.path) or _ALLOWED_CONSTRUCTORS.get(_version_independent_name(maker))
        result = builder(*self._count_copies_against_limit(args)) if builder else PickledObject(maker, args, kwargs)
        if isinstance(result, PickledObject):
            self._objects.append(result)
        return result

    def _count_copies_against_limit(self, parts: tuple[object, ...]) -> tuple[object, ...]:
        """Adds the values' sizes to the limited total of copied data, since a pickle can reuse one large value."""
        self._copied += sum(len(part) for part in parts if isinstance(part, str | bytes | list | tuple | dict))
        check_size(f"Unpacked, {self._name}", self._copied, 4 * self._file.tell() + (1 << 20))
        return parts

    def _load_setitem(self) -> None:
        self._update_dict([self.stack.pop(-2), self.stack.pop()])

    def _load_setitems(self) -> None:
        self._update_dict(self.pop_mark())

    def _update_dict(self, items: list[object]) -> None:
        # The unbound `dict.update` raises a TypeError if the pickle tries to set items on anything but a dict.
        dict.update(self._container_being_filled({}), zip(items[::2], items[1::2], strict=True))

    def _load_append(self) -> None:
        item = self.stack.pop()
        list.append(self._container_being_filled([]), item)

    def _load_appends(self) -> None:
        items = self.pop_mark()
        list.extend(self._container_being_filled([]), items)

    def _container_being_filled(self, empty: object) -> Any:
        """Returns the dict or list that the pickle is filling.

        A `PickledObject` that gets items is of a subclass of dict or list, so the plain container `empty` replaces it.
        """
        target = self.stack[-1]
        if not isinstance(target, PickledObject):
            return target
        self.stack[-1] = self._containers.setdefault(target, empty)
        return self.stack[-1]

    def _load_from_memo(self, load: Callable[[InertUnpickler], None]) -> None:
        load(self)
        if isinstance(self.stack[-1], PickledObject):
            self.stack[-1] = self._containers.get(self.stack[-1], self.stack[-1])

    def _instantiate(self, maker: object, args: list[object]) -> None:
        self.append(self._build_or_record_call(maker, tuple(args)))

    def _load_reduce(self) -> None:
        args = self.stack.pop()
        self.stack[-1] = self._build_or_record_call(self.stack[-1], args)

    def _load_newobj_ex(self) -> None:
        kwargs, args = self.stack.pop(), self.stack.pop()
        self.stack[-1] = self._build_or_record_call(self.stack[-1], args, kwargs)

    def _load_object_state(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, PickledObject):
            target.state = state
        elif isinstance(target, np.ndarray):
            arrays.fill_array(target, self._count_copies_against_limit(state))
            self._array_states.append(state if target.dtype.hasobject else None)

    def _load_bytearray(self) -> None:
        self.append(bytearray(self._read_exactly(int.from_bytes(self._read_exactly(8), "little"))))

    def _skip_frame_header(self) -> None:
        self._read_exactly(8)  # A pickle frame's length only helps to buffer reads, so it is skipped.

    dispatch[pickle.REDUCE[0]] = dispatch[pickle.NEWOBJ[0]] = _load_reduce
    dispatch[pickle.NEWOBJ_EX[0]] = _load_newobj_ex
    dispatch[pickle.BUILD[0]] = _load_object_state
    dispatch[pickle.SETITEM[0]] = _load_setitem
    dispatch[pickle.SETITEMS[0]] = _load_setitems
    dispatch[pickle.APPEND[0]] = _load_append
    dispatch[pickle.APPENDS[0]] = _load_appends
    dispatch[pickle.GET[0]] = partial(_load_from_memo, load=dispatch[pickle.GET[0]])
    dispatch[pickle.BINGET[0]] = partial(_load_from_memo, load=dispatch[pickle.BINGET[0]])
    dispatch[pickle.LONG_BINGET[0]] = partial(_load_from_memo, load=dispatch[pickle.LONG_BINGET[0]])
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
    dispatch[pickle.FRAME[0]] = _skip_frame_header
    # Pickle's extension codes are disabled, since they look up real objects in a registry of the whole process.
    del dispatch[pickle.EXT1[0]], dispatch[pickle.EXT2[0]], dispatch[pickle.EXT4[0]]


def unpickle(data: bytes, name: object, limit: int = MAX_PARSED_VALUES) -> Any:
    """Reads a pickle without running its code. `name` identifies the pickle in error messages."""
    return InertUnpickler(io.BytesIO(data), name, limit).load()
