"""Builds pickles that name any global, and checkpoints with one part changed."""

import base64
import io
import json
import pickle
import zipfile

import numpy as np


def _body(value):
    return pickle.dumps(value, protocol=3)[2:-1]


def _global(path):
    module, _, name = path.rpartition(".")
    return f"c{module}\n{name}\n".encode()


def reference(path):
    """A pickle of the global itself."""
    return b"\x80\x03" + _global(path) + b"."


def call(path, *args):
    """A pickle that calls the global."""
    return b"\x80\x03" + _global(path) + _body(args) + b"R."


def instance(path, **fields):
    """A pickle of an object of that class."""
    return b"\x80\x03" + _global(path) + b")\x81" + _body(fields) + b"b."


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
    """A Stable-Baselines zip with some attributes replaced. Bytes are pickles."""
    content = members(checkpoint)
    data = json.loads(content["data"])
    for key, value in attributes.items():
        data[key] = {":serialized:": base64.b64encode(value).decode()} if isinstance(value, bytes) else value
    return zipped({**content, "data": json.dumps(data)})


def with_variable(checkpoint, name, data):
    """A Stable-Baselines 2 zip with one variable's `.npy` file replaced."""
    content = members(checkpoint)
    variables = members(io.BytesIO(content["parameters"]))
    return zipped({**content, "parameters": zipped({**variables, f"{name}.npy": data})})
