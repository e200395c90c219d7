"""Temporarily replaces an attribute of a library."""

import contextlib
from typing import Iterator


@contextlib.contextmanager
def patch_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Sets an attribute for the duration of the block. A missing attribute, as in an old torch, is left missing."""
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
