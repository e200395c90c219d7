"""Wraps a real ML-Agents trainer and its policy in one interface for all releases."""

import importlib
from contextlib import ExitStack
from unittest import mock

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers import __version__ as VERSION
from mlagents.trainers import learn
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import RunOptions
from mlagents_envs import base_env

RUN, BEHAVIOR = "run", "Agent"
RELEASE = tuple(map(int, VERSION.split(".")[:2]))
distributions = importlib.import_module(
    f"mlagents.trainers.{'torch_entities' if RELEASE >= (0, 30) else 'torch'}.distributions"
)

torch.set_num_threads(1)
if RELEASE >= (0, 30):
    learn.register_trainer_plugins()


def as_emitted(per_axis):
    """Cases hold images channels first, and Unity sent them channels last before 1.0."""
    return (*per_axis[1:], per_axis[0]) if len(per_axis) == 3 and RELEASE < (1, 0) else tuple(per_axis)


def sensor_spec(case, index):
    shape = case.sensors[index]
    if RELEASE < (0, 24):
        return as_emitted(shape)
    kind = base_env.DimensionProperty
    dimensions = {
        1: [kind.NONE],
        2: [kind.VARIABLE_SIZE, kind.NONE],
        3: [kind.NONE, kind.TRANSLATIONAL_EQUIVARIANCE, kind.TRANSLATIONAL_EQUIVARIANCE],
    }[len(shape)]
    role = base_env.ObservationType.GOAL_SIGNAL if index == case.goal else base_env.ObservationType.DEFAULT
    name = [f"sensor_{index}"] if RELEASE >= (0, 25) else []
    return base_env.ObservationSpec(as_emitted(shape), as_emitted(dimensions), role, *name)


def behavior_spec(case):
    sensors = [sensor_spec(case, index) for index in range(len(case.sensors))]
    if RELEASE >= (0, 22):
        return base_env.BehaviorSpec(sensors, base_env.ActionSpec(case.continuous, case.branches))
    kind = base_env.ActionType.CONTINUOUS if case.continuous else base_env.ActionType.DISCRETE
    return base_env.BehaviorSpec(sensors, kind, case.continuous or case.branches)


def run_options(case):
    behavior = {
        "trainer_type": case.trainer,
        "hyperparameters": dict(case.hyperparameters),
        "network_settings": {"hidden_units": 16, "num_layers": 2, **case.network},
        **({"framework": "pytorch"} if RELEASE < (0, 22) else {}),
    }
    return RunOptions.from_dict({"behaviors": {BEHAVIOR: behavior}, "checkpoint_settings": {"run_id": RUN}})


def without_noise():
    """SAC's subclass of the Gaussian still applies its tanh to these samples."""
    patches = ExitStack()
    for kind, sample in (
        (distributions.GaussianDistInstance, lambda self: self.mean),
        (distributions.CategoricalDistInstance, lambda self: self.probs.argmax(1, keepdim=True)),
    ):
        patches.enter_context(mock.patch.object(kind, "sample", sample))
    return patches


class Agent:
    def __init__(self, case, run, resume):
        self._run, self._options = run, run_options(case)
        factory = learn.TrainerFactory(
            self._options.behaviors, str(run), True, resume, 0, EnvironmentParameterManager()
        )
        self._trainer = factory.generate(BEHAVIOR)
        identifiers = BehaviorIdentifiers.from_name_behavior_id(f"{BEHAVIOR}?team=0")
        self._policy = self._trainer.create_policy(identifiers, behavior_spec(case))
        self._trainer.add_policy(identifiers, self._policy)
        self._actor = self._policy.actor if RELEASE >= (0, 25) else self._policy.actor_critic
        self._distributions = [
            module
            for module in self._actor.modules()
            if isinstance(module, (distributions.GaussianDistribution, distributions.MultiCategoricalDistribution))
        ]
        if RELEASE >= (0, 28):
            self._actor.action_model._deterministic = True  # ML-Agents' option --deterministic sets this field.

    def save(self):
        self._trainer.save_model()
        learn.write_run_options(str(self._run), self._options)

    def weights(self):
        """Returns the weights' names and writable arrays. Parameters outside any module are constants for Unity."""
        return [(name, tensor.detach().numpy()) for name, tensor in self._actor.named_parameters() if "." in name]

    def heads(self):
        layers = (each for module in self._distributions for each in module.named_modules())
        linear = [(name, layer) for name, layer in layers if isinstance(layer, torch.nn.Linear)]
        return [(name, layer.weight.detach().numpy(), layer.bias.detach().numpy()) for name, layer in linear]

    def normalizers(self, sensors):
        """Returns each observation normaliser with the values that it receives."""
        vectors = [values for values in sensors if values.ndim == 2]
        found = [module for module in self._actor.network_body.modules() if hasattr(module, "running_mean")]
        return zip(found, [np.hstack(vectors)] if found and RELEASE < (0, 24) else vectors)

    def act(self, sensors, masks, agents):
        """Returns one action for each agent, with the distributions that the actions came from."""
        emitted = [values.transpose(0, *as_emitted(range(1, values.ndim))) for values in sensors]
        agents, zeros = np.array(agents), np.zeros(len(agents))
        groups = [zeros, zeros] if RELEASE >= (0, 25) else []
        steps = base_env.DecisionSteps(emitted, zeros, agents, [~mask for mask in masks] or None, *groups)
        seen = {}
        with without_noise() as stack:
            for module in self._distributions:
                hook = module.register_forward_hook(lambda _, inputs, laws: seen.update(parameters_of(inputs[0], laws)))
                stack.callback(hook.remove)
            decision = self._policy.get_action(steps)
        action = decision.env_action if RELEASE >= (0, 23) else decision.action
        action = np.hstack([action.continuous, action.discrete]) if RELEASE >= (0, 23) else action
        return {"action": action.astype(np.float32), **{key: value.numpy().copy() for key, value in seen.items()}}


def parameters_of(encoding, laws):
    laws = laws if isinstance(laws, list) else [laws]
    if isinstance(laws[0], distributions.GaussianDistInstance):
        return {"encoding": encoding, "mean": laws[0].mean, "std": laws[0].std}
    best = torch.stack([law.logits.topk(2).values for law in laws], 1)
    probs = torch.cat([law.probs for law in laws], 1)
    return {"encoding": encoding, "probs": probs, "margin": best[:, :, 0] - best[:, :, 1]}
