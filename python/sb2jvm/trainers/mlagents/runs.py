"""Reads an ML-Agents run: `results/<run>/<Behavior>/checkpoint.pt`, and `configuration.yaml` in the run's folder."""

import os
import re
from pathlib import Path

from sb2jvm.errors import Message, Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.text import load_json, load_yaml
from sb2jvm.trainers.interface import choose_policy_name
from sb2jvm.trainers.training_record import ignoring_unreadable_record, mean_return

TENSORFLOW_FILE_GLOBS = ("*.nn", "frozen_graph_def.pb", "*/frozen_graph_def.pb")

_TRAINING_STATUS_FILE = Path("run_logs", "training_status.json")


def tensorflow_trainer_error(path: Path, kind: str) -> Refusal:
    """Returns the error for a file that ML-Agents' TensorFlow trainer saved. `kind` says what the path is."""
    return Refusal(
        f"{path} is {kind} from ML-Agents' TensorFlow trainer, the default before 0.22. sb2jvm reads only the torch "
        "trainer's .onnx and .pt files, so no export is possible. Train the behaviour again with a later release."
    )


def find_checkpoint(source: InputPath, behaviour: str | None) -> Path:
    """Returns the `.pt` file to export, given a run's folder, a behaviour's folder or the file itself."""
    path = source.path
    if source.kind != "folder":
        if behaviour not in (None, _parent_folder(path).name, path.stem.rpartition("-")[0]):
            raise Refusal(
                Message(
                    "{path} holds one behaviour, and nothing shows that it is {behaviour}. Leave {--policy} out if it "
                    "is.",
                    path=path,
                    behaviour=behaviour,
                )
            )
        return path
    folders = [path] if any(path.glob("*.pt")) else sorted({file.parent for file in path.glob("*/*.pt")})
    found = {Path(os.path.abspath(folder)).name: folder for folder in folders}
    if not found and source.is_folder_with_any_glob(TENSORFLOW_FILE_GLOBS):
        raise tensorflow_trainer_error(path, "a folder with Barracuda's .nn files or frozen graphs")
    if not found:
        raise Refusal(f"{path} has no behaviour with a .pt checkpoint. Pass a behaviour's .onnx file instead.")
    return _latest_checkpoint(found[choose_policy_name(found, behaviour, path, ("behaviour", "behaviours"))])


def find_run_configuration(checkpoint: Path) -> Path | None:
    """Returns the path of the run's configuration.yaml, or None if the checkpoint was moved out of its run."""
    path = _parent_folder(checkpoint).parent / "configuration.yaml"
    return path if path.is_file() else None


def training_return(model: Path, steps: int | None = None) -> float | None:
    """Returns the mean reward that the run's training_status.json lists for a .pt or .onnx file in that run.

    The list is by behaviour and by step. The behaviour's final .onnx file lies in the run's own folder.
    """
    folder = _parent_folder(model)
    with ignoring_unreadable_record():
        if (folder / _TRAINING_STATUS_FILE).is_file():
            return mean_return([load_json(folder / _TRAINING_STATUS_FILE)[model.stem]["final_checkpoint"]["reward"]])
        if steps is None:
            steps = int(model.stem.removeprefix(f"{folder.name}-"))
        listed = load_json(folder.parent / _TRAINING_STATUS_FILE)[folder.name]["checkpoints"]
        return mean_return([each["reward"] for each in listed if each["steps"] == steps][-1:])
    return None


def is_from_0_28_or_later(configuration: Path) -> bool:
    """Returns whether ML-Agents 0.28 or later wrote this configuration, which then always lists `deterministic`."""
    match load_yaml(configuration):
        case {"behaviors": dict(behaviours)} if behaviours:
            return any("deterministic" in each["network_settings"] for each in behaviours.values())
    raise Refusal(
        f"{configuration} lists no behaviours, so it does not tell which release of ML-Agents saved this SAC policy. "
        "Restore the run's own file, or export the behaviour's .onnx file."
    )


def _parent_folder(file: Path) -> Path:
    return Path(os.path.abspath(file)).parent


def _latest_checkpoint(folder: Path) -> Path:
    """Returns a behaviour's newest checkpoint. ML-Agents keeps `checkpoint.pt` equal to the last numbered one."""
    files = sorted(folder.glob("*.pt"))
    if folder / "checkpoint.pt" in files:
        return folder / "checkpoint.pt"
    if len(files) == 1:
        return files[0]
    numbered = {}
    for file in files:
        if match := re.fullmatch(r"(.*)-([0-9]+)", file.stem):
            numbered[file] = match
    behaviours = {match[1] for match in numbered.values()}
    if len(numbered) < len(files) or len(behaviours) > 1:
        raise Refusal(f"{folder} holds several checkpoints: {', '.join(file.name for file in files)}. Pass one.")
    return max(numbered, key=lambda file: int(numbered[file][2]))
