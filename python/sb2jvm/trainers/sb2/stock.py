"""Decides which stock network a checkpoint holds, or refuses it as the user's own."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sb2jvm.errors import CustomNetwork, Refusal
from sb2jvm.loading.records import Global
from sb2jvm.policy.description import Network
from sb2jvm.policy.layers import Activation, Dense
from sb2jvm.trainers.sb2 import activations
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.architecture import Architecture, every_architecture, from_arguments, require_nature_cnn
from sb2jvm.trainers.sb2.checkpoint import Checkpoint
from sb2jvm.trainers.sb2.networks import Interface, build
from sb2jvm.trainers.sb2.policy_class import stock_arguments
from sb2jvm.trainers.sb2.weights import Mismatch, Weights


def stock_network(
    checkpoint: Checkpoint, algorithm: Algorithm, interface: Interface, stated: str | None
) -> tuple[Architecture, Network]:
    """`stated` is the user's word that the network is a stock one with this activation."""
    arguments = stock_arguments(checkpoint.data, algorithm)
    if isinstance(arguments, Global):
        if stated is None:
            raise CustomNetwork(
                f"Only the name of the policy class {arguments} is saved",
                "If it only sets the layers of a stock policy, state its activation with --activation "
                f"(the default is {_default_activation(algorithm)}).",
            )
        passed = checkpoint.data.get("policy_kwargs") or {}
        require_nature_cnn(passed)
        activation = _activation(passed, stated, stated)
        return _only_fit(checkpoint, algorithm, activation, interface, arguments)
    architecture = from_arguments(arguments, algorithm)
    activation = _activation(arguments, _default_activation(algorithm), stated)
    try:
        return architecture, build(algorithm, architecture, activation, Weights(checkpoint), interface)
    except Mismatch as error:
        raise CustomNetwork(f"The variables are not those of the stock policy ({error})") from error


def _default_activation(algorithm: Algorithm) -> str:
    return "tanh" if algorithm.family == "common" else "relu"


def _activation(arguments: Mapping[str, Any], default: str, stated: str | None) -> Activation:
    saved = activations.pickled(arguments["act_fun"]) if "act_fun" in arguments else activations.named(default)
    if saved is None:
        if stated is None:
            raise CustomNetwork(
                f"The activation is {arguments['act_fun']!r}", "If it equals a stock one, name that with --activation."
            )
        return activations.named(stated)
    if stated is not None and activations.named(stated).function is not saved.function:
        raise Refusal(f"The checkpoint's activation is {saved.function.value}, not {stated}. Leave --activation out.")
    return saved


def _only_fit(
    checkpoint: Checkpoint, algorithm: Algorithm, activation: Activation, interface: Interface, policy: Global
) -> tuple[Architecture, Network]:
    fits: list[tuple[Architecture, Network]] = []
    for architecture in every_architecture(algorithm):
        with suppress(Mismatch):
            fits.append((architecture, build(algorithm, architecture, activation, Weights(checkpoint), interface)))
    if len({architecture.shared for architecture, _ in fits}) == 1:
        # A list without names cannot show which of equally wide layers are pi's. Stock networks have as many as vf.
        fits = [fit for fit in fits if fit[0].pi == fit[0].vf] or fits
    # Different arguments can build the same acting network.
    distinct = {tuple(id(layer.weight) for layer in network.body if isinstance(layer, Dense)) for _, network in fits}
    if len(distinct) != 1:
        raise CustomNetwork(f"The variables of {policy} fit {'several stock networks' if fits else 'no stock network'}")
    return fits[0]
