"""This module builds pickles that name any Python global, and checkpoints with one part changed."""

import base64
import io
import json
import pickle
import zipfile

import numpy as np


def _pickle_opcodes_of(value):
    return pickle.dumps(value, protocol=3)[2:-1]


def _global_opcode(path):
    module, _, name = path.rpartition(".")
    return f"c{module}\n{name}\n".encode()


def reference(path):
    """Returns a pickle that refers to the Python global with the dotted name `path`."""
    return b"\x80\x03" + _global_opcode(path) + b"."


def call(path, *args):
    """Returns a pickle that calls the Python global with the dotted name `path`."""
    return b"\x80\x03" + _global_opcode(path) + _pickle_opcodes_of(args) + b"R."


def instance(path, **fields):
    """Returns a pickle of an object with the given fields, whose class has the dotted name `path`."""
    return b"\x80\x03" + _global_opcode(path) + b")\x81" + _pickle_opcodes_of(fields) + b"b."


def members(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(content, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in content.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def with_attributes(checkpoint, **attributes):
    """Returns a Stable-Baselines zip with some attributes replaced. A value in bytes is stored as a pickle."""
    content = members(checkpoint)
    data = json.loads(content["data"])
    for key, value in attributes.items():
        data[key] = {":serialized:": base64.b64encode(value).decode()} if isinstance(value, bytes) else value
    return zipped({**content, "data": json.dumps(data)})


def with_variable(checkpoint, name, data):
    """Returns a Stable-Baselines 2 zip with one variable's `.npy` file replaced."""
    content = members(checkpoint)
    variables = members(io.BytesIO(content["parameters"]))
    return zipped({**content, "parameters": zipped({**variables, f"{name}.npy": data})})
