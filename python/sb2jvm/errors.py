"""The ways in which sb2jvm says no, and how a refusal names the options that would help."""

import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

DEBUG = "SB2JVM_DEBUG"
"""The environment variable that makes the command line show the traceback of a refusal."""
_SHOWN_CHARACTERS = 400


@dataclass(frozen=True)
class Option:
    """An option that a message names, with the value to give it, or a placeholder such as FILE.

    `name` is the argument's name in Python. `str` gives the option as it is typed on the command line.
    """

    name: str
    value: str | None = None

    @classmethod
    def from_flag(cls, text: str) -> "Option":
        """The option for a text such as `--frame-stack 4`."""
        flag, _, value = text.partition(" ")
        name = "out" if flag == "-o" else flag.removeprefix("--").replace("-", "_")
        return cls(name, value or None)

    @property
    def flag(self) -> str:
        return "-o" if self.name == "out" else "--" + self.name.replace("_", "-")

    def __str__(self) -> str:
        return self.flag if self.value is None else f"{self.flag} {self.value}"


class Message(str):
    """A text that keeps the options it names apart from its other words. As a string, it spells them as flags.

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
        return cls.of(*parts)

    @classmethod
    def of(cls, *pieces: str | Option) -> "Message":
        """The pieces, one after the other. None of them is read as a template."""
        parts: list[str | Option] = []
        for piece in pieces:
            parts += piece.parts if isinstance(piece, Message) else [piece]
        message = str.__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(parts)
        return message

    def __reduce__(self) -> tuple[object, ...]:
        return Message.of, self.parts

    def __add__(self, other: str) -> "Message":
        return Message.of(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message.of(other, self)

    def join(self, pieces: Iterable[str | Option], /) -> "Message":
        separated: list[str | Option] = []
        for piece in pieces:
            separated += [self, piece]
        return Message.of(*separated[1:])

    def spelled(self, spell: Callable[[Option], str]) -> str:
        """The text, with each option as `spell` writes it."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)


class Refusal(Exception):
    """No right export can be made. The message gives the cause and the next step."""

    def __init__(self, message: str) -> None:
        super().__init__(str(message))
        self.message = Message.of(message)

    @property
    def options(self) -> tuple[Option, ...]:
        """The options that the message names, each once and in their order."""
        return tuple(dict.fromkeys(part for part in self.message.parts if isinstance(part, Option)))


class Undecided(Refusal):
    """The files do not decide the action, but options would. `facts` maps each of those options to the reason."""

    trainer = ""
    algorithm = ""

    def __init__(self, message: str, facts: Mapping[Option, str]) -> None:
        super().__init__(message)
        self.facts = dict(facts)


def fact_lines(facts: Mapping[Option, str]) -> Message:
    """An indented line for each option and its reason. Each line starts with a line break."""
    lines = [Message("\n  {option}: {reason}", option=option, reason=reason) for option, reason in facts.items()]
    return Message.of(*lines)


class MissingFacts(Undecided):
    """A refusal that names every fact that the files lack, so that one more attempt is enough."""

    def __init__(self, trainer: str, algorithm: str, facts: Mapping[Option, str]) -> None:
        cause = f"The files do not decide this {trainer} policy's action. State what is missing:"
        super().__init__(cause + fact_lines(facts), facts)
        self.trainer = trainer
        self.algorithm = algorithm


class CustomNetwork(Undecided):
    """The forward pass is in the user's own code, so only tracing can export it."""

    def __init__(self, reason: str, alternative: str = "") -> None:
        cause = reason + ", so the files do not define the network."
        if alternative:
            cause += " " + alternative
        advice = Message(
            " To trace it with the real trainer, pass {--python} with the interpreter that trained it, "
            "and {--code} with the file that defines it. That route runs the checkpoint's code."
        )
        super().__init__(cause + advice, {Option("python"): cause})


def described_error(error: BaseException) -> str:
    """Gives an error's class and the start of its text, for a refusal to quote."""
    return f"{type(error).__name__}: {str(error)[:_SHOWN_CHARACTERS]}"


@contextmanager
def concerning(trainer: str, algorithm: str = "") -> Iterator[None]:
    """Add the trainer and the algorithm to any `Undecided` that is raised inside, for `inspect` to show."""
    try:
        yield
    except Undecided as undecided:
        undecided.trainer = undecided.trainer or trainer
        undecided.algorithm = undecided.algorithm or algorithm
        raise


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever malformed bytes cause into a refusal that names the file. Only parsing belongs inside."""

    def message(failure: str) -> str:
        return (
            f"{name} is corrupt, truncated or in a layout that sb2jvm does not know ({failure}). Copy or save it again."
        )

    with _refusing(name, message):
        yield


@contextmanager
def guarded(name: object) -> Iterator[None]:
    """Turn an error that nothing foresaw into a refusal, which does not blame the user's file."""

    def message(failure: str) -> str:
        return (
            f"sb2jvm failed on {name} ({failure}). This may be a bug in sb2jvm, or content that it does not know. "
            f"Please report it, with the traceback that {DEBUG}=1 shows."
        )

    with _refusing(name, message):
        yield


@contextmanager
def _refusing(name: object, message: Callable[[str], str]) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except RecursionError as error:
        raise Refusal(f"{name} is nested past the limit, so it cannot be read.") from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename is None:  # Only getcwd names no file.
            raise Refusal("The current folder was deleted. Change to one that exists.") from error
        raise Refusal(f"Cannot read {error.filename or name}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise Refusal(f"There is too little memory for {name}.") from error
    except Exception as error:
        raise Refusal(message(described_error(error))) from error
