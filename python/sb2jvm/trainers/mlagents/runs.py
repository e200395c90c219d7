"""A run's folder: `results/<run>/<Behavior>/checkpoint.pt`, with `configuration.yaml` beside the behaviours."""

import os
import re
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.loading.source import Source
from sb2jvm.loading.text import load_yaml
from sb2jvm.trainers.interface import choose_policy


def checkpoint_in(source: Source, behaviour: str | None) -> Path:
    """The `.pt` file that a run's folder, a behaviour's folder or a file stands for."""
    path = source.path
    if source.kind != "folder":
        if behaviour not in (None, _folder(path).name, path.stem.rpartition("-")[0]):
            raise Refusal(f"{path} holds one behaviour, and nothing shows that it is {behaviour}. Leave --policy out.")
        return path
    folders = [path] if any(path.glob("*.pt")) else sorted({file.parent for file in path.glob("*/*.pt")})
    found = {Path(os.path.abspath(folder)).name: folder for folder in folders}
    if not found:
        raise Refusal(
            f"{path} has no behaviour with a .pt checkpoint. Pass a behaviour's .onnx file instead. "
            "Runs with TensorFlow, the default before ML-Agents 0.22, are not supported."
        )
    return _latest(found[choose_policy(found, behaviour, path, ("behaviour", "behaviours"))])


def configuration_of(checkpoint: Path) -> Path | None:
    """The run's settings, if the checkpoint still lies in its run."""
    path = _folder(checkpoint).parent / "configuration.yaml"
    return path if path.is_file() else None


def since_0_28(configuration: Path) -> bool:
    """ML-Agents writes out every setting that it knows, and 0.28 added `deterministic`."""
    match load_yaml(configuration):
        case {"behaviors": dict(behaviours)} if behaviours:
            return any("deterministic" in each["network_settings"] for each in behaviours.values())
    raise Refusal(
        f"{configuration} lists no behaviours, so it does not tell which release of ML-Agents saved this SAC policy. "
        "Restore the run's own file, or export the behaviour's .onnx file."
    )


def _folder(file: Path) -> Path:
    return Path(os.path.abspath(file)).parent


def _latest(folder: Path) -> Path:
    """ML-Agents overwrites `checkpoint.pt` whenever it saves a `<Behavior>-<step>.pt`."""
    files = sorted(folder.glob("*.pt"))
    if (latest := folder / "checkpoint.pt") in files or len(files) == 1:
        return latest if latest in files else files[0]
    numbered = [re.fullmatch(r"(.*)-([0-9]+)", file.stem) for file in files]
    steps = {int(match[2]): file for match, file in zip(numbered, files, strict=True) if match}
    if len({match and match[1] for match in numbered}) > 1 or not steps:
        raise Refusal(f"{folder} holds several checkpoints: {', '.join(file.name for file in files)}. Pass one.")
    return steps[max(steps)]
