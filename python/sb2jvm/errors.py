"""The ways in which sb2jvm says no."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

DEBUG = "SB2JVM_DEBUG"
"""The environment variable that makes the command line show the traceback of a refusal."""


class Refusal(Exception):
    """No right export can be made. The message gives the cause and the next step."""


class Undecided(Refusal):
    """The files do not decide the action, but options would. `facts` maps each of those to the reason."""

    trainer = ""
    algorithm = ""

    def __init__(self, message: str, facts: Mapping[str, str]) -> None:
        super().__init__(message)
        self.facts = dict(facts)


class MissingFacts(Undecided):
    """Names every fact that the files lack, so that one more attempt is enough."""

    def __init__(self, trainer: str, algorithm: str, facts: Mapping[str, str]) -> None:
        lines = "".join(f"\n  {option}: {reason}" for option, reason in facts.items())
        super().__init__(
            f"The files do not decide this {trainer} policy's action. State what is missing:{lines}", facts
        )
        self.trainer = trainer
        self.algorithm = algorithm


class CustomNetwork(Undecided):
    """The forward pass is in the user's own code, so only tracing can export it."""

    def __init__(self, reason: str, alternative: str = "") -> None:
        cause = f"{reason}, so the files do not define the network. {alternative}".strip()
        super().__init__(
            f"{cause} To trace it with the real trainer, pass --python with the interpreter that trained it, "
            "and --code with the file that defines it. That route runs the checkpoint's code.",
            {"--python": cause},
        )


@contextmanager
def concerning(trainer: str, algorithm: str = "") -> Iterator[None]:
    """Tell an `Undecided` from within what is already known, for `inspect` to show."""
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
        raise Refusal(message(f"{type(error).__name__}: {str(error)[:200]}")) from error
