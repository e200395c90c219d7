"""Tells the trainers' files apart by content, without importing any reader."""

import re

from sb2jvm.errors import Refusal
from sb2jvm.loading.source import Source

WHAT_TO_PASS = "Pass the file from Stable-Baselines' model.save, RLlib's checkpoint folder, or ML-Agents' .pt file"

_TORCH_LEGACY = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
_RLLIB_FILES = (
    "rllib_checkpoint.json",
    "*_state.pkl",
    "class_and_ctor_args.pkl",
    "checkpoint[-_][0-9]*",
    "params.json",
    "*.tune_metadata",
)
_MLAGENTS_FILES = ("configuration.yaml", "*.pt", "*/checkpoint.pt")
# Stable-Baselines 2 pickles a pair: the model's attributes, then its weights.
_STARTS_WITH_DICT = re.compile(rb"\x80.(\x95.{8})?}", re.DOTALL)
_IS_PAIR = re.compile(rb"\x86(\x94|q.|r.{4})\.\Z", re.DOTALL)
# The first global of a pickle that holds one object.
_FIRST_CLASS = re.compile(rb"\x80.(?:\x95.{8})?(?:c[\w.]+\n(\w+)\n|\x8c.[\w.]+\x94\x8c.(\w+))", re.DOTALL)


def first_class(source: Source) -> str:
    """The name of the pickled object's class, read from the first bytes alone; empty for anything else."""
    match = _FIRST_CLASS.match(source.head)
    return (match[1] or match[2]).decode() if match else ""


def baselines_reader(source: Source) -> str | None:
    """The reader for a Stable-Baselines model. Cheap enough to ask of every file in a folder."""
    if source.holds("data", "policy.pth"):
        return "sb3"
    if source.holds("data", "parameters") or (_STARTS_WITH_DICT.match(source.head) and _IS_PAIR.search(source.tail)):
        return "sb2"
    return None


def reader_for(source: Source) -> str:
    """The name of the package in `sb2jvm.readers` that reads this checkpoint."""
    if reader := baselines_reader(source):
        return reader
    if source.kind == "onnx":
        return "unity_onnx"
    if source.head.startswith(_TORCH_LEGACY) or (source.kind == "zip" and source.holds("data.pkl")):
        return "mlagents"
    if source.kind == "folder":
        for reader, patterns in (("rllib", _RLLIB_FILES), ("mlagents", _MLAGENTS_FILES)):
            if any(any(source.path.glob(pattern)) for pattern in patterns):
                return reader
        raise source.mistake(f"is a folder, but no checkpoint that sb2jvm knows. {WHAT_TO_PASS}")
    _refuse_side_file(source)
    if source.kind == "pickle" and first_class(source) in ("", "OrderedDict"):
        return "rllib"
    raise source.mistake(f"is not a checkpoint of Stable-Baselines 2 or 3, RLlib, MARLlib or ML-Agents. {WHAT_TO_PASS}")


def _refuse_side_file(source: Source) -> None:
    name = first_class(source)
    if name in ("VecNormalize", "RunningMeanStd"):
        raise Refusal(
            f"{source.path} holds VecNormalize statistics, not a model. "
            "Pass the model, and this file with --vec-normalize."
        )
    if name.endswith("Buffer"):
        raise Refusal(f"{source.path} is a replay buffer ({name}), not a model. Pass the model that was saved with it.")
