"""The user's file, and unpickling that finds its definitions.

Checkpoints also hold things that play no part in acting, and that may not load here: the environment's class, say,
or a schedule in another Python's bytecode. Each of those becomes a stand-in, which raises its error if it is used.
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
from typing import Any, Dict, List, Optional, Sequence, Tuple

# The trainers' own modules are always imported, except Ray's examples and wrappers, which hold environments.
_ALWAYS_IMPORTED = re.compile(r"(ray(?!\.rllib\.(examples|env\.wrappers))|numpy|torch|tensorflow|gym\w*\.spaces)\b")


class Flag(str):
    """A flag in the message of an `Unusable`. sb2jvm turns it into an `Option`, which a probe cannot import."""


CODE, PYTHON, STATE = Flag("--code"), Flag("--python"), Flag("--state")


class Unusable(Exception):
    """A failure whose cause the probe knows. The arguments are the message's pieces: the cause and the next step."""

    def __str__(self) -> str:
        return "".join(self.args)

    def pieces(self) -> List[Tuple[str, bool]]:
        """Each piece of the message, and whether it is a flag. Unlike the arguments, this survives JSON."""
        return [(piece, isinstance(piece, Flag)) for piece in self.args]


class UserCode:
    """The file of --code. It is run once: under the name that a pickle asks for, or else under its own."""

    def __init__(self, path: Optional[str]) -> None:
        self._path = Path(path) if path else None
        self._module: Optional[types.ModuleType] = None
        if self._path:
            root = self._path.parent
            while (root / "__init__.py").exists() and root != root.parent:
                root = root.parent
            self._own_name = ".".join(self._path.relative_to(root).with_suffix("").parts)
            sys.path.append(os.getcwd())
            if root.name != self._own_name:  # Otherwise a file utils/utils.py would hide the package utils.
                sys.path.insert(0, str(root))
            sys.dont_write_bytecode = True
            sys.argv = [str(self._path)]  # A training script may parse its arguments when it is imported.

    def load(self, name: Optional[str] = None) -> Any:
        """The file's module, or None without a file."""
        if self._path and self._module is None:
            self._module = self._import(self._path, name or self._own_name)
        return self._module

    def is_at(self, module: str) -> bool:
        """Whether the file's path ends in this module's name."""
        parts = tuple(module.split("."))
        return self._path is not None and self._path.with_suffix("").parts[-len(parts) :] == parts

    def defines(self, name: str) -> bool:
        pattern = rb"(?m)^(class +|def +|from .* import .*)?\b%s\b" % re.escape(name.split(".")[0]).encode()
        return self._path is not None and bool(re.search(pattern, self._path.read_bytes()))

    def _import(self, path: Path, name: str) -> types.ModuleType:
        if self.is_at(name):
            sys.path.insert(0, str(path.parents[name.count(".")]))
        loaded = sys.modules.get(name)
        if getattr(loaded, "__file__", None) == str(path):  # Another of the user's modules imported it.
            return sys.modules[name]
        loader = SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_loader(name, loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module


class Loader:
    """Unpickles a checkpoint. `foreign` says that another version of Python saved it, so its bytecode must not run.

    `imports` lists the modules that the network needs, where a checkpoint also names others, such as the
    environment's. No other is then imported, apart from the trainer's own.
    """

    def __init__(self, code: UserCode, foreign: bool = False, imports: Optional[Sequence[str]] = None) -> None:
        self._imports = imports
        self.code = code
        self._foreign = foreign
        self._loading = False

    def load(self, file: Any) -> Any:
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

    def _unpickle(self, content: bytes, foreign: bool) -> Any:
        find = self._find
        base: Any = sys.modules.get("pickle5", pickle)  # Ray brings protocol 5 to older Pythons with it.

        class Unpickler(base.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                return find(module, name, super().find_class, foreign)

        return Unpickler(io.BytesIO(content)).load()

    def _find(self, module: str, name: str, usual: Any, foreign: bool) -> Any:
        if foreign and "cloudpickle" in module:
            return self._without_bytecode(name)
        if "cloudpickle" in module and name == "subimport":
            return self._module
        if self.code.is_at(module) and self.code.defines(name):
            return self._defined(module, name)
        try:
            self._require_needed(module)
            return usual(module, name)
        except (ImportError, AttributeError) as error:
            if self.code.defines(name):
                return self._defined(None if module == "__main__" else module, name)
            return self._stand_in(name, error)

    def _module(self, name: str) -> Any:
        """A module that the checkpoint's saved code refers to."""
        try:
            if self.code.is_at(name):
                return self.code.load(name)
            self._require_needed(name)
            return importlib.import_module(name)
        except ImportError as error:
            return self._stand_in(name, error)

    def _require_needed(self, module: str) -> None:
        """Raises for a module that the network does not need. Importing an environment can start a simulator."""
        if self._imports is None or module in self._imports or module in sys.modules:
            return
        if not _ALWAYS_IMPORTED.match(module):
            raise ImportError(f"{module} was not imported, since only settings that do not act name it", name=module)

    def _defined(self, module: Optional[str], name: str) -> Any:
        found = self.code.load(module)
        for part in name.split("."):
            found = getattr(found, part)
        return found

    def _without_bytecode(self, helper: str) -> Any:
        """A replacement for one of cloudpickle's helpers, which takes a saved class from the user's file instead."""
        error = Unusable(
            "Another version of Python saved the checkpoint's code, which cannot run in this one. Pass ",
            PYTHON,
            " with the interpreter that trained it, or ",
            CODE,
            " with the file that defines its classes.",
        )

        def named(name: str) -> Any:
            return self._defined(None, name) if self.code.defines(name) else self._stand_in(name, error)

        helpers: Dict[str, Any] = {
            "_make_skeleton_class": lambda kind, name, *rest: named(name),
            "_rehydrate_skeleton_class": lambda skeleton, members: named(skeleton.__name__),
            "_builtin_type": lambda name: type if name == "ClassType" else self._stand_in(name, error),
        }
        return helpers.get(helper, self._stand_in(helper, error))

    def _stand_in(self, name: str, error: Exception) -> Any:
        """A class that accepts whatever a pickle does to it or its instances, and raises `error` when used later."""

        def use(*arguments: Any, **keywords: Any) -> None:
            if not self._loading:
                raise error

        def attribute(owner: Any, key: str) -> Any:
            if key.startswith("_"):
                raise AttributeError(key)
            use()
            return owner

        uses = ("__init__", "__call__", "__eq__", "__bool__", "__setstate__", "__setitem__", "append", "extend")
        members = {
            **dict.fromkeys(uses, use),
            "__hash__": object.__hash__,
            "__getattr__": attribute,
            "__deepcopy__": lambda self, memo: self,
        }
        return type("StandIn", (abc.ABCMeta,), {"__getattr__": attribute})(name, (), members)
