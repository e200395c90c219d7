"""Loads, plays and traces a Stable-Baselines3 or sb3-contrib checkpoint in the user's interpreter.

Only the policy is built. An algorithm's `predict` adds nothing to a deterministic action, and its class is not saved.
"""

import base64
import json
import re
import sys
from pathlib import Path
from typing import Any, Dict

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common import vec_env

from ....checking.probe import spaces, torch_graphs
from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.user_code import CheckpointUnpickler, UserCode
from ....wrappers.probe.vector_wrappers import wrap
from .outputs import OutputRecorder

_SB3_VERSION = tuple(map(int, re.findall(r"\d+", stable_baselines3.__version__)[:2]))


def run(job: Dict[str, Any], folder: Path) -> Dict[str, object]:
    gym = sys.modules["gymnasium" if _SB3_VERSION >= (2,) else "gym"]
    loader = CheckpointUnpickler(UserCode(job["code"]), foreign=job["python"] not in (None, list(sys.version_info[:2])))
    episodes = TestEpisodes(gym, job, folder)
    policy = _load_policy(folder, loader, spaces.space_from_json(gym, job["model_space"]), episodes.action_space)
    outputs = OutputRecorder(policy)

    environment = wrap(vec_env, episodes.environment(), job["wrappers"], loader)
    observation, state = environment.reset(), None
    while not episodes.finished:
        mask = {"action_masks": episodes.value_in_current_row("mask")[None] > 0} if outputs.masked else {}
        starts = np.array([episodes.value_in_current_row("episode_start")])
        action, state = policy.predict(observation, state, starts, deterministic=True, **mask)
        episodes.outputs = torch_graphs.tensors_to_numpy(outputs.tensors)
        observation = environment.step(action)[0]
    episodes.save()

    report = outputs.action_decoding_flags
    if job["trace"]:
        report["network"] = torch_graphs.trace(policy, *outputs.example_inputs_and_forward_fn(state), folder)
    return report


def _load_policy(folder: Path, loader: CheckpointUnpickler, observation_space: object, action_space: object) -> Any:
    data = json.loads((folder / "data").read_text())
    policy_class = _unpickle_if_serialized(data["policy_class"], loader)
    arguments = _unpickle_if_serialized(data["policy_kwargs"], loader)
    loader.code.load()
    # `BaseAlgorithm.load` updates the `device` and `net_arch` of old checkpoints in the same way.
    arguments.pop("device", None)
    layers = arguments.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[0], dict) and _SB3_VERSION >= (1, 8):
        arguments["net_arch"] = layers[0]
    schedule = [] if "n_delta" in data else [lambda progress: 0.0]  # ARS's policy takes no learning rate.
    maskable = any(kind.__module__.startswith("sb3_contrib.common.maskable") for kind in policy_class.__mro__)
    if "gae_lambda" in data and not maskable:
        arguments["use_sde"] = data["use_sde"]
    policy = policy_class(observation_space, action_space, *schedule, **arguments)

    saved = torch.load(str(folder / "policy.pth"), map_location="cpu")
    weights = {name.replace("_orig_mod.", ""): tensor for name, tensor in saved.items()}
    for name in policy.state_dict().keys() - weights.keys():
        if name.startswith(("pi_features_extractor.", "vf_features_extractor.")) and name[3:] in weights:
            weights[name] = weights[name[3:]]  # Before SB3 1.7, a shared extractor was saved only once.
    policy.load_state_dict(weights)
    return policy.eval()


def _unpickle_if_serialized(value: object, loader: CheckpointUnpickler) -> Any:
    if isinstance(value, dict) and ":serialized:" in value:
        return loader.loads(base64.b64decode(value[":serialized:"]))
    return value
