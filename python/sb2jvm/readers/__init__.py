"""Readers turn one trainer's files into a description. They know nothing of ONNX.

A reader is a package with `TRAINER` (its name), `OPTIONS` (the fields of `Options` that it uses) and
`read(source, options) -> Policy`. `detection.py` picks it.
"""

import importlib
from pathlib import Path
from types import ModuleType

from sb2jvm.errors import Refusal, concerning, reading
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.readers.detection import reader_for


def read(checkpoint: Path, options: Options) -> Policy:
    """Describe the policy in a checkpoint of any supported trainer."""
    source = Source(checkpoint)
    with reading(checkpoint):
        reader = chosen(source, options)
        with concerning(reader.TRAINER):
            policy: Policy = reader.read(source, options)
    return policy


def chosen(source: Source, options: Options) -> ModuleType:
    """The checkpoint's reader, once it is known to use every stated option."""
    reader = importlib.import_module(f"{__name__}.{reader_for(source)}")
    if unused := sorted(options.stated() - reader.OPTIONS):
        flags = ", ".join("--" + name.replace("_", "-") for name in unused)
        raise Refusal(f"{source.path} is from {reader.TRAINER}, where {flags} has no meaning. Leave it out.")
    return reader
