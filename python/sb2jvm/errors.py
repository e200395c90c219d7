"""The ways in which sb2jvm says no."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Refusal(Exception):
    """No right export can be made. The message gives the cause and the next step."""


class MissingFacts(Refusal):
    """The files do not decide the action. `facts` maps each option that is needed to the reason."""

    def __init__(self, trainer: str, algorithm: str, facts: Mapping[str, str]) -> None:
        lines = "".join(f"\n  {option}: {reason}" for option, reason in facts.items())
        super().__init__(f"The files do not decide this {trainer} policy's action. State what is missing:{lines}")
        self.trainer = trainer
        self.algorithm = algorithm
        self.facts = dict(facts)


class CustomNetwork(Refusal):
    """The forward pass is in the user's own code, so only tracing can export it."""

    def __init__(self, reason: str, alternative: str = "") -> None:
        super().__init__(
            f"{reason}, so the files do not define the network. {alternative + ' ' if alternative else ''}"
            "To trace it with the real trainer, pass --python with the interpreter that trained it, "
            "and --code with the file that defines it. That route runs the checkpoint's code."
        )


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever malformed data causes into a refusal that names the file."""
    try:
        yield
    except Refusal:
        raise
    except OSError as error:
        raise Refusal(f"Cannot read {error.filename or name}: {error.strerror or error}.") from error
    except Exception as error:
        raise Refusal(
            f"{name} is corrupt, truncated or in a layout that sb2jvm does not know "
            f"({type(error).__name__}: {str(error)[:200]}). Copy or save it again."
        ) from error
