"""Records the actions of the case ppo-box under each of torch's activations.

    python record_activations.py tests/trainers/sb3_activations.npz

For each name, the file has the pickled `policy_kwargs` and the actions that the real `predict` gives with them.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
from stable_baselines3 import PPO
from torch import nn

CASE = Path(__file__).resolve().parents[2] / "corpus" / "sb3" / "ppo-box"
SCALE = 3  # Observations are scaled by this factor so that they reach the bends of ReLU6 and Hardswish.
PLAIN = """ReLU ReLU6 Tanh Sigmoid SELU SiLU Mish Softsign Hardswish Hardsigmoid LogSigmoid Softplus Identity ELU CELU
    GELU LeakyReLU RReLU Hardtanh Softshrink Tanhshrink"""
ACTIVATIONS = {
    **{name: getattr(nn, name) for name in PLAIN.split()},
    "ReLU in place": partial(nn.ReLU, inplace=True),
    "ELU with alpha": partial(nn.ELU, 0.3),
    "CELU with alpha": partial(nn.CELU, alpha=2.5),
    "GELU by tanh": partial(nn.GELU, "tanh"),
    "LeakyReLU with a slope": partial(nn.LeakyReLU, 0.3),
    "RReLU with bounds": partial(nn.RReLU, 0.1, 0.7),
    "Hardtanh with bounds": partial(nn.Hardtanh, -0.5, 2.0),
    "Softshrink with lambda": partial(nn.Softshrink, 0.2),
    "Softplus with a threshold": partial(nn.Softplus, 0.5, 30),
}


def main():
    observations = np.load(CASE / "expected.npz")["obs"][:32] * SCALE
    layers = PPO.load(CASE / "model.zip").policy_kwargs
    arrays = {"obs": observations}
    for name, activation in ACTIVATIONS.items():
        arguments = {**layers, "activation_fn": activation}
        model = PPO.load(CASE / "model.zip", custom_objects={"policy_kwargs": arguments})
        arrays[f"{name}/arguments"] = np.frombuffer(pickle.dumps(arguments), np.uint8)
        arrays[f"{name}/action"] = model.predict(observations, deterministic=True)[0]
    np.savez_compressed(sys.argv[1], **arrays)


if __name__ == "__main__":
    main()
