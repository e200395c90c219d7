"""Records Ray's activations and default settings, against which sb2jvm's tables are tested.

python record_tables.py tests/trainers/rllib_tables.json    # in the environment ray29
"""

import offline_ray  # noqa: F401

# isort: split
import json
import sys
from pathlib import Path

import tensorflow as tf
import torch
from ray.rllib.models import MODEL_DEFAULTS
from ray.rllib.models.utils import get_activation_fn, get_filter_config

INPUTS = [-7.0, -2.5, -0.5, 0.0, 0.75, 2.0, 6.5]
# RLlib looks an activation's name up in torch.nn or in tf.nn.
TORCH = "tanh relu elu swish silu ReLU6 SELU GELU Mish Sigmoid Softplus Softsign Hardswish LeakyReLU"
TF = "tanh relu relu6 elu selu gelu swish silu sigmoid softplus softsign leaky_relu"
IMAGES = [(480, 640), (240, 320), (96, 96), (84, 84), (64, 64), (42, 42), (10, 10)]
SETTINGS = "fcnet_hiddens fcnet_activation conv_activation post_fcnet_hiddens post_fcnet_activation"


def activations():
    for name in TORCH.split():
        yield f"torch {name}", get_activation_fn(name, "torch")()(torch.tensor(INPUTS)).tolist()
    for name in TF.split():
        yield f"tf {name}", get_activation_fn(name, "tf")(tf.constant(INPUTS)).numpy().tolist()


if __name__ == "__main__":
    tables = {
        "inputs": INPUTS,
        "activations": dict(activations()),
        "conv_filters": {f"{height} {width}": get_filter_config([height, width, 3]) for height, width in IMAGES},
        "model": {key: MODEL_DEFAULTS[key] for key in SETTINGS.split()},
    }
    Path(sys.argv[1]).write_text(json.dumps(tables) + "\n")
