"""Reads checkpoints of RLlib's new API stack, which have a folder for each RLModule and for each connector."""

from pathlib import Path

from sb2jvm.errors import Message, MissingFacts, Option, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.text import load_json
from sb2jvm.options import Options
from sb2jvm.trainers.interface import choose_policy_name
from sb2jvm.trainers.rllib.connector_files import (
    CONSTRUCTOR_ARGUMENTS_FILE,
    PIPELINE_FOLDERS,
    SavedConstructorCall,
    read_connector_pipelines,
)
from sb2jvm.trainers.rllib.releases import RayReleaseRange
from sb2jvm.trainers.rllib.saved_policy import Config, ConnectorEffects, SavedPolicy, missing_weights_error, settings_of

MODULE_STATE_FILES = ("module_state.pkl", "module_state.pt")
"""An RLModule's weights file, a plain pickle, has one of these names. The first releases used the second name."""

_MODULES_FOLDER = Path("learner_group", "learner", "rl_module")


def is_new_stack_checkpoint(folder: Path) -> bool:
    """Returns whether a folder is an Algorithm's checkpoint on RLlib's new API stack, or a folder inside one."""
    return (folder / CONSTRUCTOR_ARGUMENTS_FILE).is_file()


def load_policy(path: Path, options: Options) -> SavedPolicy:
    # The option --policy MODULE@AGENT picks one of the agents that share an RLModule.
    stated, _, agent = (options.policy or "").partition("@")
    modules = _module_folders(path)
    name = choose_policy_name(modules, stated or None, path)
    saved = _read_module(modules[name], name)
    if owner := _folder_with_connectors(modules[name].absolute()):
        if options.no_connectors:
            raise Refusal(
                Message("The connectors of {path} are saved with it. Leave {--no-connectors} out.", path=path)
            )
        read_connector_pipelines(saved, owner, name, agent)
        root = modules[name].absolute().parents[len(_MODULES_FOLDER.parts)]
        if is_new_stack_checkpoint(root):
            saved.algorithm_class = SavedConstructorCall.from_folder(root).maker
    elif options.no_connectors:
        saved.notes.append(
            f"Takes the module to have run with no filter, flattening or rescaling ({Option('no_connectors')})."
        )
    else:
        reason = (
            "an RLModule's folder holds no filter, flattening or action rescaling. Pass the algorithm's whole "
            "checkpoint; or, if the module ran without all three, say so with this option"
        )
        raise MissingFacts("RLlib", "RLModule", {Option("no_connectors"): reason})
    return saved


def _module_folders(path: Path) -> dict[str, Path]:
    """Returns each RLModule's folder by name, including folders that the checkpoint lists but has lost."""
    levels = [path.joinpath(*_MODULES_FOLDER.parts[start:]) for start in range(len(_MODULES_FOLDER.parts) + 1)]
    folder = next((level for level in levels if _weights_file(level) or any(level.glob("*/module_state.p*"))), None)
    if folder is None:
        raise Refusal(
            f"{path} lacks the folder {_MODULES_FOLDER}, which holds the weights. Copy the whole checkpoint again."
        )
    names = {file.parent.name for file in folder.glob(f"*/{CONSTRUCTOR_ARGUMENTS_FILE}")}
    if is_new_stack_checkpoint(folder):
        arguments = _constructor_arguments(SavedConstructorCall.from_folder(folder))
        names.update(arguments.get("rl_module_specs") or arguments.get("modules") or ())
    return {name: folder / name for name in names} or {folder.absolute().name: folder}


def _read_module(folder: Path, name: str) -> SavedPolicy:
    state = _weights_file(folder)
    if state is None:
        raise missing_weights_error(name, folder / MODULE_STATE_FILES[0])
    constructor = SavedConstructorCall.from_folder(folder)
    metadata = folder / "metadata.json"
    version = load_json(metadata).get("ray_version") if metadata.is_file() else None
    if not constructor.arguments:
        release = RayReleaseRange.from_version(version, (2, 38), (99,))
    elif constructor.keywords:
        release = RayReleaseRange.from_version(version, (2, 38), (2, 40))
    else:
        release = RayReleaseRange.from_version(version, (2, 30), (2, 38))
    arguments = _constructor_arguments(constructor)
    model = arguments.get("model_config", arguments.get("model_config_dict"))
    return SavedPolicy(
        release,
        InputPath(state).unpickled_value,
        {"model": settings_of(model), "catalog_class": arguments.get("catalog_class")},
        constructor.maker,
        read_space(arguments["observation_space"]),
        read_space(arguments["action_space"]),
        connectors=ConnectorEffects(),
        new_stack=True,
        file=state,
        policy=name,
        side_files=[state, folder / CONSTRUCTOR_ARGUMENTS_FILE],
        built_from=[constructor.arguments, constructor.keywords],
    )


def _constructor_arguments(module: SavedConstructorCall) -> Config:
    """Returns an RLModule's constructor arguments, which early releases passed in one config object."""
    return module.keywords or settings_of(module.arguments[0])


def _weights_file(folder: Path) -> Path | None:
    return next((folder / name for name in MODULE_STATE_FILES if (folder / name).is_file()), None)


def _folder_with_connectors(module: Path) -> Path | None:
    """Returns the folder with the RLModule's connectors: the local env runner's, or else the Algorithm's."""
    if module.parent.parts[-len(_MODULES_FOLDER.parts) :] != _MODULES_FOLDER.parts:
        return None
    root = module.parents[len(_MODULES_FOLDER.parts)]
    return next((owner for owner in (root / "env_runner", root) if (owner / PIPELINE_FOLDERS[0]).is_dir()), None)
