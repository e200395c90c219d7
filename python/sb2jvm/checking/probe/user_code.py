"""Imports the user's `--code` file, and unpickles checkpoints that refer to the classes in that file.

A checkpoint also holds objects that acting does not need and that may not load, such as the environment's class, or a
schedule in another Python's bytecode. Each becomes a placeholder, which raises the load error only if it is used.
"""

import abc
import importlib
import importlib.util
import io
import os
import pickle
import re
import sys
import types
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, BinaryIO, Callable, Dict, List, Optional, Sequence, Tuple

# The trainers' own modules are always imported, except Ray's examples and wrappers, which contain environments.
_ALWAYS_IMPORTED_MODULES = re.compile(
    r"(ray(?!\.rllib\.(examples|env\.wrappers))|numpy|torch|tensorflow|gym\w*\.spaces)\b"
)


class CommandLineFlag(str):
    """Marks a command-line flag in an error message, so that sb2jvm can spell it as a Python argument instead."""


CODE, PYTHON, STATE = CommandLineFlag("--code"), CommandLineFlag("--python"), CommandLineFlag("--state")


class KnownFailure(Exception):
    """Reports a failure whose cause is known. The arguments are the pieces of a message with the cause and the fix."""

    def __str__(self) -> str:
        return "".join(self.args)

    def message_pieces(self) -> List[Tuple[str, bool]]:
        """Returns each piece of the message and whether the piece is a flag, in a form that can be sent as JSON."""
        return [(piece, isinstance(piece, CommandLineFlag)) for piece in self.args]


class UserCode:
    """Imports the `--code` file once, under the module name that a pickle asks for or else under its own name."""

    def __init__(self, path: Optional[str]) -> None:
        self._path = Path(path) if path else None
        self._module: Optional[types.ModuleType] = None
        if self._path:
            root = self._path.parent
            while (root / "__init__.py").exists() and root != root.parent:
                root = root.parent
            self._own_name = ".".join(self._path.relative_to(root).with_suffix("").parts)
            sys.path.append(os.getcwd())
            if root.name != self._own_name:  # On the path, the folder of utils/utils.py would hide the package utils.
                sys.path.insert(0, str(root))
            sys.dont_write_bytecode = True
            sys.argv = [str(self._path)]  # A training script may parse its arguments when it is imported.

    def load(self, name: Optional[str] = None) -> Any:
        """Returns the module of the `--code` file, importing it on first use. Returns None if no file was given."""
        if self._path and self._module is None:
            self._module = self._import_file_as(self._path, name or self._own_name)
        return self._module

    def matches_module_name(self, module: str) -> bool:
        """Returns whether the file's path ends in the dotted module name, as `a/b.py` does for `a.b`."""
        parts = tuple(module.split("."))
        return self._path is not None and self._path.with_suffix("").parts[-len(parts) :] == parts

    def defines(self, name: str) -> bool:
        pattern = rb"(?m)^(class +|def +|from .* import .*)?\b%s\b" % re.escape(name.split(".")[0]).encode()
        return self._path is not None and bool(re.search(pattern, self._path.read_bytes()))

    def _import_file_as(self, path: Path, name: str) -> types.ModuleType:
        if self.matches_module_name(name):
            sys.path.insert(0, str(path.parents[name.count(".")]))
        loaded = sys.modules.get(name)
        # Another of the user's modules has already imported the file.
        if getattr(loaded, "__file__", None) == str(path):
            return sys.modules[name]
        loader = SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_loader(name, loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module


class CheckpointUnpickler:
    """Unpickles a checkpoint. `foreign` says that another version of Python saved it, so its bytecode must not run.

    If `imports` is given, only the listed modules and the trainer's own are imported. Other modules that the checkpoint
    names, such as the environment's, are replaced by placeholders.
    """

    def __init__(self, code: UserCode, foreign: bool = False, imports: Optional[Sequence[str]] = None) -> None:
        self._imports = imports
        self.code = code
        self._foreign = foreign
        self._loading = False

    def load(self, file: BinaryIO) -> Any:
        return self.loads(file.read())

    def loads(self, content: bytes) -> Any:
        self._loading = True
        try:
            if not self._foreign:
                try:
                    return self._unpickle(content, foreign=False)
                except TypeError:  # Code objects take other arguments in other versions of Python.
                    if b"CodeType" not in content:
                        raise
            return self._unpickle(content, foreign=True)
        finally:
            self._loading = False

    def _unpickle(self, content: bytes, foreign: bool) -> object:
        find = self._resolve_global
        base: Any = sys.modules.get("pickle5", pickle)  # Ray uses pickle5 for protocol 5 on older Pythons.

        class Unpickler(base.Unpickler):
            def find_class(self, module: str, name: str) -> object:
                return find(module, name, super().find_class, foreign)

        return Unpickler(io.BytesIO(content)).load()

    def _resolve_global(self, module: str, name: str, usual: Callable[[str, str], object], foreign: bool) -> object:
        if foreign and "cloudpickle" in module:
            return self._substitute_for_cloudpickle_helper(name)
        if "cloudpickle" in module and name == "subimport":
            return self._import_or_placeholder
        if self.code.matches_module_name(module) and self.code.defines(name):
            return self._get_from_user_file(module, name)
        try:
            self._raise_if_module_is_unneeded(module)
            return usual(module, name)
        except (ImportError, AttributeError) as error:
            if self.code.defines(name):
                return self._get_from_user_file(None if module == "__main__" else module, name)
            return self._make_placeholder(name, error)

    def _import_or_placeholder(self, name: str) -> object:
        """Imports a module that the checkpoint's pickled code refers to, or returns a placeholder if that fails."""
        try:
            if self.code.matches_module_name(name):
                return self.code.load(name)
            self._raise_if_module_is_unneeded(name)
            return importlib.import_module(name)
        except ImportError as error:
            return self._make_placeholder(name, error)

    def _raise_if_module_is_unneeded(self, module: str) -> None:
        """Raises ImportError for a module that acting does not need, since importing it could start a simulator."""
        if self._imports is None or module in self._imports or module in sys.modules:
            return
        if not _ALWAYS_IMPORTED_MODULES.match(module):
            raise ImportError(f"{module} was not imported, since only settings that do not act name it", name=module)

    def _get_from_user_file(self, module: Optional[str], name: str) -> object:
        found = self.code.load(module)
        for part in name.split("."):
            found = getattr(found, part)
        return found

    def _substitute_for_cloudpickle_helper(self, helper: str) -> object:
        """Returns a replacement for a cloudpickle helper, which takes a pickled class from the user's file instead."""
        error = KnownFailure(
            "Another version of Python saved the checkpoint's code, which cannot run in this one. Pass ",
            PYTHON,
            " with the interpreter that trained it, or ",
            CODE,
            " with the file that defines its classes.",
        )

        def class_from_user_file(name: str) -> object:
            return (
                self._get_from_user_file(None, name) if self.code.defines(name) else self._make_placeholder(name, error)
            )

        helpers: Dict[str, object] = {
            "_make_skeleton_class": lambda kind, name, *rest: class_from_user_file(name),
            "_rehydrate_skeleton_class": lambda skeleton, members: class_from_user_file(skeleton.__name__),
            "_builtin_type": lambda name: type if name == "ClassType" else self._make_placeholder(name, error),
        }
        return helpers.get(helper, self._make_placeholder(helper, error))

    def _make_placeholder(self, name: str, error: Exception) -> object:
        """Returns a placeholder class that tolerates unpickling, and raises `error` when it is used afterwards."""

        def raise_unless_loading(*arguments: object, **keywords: object) -> None:
            if not self._loading:
                raise error

        def get_any_attribute(owner: object, key: str) -> object:
            if key.startswith("_"):
                raise AttributeError(key)
            raise_unless_loading()
            return owner

        uses = ("__init__", "__call__", "__eq__", "__bool__", "__setstate__", "__setitem__", "append", "extend")
        members = {
            **dict.fromkeys(uses, raise_unless_loading),
            "__hash__": object.__hash__,
            "__getattr__": get_any_attribute,
            "__deepcopy__": lambda self, memo: self,
        }
        return type("StandIn", (abc.ABCMeta,), {"__getattr__": get_any_attribute})(name, (), members)
