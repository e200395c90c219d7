"""Reads the files of `torch.save`, in its zip and legacy formats, without importing torch."""

import io
import math
import operator
import pickle
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import IO, Any, ClassVar

import numpy as np

from sb2jvm.errors import refusing_corrupt_file
from sb2jvm.limits import check_size
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.modified_files import open_watched
from sb2jvm.loading.pickled_objects import PickledName
from sb2jvm.loading.pickles import InertUnpickler
from sb2jvm.policy.arrays import Array, Shape

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",  # NumPy has no bfloat16, which is the upper half of a float32.
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


class _Storage:
    """Represents a torch storage: the flat array of numbers that one or more tensors view."""

    def __init__(self, kind: str, count: int, read: Callable[[], bytes], name: object) -> None:
        self.kind, self.count, self.name = kind, count, name
        self._read = read

    @property
    def byte_count(self) -> int:
        return self.count * np.dtype(_STORAGE_DTYPES[self.kind]).itemsize

    @cached_property
    def values(self) -> Array:
        check_size(f"A tensor in {self.name}", self.byte_count)
        data = self._read()
        if len(data) != self.byte_count:
            raise ValueError(f"a tensor has {len(data)} bytes, not {self.byte_count}")
        values = np.frombuffer(data, _STORAGE_DTYPES[self.kind])
        if self.kind == "BFloat16Storage":
            return (values.astype(np.uint32) << 16).view(np.float32)
        if self.kind == "HalfStorage":
            return values.astype(np.float32)
        return values


class Tensor:
    """Represents a tensor in a torch file. Its numbers stay in the file until `array` reads them."""

    def __init__(self, storage: _Storage, offset: int, shape: Shape, strides: Shape, *_: object) -> None:
        if not isinstance(storage, _Storage) or not len(shape) == len(strides) <= 32:
            raise ValueError("a tensor is malformed")
        self.shape: Shape = tuple(map(_checked_size_or_offset, shape))
        self._strides = tuple(map(_checked_size_or_offset, strides))
        self._storage, self._offset = storage, _checked_size_or_offset(offset)
        last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if all(shape) and last >= storage.count:
            raise ValueError("a tensor reaches beyond its storage")

    def array(self) -> Array:
        """Returns a copy of the tensor as a NumPy array. Half-precision numbers are widened to float32."""
        with refusing_corrupt_file(self._storage.name):
            values = self._storage.values
            check_size(f"A tensor in {self._storage.name}", math.prod(self.shape) * values.itemsize)
            strides = [stride * values.itemsize for stride in self._strides]
            return np.lib.stride_tricks.as_strided(values[self._offset :], self.shape, strides).copy()


class _TorchUnpickler(InertUnpickler):
    builders: ClassVar[Mapping[str, Callable[..., object]]] = {
        "torch._utils._rebuild_tensor_v2": Tensor,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    }

    def __init__(self, file: IO[bytes], name: object, read_storage: Callable[[str], bytes]) -> None:
        super().__init__(file, name)
        self.storages: dict[str, _Storage] = {}
        self._read_storage = read_storage

    def persistent_load(self, pid: object) -> _Storage:
        match pid:
            case ("storage", PickledName() as kind, str(key), _, int(count), *view) if view in ([], [None]):
                storage = _Storage(
                    kind.name, _checked_size_or_offset(count), partial(self._read_storage, key), self._name
                )
                return self.storages.setdefault(key, storage)
        raise ValueError("the pickle refers to something that is no tensor storage")


def is_torch_file(source: InputPath) -> bool:
    if source.kind == "zip":
        return source.has_archive_members("data.pkl")
    return source.first_bytes.startswith(pickle.dumps(_LEGACY_MAGIC, protocol=2))


def load_torch(data: bytes | InputPath, name: object = "A torch file") -> Any:
    """Reads a torch file, with a `Tensor` for each of its tensors. `name` identifies bytes in error messages."""
    if isinstance(data, InputPath):
        with refusing_corrupt_file(data.path):
            if data.kind == "zip":
                return load_torch_archive(data.archive)
            return _load_legacy_format(lambda: open_watched(data.path), data.path)
    with refusing_corrupt_file(name):
        if data.startswith(b"PK"):
            return load_torch_archive(Archive(data, name))
        return _load_legacy_format(lambda: io.BytesIO(data), name)


def load_torch_member(archive: Archive, member: str) -> Any:
    """Reads a torch file inside an archive. In torch's zip format, each tensor is read only on demand."""
    if not archive.member_is_zip(member):
        return load_torch(archive.read(member), f"{member} in {archive.name}")
    return load_torch_archive(archive.open_inner_zip(member))


def load_torch_archive(archive: Archive) -> Any:
    """Reads a file in the zip format that torch has written since 1.6."""
    with refusing_corrupt_file(archive.name):
        if "byteorder" in archive and archive.read("byteorder") != b"little":
            raise ValueError("it was saved on a big-endian machine")
        pickled = io.BytesIO(archive.read("data.pkl"))
        return _TorchUnpickler(pickled, archive.name, lambda key: archive.read(f"data/{key}")).load()


def _load_legacy_format(reopen: Callable[[], IO[bytes]], name: object) -> Any:
    """Reads the format of torch before 1.6: five pickles in a row, and then each storage's length and bytes."""
    positions: dict[str, int] = {}

    def read_storage(key: str) -> bytes:
        with reopen() as file:
            file.seek(positions[key])
            return file.read(storages[key].byte_count)

    with reopen() as file:
        if InertUnpickler(file, name).load() != _LEGACY_MAGIC:
            raise ValueError("it is no torch file")
        for _ in ("protocol", "system"):
            InertUnpickler(file, name).load()
        unpickler = _TorchUnpickler(file, name, read_storage)
        content, storages = unpickler.load(), unpickler.storages
        for key in InertUnpickler(file, name).load():
            if file.read(8) != storages[key].count.to_bytes(8, "little"):
                raise ValueError("a tensor's length is not the declared one")
            positions[key] = file.tell()
            file.seek(storages[key].byte_count, io.SEEK_CUR)
    return content


def _checked_size_or_offset(value: int) -> int:
    if not 0 <= operator.index(value) < 1 << 48:
        raise ValueError("a tensor's offset, size or stride is out of range")
    return value
