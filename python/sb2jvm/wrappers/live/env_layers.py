"""Takes a live environment apart into its wrappers, any vector environment, and the innermost environment."""

import copy
import inspect
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import takewhile
from types import FunctionType
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.numpy_tracer.branches import PASS_PLAY_ADVICE
from sb2jvm.wrappers.live import library_wrappers as library
from sb2jvm.wrappers.live.copies import EnvApi, make_copier
from sb2jvm.wrappers.live.live_spaces import GymEnv, GymSpace, descends_from, gym_space_class_name, is_library_code
from sb2jvm.wrappers.live.nesting import (
    SubEnvironment,
    closure_variables,
    env_api_of,
    has_worker_processes,
    is_pettingzoo_env,
    name_of,
    nearest_library_base_class,
    sub_environments_of,
    supersuit_name,
)
from sb2jvm.wrappers.live.reachable_code import env_and_inner_envs, is_environment
from sb2jvm.wrappers.live.reused_arrays import find_reused_array
from sb2jvm.wrappers.live.sides import METHODS_UNUSED_IN_STEPS, RESET_AND_STEP_METHODS, SIDES, PossibleChange, Side
from sb2jvm.wrappers.live.source import WrapperContext, changes_in_source, layout_of
from sb2jvm.wrappers.live.stubs import spaces_of
from sb2jvm.wrappers.live.workers import WorkerError, call_in_workers, pickled_for_another_process

_VECTOR_ENVS_THAT_CAST_OBSERVATIONS = (
    "DummyVecEnv",
    "SyncVectorEnv",
    "AsyncVectorEnv",
    "ConcatVecEnv",
    "MarkovVectorEnv",
)
_SB3_ACTION_DTYPE_BY_SPACE = {"Discrete": "int64", "MultiDiscrete": "int64", "MultiBinary": "float32"}
_VECTORIZING_WRAPPERS = ("VectorizeTransformObservation", "VectorizeTransformAction")
# The sub-environments of a vector environment are usually built alike, so only this many are compared.
_MAX_INSPECTED_ENVIRONMENTS = 16


class ExportTreatment(Enum):
    NEUTRAL = "changes nothing"
    RULE = "has a rule in library_wrappers"
    TRACED = "is recorded as it runs"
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
    api: EnvApi = EnvApi.GYMNASIUM
    agent: Any = None
    treatment: ExportTreatment = ExportTreatment.NEUTRAL
    changes: Mapping[Side, PossibleChange] = field(default_factory=dict)
    """This says why the wrapper may change the observation or the action. An unchanged side has no entry."""
    copy: Callable[[], Any] | None = None
    casts: bool = False
    """This is true if the object stores observations in arrays of its space's dtype, which casts them."""
    is_frozen: bool = False
    """This is true for a normaliser whose statistics the user has frozen."""
    dones_clear_memory: bool = False
    """This is true if a VecFrameStack or a recurrent policy gets this wrapper's `dones`, and starts afresh on them."""
    played: bool = False
    """This is true if the user passed `play=`, so that real episodes will judge the export."""
    needs_play: tuple[str, str] | None = None
    """This holds a reason why only real play can judge the wrapper, and the advice that goes with it."""
    hidden: str = ""
    """This says why the wrappers inside this object cannot be inspected. It is empty if they can."""
    overwritten_images: Sequence[tuple[Any, Any]] = ()
    """Each pair holds a sub-environment's image space, and the space that VecNormalize wrote over it."""


EnvLayers = list[EnvLayer]
"""This type lists the wrappers of one sub-environment or agent, outermost first, and then its environment."""


@dataclass(frozen=True)
class EnvSnapshot:
    """Carries the description of an environment's wrappers from the environment's process to another one."""

    pickled: bytes


def snapshot_env_wrappers(env: Any) -> EnvSnapshot:
    """Describes an environment in its own process. `inspect_env` accepts the result in any other process."""
    return EnvSnapshot(pickled_for_another_process(_picklable_layers(env, True)))


def layers_by_sub_environment(
    env: GymEnv, chosen: Sequence[Any] = (), with_copies: bool = True, is_policy_recurrent: bool = False
) -> dict[int, EnvLayers]:
    """Returns the wrappers of the first few sub-environments or agents, by their row in the vector environment.

    A later sub-environment is included if it holds one of the `chosen` objects.
    """
    if isinstance(env, EnvSnapshot):
        return dict(pickle.loads(env.pickled))
    members = sub_environments_of(env)
    agents = {member.agent for member in members}
    count = _MAX_INSPECTED_ENVIRONMENTS if agents == {None} else len(agents)
    own_objects = {id(each) for member in members[:count] for each in member.objects}
    further = {id(each) for each in chosen} - own_objects
    finder = _LayerFinder(env, with_copies, is_policy_recurrent)
    found = {}
    for number, member in enumerate(members):
        if number < count or further.intersection(map(id, member.objects)):
            found[number] = finder.layers(member)
    vector = members[0].objects[-1]
    if not has_worker_processes(vector):
        return found
    try:
        replies = call_in_workers(vector, _picklable_layers, with_copies)[:_MAX_INSPECTED_ENVIRONMENTS]
    except WorkerError as error:
        found[0][-1].hidden = f"its workers cannot be asked ({error})"
        return found
    return {number: found[0] + reply[0] for number, reply in enumerate(replies)}


def _picklable_layers(env: GymEnv, with_copies: bool) -> dict[int, EnvLayers]:
    members = layers_by_sub_environment(env, with_copies=with_copies)
    return {number: [replace(layer, identity=None) for layer in layers] for number, layers in members.items()}


class _LayerFinder:
    """Describes each wrapper only once, although all sub-environments share the wrappers outside the vector."""

    def __init__(self, outermost: GymEnv, with_copies: bool, is_policy_recurrent: bool) -> None:
        self._outermost = outermost
        self._with_copies = with_copies
        self._is_policy_recurrent = is_policy_recurrent
        self._described: dict[tuple[int, Any], EnvLayer] = {}

    def layers(self, member: SubEnvironment) -> EnvLayers:
        found = []
        for depth, env in enumerate(member.objects):
            agent = member.agent if is_pettingzoo_env(env) else None
            if (id(env), agent) not in self._described:
                self._described[id(env), agent] = self._describe_layer(member.objects[depth:], agent)
            found.append(self._described[id(env), agent])
        return found

    def _describe_layer(self, objects: list[Any], agent: object) -> EnvLayer:
        """Describes `objects[0]`, which wraps the other objects."""
        env = objects[0]
        layer = _describe_name_and_spaces(objects, agent)
        if layer.api is EnvApi.SB3:
            outer = takewhile(lambda each: each is not env, env_and_inner_envs(self._outermost))
            is_under_frame_stack = any(descends_from(each, "VecFrameStack") for each in outer)
            layer.dones_clear_memory = is_under_frame_stack or self._is_policy_recurrent
        if has_worker_processes(env) or descends_from(env, *_VECTOR_ENVS_THAT_CAST_OBSERVATIONS):
            return _describe_vector_env(objects, layer)
        if len(objects) == 1:
            return replace(layer, hidden=_why_inner_wrappers_are_hidden(env))
        if agent is not None:
            return self._describe_pettingzoo_wrapper(objects, layer)
        return self._describe_wrapper(objects, layer)

    def _describe_wrapper(self, objects: list[Any], layer: EnvLayer) -> EnvLayer:
        """Decides how a wrapper enters the export, and returns its description with that treatment filled in."""
        wrapper, name = objects[0], layer.library_name
        rule_side = library.side_changed_by_rule(name)
        is_vectorizing = descends_from(wrapper, *_VECTORIZING_WRAPPERS)
        is_known = (
            is_vectorizing
            or rule_side
            or name in library.PASS_THROUGH_WRAPPERS
            or name in library.UNEXPORTABLE_WRAPPERS
        )
        own = (
            _changes_by_subclass(objects, layer)
            if is_known
            else changes_in_source(_context_for_source_reading(objects, layer))
        )
        if own and wrapper is not self._outermost and layer.api is EnvApi.SB3 and not is_library_code(wrapper.step):
            bypassed = PossibleChange(
                "has a `step` of its own, which the wrappers around it bypass if they call `step_async`"
            )
            return replace(layer, treatment=ExportTreatment.IMPOSSIBLE, changes=dict.fromkeys(own, bypassed))
        # A vectorising wrapper applies one ordinary wrapper to each sub-environment, so that wrapper is described.
        if is_vectorizing and not own:
            single = replace(
                layer,
                library_name=nearest_library_base_class(wrapper.wrapper).__name__,
                api=EnvApi.GYMNASIUM,
                casts=descends_from(wrapper, "VectorizeTransformObservation"),
            )
            return self._describe_wrapper([wrapper.wrapper, wrapper.wrapper.env], single)
        if name in library.UNEXPORTABLE_WRAPPERS:
            return _mark_unexportable(layer, own)
        if not own and (not rule_side or (name == "VecNormalize" and not wrapper.norm_obs)):
            return layer
        changes = {**own, rule_side: PossibleChange()} if rule_side else own
        if is_vectorizing:
            changes = dict.fromkeys(SIDES, PossibleChange())
        layer = replace(layer, treatment=ExportTreatment.TRACED if own else ExportTreatment.RULE, changes=changes)
        layer.is_frozen = not (vars(wrapper).get("training", True) and vars(wrapper).get("_update_running_mean", True))
        layer.needs_play = _why_only_play_can_judge(objects, is_traced=bool(own))
        if self._with_copies:
            layer.copy = make_copier(wrapper, self._outermost if own else None)
        return layer

    def _describe_pettingzoo_wrapper(self, objects: list[Any], layer: EnvLayer) -> EnvLayer:
        """Describes what a PettingZoo wrapper does for one agent."""
        wrapper, name = objects[0], layer.library_name
        is_users_code = not is_library_code(type(wrapper))
        if not is_users_code and name in library.PASS_THROUGH_WRAPPERS:
            return layer
        if not is_users_code and name in library.UNEXPORTABLE_WRAPPERS:
            return _mark_unexportable(layer, {})
        if not is_users_code and (equivalent := _equivalent_gymnasium_wrapper(wrapper, objects[1], layer)):
            return self._describe_wrapper([equivalent, equivalent.env], layer)
        changes: Mapping[Side, PossibleChange]
        if descends_from(wrapper, "ParallelEnv"):
            changes = changes_in_source(_context_for_source_reading(objects, layer))
        else:
            changes = dict.fromkeys(SIDES, PossibleChange("wraps agents that take turns", is_certain=not is_users_code))
        return replace(layer, treatment=ExportTreatment.IMPOSSIBLE, changes=changes) if changes else layer


def _why_only_play_can_judge(objects: list[Any], is_traced: bool) -> tuple[str, str] | None:
    converters = [each for each in objects[1:] if descends_from(each, *library.ARRAY_CONVERTERS)]
    if is_traced and converters and not descends_from(converters[0], "JaxToNumpy"):
        return "may get tensors, whose `std` and other methods differ from NumPy's", PASS_PLAY_ADVICE
    if not is_traced and (name := find_reused_array(objects[0], objects[1:])):
        return (
            f"keeps the environment's array `{name}` as a frame, and a later step changes that array",
            "Let the environment return a copy, and train again. If no step changes it, pass play=env.",
        )
    return None


def _describe_name_and_spaces(objects: list[Any], agent: object) -> EnvLayer:
    env, api = objects[0], env_api_of(objects)
    if agent is not None:
        observation_space, action_space = env.observation_space(agent), env.action_space(agent)
    elif hasattr(env, "observation_space") and hasattr(env, "action_space"):
        spaces = spaces_of(env)
        prefix = "single_" if api is EnvApi.VECTOR and "single_action_space" in spaces else ""
        observation_space, action_space = spaces[prefix + "observation_space"], spaces[prefix + "action_space"]
    else:
        raise Refusal(
            f"The environment is a {type(env).__name__}, which has no spaces. Pass a Gymnasium environment, or the "
            "pair (observation_space, action_space)."
        )
    library_name = supersuit_name(env) or nearest_library_base_class(env).__name__
    if library_name == "color_reduction_v0" and closure_variables(env.change_observation_fn)["param"] == "full":
        library_name = "GrayscaleObservation"
    return EnvLayer(name_of(env), id(env), observation_space, action_space, library_name, api, agent)


def set_sb3_action_dtype(layers: EnvLayers) -> None:
    """Gives the wrappers' action spaces the dtype in which Stable-Baselines3 passes actions, whatever was declared."""
    dtype = _SB3_ACTION_DTYPE_BY_SPACE.get(gym_space_class_name(layers[0].action_space) or "")
    if layers[0].api is not EnvApi.SB3 or dtype is None:
        return
    for layer in layers:
        if gym_space_class_name(layer.action_space) == gym_space_class_name(layers[0].action_space):
            layer.action_space = copy.copy(layer.action_space)
            layer.action_space.dtype = np.dtype(dtype)


def _why_inner_wrappers_are_hidden(core: GymEnv) -> str:
    if descends_from(core, "ProcConcatVec"):
        return (
            "SuperSuit's worker processes do not show their wrappers. Make the environment again with num_cpus=1, "
            "give that to `model.set_env`, and export then"
        )
    if (is_environment(core) or is_pettingzoo_env(core)) and core.unwrapped is core:
        return ""
    return "it is no wrapper of Gymnasium's or PettingZoo's. Pass the environment within it"


def _describe_vector_env(objects: list[Any], layer: EnvLayer) -> EnvLayer:
    if _changes_by_subclass(objects, layer):
        changes = dict.fromkeys(SIDES, PossibleChange("steps its environments in a way of its own"))
        return replace(layer, treatment=ExportTreatment.IMPOSSIBLE, changes=changes)
    casts = layer.library_name in _VECTOR_ENVS_THAT_CAST_OBSERVATIONS
    return replace(layer, casts=casts, overwritten_images=_overwritten_image_spaces(objects[0]))


def _overwritten_image_spaces(vector: Any) -> list[tuple[Any, Any]]:
    """Returns the original and the present form of each image space that VecNormalize has overwritten in a Dict.

    DummyVecEnv's buffers still have the original dtype.
    """
    pairs = []
    for key, buffer in vars(vector).get("buf_obs", {}).items():
        if key is not None and buffer.dtype != (space := vector.observation_space[key]).dtype:
            pairs.append((type(space)(0, 255, space.shape, buffer.dtype), space))
    return pairs


def _mark_unexportable(layer: EnvLayer, own: Mapping[Side, PossibleChange]) -> EnvLayer:
    sides, reason = library.UNEXPORTABLE_WRAPPERS[layer.library_name]
    return replace(
        layer, treatment=ExportTreatment.IMPOSSIBLE, changes={**own, **dict.fromkeys(sides, PossibleChange(reason))}
    )


def _context_for_source_reading(objects: list[Any], layer: EnvLayer) -> WrapperContext:
    """Collects what the reader of a wrapper's source must know: the inner environments and the values' layouts."""
    has_inner_spaces = len(objects) > 1 and len(spaces_of(objects[1])) > 1
    agent = layer.agent if is_pettingzoo_env(objects[0]) else None
    inner = _describe_name_and_spaces(objects[1:], agent) if has_inner_spaces else layer
    observation = layout_of(inner.observation_space, layer.api.is_vectorized)
    action = layout_of(layer.action_space, layer.api.is_vectorized)
    if agent is not None:
        observation, action = {agent: observation}, {agent: action}
    ruled_wrappers = [
        each for each in objects[1:] if library.side_changed_by_rule(nearest_library_base_class(each).__name__)
    ]
    return WrapperContext(
        objects, layer.api, observation, action, inner.observation_space, layer.dones_clear_memory, ruled_wrappers
    )


def _changes_by_subclass(objects: list[Any], layer: EnvLayer) -> Mapping[Side, PossibleChange]:
    """Returns what a subclass or a patched method may change, beyond the known work of the library's wrapper."""
    env, base = objects[0], nearest_library_base_class(objects[0])
    lineage = type(env).__mro__
    namespaces = [vars(env), *(vars(kind) for kind in lineage if kind not in base.__mro__)]
    overridden = {name for namespace in namespaces for name in namespace if _is_method_used_in_steps(base, name)}
    if not overridden:
        return {}
    context = _context_for_source_reading(objects, layer)
    late_mixins = set(lineage[lineage.index(base) :]) - set(base.__mro__)
    has_late_mixin = any(vars(kind).keys() & RESET_AND_STEP_METHODS for kind in late_mixins)
    # In both cases the library's own methods call the user's code, so all methods are read.
    if has_late_mixin or base.__name__.endswith("RewardWrapper"):
        return changes_in_source(context)
    if layer.library_name in library.PASS_THROUGH_WRAPPERS:
        return changes_in_source(replace(context, known_class=base))
    changes = changes_in_source(replace(context, known_class=base, needs_known_class=True))
    if overridden - set(RESET_AND_STEP_METHODS):
        rule_side = library.side_changed_by_rule(layer.library_name)
        changes.update(dict.fromkeys([rule_side] if rule_side else SIDES, PossibleChange()))
    return changes


def _is_method_used_in_steps(base: type, name: str) -> bool:
    return (
        isinstance(getattr(base, name, None), FunctionType)
        and not name.endswith("__")
        and name not in METHODS_UNUSED_IN_STEPS
    )


def _equivalent_gymnasium_wrapper(wrapper: Any, inner: Any, layer: EnvLayer) -> Any:
    """Returns a Gymnasium wrapper that does a SuperSuit wrapper's work for one agent, or None if there is none."""
    import gymnasium  # Gymnasium is imported late, because it comes with PettingZoo and sb2jvm does not require it.

    env: Any = gymnasium.Env()
    env.observation_space, env.action_space = inner.observation_space(layer.agent), inner.action_space(layer.agent)
    kind = type(wrapper)
    match kind.__name__:
        case "shared_wrapper_parr":
            return sys.modules[kind.__module__].shared_wrapper_gym(env, wrapper.modifier_class)
        case "aec_observation_lambda":
            function = _bind_space_and_agent(wrapper.change_observation_fn, env.observation_space, layer.agent)
            return gymnasium.wrappers.TransformObservation(env, function, layer.observation_space)
        case "aec_action_lambda":
            function = _bind_space_and_agent(wrapper.change_action_fn, env.action_space, layer.agent)
            return gymnasium.wrappers.TransformAction(env, function, layer.action_space)
        case "ClipOutOfBoundsWrapper" | "_ClipOutOfBoundsParallelWrapper":
            low, high = env.action_space.low, env.action_space.high
            return gymnasium.wrappers.TransformAction(env, lambda action: np.clip(action, low, high), None)
    return None


def _bind_space_and_agent(function: Callable[..., Any], space: GymSpace, agent: object) -> Callable[[Any], Any]:
    """Binds the space to a SuperSuit lambda, and also the agent if the lambda takes one, as SuperSuit does."""
    try:
        inspect.signature(function).bind(None, space, agent)
    except TypeError:
        return lambda value: function(value, space)
    return lambda value: function(value, space, agent)
