"""Infers RLlib's model settings from the weights, to rebuild a network whose params file was not saved."""

import re
from collections.abc import Mapping

from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.rllib.saved_policy import SavedPolicy

_TORCH_HIDDEN_LAYER_PATTERN = re.compile(r"(.*)_hidden_layers\.\d+\._model\.0\.bias")
_TF_HIDDEN_LAYER_PATTERN = re.compile(r"(.*)fc_?\d+/bias")
_SEPARATE_CRITIC_PATTERN = r"_value_branch_separate|fc_value_|conv_value_"
_HEAD_HIDDEN_LAYER_PATTERN = re.compile(r"(advantage_module\.)dueling_A_\d+\..*bias|(.*/)hidden_\d+/bias")


def inferred_settings(saved: SavedPolicy) -> dict[str, object]:
    """Returns the framework and layer sizes that the weights show. Restoring later refuses sizes that do not fit."""
    if not isinstance(saved.weights, Mapping):
        return {"framework": "tf2"}
    model: dict[str, object] = {
        "vf_share_layers": not saved.has_weight_matching(_SEPARATE_CRITIC_PATTERN),
        "free_log_std": saved.has_weight_matching(r"_append_free_log_std|/log_std$"),
    }
    if widths := _layer_widths(
        saved.weights, _TORCH_HIDDEN_LAYER_PATTERN if saved.is_torch else _TF_HIDDEN_LAYER_PATTERN
    ):
        model["fcnet_hiddens"] = widths
    settings: dict[str, object]
    settings = {"framework": "torch" if saved.is_torch else "tf", "use_pytorch": saved.is_torch, "model": model}
    if widths := _layer_widths(saved.weights, _HEAD_HIDDEN_LAYER_PATTERN):
        settings["hiddens"] = widths
    return settings


def critic_shares_layers(saved: SavedPolicy) -> bool:
    """Returns whether the critic of RLlib's default network shares the actor's layers. Defaults differ by algorithm."""
    return saved.has_weight_matching(r"^_hidden_layers\.|^[^/]*/fc_1/") and not saved.has_weight_matching(
        _SEPARATE_CRITIC_PATTERN
    )


def _layer_widths(weights: Mapping[str, Array], bias: re.Pattern[str]) -> list[int]:
    """Returns the widths of the first stack of layers whose bias names match. The pattern's groups name the stack."""
    stacks: dict[tuple[str, ...], list[int]] = {}
    for name, value in weights.items():
        if match := bias.fullmatch(name):
            stacks.setdefault(match.groups(), []).append(len(value))
    return next(iter(stacks.values()), [])
