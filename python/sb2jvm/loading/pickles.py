"""Reads a pickle without running its code. Arrays and containers are rebuilt; any other object is a `PickledObject`."""

import io
import pickle
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import IO, Any, ClassVar

import numpy as np

from sb2jvm.errors import reading
from sb2jvm.limits import MAX_PICKLED_BYTES, MAX_VALUES, Nesting, check_size
from sb2jvm.loading import arrays
from sb2jvm.loading.pickled_objects import Global, PickledObject


def _attach_state(skeleton: PickledObject, *state: object) -> PickledObject:
    """cloudpickle completes a class or function in a second call, whose result it may throw away."""
    skeleton.state = state[0] if len(state) == 1 else state
    return skeleton


def _collection(kind: Callable[..., Any]) -> Callable[..., Any]:
    return lambda items=(): kind(items if isinstance(items, list | tuple | dict) else ())


def _mapping(pairs: Any = ()) -> dict[Any, Any]:
    if not all(isinstance(pair, list | tuple) and isinstance(pair[0], str | int) for pair in pairs):
        raise pickle.UnpicklingError("an OrderedDict is not made of pairs")
    return dict(pairs)


def _reconstruct(cls: Global | PickledObject, base: object, content: object) -> object:
    """Pickle's first protocols pass a container's content along with its subclass."""
    return content if isinstance(content, dict | list) else PickledObject(cls)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": _mapping,
    "collections.defaultdict": lambda *factory: {},
    "builtins.set": _collection(set),
    "builtins.frozenset": _collection(frozenset),
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, encoding: str.encode(text, "latin-1"),
    "copyreg._reconstructor": _reconstruct,
    "copyreg.__newobj__": lambda cls, *args: PickledObject(cls, args),
    "numpy._reconstruct": arrays.empty,
    "numpy._frombuffer": arrays.from_buffer,
    "numpy.scalar": arrays.scalar,
    "cloudpickle._numpy_frombuffer": arrays.from_buffer,  # Ray's own copy of cloudpickle, around Ray 1.0.
    "cloudpickle._class_setstate": _attach_state,
    "cloudpickle._function_setstate": _attach_state,
    "cloudpickle._fill_function": _attach_state,
    "cloudpickle._rehydrate_skeleton_class": _attach_state,
}
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_LONG_VALUE = 1 << 20
_TUPLES = frozenset(pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3)


def _stable_name(maker: Global) -> str:
    """A global's name without the inner modules that NumPy and cloudpickle keep renaming."""
    packages = maker.module.split(".")
    if "cloudpickle" in packages:
        return f"cloudpickle.{maker.name}"
    if packages[0] == "numpy":
        return f"numpy.{maker.name}"
    return maker.path


class InertUnpickler(pickle._Unpickler):
    """Python's own pickle machine, with every instruction that would call something replaced.

    It builds on the pure-Python unpickler, since the C one allows neither replacing instructions nor bounding memory.
    Subclasses add `builders` (trusted functions by dotted name) and `persistent_load`.
    """

    builders: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    metastack: list[list[Any]]
    pop_mark: Callable[[], list[Any]]

    def __init__(self, file: IO[bytes], name: object, limit: int = MAX_VALUES) -> None:
        super().__init__(file)
        self._file, self._name, self._limit = file, name, limit
        self._containers: dict[PickledObject, Any] = {}
        self._objects: list[PickledObject] = []
        self._array_states: list[object] = []
        self._copied = 0

    def load(self, before: Container[str] = ()) -> Any:
        """Read one pickle. A dict ends at the first of its keys that is in `before`, leaving the rest unread."""
        self.read, self.readline = self._read, lambda: self._file.readline(1 << 20)
        self.stack, self.metastack, self.proto = [], [], 0
        self.append = self.stack.append
        tuples = Nesting(self._name)  # A tuple's depth is checked at once, since hashing it recurses through it.
        read, dispatch = self._file.read, self.dispatch
        with reading(self._name):
            for count in range(self._limit):
                code = (read(1) or self._read(1))[0]
                if code == pickle.STOP[0]:
                    return self._checked(self.stack.pop(), count)
                if code not in dispatch:
                    raise pickle.UnpicklingError(f"byte {code} is no pickle instruction")
                dispatch[code](self)
                if code in _TUPLES and tuple in map(type, self.stack[-1]):
                    tuples.check(self.stack[-1])
                at_key = len(self.metastack) == 1 and len(self.stack) % 2 and type(self.stack[-1]) is str
                if at_key and self.stack[-1] in before:
                    return self._checked(dict(zip(self.stack[::2], self.stack[1::2], strict=False)), count)
        return check_size(self._name, self._limit + 1, self._limit, "pickle instructions or more")

    def find_class(self, module: str, name: str) -> Global:
        return Global(_PYTHON_2_MODULES.get(module, module), name)

    def _checked(self, result: Any, instructions: int) -> Any:
        # The limit grows with the pickle, which may refer to one value several times, as RLlib's do to their settings.
        nesting = Nesting(self._name, MAX_VALUES + 8 * instructions)
        nesting.check(result)
        nesting.check(self._array_states)
        for each in self._objects:
            for part in (each.args, each.kwargs, each.state):
                nesting.check(part)
        return result

    def _read(self, size: int) -> bytes:
        if size > _LONG_VALUE:  # Python allocates the whole size before it reads, so the size is checked first.
            check_size(f"A value in {self._name}", size, MAX_PICKLED_BYTES)
            position = self._file.tell()
            if position + size > self._file.seek(0, io.SEEK_END):
                raise EOFError("the pickle ends too soon")
            self._file.seek(position)
        data = self._file.read(size)
        if len(data) != size:
            raise EOFError("the pickle ends too soon")
        return data

    def _call(self, maker: object, args: object, kwargs: Any = None) -> Any:
        if not isinstance(maker, Global | PickledObject) or not isinstance(args, tuple):
            raise pickle.UnpicklingError("the pickle calls something that is no class or function")
        builder = isinstance(maker, Global) and (self.builders.get(maker.path) or _BUILDERS.get(_stable_name(maker)))
        result = builder(*self._to_copy(args)) if builder else PickledObject(maker, args, kwargs)
        if isinstance(result, PickledObject):
            self._objects.append(result)
        return result

    def _to_copy(self, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        """Count these parts toward the limit on copied data, since a pickle can refer to one large value many times."""
        self._copied += sum(len(part) for part in parts if isinstance(part, str | bytes | list | tuple | dict))
        check_size(f"Unpacked, {self._name}", self._copied, 4 * self._file.tell() + (1 << 20))
        return parts

    def _set_item(self) -> None:
        self._set([self.stack.pop(-2), self.stack.pop()])

    def _set_items(self) -> None:
        self._set(self.pop_mark())

    def _set(self, items: list[Any]) -> None:
        # Calling `dict.update` itself raises a TypeError if the target is no dict.
        dict.update(self._container({}), zip(items[::2], items[1::2], strict=True))

    def _append(self) -> None:
        item = self.stack.pop()
        list.append(self._container([]), item)

    def _appends(self) -> None:
        items = self.pop_mark()
        list.extend(self._container([]), items)

    def _container(self, empty: Any) -> Any:
        """The dict or list that the pickle is filling.

        A `PickledObject` that gets items is of a subclass of dict or list, so the plain container `empty` replaces it.
        """
        target = self.stack[-1]
        if not isinstance(target, PickledObject):
            return target
        self.stack[-1] = self._containers.setdefault(target, empty)
        return self.stack[-1]

    def _get(self, load: Callable[[Any], None]) -> None:
        load(self)
        if isinstance(self.stack[-1], PickledObject):
            self.stack[-1] = self._containers.get(self.stack[-1], self.stack[-1])

    def _instantiate(self, maker: object, args: list[object]) -> None:
        self.append(self._call(maker, tuple(args)))

    def _reduce(self) -> None:
        args = self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], args)

    def _reduce_with_keywords(self) -> None:
        kwargs, args = self.stack.pop(), self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], args, kwargs)

    def _build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, PickledObject):
            target.state = state
        elif isinstance(target, np.ndarray):
            arrays.fill(target, self._to_copy(state))
            self._array_states.append(state if target.dtype.hasobject else None)

    def _bytearray(self) -> None:
        self.append(bytearray(self._read(int.from_bytes(self._read(8), "little"))))

    def _frame(self) -> None:
        self._read(8)  # A frame's length only helps to buffer reads, so it is skipped.

    dispatch[pickle.REDUCE[0]] = dispatch[pickle.NEWOBJ[0]] = _reduce
    dispatch[pickle.NEWOBJ_EX[0]] = _reduce_with_keywords
    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.SETITEM[0]] = _set_item
    dispatch[pickle.SETITEMS[0]] = _set_items
    dispatch[pickle.APPEND[0]] = _append
    dispatch[pickle.APPENDS[0]] = _appends
    dispatch[pickle.GET[0]] = partial(_get, load=dispatch[pickle.GET[0]])
    dispatch[pickle.BINGET[0]] = partial(_get, load=dispatch[pickle.BINGET[0]])
    dispatch[pickle.LONG_BINGET[0]] = partial(_get, load=dispatch[pickle.LONG_BINGET[0]])
    dispatch[pickle.BYTEARRAY8[0]] = _bytearray
    dispatch[pickle.FRAME[0]] = _frame
    # Extension codes look up a registry of real objects, shared by the whole process.
    del dispatch[pickle.EXT1[0]], dispatch[pickle.EXT2[0]], dispatch[pickle.EXT4[0]]


def unpickle(data: bytes, name: object, limit: int = MAX_VALUES) -> Any:
    """Read a pickle without running its code. Messages call it `name`."""
    return InertUnpickler(io.BytesIO(data), name, limit).load()
