"""Records the actions of the case ppo2-shared-relu-box under each of TensorFlow's activations.

    python record_activations.py tests/trainers/sb2_activations.npz

For each name, the file has the pickled `policy_kwargs` and the actions that the real `predict` gives with them.
"""

import sys
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import tensorflow as tf
from stable_baselines import PPO2

CASE = Path(__file__).resolve().parents[2] / "corpus" / "sb2" / "ppo2-shared-relu-box"
SCALE = 3  # Observations are scaled by this factor so that they reach the upper bend of relu6.
PLAIN = "tanh relu sigmoid elu selu softplus softsign leaky_relu relu6"
ACTIVATIONS = {
    **{name: getattr(tf.nn, name) for name in PLAIN.split()},
    "identity": tf.identity,
    "leaky_relu with a slope": partial(tf.nn.leaky_relu, alpha=0.05),
}


def main() -> None:
    path = str(CASE / "model.zip")
    observations = np.load(str(CASE / "expected.npz"))["obs"][:32] * SCALE
    layers = PPO2._load_from_file(path)[0]["policy_kwargs"]
    arrays = {"obs": observations}
    for name, activation in ACTIVATIONS.items():
        arguments = {**layers, "act_fun": activation}
        model = PPO2.load(path, custom_objects={"policy_kwargs": arguments})
        arrays[f"{name}/arguments"] = np.frombuffer(cloudpickle.dumps(arguments), np.uint8)
        arrays[f"{name}/action"] = model.predict(observations, deterministic=True)[0]
        model.sess.close()
    np.savez_compressed(sys.argv[1], **arrays)


if __name__ == "__main__":
    main()
