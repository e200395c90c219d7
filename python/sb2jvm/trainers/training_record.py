"""Helps to read a trainer's record of training progress. No action depends on it, so damage there stops no export."""

import math
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real

from sb2jvm.errors import Refusal

NEVER_TRAINED_NOTE = (
    "The model never trained: its files count no update. Unless you set its weights in another way, they are random."
)


def ignoring_unreadable_record() -> suppress:
    """Returns a context manager that suppresses the errors from an unreadable or unfamiliar training record."""
    return suppress(Refusal, OSError, ValueError, TypeError, LookupError, AttributeError)


def mean_return(returns: Iterable[object]) -> float | None:
    """Returns the mean of the finite episode returns, or None if there are none."""
    finite = [float(each) for each in returns if isinstance(each, Real) and math.isfinite(each)]
    return sum(finite) / len(finite) if finite else None
