"""Replaces an attribute of a library for a while."""

import contextlib
from typing import Any, Iterator


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Old releases of torch lack some of the names, and nothing calls them there."""
    if not hasattr(owner, name):
        yield
        return
    original, inherited = getattr(owner, name), name not in vars(owner)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if inherited:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
