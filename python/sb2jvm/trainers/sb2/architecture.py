"""Describes the layer layout of a built-in network, from the policy's arguments or by listing every possible one."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.pickled_objects import PickledName
from sb2jvm.trainers.sb2.algorithms import Algorithm

_UNDERSTOOD_POLICY_ARGUMENTS = {
    "recurrent",
    "feature_extraction",
    "cnn_extractor",
    "layers",
    "net_arch",
    "layer_norm",
    "act_fun",
    "pad",
}
_ARGUMENTS_WITHOUT_EFFECT = {"reuse", "n_lstm", "dueling", "obs_phs", "reg_weight", "one_dim_bias"}
_HIDDEN_LAYER_COUNTS_TO_TRY = range(7)


@dataclass(frozen=True)
class Architecture:
    """Holds the number of hidden layers in each part of a network. The saved weights show their widths.

    Only actor-critics have `shared` and `vf` layers. Their LSTM follows the first `lstm_after` shared layers, or,
    where there is no `net_arch`, all `pi` layers.
    """

    cnn: bool = False
    same_padding: bool = False
    shared: int = 0
    pi: int = 0
    vf: int = 0
    recurrent: bool = False
    lstm_after: int | None = None
    layer_norm: bool = False


def architecture_from_arguments(arguments: Mapping[str, Any], algorithm: Algorithm) -> Architecture:
    """Returns the architecture that the built-in `FeedForwardPolicy` or `LstmPolicy` builds from these arguments."""
    if unknown := sorted(arguments.keys() - _UNDERSTOOD_POLICY_ARGUMENTS - _ARGUMENTS_WITHOUT_EFFECT):
        raise CustomNetwork(f"sb2jvm does not know the effect of the policy argument {', '.join(unknown)}")
    cnn = arguments.get("feature_extraction", "cnn") == "cnn"
    if cnn:
        require_nature_cnn(arguments)
    recurrent, net_arch = arguments["recurrent"], arguments.get("net_arch")
    depth = 2 if arguments.get("layers") is None else len(arguments["layers"])
    if cnn and algorithm.family in ("common", "deepq"):
        depth = 0
    same_padding = arguments.get("pad", "VALID").upper() == "SAME"
    base = Architecture(cnn, same_padding, recurrent=recurrent, layer_norm=bool(arguments.get("layer_norm")))
    if algorithm.family != "common" or cnn or net_arch is None:
        has_vf_layers = algorithm.family == "common" and not recurrent
        return replace(base, pi=depth, vf=depth if has_vf_layers else 0)
    shared = list(itertools.takewhile(lambda entry: not isinstance(entry, dict), net_arch))
    split = net_arch[len(shared)] if len(shared) < len(net_arch) else {}
    return replace(
        base,
        shared=len(shared) - shared.count("lstm"),
        pi=len(split.get("pi", ())),
        vf=len(split.get("vf", ())),
        lstm_after=shared.index("lstm") if recurrent else None,
    )


def require_nature_cnn(arguments: Mapping[str, object]) -> None:
    extractor = arguments.get("cnn_extractor")
    stock = isinstance(extractor, PickledName) and extractor.path == "stable_baselines.common.policies.nature_cnn"
    if extractor is not None and not stock:
        raise CustomNetwork(f"The cnn_extractor is {extractor!r}")


def all_stock_architectures(algorithm: Algorithm) -> Iterator[Architecture]:
    """Yields the architecture of every built-in network with up to six layers in each part."""
    for cnn, depth, layer_norm in itertools.product((False, True), _HIDDEN_LAYER_COUNTS_TO_TRY, (False, True)):
        if algorithm.family != "common" and not (cnn and depth and algorithm.family == "deepq"):
            yield Architecture(cnn=cnn, pi=depth, layer_norm=layer_norm)
        if algorithm.family == "common" and not (cnn and depth):
            yield Architecture(cnn=cnn, pi=depth, recurrent=True, layer_norm=layer_norm)
    if algorithm.family == "common":
        yield Architecture(cnn=True)
        for shared, pi, vf in itertools.product(_HIDDEN_LAYER_COUNTS_TO_TRY, repeat=3):
            yield Architecture(shared=shared, pi=pi, vf=vf)
            for after, layer_norm in itertools.product(range(shared + 1), (False, True)):
                yield Architecture(shared=shared, pi=pi, vf=vf, recurrent=True, lstm_after=after, layer_norm=layer_norm)
