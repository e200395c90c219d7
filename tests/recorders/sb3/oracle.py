"""Records the actions that the environment receives from the real trainer's `predict`."""

from __future__ import annotations

import numpy as np
import torch
from definition import spaces
from models import output_layer
from replay import Arrays, ReplayEnv, flatten
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import distributions

TIE_MARGIN = 1e-3


def gap(scores: torch.Tensor) -> float:
    best = scores.flatten().topk(2).values
    return float(best[0] - best[1])


def last_decision(model: BaseAlgorithm, output: torch.Tensor) -> tuple[float, Arrays]:
    """Returns how far the latest `predict` was from a tie between actions, and its action distribution."""
    holder = getattr(getattr(model.policy, "actor", model.policy), "action_dist", None)
    if holder is None:
        if isinstance(model.action_space, spaces.Box):
            return np.inf, {}
        return gap(output.reshape(-1, int(model.action_space.n)).mean(0)), {}
    law = getattr(holder, "distributions", None) or holder.distribution
    if isinstance(law, distributions.Normal):
        return np.inf, {"mean": law.mean[0].numpy(), "std": law.stddev[0].numpy()}
    if isinstance(law, distributions.Bernoulli):
        pairs = torch.stack([1 - law.probs[0], law.probs[0]], dim=1)
        return float(law.logits.abs().min()), {"probs": pairs.flatten().numpy()}
    heads = law if isinstance(law, list) else [law]
    probs = torch.cat([head.logits[0].softmax(0) for head in heads])
    return min(gap(head.logits) for head in heads), {"probs": probs.numpy()}


@torch.no_grad()
def play(model: BaseAlgorithm, env: ReplayEnv) -> tuple[Arrays, np.ndarray]:
    """Plays the fixed observations once. Returns the arrays of expected.npz, and which steps are free of ties."""
    outputs: list[torch.Tensor] = []
    hook = output_layer(model.policy).register_forward_hook(lambda _, __, output: outputs.append(output))
    vec_env, script, decisions = model.get_env(), env.script, []
    vec_env.set_attr("row", 0)
    vec_env.set_attr("received", [])
    observation, state, done = vec_env.reset(), None, np.array([True])
    for _ in script.observations:
        extra = {} if script.masks is None else {"action_masks": env.action_masks()}
        action, state = model.predict(observation, state, done, deterministic=True, **extra)
        decisions.append(last_decision(model, outputs[-1]))
        observation, _, done, _ = vec_env.step(action)
    hook.remove()
    arrays = {
        "obs": np.array([flatten(env.own_space, row) for row in script.observations]),
        "action": np.array(vec_env.get_attr("received")[0]),
        **{key: np.array([law[key] for _, law in decisions], np.float32) for key in decisions[0][1]},
    }
    if script.masks is not None:
        arrays["mask"] = script.masks.astype(np.float32)
    return arrays, np.array([margin >= TIE_MARGIN for margin, _ in decisions])
