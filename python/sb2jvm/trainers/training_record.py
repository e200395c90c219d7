"""What a trainer recorded of how training went. None of it decides an action, so a damaged record stops no export."""

import math
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real

from sb2jvm.errors import Refusal

NEVER_TRAINED = (
    "The model never trained: its files count no update. Unless you set its weights in another way, they are random."
)


def skipping_damage() -> suppress:
    """Leaves a block that meets an unreadable record, or one in an unknown layout."""
    return suppress(Refusal, OSError, ValueError, TypeError, LookupError, AttributeError)


def mean_return(returns: Iterable[object]) -> float | None:
    """The mean of the finite numbers among the returns, or None if there are none."""
    finite = [float(each) for each in returns if isinstance(each, Real) and math.isfinite(each)]
    return sum(finite) / len(finite) if finite else None
