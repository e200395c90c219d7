"""Runs a function on each environment in a vector environment's worker processes, and brings back the results."""

import gc
import io
import linecache
import pickle
import sys
from collections.abc import Callable
from enum import EnumMeta
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, TypeVar

from sb2jvm.wrappers.live.live_spaces import descends_from
from sb2jvm.wrappers.live.source_finding import notebook_cells

Result = TypeVar("Result")

_REMOTE_CALL_ATTRIBUTE = "sb2jvm_visitor"
_HEAP_TYPE_FLAG = 1 << 9
"""This is Py_TPFLAGS_HEAPTYPE, which every class has unless it is built into Python or into an extension."""


class WorkerError(Exception):
    """Says that the worker processes cannot be called now, or that the function failed in one of them."""


def call_in_workers(vector: Any, function: Callable[..., Result], *arguments: Any) -> list[Result]:
    """Returns the result of `function(env, *arguments)` from each worker of a SubprocVecEnv or an AsyncVectorEnv."""
    state = vars(vector)
    is_waiting = state.get("waiting") or getattr(state.get("_state"), "value", "default") != "default"
    if is_waiting or vector.closed:
        raise WorkerError("it is closed, or in the middle of a step")
    call = vector.env_method if descends_from(vector, "SubprocVecEnv") else vector.call
    # A worker can only call attributes of its environment, so `_call_in_worker` is set as a temporary attribute.
    call("__setattr__", _REMOTE_CALL_ATTRIBUTE, _call_in_worker)
    replies = call(_REMOTE_CALL_ATTRIBUTE, notebook_cells(), pickled_for_another_process((function, arguments)))
    results = [pickle.loads(reply) for reply in replies]
    for result in results:
        if isinstance(result, WorkerError):
            raise result
    return results


def _call_in_worker(cells: dict[str, Any], call: bytes) -> bytes:
    """Runs the pickled call in a worker process. An error is returned, since raising it would end the worker."""
    try:
        # A function in an instance's attribute gets no `self`, so the environment is found by that attribute.
        kinds = tuple(sys.modules[name].Env for name in ("gymnasium", "gym") if name in sys.modules)
        env = next(
            each for each in gc.get_objects() if issubclass(type(each), kinds) and _REMOTE_CALL_ATTRIBUTE in vars(each)
        )
        del vars(env)[_REMOTE_CALL_ATTRIBUTE]
        linecache.cache.update(cells)
        function, arguments = pickle.loads(call)
        return pickled_for_another_process(function(env, *arguments))
    except Exception as error:
        return pickle.dumps(WorkerError(f"{type(error).__name__}: {error}"))


def pickled_for_another_process(value: object) -> bytes:
    """Pickles a value for another process, where each class of the user's script arrives as a new class.

    Plain cloudpickle would overwrite the attributes of the original class, if the receiver once sent that class.
    """
    import cloudpickle  # cloudpickle is imported late, because it comes with Gymnasium and sb2jvm does not require it.

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: object) -> Any:
            if not isinstance(part, type) or isinstance(part, EnumMeta) or _can_be_imported(part):
                return super().reducer_override(part)
            names = {"__module__": part.__module__, "__qualname__": part.__qualname__}
            attributes = {name: each for name, each in vars(part).items() if _is_users_attribute(name, each)}
            return type(part), (part.__name__, part.__bases__, names), attributes, None, None, _set_attributes

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def _can_be_imported(kind: type) -> bool:
    found: Any = None if kind.__module__ == "__main__" else sys.modules.get(kind.__module__)
    for name in kind.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is kind or not kind.__flags__ & _HEAP_TYPE_FLAG


def _is_users_attribute(name: str, value: object) -> bool:
    """Returns false for the attributes that Python itself adds when it creates a class."""
    return name not in ("__slots__", "_abc_impl") and not isinstance(value, GetSetDescriptorType | MemberDescriptorType)


def _set_attributes(kind: type, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(kind, name, value)
