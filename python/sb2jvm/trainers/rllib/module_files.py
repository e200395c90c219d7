"""The new API stack: a folder for each RLModule, and one for each pipeline of connectors."""

from pathlib import Path
from typing import Any

from sb2jvm.errors import MissingFacts, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.records import Global, class_name
from sb2jvm.loading.source import Source
from sb2jvm.loading.text import load_json
from sb2jvm.options import Options
from sb2jvm.policy.spaces import Dict, encoded_size
from sb2jvm.trainers.interface import choose_policy
from sb2jvm.trainers.rllib import filters, releases
from sb2jvm.trainers.rllib.saved_policy import Config, Connectors, SavedPolicy, settings_of
from sb2jvm.trainers.rllib.spaces import same_space

STATE = "module_state.pkl"

_ARGUMENTS = "class_and_ctor_args.pkl"
_MODULES = Path("learner_group", "learner", "rl_module")
_PIPELINES = ("env_to_module_connector", "module_to_env_connector")
_PARTIAL = ("agent_ids", "keys_to_remove")
_LOOKBACK = ("n_prev_actions", "n_prev_rewards")
_PASSIVE = (
    "AddObservationsFromEpisodesToBatch",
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


def is_checkpoint(folder: Path) -> bool:
    """Whether this is an algorithm's checkpoint on the new stack, or one of the folders inside it."""
    return (folder / _ARGUMENTS).is_file()


def load(path: Path, options: Options) -> SavedPolicy:
    # MODULE@AGENT picks one of the agents that share a module.
    stated, _, agent = (options.policy or "").partition("@")
    modules = _modules(path)
    folder = modules[choose_policy(modules, stated or None, path)]
    state = next(file for file in folder.glob("module_state.p*"))
    maker, config_object, arguments = _constructor(folder)
    metadata = folder / "metadata.json"
    version = load_json(metadata).get("ray_version") if metadata.is_file() else None
    # A module took one config object until its constructor got keywords.
    release = releases.Release.of(version, *(((2, 30), (2, 40)) if config_object else ((2, 40), (99,))))
    release.require(releases.LISTS_CONNECTORS)
    config = {"model": settings_of(arguments["model_config"]), "catalog_class": arguments.get("catalog_class")}
    spaces = read_space(arguments["observation_space"]), read_space(arguments["action_space"])
    saved = SavedPolicy(release, Source(state).pickle, config, maker, *spaces, connectors=Connectors(), new_stack=True)
    saved.file = state
    saved.side_files += [state, folder / _ARGUMENTS]

    if pipelines := _pipelines(folder.absolute()):
        if options.no_connectors:
            raise Refusal(f"The connectors of {path} are saved with it. Leave --no-connectors out.")
        _read_pipelines(saved, pipelines, folder.name, agent)
    elif options.no_connectors:
        saved.notes.append("Takes the module to have run with no filter, flattening or rescaling (--no-connectors).")
    else:
        reason = (
            "an RLModule's folder holds no filter, flattening or action rescaling. Pass the algorithm's whole "
            "checkpoint; or, if the module ran without all three, say so with this option"
        )
        raise MissingFacts("RLlib", "RLModule", {"--no-connectors": reason})
    return saved


def _modules(path: Path) -> dict[str, Path]:
    """The single modules at or below any of the levels of a checkpoint."""
    levels = [path.joinpath(*_MODULES.parts[start:]) for start in range(len(_MODULES.parts) + 1)]
    nested = [state.parent for level in levels for state in level.glob("*/module_state.p*")]
    singles = [folder for folder in nested if not any(folder.glob("*/module_state.p*"))]
    if not singles and any(path.glob("module_state.p*")):
        singles = [path]
    return {folder.absolute().name: folder for folder in singles}


def _constructor(folder: Path) -> tuple[Any, tuple[Any, ...], Config]:
    content = Source(folder / _ARGUMENTS).pickle
    return content["class"], *content["ctor_args_and_kwargs"]


def _pipelines(module: Path) -> list[Path]:
    """They belong to the local env runner, or to the algorithm where it has none."""
    if module.parent.parts[-len(_MODULES.parts) :] != _MODULES.parts:
        return []
    root = module.parents[len(_MODULES.parts)]
    owners = [owner for owner in (root / "env_runner", root) if (owner / _PIPELINES[0]).is_dir()]
    return [owners[0] / name for name in _PIPELINES] if owners else []


def _read_pipelines(saved: SavedPolicy, pipelines: list[Path], module: str, stated_agent: str) -> None:
    _, environment, inward = _constructor(pipelines[0])
    pieces = [*inward["connectors"], *_constructor(pipelines[1])[2]["connectors"]]
    saved.side_files += [pipeline / _ARGUMENTS for pipeline in pipelines]
    saved.connectors = connectors = Connectors()
    statistics: dict[Any, Any] = {}
    names = []
    for maker, _, arguments in pieces:
        names.append(maker.name if isinstance(maker, Global) and maker.module.startswith("ray.rllib.") else "")
        if names[-1] == "FlattenObservations" and not (statistics or any(map(arguments.get, _PARTIAL))):
            connectors.flatten = True
        elif names[-1] == "PrevActionsPrevRewards" and len(names) == 1 and _looks_one_step_back(arguments):
            connectors.previous_action, connectors.previous_reward = (bool(arguments[key]) for key in _LOOKBACK)
        elif names[-1] == "MeanStdFilter" and not statistics:
            saved.side_files.append(pipelines[0] / "MeanStdFilter" / "state.pkl")
            statistics = Source(saved.side_files[-1]).pickle
        elif names[-1] == "NormalizeAndClipActions":
            clip = arguments["clip_actions"]
            connectors.action_steps = ["rescale"] if arguments["normalize_actions"] else ["clip"] if clip else []
        elif names[-1] not in _PASSIVE:
            raise Refusal(
                f"The connector {class_name(maker)} may change the action, and is not supported as it is set."
            )

    observations, actions = map(read_space, environment)
    agent = None
    if "AgentToModuleMapping" in names:
        assert isinstance(observations, Dict) and isinstance(actions, Dict)
        agent = _agent(saved, observations, actions, bool(statistics), stated_agent or module, bool(stated_agent))
        observations, actions = observations.spaces[agent], actions.spaces[agent]
    saved.observation_space, saved.action_space, saved.agent = observations, actions, agent
    if statistics:
        by_name = {key if key is None else str(key): state for key, state in statistics.items()}
        saved.filter = filters.from_state(by_name[agent], "the MeanStdFilter connector")
        saved.notes += [f"Takes the filter of the agent {agent}."] if agent else []


def _looks_one_step_back(arguments: Config) -> bool:
    """What lies further back is lost wherever the sampler happens to cut an episode."""
    return all(arguments[key] <= 1 for key in _LOOKBACK)


def _agent(saved: SavedPolicy, observations: Dict, actions: Dict, filtered: bool, name: str, stated: bool) -> str:
    """Spaces and filters are saved by agent, and only the user's code maps agents to modules."""
    assert saved.observation_space and saved.action_space and saved.connectors
    added = saved.connectors.previous_action * encoded_size(saved.action_space) + saved.connectors.previous_reward
    fitting = [
        agent
        for agent, space in observations.spaces.items()
        if encoded_size(space) + added == encoded_size(saved.observation_space)
        and same_space(actions.spaces[agent], saved.action_space)
    ]
    if name in fitting:
        return name
    seen = [observations.spaces[agent] for agent in fitting]
    alike = all(same_space(space, seen[0], with_bounds=False) for space in seen)
    if not stated and (len(fitting) == 1 or (fitting and alike and not filtered)):
        return fitting[0]
    raise Refusal(
        "The agents differ in their spaces or filters, and the files do not say which one this module serves. "
        f"Name one as --policy MODULE@AGENT; these fit: {', '.join(fitting) or 'none'}."
    )
