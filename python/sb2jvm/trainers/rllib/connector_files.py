"""Reads the saved connectors of RLlib's new API stack, which run between the environment and an RLModule."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sb2jvm.errors import Message, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.pickled_objects import PickledName, class_name
from sb2jvm.policy.spaces import Dict, one_hot_encoded_size
from sb2jvm.trainers.rllib import filters
from sb2jvm.trainers.rllib.classes import walk_pickled_values
from sb2jvm.trainers.rllib.saved_policy import (
    SAMPLER_SETTING_KEYS,
    Config,
    ConnectorEffects,
    SavedPolicy,
    settings_of,
    unsupported_feature_error,
)
from sb2jvm.trainers.rllib.spaces import same_space

CONSTRUCTOR_ARGUMENTS_FILE = "class_and_ctor_args.pkl"
PIPELINE_FOLDERS = ("env_to_module_connector", "module_to_env_connector")

_PARTIAL_FLATTENING_ARGUMENTS = ("agent_ids", "keys_to_remove")
_BATCHING_CONNECTOR = "AddObservationsFromEpisodesToBatch"
_CONNECTORS_THAT_CHANGE_OBSERVATIONS = ("FlattenObservations", "MeanStdFilter", "PrevActionsPrevRewards")
_HARMLESS_CONNECTORS = (
    _BATCHING_CONNECTOR,
    "AddStatesFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AgentToModuleMapping",
    "BatchIndividualItems",
    "GetActions",
    "ListifyDataForVectorEnv",
    "ModuleToAgentUnmapping",
    "NumpyToTensor",
    "RemoveSingleTsTimeRankFromBatch",
    "TensorToNumpy",
    "UnBatchToIndividualItems",
)


@dataclass(eq=False)
class SavedConstructorCall:
    """Holds the class and the arguments that RLlib saves in a component's folder, to build the component again."""

    maker: object
    arguments: tuple[Any, ...]
    keywords: Config

    @classmethod
    def from_folder(cls, folder: Path) -> "SavedConstructorCall":
        content = InputPath(folder / CONSTRUCTOR_ARGUMENTS_FILE).unpickled_value
        return cls(content["class"], *content["ctor_args_and_kwargs"])

    @property
    def builtin_connector_name(self) -> str:
        """Returns the connector's class name if the class is RLlib's own, and otherwise an empty string."""
        if isinstance(self.maker, PickledName) and self.maker.module.startswith("ray.rllib.connectors."):
            return self.maker.name
        return ""


def read_connector_pipelines(saved: SavedPolicy, owner: Path, module: str, stated_agent: str) -> None:
    """Adds both connector pipelines in the folder `owner`, and the environment's spaces, to the saved policy."""
    inward, outward = (SavedConstructorCall.from_folder(owner / name) for name in PIPELINE_FOLDERS)
    saved.side_files += [owner / name / CONSTRUCTOR_ARGUMENTS_FILE for name in PIPELINE_FOLDERS]
    if "connectors" in inward.keywords:
        entries = [*inward.keywords["connectors"], *outward.keywords["connectors"]]
        pieces = [SavedConstructorCall(*entry) for entry in entries]
    else:
        pieces = _read_connectors_before_2_40(owner)
    if unseen := _connectors_without_effect(pieces):
        listed = " and ".join(piece.builtin_connector_name for piece in unseen)
        saved.notes.append(
            f"Leaves out {listed}, whose result the module never gets: it comes after {_BATCHING_CONNECTOR}."
        )
        pieces = [piece for piece in pieces if piece not in unseen]
    saved.connectors = _summarize_connectors(pieces)

    names = [piece.builtin_connector_name for piece in pieces]
    observations, actions = map(read_space, inward.arguments)
    if "AgentToModuleMapping" in names:
        assert isinstance(observations, Dict) and isinstance(actions, Dict)
        saved.agent = _choose_agent(saved, observations, actions, "MeanStdFilter" in names, module, stated_agent)
        observations, actions = observations.spaces[saved.agent], actions.spaces[saved.agent]
    saved.observation_space, saved.action_space = observations, actions
    if "MeanStdFilter" in names:
        _read_mean_std_filter(saved, owner / PIPELINE_FOLDERS[0] / "MeanStdFilter" / "state.pkl")


def _read_connectors_before_2_40(owner: Path) -> list[SavedConstructorCall]:
    """Reads the connectors of a Ray before 2.40, which saves a folder for each but not their order or arguments.

    A filter's own saved state shows if it ran before a nested observation was flattened. The flags of the default
    NormalizeAndClipActions are those of the algorithm.
    """
    config = settings_of(SavedConstructorCall.from_folder(owner).keywords["config"])
    if config["_module_to_env_connector"] is not None:
        raise unsupported_feature_error(
            "A module_to_env_connector from before Ray 2.40, whose arguments are not saved,"
        )
    pieces = []
    for name in PIPELINE_FOLDERS:
        pieces += [
            SavedConstructorCall.from_folder(file.parent)
            for file in (owner / name).glob(f"*/{CONSTRUCTOR_ARGUMENTS_FILE}")
        ]
    names = {piece.builtin_connector_name for piece in pieces}
    added_by_user = config["_env_to_module_connector"]
    lacks_added = added_by_user is not None and names <= {*_HARMLESS_CONNECTORS, "NormalizeAndClipActions"}
    if lacks_added or "NormalizeAndClipActions" not in names:
        raise Refusal(f"{owner} lacks the folders of some connectors. Copy the whole checkpoint again.")
    names_batching = any(class_name(each) == _BATCHING_CONNECTOR for each in walk_pickled_values(added_by_user))
    if names_batching and names & {*_CONNECTORS_THAT_CHANGE_OBSERVATIONS}:
        raise unsupported_feature_error(f"A listed {_BATCHING_CONNECTOR}, whose place Ray does not save before 2.40,")
    for piece in pieces:
        piece.keywords = {key: config[key] for key in SAMPLER_SETTING_KEYS}
    return sorted(
        pieces,
        key=lambda piece: (
            piece.builtin_connector_name not in _CONNECTORS_THAT_CHANGE_OBSERVATIONS,
            piece.builtin_connector_name,
        ),
    )


def _connectors_without_effect(pieces: list[SavedConstructorCall]) -> list[SavedConstructorCall]:
    """Returns the connectors that change an observation only after it was copied into the RLModule's batch."""
    later = itertools.dropwhile(lambda piece: piece.builtin_connector_name != _BATCHING_CONNECTOR, pieces)
    return [piece for piece in later if piece.builtin_connector_name in _CONNECTORS_THAT_CHANGE_OBSERVATIONS]


def _summarize_connectors(pieces: list[SavedConstructorCall]) -> ConnectorEffects:
    connectors, filtered = ConnectorEffects(), False
    for piece in pieces:
        name, keywords = piece.builtin_connector_name, piece.keywords
        if name == "FlattenObservations" and not filtered and not any(map(keywords.get, _PARTIAL_FLATTENING_ARGUMENTS)):
            connectors.flatten = True
        elif name == "PrevActionsPrevRewards" and piece is pieces[0] and _reads_at_most_one_past_step(keywords):
            connectors.previous_action = bool(keywords["n_prev_actions"])
            connectors.previous_reward = bool(keywords["n_prev_rewards"])
        elif name == "MeanStdFilter" and not filtered:
            filtered = True
        elif name == "NormalizeAndClipActions":
            if keywords["normalize_actions"]:
                connectors.action_steps = ["rescale"]
            elif keywords["clip_actions"]:
                connectors.action_steps = ["clip"]
        elif name not in _HARMLESS_CONNECTORS:
            raise unsupported_feature_error(
                f"The connector {class_name(piece.maker)}, which may change the action as it is set,"
            )
    return connectors


def _reads_at_most_one_past_step(keywords: Config) -> bool:
    """Returns whether PrevActionsPrevRewards reads at most one step. RLlib loses older ones when it cuts an episode."""
    return all(keywords.get(key) in (0, 1) for key in ("n_prev_actions", "n_prev_rewards"))


def _read_mean_std_filter(saved: SavedPolicy, path: Path) -> None:
    by_agent = {str(agent): state for agent, state in InputPath(path).unpickled_value.items()}
    saved.filter = filters.read_connector_filter(by_agent[str(saved.agent)], "the MeanStdFilter connector")
    saved.side_files.append(path)
    if saved.agent:
        saved.notes.append(f"Takes the filter of the agent {saved.agent}.")


def _choose_agent(
    saved: SavedPolicy, observations: Dict, actions: Dict, filtered: bool, module: str, stated: str
) -> str:
    """Returns the agent whose spaces and filter the RLModule uses. The files do not map agents to modules."""
    assert saved.observation_space and saved.action_space and saved.connectors
    width = one_hot_encoded_size(saved.observation_space)
    if saved.connectors.previous_action:
        width -= one_hot_encoded_size(saved.action_space)
    if saved.connectors.previous_reward:
        width -= 1
    fitting = []
    for agent, space in observations.spaces.items():
        if one_hot_encoded_size(space) == width and same_space(actions.spaces[agent], saved.action_space):
            fitting.append(agent)
    if (stated or module) in fitting:
        return stated or module
    if fitting and not stated:
        first = observations.spaces[fitting[0]]
        alike = all(same_space(observations.spaces[agent], first, with_bounds=False) for agent in fitting)
        if len(fitting) == 1 or (alike and not filtered):
            return fitting[0]
    raise Refusal(
        Message(
            "The agents differ in their spaces or filters, and the files do not say which one this module serves. "
            "Name one as {--policy} MODULE@AGENT; these fit: {fitting}.",
            fitting=", ".join(fitting) or "none",
        )
    )
