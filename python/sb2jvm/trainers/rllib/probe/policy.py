"""Runs a policy of RLlib's Policy API on test episodes in the user's interpreter, with exploration off."""

import contextlib
import importlib
from pathlib import Path
from typing import Any, Callable, Dict, List

import numpy as np
from ray.rllib.models import ModelCatalog

from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.user_code import CheckpointUnpickler, UserCode
from . import offline_ray, rllib_trainer


def run(job: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    offline_ray.prevent_ray_from_starting()
    if job["eager"]:  # TensorFlow's eager mode must be on before unpickling makes a tensor.
        importlib.import_module("tensorflow").compat.v1.enable_eager_execution()
    episodes = TestEpisodes(offline_ray.gym, job, folder)
    distributions = _make_distributions_deterministic() if offline_ray.RAY_VERSION < (0, 8, 2) else []
    loader = CheckpointUnpickler(UserCode(job["code"]), imports=job["imports"])
    if job["noisy"]:
        _disable_noisy_layer_noise()
    worker, policy = rllib_trainer.restore_policy(job, folder, episodes, loader)
    offline_ray.freeze_filters()
    # Trajectory postprocessing is turned off: only learning needs it, and a centralised critic would need other agents.
    policy.postprocess_trajectory = lambda batch, *arguments, **keywords: batch
    if hasattr(policy, "set_epsilon") and offline_ray.RAY_VERSION < (0, 8, 2):
        policy.set_epsilon(0.0)

    own_distribution = has_custom_distribution(policy, job)
    recorder: Any
    with contextlib.ExitStack() as watching:
        if getattr(policy, "_sess", None) is not None:
            from .rllib_session import SessionPolicyRecorder

            recorder = SessionPolicyRecorder(policy, episodes, own_distribution, distributions, job["width"])
        else:
            from .rllib_eager import EagerPolicyRecorder

            recorder = EagerPolicyRecorder(policy, episodes, own_distribution)
            watching.enter_context(recorder.intercept_model_calls())
        episodes.run_episodes(worker.sample)
        report = {
            "decides": recorder.decides or job["family"] == "DDPG",
            "windows": recorder.windows.sizes_and_delays(),
        }
        if job["trace"]:
            report["network"] = recorder.trace(folder)
        return report


def has_custom_distribution(policy: Any, job: Dict[str, Any]) -> bool:
    """Returns whether the user's settings or policy class replace RLlib's default action distribution."""
    if job["own_distribution"] or policy.config["model"].get("custom_action_dist"):
        return True
    if not job["own_class"] or policy.dist_class is None:
        return False
    if job["family"] != "actor-critic":
        return not _distribution_class(policy.dist_class).__module__.startswith("ray.rllib.")
    framework = "torch" if hasattr(policy.model, "state_dict") else "tf"
    arguments = {"framework": framework} if offline_ray.RAY_VERSION >= (0, 8, 2) else {"torch": framework == "torch"}
    usual = ModelCatalog.get_action_dist(policy.action_space, policy.config["model"], **arguments)[0]
    return _distribution_class(policy.dist_class) is not _distribution_class(usual)


def _distribution_class(distribution: object) -> Any:
    """Returns an action distribution's class. RLlib's catalog wraps some classes in `functools.partial`."""
    return getattr(distribution, "func", distribution)


def _disable_noisy_layer_noise() -> None:
    """Makes noisy layers use their mean weights. RLlib would add their noise even with exploration off."""
    for name in ("ray.rllib.models.torch.modules.noisy_layer", "ray.rllib.models.tf.layers.noisy_layer"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name).NoisyLayer._f_epsilon = staticmethod(zero_noise)


def zero_noise(noise: Any) -> Any:
    zeros = np.zeros([int(size) for size in noise.shape], np.float32)
    return noise.new_tensor(zeros) if hasattr(noise, "new_tensor") else zeros


def _make_distributions_deterministic() -> List[Any]:
    """Makes action distributions return their mode, for early Ray releases that cannot turn exploration off.

    The returned list later gets the inputs of each TensorFlow distribution, which those releases do not keep.
    """
    from ray.rllib.models.tf import tf_action_dist as graphs
    from ray.rllib.models.torch import torch_action_dist as eager

    inputs: List[Any] = []

    def record_inputs_and_return_mode(distribution: Any) -> Any:
        inputs.append(distribution.inputs)
        return distribution.mean if hasattr(distribution, "mean") else graphs.tf.argmax(distribution.inputs, 1)

    graphs.Categorical._build_sample_op = graphs.DiagGaussian._build_sample_op = record_inputs_and_return_mode
    _replace_sample_method(eager.TorchCategorical, lambda self: self.dist.logits.argmax(1))
    _replace_sample_method(eager.TorchDiagGaussian, lambda self: self.dist.mean)
    return inputs


def _replace_sample_method(kind: Any, mode: Callable[[Any], object]) -> None:
    construct = kind.__init__

    def init_calling_base_init(self: Any, inputs: object, model: object) -> None:
        super(kind, self).__init__(inputs, model)  # Ray omits this base call, which sb2jvm hooks to see the logits.
        construct(self, inputs, model)

    kind.__init__, kind.sample = init_calling_base_init, mode
