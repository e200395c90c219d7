"""The connectors of the new API stack: what lies between the environment and an RLModule."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sb2jvm.errors import Message, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.pickled_objects import Global, class_name
from sb2jvm.loading.source import Source
from sb2jvm.policy.spaces import Dict, encoded_size
from sb2jvm.trainers.rllib import filters
from sb2jvm.trainers.rllib.classes import reachable
from sb2jvm.trainers.rllib.saved_policy import SAMPLER_KEYS, Config, Connectors, SavedPolicy, settings_of, unsupported
from sb2jvm.trainers.rllib.spaces import same_space

ARGUMENTS = "class_and_ctor_args.pkl"
PIPELINES = ("env_to_module_connector", "module_to_env_connector")

_PARTIAL_FLATTENING = ("agent_ids", "keys_to_remove")
_BATCHING = "AddObservationsFromEpisodesToBatch"
_CHANGING_OBSERVATIONS = ("FlattenObservations", "MeanStdFilter", "PrevActionsPrevRewards")
_PASSIVE = (
    _BATCHING,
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
class Constructor:
    """The class and the arguments that RLlib saves in a component's folder, to build the component again."""

    maker: Any
    arguments: tuple[Any, ...]
    keywords: Config

    @classmethod
    def of(cls, folder: Path) -> "Constructor":
        content = Source(folder / ARGUMENTS).pickle
        return cls(content["class"], *content["ctor_args_and_kwargs"])

    @property
    def stock_name(self) -> str:
        """The name of the class if it is RLlib's own, and else empty."""
        stock = isinstance(self.maker, Global) and self.maker.module.startswith("ray.rllib.connectors.")
        return self.maker.name if stock else ""


def read_pipelines(saved: SavedPolicy, owner: Path, module: str, stated_agent: str) -> None:
    """Add both pipelines in the folder `owner` to the saved policy, with the environment's own spaces."""
    inward, outward = (Constructor.of(owner / name) for name in PIPELINES)
    saved.side_files += [owner / name / ARGUMENTS for name in PIPELINES]
    if "connectors" in inward.keywords:
        pieces = [Constructor(*piece) for pipeline in (inward, outward) for piece in pipeline.keywords["connectors"]]
    else:
        pieces = _unlisted_pieces(owner)
    if unseen := _unseen_pieces(pieces):
        listed = " and ".join(piece.stock_name for piece in unseen)
        saved.notes.append(f"Leaves out {listed}, whose result the module never gets: it comes after {_BATCHING}.")
        pieces = [piece for piece in pieces if piece not in unseen]
    saved.connectors = _connectors(pieces)

    names = [piece.stock_name for piece in pieces]
    observations, actions = map(read_space, inward.arguments)
    if "AgentToModuleMapping" in names:
        assert isinstance(observations, Dict) and isinstance(actions, Dict)
        agent = saved.agent = _agent(saved, observations, actions, "MeanStdFilter" in names, module, stated_agent)
        observations, actions = observations.spaces[agent], actions.spaces[agent]
    saved.observation_space, saved.action_space = observations, actions
    if "MeanStdFilter" in names:
        _read_filter(saved, owner / PIPELINES[0] / "MeanStdFilter" / "state.pkl")


def _unlisted_pieces(owner: Path) -> list[Constructor]:
    """The connectors of a Ray before 2.40, which saves a folder for each, but neither their order nor arguments.

    A filter that came before the flattening shows in its own state, where it matters. The flags of the default
    NormalizeAndClipActions are those of the algorithm.
    """
    config = settings_of(Constructor.of(owner).keywords["config"])
    if config["_module_to_env_connector"] is not None:
        raise unsupported("A module_to_env_connector from before Ray 2.40, whose arguments are not saved,")
    pieces = [Constructor.of(file.parent) for name in PIPELINES for file in (owner / name).glob(f"*/{ARGUMENTS}")]
    names = {piece.stock_name for piece in pieces}
    lacks_added = config["_env_to_module_connector"] is not None and names <= {*_PASSIVE, "NormalizeAndClipActions"}
    if lacks_added or "NormalizeAndClipActions" not in names:
        raise Refusal(f"{owner} lacks the folders of some connectors. Copy the whole checkpoint again.")
    names_batching = any(class_name(each) == _BATCHING for each in reachable(config["_env_to_module_connector"]))
    if names_batching and names & {*_CHANGING_OBSERVATIONS}:
        raise unsupported(f"A listed {_BATCHING}, whose place Ray does not save before 2.40,")
    for piece in pieces:
        piece.keywords = {key: config[key] for key in SAMPLER_KEYS}
    return sorted(pieces, key=lambda piece: (piece.stock_name not in _CHANGING_OBSERVATIONS, piece.stock_name))


def _unseen_pieces(pieces: list[Constructor]) -> list[Constructor]:
    """The pieces that change an episode's observation only after the module's batch has taken it."""
    later = itertools.dropwhile(lambda piece: piece.stock_name != _BATCHING, pieces)
    return [piece for piece in later if piece.stock_name in _CHANGING_OBSERVATIONS]


def _connectors(pieces: list[Constructor]) -> Connectors:
    connectors, filtered = Connectors(), False
    for piece in pieces:
        name, keywords = piece.stock_name, piece.keywords
        if name == "FlattenObservations" and not filtered and not any(map(keywords.get, _PARTIAL_FLATTENING)):
            connectors.flatten = True
        elif name == "PrevActionsPrevRewards" and piece is pieces[0] and _looks_one_step_back(keywords):
            connectors.previous_action = bool(keywords["n_prev_actions"])
            connectors.previous_reward = bool(keywords["n_prev_rewards"])
        elif name == "MeanStdFilter" and not filtered:
            filtered = True
        elif name == "NormalizeAndClipActions":
            if keywords["normalize_actions"]:
                connectors.action_steps = ["rescale"]
            elif keywords["clip_actions"]:
                connectors.action_steps = ["clip"]
        elif name not in _PASSIVE:
            raise unsupported(f"The connector {class_name(piece.maker)}, which may change the action as it is set,")
    return connectors


def _looks_one_step_back(keywords: Config) -> bool:
    """Whether PrevActionsPrevRewards reads at most one step. The sampler loses older ones when it cuts an episode."""
    return all(keywords.get(key) in (0, 1) for key in ("n_prev_actions", "n_prev_rewards"))


def _read_filter(saved: SavedPolicy, path: Path) -> None:
    by_agent = {str(agent): state for agent, state in Source(path).pickle.items()}
    saved.filter = filters.from_state(by_agent[str(saved.agent)], "the MeanStdFilter connector")
    saved.side_files.append(path)
    if saved.agent:
        saved.notes.append(f"Takes the filter of the agent {saved.agent}.")


def _agent(saved: SavedPolicy, observations: Dict, actions: Dict, filtered: bool, module: str, stated: str) -> str:
    """The agent whose spaces and filter the module takes. Only the user's code maps agents to modules."""
    assert saved.observation_space and saved.action_space and saved.connectors
    width = encoded_size(saved.observation_space)
    if saved.connectors.previous_action:
        width -= encoded_size(saved.action_space)
    if saved.connectors.previous_reward:
        width -= 1
    fitting = [
        agent
        for agent, space in observations.spaces.items()
        if encoded_size(space) == width and same_space(actions.spaces[agent], saved.action_space)
    ]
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
