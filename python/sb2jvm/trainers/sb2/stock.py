"""Decides which built-in network a checkpoint holds, or refuses the network as a custom one."""

from collections.abc import Mapping
from contextlib import suppress

from sb2jvm.errors import CustomNetwork, Message, Refusal
from sb2jvm.loading.baselines import read_policy_kwargs
from sb2jvm.policy.description import NetworkParts
from sb2jvm.policy.layers import Activation, Dense
from sb2jvm.trainers.sb2.activations import ACTIVATION_NAMES, activation_from_name, activation_from_pickle
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.architecture import (
    Architecture,
    all_stock_architectures,
    architecture_from_arguments,
    require_nature_cnn,
)
from sb2jvm.trainers.sb2.checkpoint import Checkpoint
from sb2jvm.trainers.sb2.networks import NetworkIoShapes, build_network
from sb2jvm.trainers.sb2.policy_class import UnverifiablePolicyClass, arguments_reaching_stock_policy
from sb2jvm.trainers.sb2.weights import VariableMismatch, VariableReader


def stock_network(
    checkpoint: Checkpoint, algorithm: Algorithm, shapes: NetworkIoShapes, stated: str | None
) -> tuple[Architecture, NetworkParts]:
    """Returns the checkpoint's built-in network. By stating --activation, the user confirms that it is built in."""
    arguments = arguments_reaching_stock_policy(checkpoint.data, algorithm)
    default = _default_activation(algorithm)
    if isinstance(arguments, UnverifiablePolicyClass):
        if stated is None:
            raise CustomNetwork(arguments.cause, _activation_advice("only sets the layers of a stock policy", default))
        _check_stated_activation(arguments, stated)
        return _infer_network_from_weights(checkpoint, algorithm, shapes, stated, arguments.name)
    architecture = architecture_from_arguments(arguments, algorithm)
    try:
        # The variables are checked before the activation, since an edited library may have another default too.
        build_network(algorithm, architecture, activation_from_name(default), VariableReader(checkpoint), shapes)
    except VariableMismatch as error:
        if stated is None:
            cause = f"The variables are not those of the stock policy ({error})"
            raise CustomNetwork(cause, _activation_advice("was edited only in its layers", default)) from error
        return _infer_network_from_weights(checkpoint, algorithm, shapes, stated, "the edited policy")
    activation = _choose_activation(arguments, default, stated)
    return architecture, build_network(algorithm, architecture, activation, VariableReader(checkpoint), shapes)


def _activation_advice(condition: str, default: str) -> str:
    return Message(
        "If the class {condition}, state its activation with {--activation} (the default is {default}).",
        condition=condition,
        default=default,
    )


def _check_stated_activation(policy: UnverifiablePolicyClass, stated: str) -> None:
    mentioned = sorted(policy.names_read & set(ACTIVATION_NAMES))
    if mentioned and activation_from_name(stated).function.value not in mentioned:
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


def _choose_activation(arguments: Mapping[str, object], default: str, stated: str | None) -> Activation:
    saved = activation_from_pickle(arguments["act_fun"]) if "act_fun" in arguments else activation_from_name(default)
    if saved is None:
        if stated is None:
            raise CustomNetwork(
                f"The activation is {arguments['act_fun']!r}",
                Message("If it equals a stock one, name that with {--activation}."),
            )
        return activation_from_name(stated)
    if stated is not None and activation_from_name(stated).function is not saved.function:
        raise Refusal(
            Message(
                "The checkpoint's activation is {value}, not {stated}. Leave {--activation} out.",
                value=saved.function.value,
                stated=stated,
            )
        )
    return saved


def _infer_network_from_weights(
    checkpoint: Checkpoint, algorithm: Algorithm, shapes: NetworkIoShapes, stated: str, policy: str
) -> tuple[Architecture, NetworkParts]:
    """Returns the only built-in network that the saved variables fit, and refuses if none or several do."""
    passed = read_policy_kwargs(checkpoint.data)
    require_nature_cnn(passed)
    activation = _choose_activation(passed, stated, stated)
    fits: list[tuple[Architecture, NetworkParts]] = []
    for architecture in all_stock_architectures(algorithm):
        with suppress(VariableMismatch):
            network = build_network(algorithm, architecture, activation, VariableReader(checkpoint), shapes)
            fits.append((architecture, network))
    if len({architecture.shared for architecture, _ in fits}) == 1:
        # Unnamed weights cannot tell policy layers from equally wide value layers, so equal depths are preferred.
        fits = [fit for fit in fits if fit[0].pi == fit[0].vf] or fits
    # Different layouts can give the same acting network, so networks are compared by the weights that they use.
    distinct = set()
    for _, network in fits:
        distinct.add(tuple(id(layer.weight) for layer in network.body if isinstance(layer, Dense)))
    if len(distinct) != 1:
        raise CustomNetwork(f"The variables of {policy} fit {'several stock networks' if fits else 'no stock network'}")
    return fits[0]
