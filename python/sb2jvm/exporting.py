"""The whole path from a checkpoint to an exported file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from sb2jvm import readers
from sb2jvm.errors import Refusal, reading
from sb2jvm.graph.lowering import lower
from sb2jvm.graph.model import Graph
from sb2jvm.metadata import CLASS_KEY, describe
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.writers import FORMATS, Format, writer_for
from sb2jvm.writers.destination import Destination

PathLike: TypeAlias = str | os.PathLike[str]


class LiveModel(Protocol):
    """A Stable-Baselines3 or sb3-contrib algorithm, typed without importing the trainer."""

    def get_env(self) -> Any: ...


@dataclass(frozen=True)
class Exported:
    """Where an export was written, and the `sb2jvm.*` keys that it carries."""

    path: Path
    metadata: Mapping[str, str]


def translate(checkpoint: Path, options: Options, sampling: bool = False) -> tuple[Policy, Graph, dict[str, str]]:
    """A checkpoint's description, graph and metadata, with nothing written."""
    if options.python or options.code:
        from sb2jvm import tracing

        return _translated(tracing.read(checkpoint, options), checkpoint, sampling)
    return _translated(readers.read(checkpoint, options), checkpoint, sampling)


def export(
    checkpoint_or_model: PathLike | LiveModel,
    out: PathLike | None = None,
    *,
    format: Format = "onnx",
    sampling: bool = False,
    force: bool = False,
    class_name: str | None = None,
    policy: str | None = None,
    vec_normalize: PathLike | None = None,
    no_vec_normalize: bool = False,
    frame_stack: int | None = None,
    observation_space: str | None = None,
    action_space: str | None = None,
    activation: str | None = None,
    no_connectors: bool = False,
    image_layout: Literal["hwc", "chw"] | None = None,
    sensor_shapes: str | None = None,
    python: PathLike | None = None,
    code: PathLike | None = None,
) -> Exported:
    """Write a policy to a file that Java can run, as `sb2jvm export` does.

    Args:
        checkpoint_or_model: A checkpoint's path, or a live Stable-Baselines3 model. A live model's statistics,
            frame count and image layout come from its environment, never from files nearby. It is only read, so
            a training callback may export it.
        out: Where to write. An earlier export there is replaced. The default is the checkpoint's name, or the
            model's class's, in the current folder.

    Every other argument is the command-line option of the same name; docs/python-api.md lists them.

    Raises:
        Refusal: No right export can be made. The message gives the cause and the next step; nothing is written.
        TypeError, ValueError: An argument is of the wrong kind, or out of range.
    """
    if format not in FORMATS:
        raise ValueError(f"format is {format!r}, but must be one of {', '.join(FORMATS)}.")
    stated = Options(
        policy=policy,
        vec_normalize=_path(vec_normalize),
        no_vec_normalize=no_vec_normalize,
        frame_stack=frame_stack,
        observation_space=observation_space,
        action_space=action_space,
        activation=activation,
        no_connectors=no_connectors,
        image_layout=image_layout,
        sensor_shapes=sensor_shapes,
        python=_path(python),
        code=_path(code),
    )
    if isinstance(checkpoint_or_model, str | os.PathLike):
        source = Path(checkpoint_or_model)
        described, graph, metadata = translate(source, stated, sampling)
        stem, inputs = _default_stem(source, stated), [source]
    else:
        from sb2jvm.readers.sb3.live import read_live

        stem, inputs = type(checkpoint_or_model).__name__, []
        described, graph, metadata = _translated(read_live(checkpoint_or_model, stated), Path(stem), sampling)
    writer = writer_for(format)
    path = Path(stem + writer.SUFFIX if out is None else out)
    if format == "jar":
        from sb2jvm.writers.jar import names

        metadata[CLASS_KEY] = names.class_name(class_name, path.stem)
    elif class_name is not None:
        raise Refusal("--class-name names the class in a jar. Add --format jar, or leave it out.")
    elif path.suffix.lower() == ".jar":
        raise Refusal(f"{path} is named like a jar, but the format is {format}. Add --format jar, or change -o.")
    inputs += [*described.side_files, *filter(None, [stated.code, stated.python])]
    Destination(path, out is not None, force, inputs).put(lambda fresh: writer.write(graph, metadata, fresh))
    return Exported(path, metadata)


def _translated(policy: Policy, checkpoint: Path, sampling: bool) -> tuple[Policy, Graph, dict[str, str]]:
    with reading(checkpoint):
        lowered = lower(policy, sampling)
        return policy, lowered.graph, describe(policy, lowered, _absolute(checkpoint).name)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _default_stem(checkpoint: Path, options: Options) -> str:
    stem = _absolute(checkpoint).name if checkpoint.is_dir() else checkpoint.stem
    if options.policy:
        return f"{stem}-{re.sub(r'[^A-Za-z0-9_.-]', '_', options.policy)}"
    return f"{stem}-policy" if checkpoint.suffix.lower() == ".onnx" else stem


def _absolute(path: Path) -> Path:
    """Gives `.` and `..` a name, without following links."""
    return Path(os.path.abspath(path))
