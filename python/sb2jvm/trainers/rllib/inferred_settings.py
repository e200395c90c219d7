"""The settings that weights reveal, for building a network again when no params file was saved."""

import re
from collections.abc import Mapping
from typing import Any

from sb2jvm.trainers.rllib.saved_policy import SavedPolicy

_TORCH_HIDDEN = re.compile(r"(.*)_hidden_layers\.\d+\._model\.0\.bias")
_TF_HIDDEN = re.compile(r"(.*)fc_?\d+/bias")
_SEPARATE_CRITIC = r"_value_branch_separate|fc_value_|conv_value_"
_HEAD_HIDDEN = re.compile(r"(advantage_module\.)dueling_A_\d+\..*bias|(.*/)hidden_\d+/bias")


def inferred_settings(saved: SavedPolicy) -> dict[str, Any]:
    """The sizes of RLlib's own layers, wherever a custom model keeps them. A probe refuses sizes that do not fit."""
    if not isinstance(saved.weights, Mapping):
        return {"framework": "tf2"}
    model: dict[str, Any] = {
        "vf_share_layers": not saved.has_weight(_SEPARATE_CRITIC),
        "free_log_std": saved.has_weight(r"_append_free_log_std|/log_std$"),
    }
    if widths := _widths(saved.weights, _TORCH_HIDDEN if saved.is_torch else _TF_HIDDEN):
        model["fcnet_hiddens"] = widths
    settings: dict[str, Any]
    settings = {"framework": "torch" if saved.is_torch else "tf", "use_pytorch": saved.is_torch, "model": model}
    if widths := _widths(saved.weights, _HEAD_HIDDEN):
        settings["hiddens"] = widths
    return settings


def shares_stock_layers(saved: SavedPolicy) -> bool:
    """Whether the stock network's critic shares the actor's layers. Algorithms differ in their default for that."""
    return saved.has_weight(r"^_hidden_layers\.|^[^/]*/fc_1/") and not saved.has_weight(_SEPARATE_CRITIC)


def _widths(weights: Mapping[str, Any], bias: re.Pattern[str]) -> list[int]:
    """The widths of the first stack of layers whose biases match. The pattern's groups name a layer's stack."""
    stacks: dict[tuple[str, ...], list[int]] = {}
    for name, value in weights.items():
        if match := bias.fullmatch(name):
            stacks.setdefault(match.groups(), []).append(len(value))
    return next(iter(stacks.values()), [])
