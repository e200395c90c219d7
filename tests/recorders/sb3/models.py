"""Builds small models, and gives them random weights and statistics under which the actions vary."""

from __future__ import annotations

import sys
import types
from copy import deepcopy
from typing import Any

import cloudpickle
import numpy as np
import torch
from definition import Case, UserCode, spaces
from replay import Observation, Rng
from stable_baselines3 import A2C
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import nn

ROLLOUT = 16


def load_user_class(code: UserCode) -> type:
    module = types.ModuleType(code.path.stem)
    sys.modules[module.__name__] = module
    exec(compile(code.source, code.path.name, "exec"), module.__dict__)
    if code.by_value:
        cloudpickle.register_pickle_by_value(module)
    return getattr(module, code.class_name)


def build(case: Case, vec_env: VecEnv, seed: int) -> BaseAlgorithm:
    policy_kwargs = {"net_arch": [16, 12], **deepcopy(case.policy_kwargs)}
    if case.policy == "LinearPolicy":
        del policy_kwargs["net_arch"]
    policy: Any = case.policy
    if case.code and case.code.class_name.endswith("Policy"):
        policy = load_user_class(case.code)
    elif case.code:
        policy_kwargs["features_extractor_class"] = load_user_class(case.code)
    if case.algorithm.__name__ == "ARS":
        kwargs: dict[str, Any] = {"n_delta": 2}
    elif issubclass(case.algorithm, OffPolicyAlgorithm):
        her = "replay_buffer_class" in case.model_kwargs
        kwargs = {"buffer_size": 256, "batch_size": 8, "learning_starts": 1000 if her else 8}
    elif case.algorithm is A2C:
        kwargs = {"n_steps": ROLLOUT}
    else:
        kwargs = {"n_steps": ROLLOUT, "batch_size": ROLLOUT}
    kwargs.update(case.model_kwargs)
    return case.algorithm(policy, vec_env, policy_kwargs=policy_kwargs, seed=seed, device="cpu", **kwargs)


def sweep(vec_env: VecEnv, count: int) -> Observation:
    """Returns the next `count` observations of an environment as one batch."""
    seen = [vec_env.reset()]
    idle = np.zeros((1, *vec_env.action_space.shape))
    seen += [vec_env.step(idle)[0] for _ in range(count)]
    if isinstance(seen[0], dict):
        return {key: np.concatenate([row[key] for row in seen[:count]]) for key in seen[0]}
    return np.concatenate(seen[:count])


def randomise_statistics(normaliser: VecNormalize, count: int, rng: Rng) -> None:
    if not normaliser.norm_obs:
        return
    batch = sweep(normaliser.venv, count)
    keyed = isinstance(batch, dict)
    for key, running in normaliser.obs_rms.items() if keyed else [("", normaliser.obs_rms)]:
        values = (batch[key] if keyed else batch).astype(np.float64)
        running.mean = values.mean(0) + values.std(0) * rng.normal(0, 0.3, running.mean.shape)
        running.var = values.var(0) * rng.uniform(0.3, 1.2, running.var.shape)
        running.count = 1e6


def refresh_statistics(model: BaseAlgorithm, count: int, rng: Rng) -> Observation:
    """Draws the statistics anew, if there are any, and return a batch of what the model then sees."""
    if model.get_vec_normalize_env():
        randomise_statistics(model.get_vec_normalize_env(), count, rng)
    return sweep(model.get_env(), count)


def output_layer(policy: nn.Module) -> nn.Linear:
    """Returns the last linear layer on the path from the observation to the action."""
    modules = dict(policy.named_modules())
    name = next(name for name in ("action_net", "actor.mu", "q_net", "quantile_net") if name in modules)
    return [module for module in modules[name].modules() if isinstance(module, nn.Linear)][-1]


@torch.no_grad()
def randomise_weights(model: BaseAlgorithm, batch: Observation, rng: Rng) -> None:
    """Draws every weight, then scale the layers on `batch` so that the actions vary."""
    policy = model.policy
    for name, tensor in [*policy.named_parameters(), *policy.named_buffers()]:
        if not tensor.is_floating_point():
            continue
        if name.endswith("log_std"):
            values = rng.uniform(-2, 0.5, tensor.shape)
        elif tensor.dim() > 1:
            values = rng.normal(0, 1.3 / np.sqrt(tensor[0].numel()), tensor.shape)
        elif name.endswith(("_var", "scale", "weight")):
            values = rng.uniform(0.5, 1.5, tensor.shape)
        else:
            values = rng.normal(0, 0.3, tensor.shape)
        tensor.copy_(torch.as_tensor(values))

    head, space = output_layer(policy), model.action_space
    centre, spread = torch.as_tensor(rng.normal(0, 0.2, head.out_features)), torch.tensor(1.2)
    if isinstance(space, spaces.Box) and not policy.squash_output:
        centre = torch.as_tensor(np.ravel(space.high + space.low) / 2)
        spread = torch.as_tensor(np.ravel(space.high - space.low) / 3.2)

    def rescale(layer: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        if layer is not head:
            layer.weight /= output.std()
        else:
            layer.weight *= (spread / output.std(0))[:, None]
            if layer.bias is not None:
                layer.bias += centre - layer.forward(*inputs).mean(0)
        return layer.forward(*inputs)

    layers = [module for module in policy.modules() if isinstance(module, (nn.Linear, nn.Conv2d))]
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    model.predict(batch, deterministic=True)
    for hook in hooks:
        hook.remove()
