"""Follows the saved policy class down to a stock policy, and gives the arguments that reach it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.baselines import policy_arguments
from sb2jvm.loading.pickled_objects import Global, PickledObject, full_name
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.bytecode import Call, Unreadable, constructor_facts, forwarded_call

_TRAINER_ARGUMENTS = ("sess", "ob_space", "ac_space", "n_env", "n_steps", "n_batch")
_ACTOR_CRITIC = re.compile(
    r"(?:(?P<extractor>Mlp|Cnn)(?:(?P<norm>Ln)?(?P<lstm>Lstm))?|FeedForward|(?P<base>Lstm))Policy"
)
_OFF_POLICY = re.compile(r"(?:(?P<norm>Ln)?(?P<extractor>Mlp|Cnn)|FeedForward)Policy")
# Neither the weights nor --activation show the effect of these keyword arguments. `alpha` is leaky_relu's slope.
_BEYOND_LAYERS = {"cnn_extractor", "obs_phs", "pad", "alpha"}
_MOST_SUBCLASSES = 10
_BOOKKEEPING = re.compile(r"__(module|doc|slotnames|dict|weakref|abstractmethods)__|_abc_.*|_cloudpickle_.*")


class OpaqueClass(NamedTuple):
    """A user's class that may only choose the layers of a stock policy, though the file does not show that."""

    name: str
    cause: str
    names_read: frozenset[str] = frozenset()
    """The names of the globals and attributes that the class's constructors read, where their code is saved."""


def stock_arguments(data: Mapping[str, Any], algorithm: Algorithm) -> dict[str, Any] | OpaqueClass:
    """The keyword arguments that reach the stock policy, plus `recurrent`; or else why the file hides them."""
    # The trainer's own arguments stand in as their names, so that a constructor which tampers with them shows.
    count = 3 if algorithm.family in ("sac", "td3") else len(_TRAINER_ARGUMENTS)
    call = Call([Global("trainer", name) for name in _TRAINER_ARGUMENTS[:count]], policy_arguments(data))
    policy = data["policy"]
    if isinstance(policy, PickledObject) and policy.path == "functools.partial" and not policy.state[1]:
        policy, call = policy.state[0], Call(call.args, {**(policy.state[2] or {}), **call.kwargs})
    name = full_name(policy)
    try:
        constructors, base = _constructors(policy)
        try:
            for constructor, owner, owners_base in constructors:
                call = forwarded_call(constructor, owner, owners_base, call)
        except Unreadable:
            names_read = _names_read([constructor for constructor, _, _ in constructors], base, algorithm)
            return OpaqueClass(name, f"The policy class {name} computes what it passes to its base class", names_read)
        return _bind(base, call, algorithm) or OpaqueClass(name, f"Only the name of the policy class {base} is saved")
    except Unreadable:
        raise CustomNetwork(f"The policy class {name} does more than pass constants to a stock policy") from None


def _constructors(policy: Any) -> tuple[list[tuple[PickledObject, PickledObject, Any]], Global]:
    """Each saved `__init__` with its class and that class's base, down to the first class that is saved by name."""
    constructors: list[tuple[PickledObject, PickledObject, Any]] = []
    for _ in range(_MOST_SUBCLASSES):
        if isinstance(policy, Global):
            return constructors, policy
        bases = next((argument for argument in policy.args if isinstance(argument, tuple)), ())
        members = policy.state[0] if isinstance(policy.state, tuple) else policy.state
        if len(bases) != 1 or any(key != "__init__" and not _BOOKKEEPING.fullmatch(key) for key in members):
            raise Unreadable
        if "__init__" in members:
            constructors.append((members["__init__"], policy, bases[0]))
        policy = bases[0]
    raise Unreadable


def _names_read(constructors: list[PickledObject], base: Global, algorithm: Algorithm) -> frozenset[str]:
    """The names that the constructors read. Raises if they visibly build a network of their own."""
    facts = [constructor_facts(constructor) for constructor in constructors]
    if base.module.startswith("stable_baselines.") and not _stock_name(base, algorithm):
        raise Unreadable
    if any(each.sets_attributes or each.strings & _BEYOND_LAYERS for each in facts):
        raise Unreadable
    return frozenset(name for each in facts for name in each.names)


def _stock_name(policy: Global, algorithm: Algorithm) -> re.Match[str] | None:
    if policy.module != f"stable_baselines.{algorithm.family}.policies":
        return None
    return (_ACTOR_CRITIC if algorithm.family == "common" else _OFF_POLICY).fullmatch(policy.name)


def _bind(policy: Global, call: Call, algorithm: Algorithm) -> dict[str, Any] | None:
    match = _stock_name(policy, algorithm)
    if not match:
        return None
    name = match.groupdict()
    recurrent = bool(name.get("lstm") or name.get("base"))
    # Only these first positional arguments are the same in every release.
    positions = (*_TRAINER_ARGUMENTS, *(["n_lstm"] if recurrent else []), "reuse")
    arguments = {**dict(zip(positions, call.args, strict=False)), **call.kwargs, "recurrent": recurrent}
    if len(call.args) > len(positions) or any(repr(arguments.get(key)) != f"trainer.{key}" for key in positions[:3]):
        raise Unreadable
    if name["extractor"]:
        arguments["feature_extraction"] = name["extractor"].lower()
    if name["norm"]:
        arguments["layer_norm"] = True
    return {key: value for key, value in arguments.items() if key not in _TRAINER_ARGUMENTS}
