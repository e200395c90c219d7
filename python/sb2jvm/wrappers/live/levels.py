"""Takes a live environment apart into its wrappers, any vector environment, and the innermost environment."""

import inspect
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.wrappers.live import library_wrappers as library
from sb2jvm.wrappers.live.copies import Convention, copier
from sb2jvm.wrappers.live.live_spaces import descends_from, is_library_code
from sb2jvm.wrappers.live.nesting import (
    Member,
    convention_of,
    enclosed,
    has_agents,
    has_workers,
    library_class,
    members_of,
    name_of,
    supersuit_name,
)
from sb2jvm.wrappers.live.sharing import is_environment
from sb2jvm.wrappers.live.sides import SIDES, Change, Side
from sb2jvm.wrappers.live.source import MOVES, Setting, changes_by, form_of
from sb2jvm.wrappers.live.stubs import spaces_of
from sb2jvm.wrappers.live.workers import WorkerError, in_workers, packed

_STORING_VECTORS = ("DummyVecEnv", "SyncVectorEnv", "AsyncVectorEnv", "ConcatVecEnv", "MarkovVectorEnv")
_VECTORIZING = ("VectorizeTransformObservation", "VectorizeTransformAction")
_NEVER_ACTING = ("render", "close", "close_extras", "save", "seed")
# The sub-environments of a vector environment are usually built alike, so only this many are compared.
_MOST_ENVIRONMENTS = 16


class Treatment(Enum):
    NEUTRAL = "changes nothing"
    RULE = "has a rule in library_wrappers"
    RECORDED = "is recorded as it runs"
    IMPOSSIBLE = "cannot go inside an export"


@dataclass(eq=False)
class EnvLayer:
    """Describes one wrapper, vector environment or innermost environment.

    The spaces are those that the object shows to the code around it, for one sub-environment or agent.
    """

    name: str
    identity: int | None
    observation_space: Any
    action_space: Any
    library_name: str = ""
    """This names the library class that the object is or descends from, or the SuperSuit function that made it."""
    convention: Convention = Convention.GYMNASIUM
    agent: Any = None
    treatment: Treatment = Treatment.NEUTRAL
    changes: Mapping[Side, Change] = field(default_factory=dict)
    """This says why the wrapper may change the observation or the action. What passes unchanged has no entry."""
    copy: Callable[[], Any] | None = None
    casts: bool = False
    """This is true if the object stores observations in arrays of its space's dtype, which casts them."""
    is_frozen: bool = False
    """This is true for a normaliser whose statistics the user has frozen."""
    played: bool = False
    """This is true if the user passed `play=`, so that real episodes will judge the export."""
    hidden: str = ""
    """This says why the wrappers inside this object cannot be inspected. It is empty if they can."""
    overwritten_images: Sequence[tuple[Any, Any]] = ()
    """Each pair holds a sub-environment's image space, and the space that VecNormalize wrote over it."""


Levels = list[EnvLayer]
"""This type lists the wrappers of one sub-environment or agent, outermost first, and then its environment."""


@dataclass(frozen=True)
class Snapshot:
    """Carries the description of an environment's wrappers from the environment's process to another one."""

    pickled: bytes


def snapshot(env: Any) -> Snapshot:
    """Describes an environment in its own process. `inspect_env` accepts the result in any other process."""
    return Snapshot(packed(_for_another_process(env, True)))


def take_apart(env: Any, chosen: Sequence[Any] = (), with_copies: bool = True) -> dict[int, Levels]:
    """Returns the wrappers of the first few sub-environments or agents, by their row in the vector environment.

    A later sub-environment is included if it holds one of the `chosen` objects.
    """
    if isinstance(env, Snapshot):
        return dict(pickle.loads(env.pickled))
    members = members_of(env)
    agents = {member.agent for member in members}
    count = _MOST_ENVIRONMENTS if agents == {None} else len(agents)
    own_objects = {id(each) for member in members[:count] for each in member.objects}
    further = {id(each) for each in chosen} - own_objects
    walk = _Walk(env, with_copies)
    found = {}
    for number, member in enumerate(members):
        if number < count or further.intersection(map(id, member.objects)):
            found[number] = walk.levels(member)
    vector = members[0].objects[-1]
    if not has_workers(vector):
        return found
    try:
        replies = in_workers(vector, _for_another_process, with_copies)[:_MOST_ENVIRONMENTS]
    except WorkerError as error:
        found[0][-1].hidden = f"its workers cannot be asked ({error})"
        return found
    return {number: found[0] + reply[0] for number, reply in enumerate(replies)}


def _for_another_process(env: Any, with_copies: bool) -> dict[int, Levels]:
    members = take_apart(env, with_copies=with_copies)
    return {number: [replace(level, identity=None) for level in levels] for number, levels in members.items()}


class _Walk:
    """Describes each wrapper only once, although all sub-environments share the wrappers outside the vector."""

    def __init__(self, outermost: Any, with_copies: bool) -> None:
        self._outermost = outermost
        self._with_copies = with_copies
        self._levels: dict[tuple[int, Any], EnvLayer] = {}

    def levels(self, member: Member) -> Levels:
        found = []
        for depth, env in enumerate(member.objects):
            agent = member.agent if has_agents(env) else None
            if (id(env), agent) not in self._levels:
                self._levels[id(env), agent] = self._level(member.objects[depth:], agent)
            found.append(self._levels[id(env), agent])
        return found

    def _level(self, objects: list[Any], agent: Any) -> EnvLayer:
        """Describes `objects[0]`, which wraps the other objects."""
        env = objects[0]
        level = _plain_level(objects, agent)
        if has_workers(env) or descends_from(env, *_STORING_VECTORS):
            return _vector_level(objects, level)
        if len(objects) == 1:
            return replace(level, hidden=_why_hidden(env))
        if agent is not None:
            return self._agents_level(objects, level)
        return self._wrapper_level(objects, level)

    def _wrapper_level(self, objects: list[Any], level: EnvLayer) -> EnvLayer:
        """Decides how a wrapper enters the export, and returns its description with that treatment filled in."""
        wrapper, name = objects[0], level.library_name
        rule_side = library.side_of_rule(name)
        is_vectorizing = descends_from(wrapper, *_VECTORIZING)
        is_known = is_vectorizing or rule_side or name in library.NEUTRAL or name in library.IMPOSSIBLE
        own = _added_changes(objects, level) if is_known else changes_by(_setting(objects, level))
        if (
            own
            and wrapper is not self._outermost
            and level.convention is Convention.SB3
            and not is_library_code(wrapper.step)
        ):
            bypassed = Change("has a `step` of its own, which the wrappers around it bypass if they call `step_async`")
            return replace(level, treatment=Treatment.IMPOSSIBLE, changes=dict.fromkeys(own, bypassed))
        # A vectorising wrapper applies one ordinary wrapper to each sub-environment, so that wrapper is described.
        if is_vectorizing and not own:
            single = replace(
                level,
                library_name=library_class(wrapper.wrapper).__name__,
                convention=Convention.GYMNASIUM,
                casts=descends_from(wrapper, "VectorizeTransformObservation"),
            )
            return self._wrapper_level([wrapper.wrapper, wrapper.wrapper.env], single)
        if name in library.IMPOSSIBLE:
            return _impossible(level, own)
        if not own and (not rule_side or (name == "VecNormalize" and not wrapper.norm_obs)):
            return level
        changes = {**own, rule_side: Change()} if rule_side else own
        if is_vectorizing:
            changes = dict.fromkeys(SIDES, Change())
        level = replace(level, treatment=Treatment.RECORDED if own else Treatment.RULE, changes=changes)
        level.is_frozen = not (vars(wrapper).get("training", True) and vars(wrapper).get("_update_running_mean", True))
        if self._with_copies:
            level.copy = copier(wrapper, self._outermost if own else None)
        return level

    def _agents_level(self, objects: list[Any], level: EnvLayer) -> EnvLayer:
        """Describes what a PettingZoo wrapper does for one agent."""
        wrapper, name = objects[0], level.library_name
        is_users = not is_library_code(type(wrapper))
        if not is_users and name in library.NEUTRAL:
            return level
        if not is_users and name in library.IMPOSSIBLE:
            return _impossible(level, {})
        if not is_users and (twin := _gymnasium_twin(wrapper, objects[1], level)):
            return self._wrapper_level([twin, twin.env], level)
        changes: Mapping[Side, Change]
        if descends_from(wrapper, "ParallelEnv"):
            changes = changes_by(_setting(objects, level))
        else:
            changes = dict.fromkeys(SIDES, Change("wraps agents that take turns", is_certain=not is_users))
        return replace(level, treatment=Treatment.IMPOSSIBLE, changes=changes) if changes else level


def _plain_level(objects: list[Any], agent: Any) -> EnvLayer:
    env, convention = objects[0], convention_of(objects)
    if agent is not None:
        observation_space, action_space = env.observation_space(agent), env.action_space(agent)
    elif hasattr(env, "observation_space") and hasattr(env, "action_space"):
        spaces = spaces_of(env)
        prefix = "single_" if convention is Convention.VECTOR and "single_action_space" in spaces else ""
        observation_space, action_space = spaces[prefix + "observation_space"], spaces[prefix + "action_space"]
    else:
        raise Refusal(
            f"The environment is a {type(env).__name__}, which has no spaces. Pass a Gymnasium environment, or the "
            "pair (observation_space, action_space)."
        )
    library_name = supersuit_name(env) or library_class(env).__name__
    if library_name == "color_reduction_v0" and enclosed(env.change_observation_fn)["param"] == "full":
        library_name = "GrayscaleObservation"
    return EnvLayer(name_of(env), id(env), observation_space, action_space, library_name, convention, agent)


def _why_hidden(core: Any) -> str:
    if descends_from(core, "ProcConcatVec"):
        return (
            "SuperSuit's worker processes do not show their wrappers. Make the environment again with num_cpus=1, "
            "give that to `model.set_env`, and export then"
        )
    if (is_environment(core) or has_agents(core)) and core.unwrapped is core:
        return ""
    return "it is no wrapper of Gymnasium's or PettingZoo's. Pass the environment within it"


def _vector_level(objects: list[Any], level: EnvLayer) -> EnvLayer:
    if _added_changes(objects, level):
        changes = dict.fromkeys(SIDES, Change("steps its environments in a way of its own"))
        return replace(level, treatment=Treatment.IMPOSSIBLE, changes=changes)
    casts = level.library_name in _STORING_VECTORS
    return replace(level, casts=casts, overwritten_images=_overwritten_images(objects[0]))


def _overwritten_images(vector: Any) -> list[tuple[Any, Any]]:
    """Returns the original and the present form of each image space that VecNormalize has overwritten in a Dict.

    DummyVecEnv's buffers still have the original dtype.
    """
    pairs = []
    for key, buffer in vars(vector).get("buf_obs", {}).items():
        if key is not None and buffer.dtype != (space := vector.observation_space[key]).dtype:
            pairs.append((type(space)(0, 255, space.shape, buffer.dtype), space))
    return pairs


def _impossible(level: EnvLayer, own: Mapping[Side, Change]) -> EnvLayer:
    sides, reason = library.IMPOSSIBLE[level.library_name]
    return replace(level, treatment=Treatment.IMPOSSIBLE, changes={**own, **dict.fromkeys(sides, Change(reason))})


def _setting(objects: list[Any], level: EnvLayer) -> Setting:
    """Collects what the reader of a wrapper's source must know: the inner environments and the values' layouts."""
    has_inner_spaces = len(objects) > 1 and len(spaces_of(objects[1])) > 1
    agent = level.agent if has_agents(objects[0]) else None
    inner = _plain_level(objects[1:], agent) if has_inner_spaces else level
    observation = form_of(inner.observation_space, level.convention.batched)
    action = form_of(level.action_space, level.convention.batched)
    if agent is not None:
        observation, action = {agent: observation}, {agent: action}
    return Setting(objects, level.convention, observation, action, inner.observation_space)


def _added_changes(objects: list[Any], level: EnvLayer) -> Mapping[Side, Change]:
    """Returns what a subclass or a patched method may change, beyond the known work of the library's wrapper."""
    env, base = objects[0], library_class(objects[0])
    lineage = type(env).__mro__
    namespaces = [vars(env), *(vars(kind) for kind in lineage if kind not in base.__mro__)]
    overridden = {name for namespace in namespaces for name in namespace if _is_acting_method(base, name)}
    if not overridden:
        return {}
    setting = _setting(objects, level)
    has_late_mixin = any(
        kind not in base.__mro__ and vars(kind).keys() & MOVES for kind in lineage[lineage.index(base) :]
    )
    # In both cases the library's own methods call the user's code, so all methods are read.
    if has_late_mixin or base.__name__.endswith("RewardWrapper"):
        return changes_by(setting)
    if level.library_name in library.NEUTRAL:
        return changes_by(replace(setting, known_class=base))
    changes = changes_by(replace(setting, known_class=base, needs_known_class=True))
    if overridden - set(MOVES):
        rule_side = library.side_of_rule(level.library_name)
        changes.update(dict.fromkeys([rule_side] if rule_side else SIDES, Change()))
    return changes


def _is_acting_method(base: type, name: str) -> bool:
    return isinstance(getattr(base, name, None), FunctionType) and not name.endswith("__") and name not in _NEVER_ACTING


def _gymnasium_twin(wrapper: Any, inner: Any, level: EnvLayer) -> Any:
    """Returns a Gymnasium wrapper that does a SuperSuit wrapper's work for one agent, or None if there is none."""
    import gymnasium  # Gymnasium is imported late, because it comes with PettingZoo and sb2jvm does not require it.

    env: Any = gymnasium.Env()
    env.observation_space, env.action_space = inner.observation_space(level.agent), inner.action_space(level.agent)
    kind = type(wrapper)
    match kind.__name__:
        case "shared_wrapper_parr":
            return sys.modules[kind.__module__].shared_wrapper_gym(env, wrapper.modifier_class)
        case "aec_observation_lambda":
            function = _for_agent(wrapper.change_observation_fn, env.observation_space, level.agent)
            return gymnasium.wrappers.TransformObservation(env, function, level.observation_space)
        case "aec_action_lambda":
            function = _for_agent(wrapper.change_action_fn, env.action_space, level.agent)
            return gymnasium.wrappers.TransformAction(env, function, level.action_space)
        case "ClipOutOfBoundsWrapper" | "_ClipOutOfBoundsParallelWrapper":
            low, high = env.action_space.low, env.action_space.high
            return gymnasium.wrappers.TransformAction(env, lambda action: np.clip(action, low, high), None)
    return None


def _for_agent(function: Callable[..., Any], space: Any, agent: Any) -> Callable[[Any], Any]:
    """Binds the space to a SuperSuit lambda, and also the agent if the lambda takes one, as SuperSuit does."""
    try:
        inspect.signature(function).bind(None, space, agent)
    except TypeError:
        return lambda value: function(value, space)
    return lambda value: function(value, space, agent)
