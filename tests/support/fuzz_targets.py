"""This module lists the parsers that fuzz.py tests, and real inputs for the fuzzer to start from."""

import base64
import io
import json
import pickle
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from cases import all_cases, case
from forgeries import members, zipped
from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.exporting import manifest_for_checkpoint
from sb2jvm.loading.pickles import unpickle
from sb2jvm.loading.torch import Tensor, load_torch
from sb2jvm.options import Options
from sb2jvm.policy.space_syntax import parse_space
from sb2jvm.trainers.sb2.algorithms import identify_algorithm
from sb2jvm.trainers.sb2.policy_class import arguments_reaching_stock_policy

LEGACY_MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, 2)
TORCH_MEMBERS = members(io.BytesIO(members(case("sb3/ppo-box").checkpoint)["policy.pth"]))
TORCH_PICKLE = next(name for name in TORCH_MEMBERS if name.endswith("data.pkl"))


def fuzz_pickle(data):
    repr(unpickle(data, "input"))


def fuzz_torch(data):
    """Loads the input as a legacy torch file, or else as the pickle in a zip, since a fuzzed zip would fail its CRC."""
    legacy = data.startswith(LEGACY_MAGIC)
    loaded = load_torch(data if legacy else zipped({**TORCH_MEMBERS, TORCH_PICKLE: data}, zipfile.ZIP_STORED))
    for value in loaded.values() if isinstance(loaded, dict) else ():
        if isinstance(value, Tensor):
            value.array()


def fuzz_constructor(data):
    with refusing_corrupt_file("input"):
        repr(
            arguments_reaching_stock_policy({"policy": unpickle(data, "input")}, identify_algorithm({"noptepochs": 1}))
        )


def fuzz_space(data):
    str(parse_space(data.decode(errors="replace"), "--observation-space"))


def fuzz_checkpoint(data):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(data)
        manifest_for_checkpoint(Path(folder, "input"), Options())


TARGETS = {
    "pickle": fuzz_pickle,
    "torch": fuzz_torch,
    "constructor": fuzz_constructor,
    "space": fuzz_space,
    "checkpoint": fuzz_checkpoint,
}


def attempt(target, data):
    """Runs the named parser on the data, and returns whether it accepted the data."""
    with suppress(Refusal):
        TARGETS[target](data)
        return True
    return False


def seeds(target):
    cases = all_cases("parity", "needs-framework")
    if target == "space":
        return [text.encode() for each in cases for key, text in each.facts.items() if key.endswith("_space")]
    if target == "checkpoint":
        return [each.checkpoint.read_bytes() for each in cases if each.checkpoint.is_file()]
    if target == "torch":
        legacy = [LEGACY_MAGIC, pickle.dumps(1001), pickle.dumps({})]
        keys = [name.rpartition("/")[2] for name in TORCH_MEMBERS if "/data/" in name]
        storages = [TORCH_MEMBERS[TORCH_PICKLE.replace(".pkl", f"/{key}")] for key in keys]
        tail = [(len(storage) // 4).to_bytes(8, "little") + storage for storage in storages]
        return [
            TORCH_MEMBERS[TORCH_PICKLE],
            b"".join([*legacy, TORCH_MEMBERS[TORCH_PICKLE], pickle.dumps(keys), *tail]),
        ]
    zips = [each.checkpoint for each in cases if each.name.startswith("sb") and zipfile.is_zipfile(each.checkpoint)]
    attributes = [item for path in zips for item in json.loads(members(path)["data"]).items()]
    pickles = [(key, value[":serialized:"]) for key, value in attributes if ":serialized:" in str(value)]
    found = [base64.b64decode(text) for key, text in pickles if target == "pickle" or key == "policy"]
    return found + [pickle.dumps([np.eye(2), np.array([None]), {1}], protocol) for protocol in range(6)]
