"""Follows the saved policy class down to a stock policy, and gives the arguments that reach it."""

import re
from collections.abc import Mapping
from typing import Any

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.records import Global, Record
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.bytecode import Call, Unreadable, forwarded_call

_TRAINER_ARGUMENTS = ("sess", "ob_space", "ac_space", "n_env", "n_steps", "n_batch")
_ACTOR_CRITIC = re.compile(
    r"(?:(?P<extractor>Mlp|Cnn)(?:(?P<norm>Ln)?(?P<lstm>Lstm))?|FeedForward|(?P<base>Lstm))Policy"
)
_OFF_POLICY = re.compile(r"(?:(?P<norm>Ln)?(?P<extractor>Mlp|Cnn)|FeedForward)Policy")
_BOOKKEEPING = re.compile(r"__(module|doc|slotnames|dict|weakref|abstractmethods)__|_abc_.*|_cloudpickle_.*")


def stock_arguments(data: Mapping[str, Any], algorithm: Algorithm) -> dict[str, Any] | Global:
    """The stock policy's keyword arguments, with `recurrent` added; or the user's class, if only its name is saved."""
    # The trainer's own arguments stand in as their names, so that a constructor which tampers with them shows.
    count = 3 if algorithm.family in ("sac", "td3") else len(_TRAINER_ARGUMENTS)
    call = Call([Global("trainer", name) for name in _TRAINER_ARGUMENTS[:count]], data.get("policy_kwargs") or {})
    policy = data["policy"]
    if isinstance(policy, Record) and policy.path == "functools.partial" and not policy.state[1]:
        policy, call = policy.state[0], Call(call.args, {**(policy.state[2] or {}), **call.kwargs})
    name = policy.args[1] if isinstance(policy, Record) and policy.name == "_make_skeleton_class" else None
    try:
        for _ in range(10):
            if isinstance(policy, Global):
                return _bind(policy, call, algorithm) or policy
            name = name or policy.args[0]
            policy, call = _through_subclass(policy, call)
        raise Unreadable
    except Unreadable:
        raise CustomNetwork(f"The policy class {name} does more than pass constants to a stock policy") from None


def _through_subclass(subclass: Record, call: Call) -> tuple[Any, Call]:
    bases = next(argument for argument in subclass.args if isinstance(argument, tuple))
    members = subclass.state[0] if isinstance(subclass.state, tuple) else subclass.state
    if len(bases) != 1 or any(key != "__init__" and not _BOOKKEEPING.fullmatch(key) for key in members):
        raise Unreadable
    return bases[0], forwarded_call(members["__init__"], subclass, bases[0], call) if "__init__" in members else call


def _bind(policy: Global, call: Call, algorithm: Algorithm) -> dict[str, Any] | None:
    match = (_ACTOR_CRITIC if algorithm.family == "common" else _OFF_POLICY).fullmatch(policy.name)
    if not match or policy.module != f"stable_baselines.{algorithm.family}.policies":
        return None
    name = match.groupdict()
    recurrent = bool(name.get("lstm") or name.get("base"))
    # Later positions differ between releases.
    positions = (*_TRAINER_ARGUMENTS, *(["n_lstm"] if recurrent else []), "reuse")
    arguments = {**dict(zip(positions, call.args, strict=False)), **call.kwargs, "recurrent": recurrent}
    if len(call.args) > len(positions) or any(repr(arguments.get(key)) != f"trainer.{key}" for key in positions[:3]):
        raise Unreadable
    if name["extractor"]:
        arguments["feature_extraction"] = name["extractor"].lower()
    if name["norm"]:
        arguments["layer_norm"] = True
    return {key: value for key, value in arguments.items() if key not in _TRAINER_ARGUMENTS}
