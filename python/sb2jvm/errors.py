"""This module defines the exceptions with which sb2jvm refuses an input, and the messages that name options."""

import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

DEBUG_ENV_VARIABLE = "SB2JVM_DEBUG"
"""Setting this environment variable makes the command line show the traceback of a refusal."""
_MAX_QUOTED_ERROR_LENGTH = 400


@dataclass(frozen=True)
class Option:
    """This is an option that an error message names, with the value to give it or a placeholder such as FILE.

    `name` is the argument's name in Python. `str` gives the option as it is typed on the command line.
    """

    name: str
    value: str | None = None

    @classmethod
    def from_flag(cls, text: str) -> "Option":
        """Parses a command-line text such as `--frame-stack 4` into an option."""
        flag, _, value = text.partition(" ")
        name = "out" if flag == "-o" else flag.removeprefix("--").replace("-", "_")
        return cls(name, value or None)

    @property
    def flag(self) -> str:
        return "-o" if self.name == "out" else "--" + self.name.replace("_", "-")

    def __str__(self) -> str:
        return self.flag if self.value is None else f"{self.flag} {self.value}"


class Message(str):
    """This string remembers which options it names, so that they can be shown as flags or as Python arguments.

    The template is a literal for `str.format`, in which a field that is a flag becomes an `Option`:

        Message("{path} is named like a jar. Add {--format jar}.", path=path)

    A value that is an `Option` or a `Message` keeps its options, and so do `+` and `join`. Any other value is only
    text, even if it looks like a flag. An f-string, or another method of `str`, gives a plain string with the flags.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, template: str, /, **values: object) -> "Message":
        formatter = string.Formatter()
        parts: list[str | Option] = []
        for text, field, specification, conversion in formatter.parse(template):
            parts.append(text)
            if field is None:
                continue
            value = Option.from_flag(field) if field.startswith("-") else values[field]
            if isinstance(value, Option | Message):
                parts.append(value)
            else:
                parts.append(format(formatter.convert_field(value, conversion), specification or ""))
        return cls.from_parts(*parts)

    @classmethod
    def from_parts(cls, *pieces: str | Option) -> "Message":
        """Concatenates strings and options into one message, without reading any string as a template."""
        parts: list[str | Option] = []
        for piece in pieces:
            parts += piece.parts if isinstance(piece, Message) else [piece]
        message = str.__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(parts)
        return message

    def __reduce__(self) -> tuple[object, ...]:
        return Message.from_parts, self.parts

    def __add__(self, other: str) -> "Message":
        return Message.from_parts(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message.from_parts(other, self)

    def join(self, pieces: Iterable[str | Option], /) -> "Message":
        separated: list[str | Option] = []
        for piece in pieces:
            separated += [self, piece]
        return Message.from_parts(*separated[1:])

    def format_options_with(self, spell: Callable[[Option], str]) -> str:
        """Returns the message's text, with each option formatted by the function `spell`."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)


class Refusal(Exception):
    """This error means that no correct export can be made. Its message gives the cause and the next step."""

    def __init__(self, message: str) -> None:
        super().__init__(str(message))
        self.message = Message.from_parts(message)

    @property
    def options(self) -> tuple[Option, ...]:
        """Returns the options that the error message names, in order and without repeats."""
        return tuple(dict.fromkeys(part for part in self.message.parts if isinstance(part, Option)))


class NeedsOptions(Refusal):
    """This refusal means that the user must pass more options. `facts` maps each needed option to the reason."""

    trainer = ""
    algorithm = ""

    def __init__(self, message: str, facts: Mapping[Option, str]) -> None:
        super().__init__(message)
        self.facts = dict(facts)


def format_missing_options(facts: Mapping[Option, str]) -> Message:
    """Formats each missing option and its reason as an indented line that starts with a line break."""
    lines = [Message("\n  {option}: {reason}", option=option, reason=reason) for option, reason in facts.items()]
    return Message.from_parts(*lines)


class MissingFacts(NeedsOptions):
    """This refusal names every fact that the checkpoint's files lack, so that one more attempt is enough."""

    def __init__(self, trainer: str, algorithm: str, facts: Mapping[Option, str]) -> None:
        cause = f"The files do not decide this {trainer} policy's action. State what is missing:"
        super().__init__(cause + format_missing_options(facts), facts)
        self.trainer = trainer
        self.algorithm = algorithm


class CustomNetwork(NeedsOptions):
    """This refusal means that the network's forward pass is the user's own code, which only tracing can export."""

    def __init__(self, reason: str, alternative: str = "") -> None:
        cause = reason + ", so the files do not define the network."
        if alternative:
            cause += " " + alternative
        advice = Message(
            " To trace it with the real trainer, pass {--python} with the interpreter that trained it, "
            "and {--code} with the file that defines it. That route runs the checkpoint's code."
        )
        super().__init__(cause + advice, {Option("python"): cause})


def describe_error(error: BaseException) -> str:
    """Gives an error's class and the start of its text, for a refusal to quote."""
    return f"{type(error).__name__}: {str(error)[:_MAX_QUOTED_ERROR_LENGTH]}"


@contextmanager
def naming_trainer_in_refusals(trainer: str, algorithm: str = "") -> Iterator[None]:
    """Adds the trainer's and the algorithm's names to any `NeedsOptions` raised in the block, for `inspect` to show."""
    try:
        yield
    except NeedsOptions as undecided:
        undecided.trainer = undecided.trainer or trainer
        undecided.algorithm = undecided.algorithm or algorithm
        raise


@contextmanager
def refusing_corrupt_file(name: object) -> Iterator[None]:
    """Turns an error in the block into a refusal that calls the file corrupt. Only parsing belongs in the block."""

    def corrupt_file_message(failure: str) -> str:
        return (
            f"{name} is corrupt, truncated or in a layout that sb2jvm does not know ({failure}). Copy or save it again."
        )

    with _errors_as_refusals(name, corrupt_file_message):
        yield


@contextmanager
def refusing_unexpected_errors(name: object) -> Iterator[None]:
    """Turns an unexpected error in the block into a refusal that suggests a bug in sb2jvm, not a bad file."""

    def possible_bug_message(failure: str) -> str:
        return (
            f"sb2jvm failed on {name} ({failure}). This may be a bug in sb2jvm, or content that it does not know. "
            f"Please report it, with the traceback that {DEBUG_ENV_VARIABLE}=1 shows."
        )

    with _errors_as_refusals(name, possible_bug_message):
        yield


@contextmanager
def _errors_as_refusals(name: object, message: Callable[[str], str]) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except RecursionError as error:
        raise Refusal(f"{name} is nested past the limit, so it cannot be read.") from error
    except OSError as error:
        # Only os.getcwd raises FileNotFoundError without a file name.
        if isinstance(error, FileNotFoundError) and error.filename is None:
            raise Refusal("The current folder was deleted. Change to one that exists.") from error
        raise Refusal(f"Cannot read {error.filename or name}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise Refusal(f"There is too little memory for {name}.") from error
    except Exception as error:
        raise Refusal(message(describe_error(error))) from error
