"""Decides which stock network a checkpoint holds, or refuses it as the user's own."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sb2jvm.errors import CustomNetwork, Message, Refusal
from sb2jvm.loading.baselines import policy_arguments
from sb2jvm.policy.description import Network
from sb2jvm.policy.layers import Activation, Dense
from sb2jvm.trainers.sb2 import activations
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.architecture import Architecture, every_architecture, from_arguments, require_nature_cnn
from sb2jvm.trainers.sb2.checkpoint import Checkpoint
from sb2jvm.trainers.sb2.networks import NetworkShapes, build
from sb2jvm.trainers.sb2.policy_class import OpaqueClass, stock_arguments
from sb2jvm.trainers.sb2.weights import VariableMismatch, VariableReader


def stock_network(
    checkpoint: Checkpoint, algorithm: Algorithm, shapes: NetworkShapes, stated: str | None
) -> tuple[Architecture, Network]:
    """The checkpoint's stock network. `stated` is --activation, by which the user confirms that it is a stock one."""
    arguments = stock_arguments(checkpoint.data, algorithm)
    default = _default_activation(algorithm)
    if isinstance(arguments, OpaqueClass):
        if stated is None:
            raise CustomNetwork(arguments.cause, _state_activation("only sets the layers of a stock policy", default))
        _check_mentioned(arguments, stated)
        return _from_weights(checkpoint, algorithm, shapes, stated, arguments.name)
    architecture = from_arguments(arguments, algorithm)
    try:
        # Whether the variables fit is asked first, since an edited library may have another default activation too.
        build(algorithm, architecture, activations.named(default), VariableReader(checkpoint), shapes)
    except VariableMismatch as error:
        if stated is None:
            cause = f"The variables are not those of the stock policy ({error})"
            raise CustomNetwork(cause, _state_activation("was edited only in its layers", default)) from error
        return _from_weights(checkpoint, algorithm, shapes, stated, "the edited policy")
    activation = _activation(arguments, default, stated)
    return architecture, build(algorithm, architecture, activation, VariableReader(checkpoint), shapes)


def _state_activation(condition: str, default: str) -> str:
    return Message(
        "If the class {condition}, state its activation with {--activation} (the default is {default}).",
        condition=condition,
        default=default,
    )


def _check_mentioned(policy: OpaqueClass, stated: str) -> None:
    mentioned = sorted(policy.names_read & set(activations.NAMES))
    if mentioned and activations.named(stated).function.value not in mentioned:
        raise Refusal(
            Message(
                "The policy class {name} names {mentioned}, not {stated}. Check {--activation}.",
                name=policy.name,
                mentioned=" and ".join(mentioned),
                stated=stated,
            )
        )


def _default_activation(algorithm: Algorithm) -> str:
    return "tanh" if algorithm.family == "common" else "relu"


def _activation(arguments: Mapping[str, Any], default: str, stated: str | None) -> Activation:
    saved = activations.pickled(arguments["act_fun"]) if "act_fun" in arguments else activations.named(default)
    if saved is None:
        if stated is None:
            raise CustomNetwork(
                f"The activation is {arguments['act_fun']!r}",
                Message("If it equals a stock one, name that with {--activation}."),
            )
        return activations.named(stated)
    if stated is not None and activations.named(stated).function is not saved.function:
        raise Refusal(
            Message(
                "The checkpoint's activation is {value}, not {stated}. Leave {--activation} out.",
                value=saved.function.value,
                stated=stated,
            )
        )
    return saved


def _from_weights(
    checkpoint: Checkpoint, algorithm: Algorithm, shapes: NetworkShapes, stated: str, policy: str
) -> tuple[Architecture, Network]:
    """The one stock network that the variables fit."""
    passed = policy_arguments(checkpoint.data)
    require_nature_cnn(passed)
    activation = _activation(passed, stated, stated)
    fits: list[tuple[Architecture, Network]] = []
    for architecture in every_architecture(algorithm):
        with suppress(VariableMismatch):
            fits.append((architecture, build(algorithm, architecture, activation, VariableReader(checkpoint), shapes)))
    if len({architecture.shared for architecture, _ in fits}) == 1:
        # A list without names cannot show which of equally wide layers are pi's. Stock networks have as many as vf.
        fits = [fit for fit in fits if fit[0].pi == fit[0].vf] or fits
    # Different arguments can build the same acting network.
    distinct = {tuple(id(layer.weight) for layer in network.body if isinstance(layer, Dense)) for _, network in fits}
    if len(distinct) != 1:
        raise CustomNetwork(f"The variables of {policy} fit {'several stock networks' if fits else 'no stock network'}")
    return fits[0]
