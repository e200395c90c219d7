"""Takes a live environment apart into levels: its wrappers, a vector environment, and the environment itself."""

import io
import linecache
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from types import FunctionType
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.wrappers.live import library_wrappers as library
from sb2jvm.wrappers.live.copies import Convention, copier, is_environment, spaces_of
from sb2jvm.wrappers.live.live_spaces import descends_from, is_library_code
from sb2jvm.wrappers.live.source_finding import definition_of, notebook_cells
from sb2jvm.wrappers.live.source_reading import MOVES, passes_through

_IN_PROCESS = ("DummyVecEnv", "SyncVectorEnv")
_IN_SUBPROCESSES = ("SubprocVecEnv", "AsyncVectorEnv")
_VECTORIZING = ("VectorizeTransformObservation", "VectorizeTransformAction")
_NEVER_ACTING = ("render", "close", "close_extras", "save", "seed")
_VISITOR = "sb2jvm_levels"
# The environments of a vector are made alike, so a few show whether they are.
_MOST_ENVIRONMENTS = 16


class Treatment(Enum):
    NEUTRAL = "changes nothing"
    RULE = "has a rule in library_wrappers"
    RECORDED = "is recorded as it runs"
    IMPOSSIBLE = "cannot go inside an export"


@dataclass(eq=False)
class EnvLayer:
    """All that is needed of one level. The spaces are those that it shows outwards, for one environment."""

    name: str
    identity: int | None
    observation_space: Any
    action_space: Any
    treatment: Treatment = Treatment.NEUTRAL
    library_name: str = ""
    """The library's class that it is, or descends from."""
    convention: Convention = Convention.GYMNASIUM
    copy: Callable[[], Any] | None = None
    casts: bool = False
    """Whether it stores observations in arrays of its space's types."""
    obstacle: str = ""
    lacks_source: bool = False
    hides_more: bool = False
    """Whether it is an adapter of some other kind, whose environment sb2jvm cannot reach."""
    overwritten_images: Sequence[tuple[Any, Any]] = ()
    """The spaces of images that its members emit, each with the space that a VecNormalize put in its place."""


def take_apart(env: Any, java_replaces: Any) -> list[list[EnvLayer]]:
    """The levels from the outermost inwards, for each of a vector environment's first members."""
    *wrappers, core = _nesting(env)
    levels = _levels(env)
    if core is java_replaces or levels[-1].name == java_replaces or any(each is java_replaces for each in wrappers):
        return [levels]
    if descends_from(core, *_IN_PROCESS):
        chosen = [member for member in core.envs if any(each is java_replaces for each in _nesting(member))]
        members = [take_apart(member, java_replaces)[0] for member in chosen or core.envs[:_MOST_ENVIRONMENTS]]
    elif descends_from(core, *_IN_SUBPROCESSES):
        members = _from_subprocesses(core)
    else:
        return [levels]
    levels[-1] = _vector_level(core, levels[-1])
    return [levels + member for member in members]


def _nesting(env: Any) -> Iterator[Any]:
    yield env
    while descends_from(env, "Wrapper", "VectorWrapper", "VectorEnvWrapper", "VecEnvWrapper"):
        env = env.venv if descends_from(env, "VecEnvWrapper") else env.env
        yield env


def _levels(env: Any) -> list[EnvLayer]:
    *wrappers, core = _nesting(env)
    if not (hasattr(core, "observation_space") and hasattr(core, "action_space")):
        raise Refusal(
            f"The environment is a {type(core).__name__}, which has no spaces. Pass a Gymnasium environment, or the "
            "pair (observation_space, action_space)."
        )
    convention = _convention(core)
    innermost = _plain_level(core, convention)
    innermost.hides_more = not is_environment(core) or core.unwrapped is not core
    levels = []
    for wrapper in wrappers:
        own_convention = Convention.SB3 if descends_from(wrapper, "VecEnvWrapper") else convention
        levels.append(_wrapper_level(wrapper, _plain_level(wrapper, own_convention)))
    return [*levels, innermost]


def _convention(core: Any) -> Convention:
    if descends_from(core, "VecEnv"):
        return Convention.SB3
    if descends_from(core, "VectorEnv"):
        return Convention.VECTOR
    from_gym = any(base.__module__ == "gym.core" for base in type(core).__mro__)
    if from_gym and int(sys.modules["gym"].__version__.split(".")[1]) < 26:
        return Convention.OLD_GYM
    return Convention.GYMNASIUM


def _plain_level(env: Any, convention: Convention) -> EnvLayer:
    spaces = spaces_of(env)
    prefix = "single_" if convention is Convention.VECTOR and "single_action_space" in spaces else ""
    return EnvLayer(
        type(env).__name__,
        id(env),
        spaces[prefix + "observation_space"],
        spaces[prefix + "action_space"],
        library_name=_library_class(env).__name__,
        convention=convention,
        overwritten_images=_overwritten_images(env),
    )


def _library_class(env: Any) -> type:
    return next((base for base in type(env).__mro__ if is_library_code(base) and hasattr(base, "step")), object)


def _vector_level(vector: Any, level: EnvLayer) -> EnvLayer:
    if not _behaves_as_library_class(vector):
        return replace(level, treatment=Treatment.IMPOSSIBLE, obstacle="steps its environments in a way of its own")
    return replace(level, casts=level.library_name != "SubprocVecEnv")


def _overwritten_images(vector: Any) -> list[tuple[Any, Any]]:
    """VecNormalize changes a Dict's image spaces in place, but DummyVecEnv's buffers still have their type."""
    pairs = []
    for key, buffer in vars(vector).get("buf_obs", {}).items():
        if key is not None and buffer.dtype != (space := vector.observation_space[key]).dtype:
            pairs.append((type(space)(0, 255, space.shape, buffer.dtype), space))
    return pairs


def _wrapper_level(wrapper: Any, level: EnvLayer) -> EnvLayer:
    """`level` has the wrapper's name and spaces, and gets its treatment here."""
    name, unchanged = level.library_name, _behaves_as_library_class(wrapper)
    if unchanged and descends_from(wrapper, *_VECTORIZING):  # It applies one ordinary wrapper to each member.
        single = replace(
            level,
            library_name=_library_class(wrapper.wrapper).__name__,
            convention=Convention.GYMNASIUM,
            casts=descends_from(wrapper, "VectorizeTransformObservation"),
        )
        return _wrapper_level(wrapper.wrapper, single)
    if name in library.IMPOSSIBLE:
        return replace(level, treatment=Treatment.IMPOSSIBLE, obstacle=library.IMPOSSIBLE[name])
    if unchanged and name in library.NEUTRAL:
        return level
    has_rule = unchanged and (name in library.OBSERVATION_RULES or name in library.ACTION_RULES)
    treatment = Treatment.RULE if has_rule else Treatment.RECORDED
    return replace(level, treatment=treatment, copy=copier(wrapper), lacks_source=_lacks_source(wrapper))


def _lacks_source(wrapper: Any) -> bool:
    methods = [getattr(type(wrapper), name, None) for name in MOVES]
    own = [method for method in methods if isinstance(method, FunctionType) and not is_library_code(method)]
    return any(definition_of(method) is None for method in own)


def _behaves_as_library_class(env: Any) -> bool:
    """Whether all that a subclass, or a patch of the object, adds leaves observations and actions as they were."""
    base = _library_class(env)
    lineage = type(env).__mro__
    if any(is_library_code(kind) and hasattr(kind, "step") and kind not in base.__mro__ for kind in lineage):
        return False
    neutral = base.__name__ in library.NEUTRAL
    own_classes = [kind for kind in lineage if kind not in base.__mro__ and not is_library_code(kind)]
    for namespace in (vars(env), *map(vars, own_classes)):
        for name, function in namespace.items():
            if name in MOVES:
                receiver = None if namespace is vars(env) else passes_through(function, name, env)
                if receiver is None or not (neutral or (receiver == "super" and _keeps_off(function, env))):
                    return False
            elif not neutral and _is_acting_method(base, name):
                return False
    return True


def _is_acting_method(base: type, name: str) -> bool:
    return isinstance(getattr(base, name, None), FunctionType) and not name.endswith("__") and name not in _NEVER_ACTING


def _keeps_off(function: FunctionType, env: Any) -> bool:
    """Whether a subclass's method leaves the attributes of the library's class alone."""
    methods = [each for each in vars(_library_class(env)).values() if isinstance(each, FunctionType)]
    attributes = {name for method in methods for name in method.__code__.co_names if name in vars(env)}
    return attributes.intersection(function.__code__.co_names) <= {"env", "venv"}


def _from_subprocesses(vector: Any) -> list[list[EnvLayer]]:
    """A worker only calls its environment's attributes, so it gets a function as one, which removes itself."""
    if vars(vector).get("waiting") or vector.closed:
        raise Refusal(
            f"The {type(vector).__name__} is closed, or in the middle of a step, so its wrappers cannot be read. "
            f'Export earlier, or pass java_replaces="{type(vector).__name__}" if Java stands in for all of them.'
        )
    call = vector.env_method if descends_from(vector, "SubprocVecEnv") else vector.call
    call("__setattr__", _VISITOR, _visit)
    members = [_Unpickler(io.BytesIO(reply)).load() for reply in call(_VISITOR, notebook_cells())[:_MOST_ENVIRONMENTS]]
    for member in members:
        if isinstance(member, str):
            raise Refusal(
                f"The wrappers inside the {type(vector).__name__} cannot be read ({member}). "
                f'Pass java_replaces="{type(vector).__name__}" if Java stands in for all of them.'
            )
    return members


def _visit(cells: dict[str, Any]) -> Any:
    """Runs in a worker. An error would end the worker, so its text is the reply."""
    import cloudpickle

    try:
        worker = sys._getframe(1).f_locals
        env = next(each for each in worker.values() if _VISITOR in getattr(each, "__dict__", ()))
        del vars(env)[_VISITOR]
        linecache.cache.update(cells)
        return cloudpickle.dumps([replace(level, identity=None) for level in _levels(env)])
    except Exception as error:
        return pickle.dumps(f"{type(error).__name__}: {error}")


class _Unpickler(pickle.Unpickler):
    """Makes a new class of each that a worker sent whole. cloudpickle would overwrite this process's own."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name in ("_make_skeleton_class", "_make_skeleton_enum"):
            return lambda *arguments: found(*arguments[:-2], None, arguments[-1])
        return found
