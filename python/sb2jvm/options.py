"""This module declares each export option once, for both the command line and the Python API."""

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

_ACCEPTED_TYPES: dict[type, tuple[tuple[type, ...], str]] = {
    bool: ((bool, np.bool_), "True or False"),
    int: ((numbers.Integral,), "a whole number"),
    float: ((numbers.Real,), "a number"),
    str: ((str,), "a string"),
    Path: ((str, os.PathLike), "a path"),
}
"""This maps each kind of option to the types that a caller may pass, and to their description for an error message."""


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Expands `~` in a path, which no shell does in Python, in Windows' cmd or in `--output=~/x.onnx`."""
    return Path(os.path.expanduser(path))


@dataclass(frozen=True)
class OptionDeclaration:
    """This declares one option. `kind` is `bool` for a flag, `int` for a count, `float`, `Path`, `str` or choices."""

    kind: type | tuple[str, ...]
    help: str
    metavar: str | None = None
    aliases: tuple[str, ...] = ()
    """These are further flags for the option, besides the flag that follows from its name."""
    repeated: bool = False
    """This is true if the option may be given several times, which makes its value a tuple."""

    def convert_value(self, name: str, value: object) -> object:
        """Converts a value to the option's type. Another type raises TypeError, since `force="no"` would be true."""
        if not self.repeated:
            return self._convert_item(name, value)
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self._convert_item(name, item) for item in items)

    def _convert_item(self, name: str, value: object) -> object:
        kind = str if isinstance(self.kind, tuple) else self.kind
        types, description = _ACCEPTED_TYPES[kind]
        if not isinstance(value, types) or (isinstance(value, bool) and kind is not bool):
            raise TypeError(f"{name} is {value!r:.100}, but must be {description}.")
        converted = expand_user_path(cast(str, value)) if kind is Path else kind(value)
        if isinstance(self.kind, tuple) and converted not in self.kind:
            raise ValueError(f"{name} is {value!r:.100}, but must be one of {', '.join(self.kind)}.")
        if isinstance(converted, int) and kind is int and converted < 1:
            raise ValueError(f"{name} is {value}, but must be 1 or more.")
        return converted


def _option(
    kind: type | tuple[str, ...], help: str, metavar: str | None = None, default: object = None, **details: Any
) -> Any:
    return field(default=default, metadata={"declaration": OptionDeclaration(kind, help, metavar, **details)})


def _flag_field(help: str) -> Any:
    return _option(bool, help, default=False)


@dataclass(frozen=True)
class OptionGroup:
    """This is the base of a dataclass of options. It checks each field's value against the field's declaration."""

    @classmethod
    def declarations(cls) -> dict[str, OptionDeclaration]:
        return {each.name: each.metadata["declaration"] for each in fields(cls)}

    @classmethod
    def command_line_flags(cls, name: str) -> tuple[str, ...]:
        return (Option(name).flag, *cls.declarations()[name].aliases)

    @staticmethod
    def format_option_list(names: set[str]) -> Message:
        """Returns the named options as a comma-separated list for an error message."""
        return Message(", ").join(Option(name) for name in sorted(names))

    def __post_init__(self) -> None:
        declarations = self.declarations()
        for name in self.names_set_by_user():
            object.__setattr__(self, name, declarations[name].convert_value(name, getattr(self, name)))

    def options_set_by_user(self) -> list[Option]:
        """Returns each option that the user set, with its value. A repeated option appears once for each value."""
        given = []
        for name, declaration in self.declarations().items():
            if name not in self.names_set_by_user():
                continue
            value = getattr(self, name)
            if declaration.kind is bool:
                given.append(Option(name))
            elif declaration.repeated:
                given += [Option(name, item) for item in value]
            else:
                given.append(Option(name, str(value)))
        return given

    def names_set_by_user(self) -> set[str]:
        """Returns the names of the options that the user set."""
        return {each.name for each in fields(self) if getattr(self, each.name) is not each.default}


@dataclass(frozen=True)
class OutputOptions(OptionGroup):
    """These options say what to write, where to write it, and which recorded steps the export must reproduce."""

    out: Path | None = _option(
        Path, "The default is the checkpoint's name, in the current folder.", aliases=("--output",)
    )
    format: Format = _option(get_args(Format), "The default is onnx.", default="onnx")
    class_name: str | None = _option(str, "The class in a jar. The default comes from the output's name.", "a.b.Name")
    sampling: bool = _flag_field("Also allow drawing actions as in training.")
    force: bool = _flag_field("Replace an output file that is not an export.")
    against: Path | None = _option(Path, "Write nothing unless it gives the actions of these rows.", "ROWS.npz")


@dataclass(frozen=True)
class Options(OptionGroup):
    """These options state facts about training that a checkpoint's files may lack."""

    policy: str | None = _option(str, "Which policy or behaviour of several.", "ID")
    vec_normalize: Path | None = _option(Path, "The VecNormalize statistics.", "FILE")
    no_vec_normalize: bool = _flag_field("Observations were not normalised.")
    clip_obs: float | None = _option(float, "VecNormalize's clip_obs, which a bare obs_rms.pkl lacks.", "X")
    frame_stack: int | None = _option(int, "Take single frames, and stack N.", "N")
    frame_axis: Literal["first", "last"] | None = _option(
        ("first", "last"), "The axis of the environment's frames along which they were stacked."
    )
    observation_space: str | None = _option(str, "A space that was not saved, such as 'Box(-1,1,(4,))'.", "SPACE")
    action_space: str | None = _option(str, "A space that was not saved, such as 'Discrete(3)'.", "SPACE")
    activation: str | None = _option(str, "The network is the trainer's stock one, with this activation.", "NAME")
    no_connectors: bool = _flag_field("A lone RLModule had no filter, flattening or rescaling.")
    image_layout: Literal["hwc", "chw"] | None = _option(("hwc", "chw"), "How the environment lays out its images.")
    sensor_shapes: str | None = _option(str, "ML-Agents' sensors in order, such as 3x28x36,4.", "SHAPES")
    returns: str | None = _option(
        str, "What an ONNX actor gives: action, unclipped, unit, tanh, logits or values.", "WORD"
    )
    mean_and_log_std: bool = _flag_field("An ONNX actor gives the means, and then as many log deviations.")
    state: tuple[str, ...] | None = _option(
        str, "An ONNX actor's input that is memory, and the output with its next value.", "IN=OUT", repeated=True
    )
    output_name: tuple[str, ...] | None = _option(
        str, "The tensor that is an ONNX actor's result.", "NAME", repeated=True
    )
    fixed: tuple[str, ...] | None = _option(str, "An ONNX actor's constant input.", "NAME=VALUE", repeated=True)
    mask: bool = _flag_field("Java passes an ONNX actor a mask of the allowed choices.")
    mask_key: str | None = _option(str, "The observation's key that holds such a mask.", "KEY")
    python: Path | None = _option(
        Path,
        "Load the checkpoint with the real trainer in this interpreter. This runs the checkpoint's code.",
        "PYTHON",
    )
    code: Path | None = _option(Path, "With --python: your file that defines the network.", "FILE")


_PREPROCESSING_OPTIONS = {"vec_normalize", "clip_obs", "frame_stack", "frame_axis", "image_layout", "mask", "mask_key"}
"""These options each describe a processing step between the environment and the network."""


def advice_on_unused_options(names: set[str], remedy: str) -> str:
    """Returns advice on options that this export ignores, with `remedy` if one names a step that training may use."""
    if names.isdisjoint(_PREPROCESSING_OPTIONS):
        return "Leave it out."
    return f"If the policy was trained with that step, {remedy}. If it was not, leave the option out."


@contextmanager
def refusals_in_python_spelling(own_spellings: Mapping[Option, str] | None = None) -> Iterator[None]:
    """Makes any refusal raised in the block show its options as Python arguments instead of command-line flags.

    `own_spellings` is for the options that a function takes in another way than `export` does.
    """
    spellings = own_spellings or {}
    try:
        yield
    except Refusal as refusal:
        refusal.args = (
            refusal.message.format_options_with(lambda option: spellings.get(option) or as_python_argument(option)),
        )
        raise


def as_python_argument(option: Option) -> str:
    """Formats an option as an argument of `export`: `--image-layout hwc` becomes `image_layout="hwc"`."""
    declaration = (OutputOptions.declarations() | Options.declarations()).get(option.name)
    if declaration and declaration.kind is bool:
        return f"{option.name}=True"
    if declaration is None or option.value is None:
        return f"`{option.name}`"
    if option.value == declaration.metavar:
        return f"{option.name}=..."
    if declaration.kind in (int, float):
        return f"{option.name}={option.value}"
    return f"{option.name}={json.dumps(option.value, ensure_ascii=False)}"
