"""Looks for signs that a MARLlib policy ran changed code. MARLlib saves even a user's model under a built-in name."""

import re
from collections.abc import Mapping

from sb2jvm.loading.pickled_objects import class_name
from sb2jvm.trainers.rllib.saved_policy import Config, SavedPolicy

_STOCK_ALGORITHM_PATTERN = re.compile(
    r"i?(a2c|ddpg|ppo|trpo)|iql|coma|ha(ppo|trpo)|ma(a2c|ddpg|ppo|trpo)|facmac|qmix|vdn|vd(a2c|ppo)"
)
_STOCK_MODEL_NAMES = (
    "Base_Model",
    "Centralized_Critic_Model",
    "DDPG_Model",
    "Joint_Q_Model",
    "Value_Decomposition_Model",
)
_STOCK_MODEL_ARGUMENT_PATTERN = re.compile(
    r"core_arch|hidden_state_size|(encode|fc|conv)_layer|out_dim_fc_\d+|mixer_(arch|embedding)|"
    r"(out_channel|kernel_size|stride|padding|pool_size)_layer_\d+"
)
_STOCK_SUBMODULE_PATTERN = re.compile(
    r"((policy|q|twin_q)_model\.)?"
    r"((p|vf|cc_vf|cc|state|extra)_encoder|encoder|(p|vf|cc_vf|out)_branch|central_vf|rnn|mlp|mixer|q_value|"
    r"action_out_squashed)\."
)
_ENCODER_WEIGHT_PATTERN = re.compile(r"(p_encoder|encoder|policy_model\.encoder)(\.encoder)?\.\d+\._model\.0\.weight")
_GATE_COUNT_BY_CORE_ARCH = {"gru": 3, "lstm": 4, "mlp": 0}


def evidence_of_modified_code(saved: SavedPolicy) -> str | None:
    """Describes something in the checkpoint that unmodified MARLlib would not have written, or returns None."""
    assert isinstance(saved.weights, Mapping)
    if unknown := [name for name in saved.weights if not _STOCK_SUBMODULE_PATTERN.match(name)]:
        return f"The weight {unknown[0]} is in none of MARLlib's models"
    if saved.config is None:
        return None
    model = saved.config["model"]
    settings = model["custom_model_config"]
    if model.get("custom_model") not in (None, *_STOCK_MODEL_NAMES):
        return f"The model {class_name(model['custom_model'])} is not MARLlib's"
    if "algorithm" in settings and not _STOCK_ALGORITHM_PATTERN.fullmatch(str(settings["algorithm"])):
        return f"The algorithm {settings['algorithm']} is not MARLlib's"
    arguments = settings["model_arch_args"]
    if unknown := [key for key in arguments if not _STOCK_MODEL_ARGUMENT_PATTERN.fullmatch(str(key))]:
        return f"None of MARLlib's models reads the argument {unknown[0]}"
    return _core_arch_mismatch(saved.weights, arguments) or _encoder_width_mismatch(saved.weights, arguments)


def _core_arch_mismatch(weights: Config, arguments: Config) -> str | None:
    core = arguments.get("core_arch")
    shapes = [value.shape for name, value in weights.items() if re.search(r"\brnn\.weight_hh", name)]
    gates = shapes[0][0] // shapes[0][1] if shapes else 0
    if core is not None and _GATE_COUNT_BY_CORE_ARCH.get(core) != gates:
        return f"The weights are not those that MARLlib builds for the core_arch {core}"
    return None


def _encoder_width_mismatch(weights: Config, arguments: Config) -> str | None:
    if "fc_layer" not in arguments:
        return None
    if "encode_layer" in arguments:
        stated = [int(width) for width in str(arguments["encode_layer"]).split("-")]
    else:
        stated = [arguments.get(f"out_dim_fc_{index}", 0) for index in range(arguments["fc_layer"])]
    found = [len(value) for name, value in weights.items() if _ENCODER_WEIGHT_PATTERN.fullmatch(name)]
    if found != stated:
        return f"MARLlib builds layers of {stated} from these settings, but the weights have {found}"
    return None
