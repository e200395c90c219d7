"""Follows a saved policy class to its built-in base class, and works out the arguments that the base receives."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.baselines import read_policy_kwargs
from sb2jvm.loading.pickled_objects import PickledName, PickledObject, full_name
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.bytecode import (
    CallArguments,
    UnsupportedConstructor,
    base_init_arguments,
    summarize_constructor_bytecode,
)

_ARGUMENTS_PASSED_BY_TRAINER = ("sess", "ob_space", "ac_space", "n_env", "n_steps", "n_batch")
_ACTOR_CRITIC_POLICY_PATTERN = re.compile(
    r"(?:(?P<extractor>Mlp|Cnn)(?:(?P<norm>Ln)?(?P<lstm>Lstm))?|FeedForward|(?P<base>Lstm))Policy"
)
_OFF_POLICY_CLASS_PATTERN = re.compile(r"(?:(?P<norm>Ln)?(?P<extractor>Mlp|Cnn)|FeedForward)Policy")
# Neither the weights nor --activation show the effect of these keyword arguments. `alpha` is leaky_relu's slope.
_UNVERIFIABLE_ARGUMENTS = {"cnn_extractor", "obs_phs", "pad", "alpha"}
_MAX_INHERITANCE_DEPTH = 10
_HARMLESS_CLASS_MEMBER_PATTERN = re.compile(
    r"__(module|doc|slotnames|dict|weakref|abstractmethods)__|_abc_.*|_cloudpickle_.*"
)


class UnverifiablePolicyClass(NamedTuple):
    """Describes a user's policy class whose saved form does not show whether it only configures a built-in policy."""

    name: str
    cause: str
    names_read: frozenset[str] = frozenset()
    """These are the globals and attributes that the class's constructors read, if the file holds their code."""


def arguments_reaching_stock_policy(
    data: Mapping[str, Any], algorithm: Algorithm
) -> dict[str, Any] | UnverifiablePolicyClass:
    """Returns the keyword arguments that the built-in policy receives, plus `recurrent`; or why the file hides them."""
    # Each argument from the trainer is replaced by its name, which reveals a constructor that alters the argument.
    count = 3 if algorithm.family in ("sac", "td3") else len(_ARGUMENTS_PASSED_BY_TRAINER)
    call = CallArguments(
        [PickledName("trainer", name) for name in _ARGUMENTS_PASSED_BY_TRAINER[:count]], read_policy_kwargs(data)
    )
    policy = data["policy"]
    if isinstance(policy, PickledObject) and policy.path == "functools.partial" and not policy.state[1]:
        policy, call = policy.state[0], CallArguments(call.args, {**(policy.state[2] or {}), **call.kwargs})
    name = full_name(policy)
    try:
        constructors, base = _saved_constructors(policy)
        try:
            for constructor, owner, owners_base in constructors:
                call = base_init_arguments(constructor, owner, owners_base, call)
        except UnsupportedConstructor:
            names_read = _names_read_by_constructors(
                [constructor for constructor, _, _ in constructors], base, algorithm
            )
            cause = f"The policy class {name} computes what it passes to its base class"
            return UnverifiablePolicyClass(name, cause, names_read)
        arguments = _bind_stock_arguments(base, call, algorithm)
        return arguments or UnverifiablePolicyClass(name, f"Only the name of the policy class {base} is saved")
    except UnsupportedConstructor:
        raise CustomNetwork(f"The policy class {name} does more than pass constants to a stock policy") from None


def _saved_constructors(policy: Any) -> tuple[list[tuple[PickledObject, PickledObject, object]], PickledName]:
    """Returns (`__init__`, class, base) for each class saved with its code, and the first base saved by name."""
    constructors: list[tuple[PickledObject, PickledObject, object]] = []
    for _ in range(_MAX_INHERITANCE_DEPTH):
        if isinstance(policy, PickledName):
            return constructors, policy
        bases = next((argument for argument in policy.args if isinstance(argument, tuple)), ())
        members = policy.state[0] if isinstance(policy.state, tuple) else policy.state
        if len(bases) != 1 or any(
            key != "__init__" and not _HARMLESS_CLASS_MEMBER_PATTERN.fullmatch(key) for key in members
        ):
            raise UnsupportedConstructor
        if "__init__" in members:
            constructors.append((members["__init__"], policy, bases[0]))
        policy = bases[0]
    raise UnsupportedConstructor


def _names_read_by_constructors(
    constructors: list[PickledObject], base: PickledName, algorithm: Algorithm
) -> frozenset[str]:
    """Returns the names that the constructors read. Raises an error if they visibly build a network of their own."""
    facts = [summarize_constructor_bytecode(constructor) for constructor in constructors]
    if base.module.startswith("stable_baselines.") and not _match_stock_policy_name(base, algorithm):
        raise UnsupportedConstructor
    if any(each.sets_attributes or each.strings & _UNVERIFIABLE_ARGUMENTS for each in facts):
        raise UnsupportedConstructor
    return frozenset[str]().union(*(each.names for each in facts))


def _match_stock_policy_name(policy: PickledName, algorithm: Algorithm) -> re.Match[str] | None:
    if policy.module != f"stable_baselines.{algorithm.family}.policies":
        return None
    return (_ACTOR_CRITIC_POLICY_PATTERN if algorithm.family == "common" else _OFF_POLICY_CLASS_PATTERN).fullmatch(
        policy.name
    )


def _bind_stock_arguments(policy: PickledName, call: CallArguments, algorithm: Algorithm) -> dict[str, object] | None:
    match = _match_stock_policy_name(policy, algorithm)
    if not match:
        return None
    name = match.groupdict()
    recurrent = bool(name.get("lstm") or name.get("base"))
    # Only the first few positional arguments of a built-in policy are the same in every release.
    positions = (
        (*_ARGUMENTS_PASSED_BY_TRAINER, "n_lstm", "reuse") if recurrent else (*_ARGUMENTS_PASSED_BY_TRAINER, "reuse")
    )
    arguments = {**dict(zip(positions, call.args, strict=False)), **call.kwargs, "recurrent": recurrent}
    if len(call.args) > len(positions) or any(repr(arguments.get(key)) != f"trainer.{key}" for key in positions[:3]):
        raise UnsupportedConstructor
    if name["extractor"]:
        arguments["feature_extraction"] = name["extractor"].lower()
    if name["norm"]:
        arguments["layer_norm"] = True
    return {key: value for key, value in arguments.items() if key not in _ARGUMENTS_PASSED_BY_TRAINER}
