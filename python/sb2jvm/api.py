"""The functions that Python programs call."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from sb2jvm.errors import Refusal, guarded
from sb2jvm.exporting import Exported, export_checkpoint, write
from sb2jvm.options import Format, Options, Output, spelled_as_arguments
from sb2jvm.trainers.sb3.live import read_live

PathLike: TypeAlias = str | os.PathLike[str]


class LiveModel(Protocol):
    """A Stable-Baselines3 or sb3-contrib algorithm, typed without importing the trainer."""

    def get_env(self) -> Any: ...


def export(
    checkpoint_or_model: PathLike | LiveModel,
    out: PathLike | None = None,
    *,
    format: Format = "onnx",
    sampling: bool = False,
    force: bool = False,
    class_name: str | None = None,
    **options: Any,
) -> Exported:
    """Write a policy to a file that Java can run, as `sb2jvm export` does.

    Args:
        checkpoint_or_model: A checkpoint's path, or a live Stable-Baselines3 model. A live model's statistics,
            frame count and image layout come from its environment, never from files nearby. It is only read, so
            a training callback may export it.
        out: Where to write. An earlier export there is replaced. The default is the checkpoint's name, or the
            model's class's, in the current folder.
        options: Facts that the files lack, such as `vec_normalize` or `policy`.

    Each argument is the command-line option of the same name; docs/python-api.md lists them.

    Raises:
        Refusal: No right export can be made. The message gives the cause and the next step; nothing is written.
        TypeError, ValueError: An argument is of the wrong kind, or out of range.
    """
    output = Output(None if out is None else Path(out), format, class_name, sampling, force)
    stated = Options(**options)
    with _speaking_python():
        if isinstance(checkpoint_or_model, str | os.PathLike):
            return export_checkpoint(Path(checkpoint_or_model), stated, output)
        name = type(checkpoint_or_model).__name__
        policy = read_live(checkpoint_or_model, stated)
        with guarded(f"the {name} model"):
            return write(policy, output, origin=name, stem=name, inputs=[])


@contextmanager
def _speaking_python() -> Iterator[None]:
    """Spell the options in a refusal as arguments."""
    try:
        yield
    except Refusal as refusal:
        refusal.args = (spelled_as_arguments(str(refusal)),)
        raise
