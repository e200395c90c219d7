"""What a user can tell an export. Each option is declared here, for the command line and the Python API alike."""

import json
import numbers
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np

from sb2jvm.errors import Message, Option, Refusal

Format: TypeAlias = Literal["onnx", "savedmodel", "jar"]

_ACCEPTED: dict[type, tuple[tuple[type, ...], str]] = {
    bool: ((bool, np.bool_), "True or False"),
    int: ((numbers.Integral,), "a whole number"),
    float: ((numbers.Real,), "a number"),
    str: ((str,), "a string"),
    Path: ((str, os.PathLike), "a path"),
}
"""For each kind of option, the types that a caller may pass, and their description for a message."""


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as a user wrote it. No shell expands `~` in Python, in Windows' cmd, or in `--output=~/policy.onnx`."""
    return Path(os.path.expanduser(path))


@dataclass(frozen=True)
class Declaration:
    """An option's `kind` is `bool` for a flag, `int` for a count, `float`, `Path`, `str`, or the choices."""

    kind: type | tuple[str, ...]
    help: str
    metavar: str | None = None
    aliases: tuple[str, ...] = ()
    """Further flags for the option, beside the one that follows from its name."""
    repeated: bool = False
    """Whether the option may be given several times. Its value is then a tuple."""

    def checked(self, name: str, value: Any) -> Any:
        """The value in the option's own type. A value of another kind is an error: `force="no"` would be true."""
        if not self.repeated:
            return self._checked_item(name, value)
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self._checked_item(name, item) for item in items)

    def _checked_item(self, name: str, value: Any) -> Any:
        kind = str if isinstance(self.kind, tuple) else self.kind
        types, description = _ACCEPTED[kind]
        if not isinstance(value, types) or (isinstance(value, bool) and kind is not bool):
            raise TypeError(f"{name} is {value!r:.100}, but must be {description}.")
        converted = user_path(cast(str, value)) if kind is Path else kind(value)
        if isinstance(self.kind, tuple) and converted not in self.kind:
            raise ValueError(f"{name} is {value!r:.100}, but must be one of {', '.join(self.kind)}.")
        if isinstance(converted, int) and kind is int and converted < 1:
            raise ValueError(f"{name} is {value}, but must be 1 or more.")
        return converted


def _option(*declaration: Any, default: Any = None, **details: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(*declaration, **details)})


def _flag(help: str) -> Any:
    return _option(bool, help, default=False)


@dataclass(frozen=True)
class OptionGroup:
    """A set of options. It checks the value of each field against the field's declaration."""

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {each.name: each.metadata["declaration"] for each in fields(cls)}

    @classmethod
    def flags_of(cls, name: str) -> tuple[str, ...]:
        return (Option(name).flag, *cls.declarations()[name].aliases)

    @staticmethod
    def listed(names: set[str]) -> Message:
        """These options, listed for a message."""
        return Message(", ").join(Option(name) for name in sorted(names))

    def __post_init__(self) -> None:
        declarations = self.declarations()
        for name in self.stated():
            object.__setattr__(self, name, declarations[name].checked(name, getattr(self, name)))

    def as_given(self) -> list[Option]:
        """Each stated option with its value. A repeated option appears once for each of its values."""
        given = []
        for name, declaration in self.declarations().items():
            if name not in self.stated():
                continue
            value = getattr(self, name)
            if declaration.kind is bool:
                given.append(Option(name))
            elif declaration.repeated:
                given += [Option(name, item) for item in value]
            else:
                given.append(Option(name, str(value)))
        return given

    def stated(self) -> set[str]:
        """The names of the fields that the user set."""
        return {each.name for each in fields(self) if getattr(self, each.name) is not each.default}


@dataclass(frozen=True)
class Output(OptionGroup):
    """What to write, where, and which recorded rows it must match."""

    out: Path | None = _option(
        Path, "The default is the checkpoint's name, in the current folder.", aliases=("--output",)
    )
    format: Format = _option(get_args(Format), "The default is onnx.", default="onnx")
    class_name: str | None = _option(str, "The class in a jar. The default comes from the output's name.", "a.b.Name")
    sampling: bool = _flag("Also allow drawing actions as in training.")
    force: bool = _flag("Replace an output file that is not an export.")
    against: Path | None = _option(Path, "Write nothing unless it gives the actions of these rows.", "ROWS.npz")


@dataclass(frozen=True)
class Options(OptionGroup):
    """The facts that a checkpoint's files may lack."""

    policy: str | None = _option(str, "Which policy or behaviour of several.", "ID")
    vec_normalize: Path | None = _option(Path, "The VecNormalize statistics.", "FILE")
    no_vec_normalize: bool = _flag("Observations were not normalised.")
    clip_obs: float | None = _option(float, "VecNormalize's clip_obs, which a bare obs_rms.pkl lacks.", "X")
    frame_stack: int | None = _option(int, "Take single frames, and stack N.", "N")
    frame_axis: Literal["first", "last"] | None = _option(
        ("first", "last"), "The axis of the environment's frames along which they were stacked."
    )
    observation_space: str | None = _option(str, "A space that was not saved, such as 'Box(-1,1,(4,))'.", "SPACE")
    action_space: str | None = _option(str, "A space that was not saved, such as 'Discrete(3)'.", "SPACE")
    activation: str | None = _option(str, "The network is the trainer's stock one, with this activation.", "NAME")
    no_connectors: bool = _flag("A lone RLModule had no filter, flattening or rescaling.")
    image_layout: Literal["hwc", "chw"] | None = _option(("hwc", "chw"), "How the environment lays out its images.")
    sensor_shapes: str | None = _option(str, "ML-Agents' sensors in order, such as 3x28x36,4.", "SHAPES")
    returns: str | None = _option(
        str, "What an ONNX actor gives: action, unclipped, unit, tanh, logits or values.", "WORD"
    )
    mean_and_log_std: bool = _flag("An ONNX actor gives the means, and then as many log deviations.")
    state: tuple[str, ...] | None = _option(
        str, "An ONNX actor's input that is memory, and the output with its next value.", "IN=OUT", repeated=True
    )
    output_name: tuple[str, ...] | None = _option(
        str, "The tensor that is an ONNX actor's result.", "NAME", repeated=True
    )
    fixed: tuple[str, ...] | None = _option(str, "An ONNX actor's constant input.", "NAME=VALUE", repeated=True)
    mask: bool = _flag("Java passes an ONNX actor a mask of the allowed choices.")
    mask_key: str | None = _option(str, "The observation's key that holds such a mask.", "KEY")
    python: Path | None = _option(
        Path,
        "Load the checkpoint with the real trainer in this interpreter. This runs the checkpoint's code.",
        "PYTHON",
    )
    code: Path | None = _option(Path, "With --python: your file that defines the network.", "FILE")


_STEPS = {"vec_normalize", "clip_obs", "frame_stack", "frame_axis", "image_layout", "mask", "mask_key"}
"""The options that state a step between the environment and the network."""


def advice_on_unused(names: set[str], way_on: str) -> str:
    """What to do about options that a route does not take. To drop one that states a real step would be wrong."""
    if names.isdisjoint(_STEPS):
        return "Leave it out."
    return f"If the policy was trained with that step, {way_on}. If it was not, leave the option out."


@contextmanager
def options_as_arguments(own_spellings: Mapping[Option, str] | None = None) -> Iterator[None]:
    """Let a refusal that is raised inside spell its options as Python arguments.

    `own_spellings` is for the options that a function takes in another way than `export` does.
    """
    spellings = own_spellings or {}
    try:
        yield
    except Refusal as refusal:
        refusal.args = (refusal.message.spelled(lambda option: spellings.get(option) or as_argument(option)),)
        raise


def as_argument(option: Option) -> str:
    """The option as a caller of `export` writes it: `--image-layout hwc` is `image_layout="hwc"`."""
    declaration = (Output.declarations() | Options.declarations()).get(option.name)
    if declaration and declaration.kind is bool:
        return f"{option.name}=True"
    if declaration is None or option.value is None:
        return f"`{option.name}`"
    if option.value == declaration.metavar:
        return f"{option.name}=..."
    if declaration.kind in (int, float):
        return f"{option.name}={option.value}"
    return f"{option.name}={json.dumps(option.value, ensure_ascii=False)}"
