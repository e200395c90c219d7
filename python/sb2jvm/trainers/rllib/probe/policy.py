"""The probe for RLlib's Policy API: the real sampler plays the test episodes, with exploration off."""

import contextlib
import importlib
from pathlib import Path
from typing import Any, Dict, List

import numpy as np
from ray.rllib.models import ModelCatalog

from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.user_code import Loader, UserCode
from . import offline_ray, rllib_trainer


def run(job: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    offline_ray.disconnect()
    if job["eager"]:  # Eager mode must be on before unpickling, which may make a tensor.
        importlib.import_module("tensorflow").compat.v1.enable_eager_execution()
    episodes = TestEpisodes(offline_ray.gym, job, folder)
    distributions = _sample_modes() if offline_ray.RELEASE < (0, 8, 2) else []
    loader = Loader(UserCode(job["code"]), imports=job["imports"])
    if job["noisy"]:
        _silence_noisy_layers()
    worker, policy = rllib_trainer.restore(job, folder, episodes, loader)
    offline_ray.freeze_filters()
    # Only learning needs the postprocessing, and a centralised critic would ask for the other agents.
    policy.postprocess_trajectory = lambda batch, *arguments, **keywords: batch
    if hasattr(policy, "set_epsilon") and offline_ray.RELEASE < (0, 8, 2):
        policy.set_epsilon(0.0)

    own_distribution = has_own_distribution(policy, job)
    watcher: Any
    with contextlib.ExitStack() as watching:
        if getattr(policy, "_sess", None) is not None:
            from .rllib_session import SessionWatcher

            watcher = SessionWatcher(policy, episodes, own_distribution, distributions, job["width"])
        else:
            from .rllib_eager import EagerWatcher

            watcher = EagerWatcher(policy, episodes, own_distribution)
            watching.enter_context(watcher.watching())
        episodes.play(worker.sample)
        report = {"decides": watcher.decides or job["family"] == "DDPG", "windows": watcher.windows.report()}
        if job["trace"]:
            report["network"] = watcher.trace(folder)
        return report


def has_own_distribution(policy: Any, job: Dict[str, Any]) -> bool:
    """Whether the user's settings or policy class put another distribution in place of the catalog's."""
    if job["own_distribution"] or policy.config["model"].get("custom_action_dist"):
        return True
    if not job["own_class"] or policy.dist_class is None:
        return False
    if job["family"] != "actor-critic":
        return not _class_of(policy.dist_class).__module__.startswith("ray.rllib.")
    framework = "torch" if hasattr(policy.model, "state_dict") else "tf"
    arguments = {"framework": framework} if offline_ray.RELEASE >= (0, 8, 2) else {"torch": framework == "torch"}
    usual = ModelCatalog.get_action_dist(policy.action_space, policy.config["model"], **arguments)[0]
    return _class_of(policy.dist_class) is not _class_of(usual)


def _class_of(distribution: Any) -> Any:
    """The distribution's class. RLlib's catalog wraps some of them in `functools.partial`."""
    return getattr(distribution, "func", distribution)


def _silence_noisy_layers() -> None:
    """Make noisy layers use their mean weights. RLlib would add their noise even with exploration off."""
    for name in ("ray.rllib.models.torch.modules.noisy_layer", "ray.rllib.models.tf.layers.noisy_layer"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name).NoisyLayer._f_epsilon = staticmethod(no_noise)


def no_noise(noise: Any) -> Any:
    zeros = np.zeros([int(size) for size in noise.shape], np.float32)
    return noise.new_tensor(zeros) if hasattr(noise, "new_tensor") else zeros


def _sample_modes() -> List[Any]:
    """The first releases cannot turn exploration off, so their distributions are made to give their modes.

    The returned list later gets the inputs of each TensorFlow distribution, which those releases do not keep.
    """
    from ray.rllib.models.tf import tf_action_dist as graphs
    from ray.rllib.models.torch import torch_action_dist as eager

    inputs: List[Any] = []

    def mode(distribution: Any) -> Any:
        inputs.append(distribution.inputs)
        return distribution.mean if hasattr(distribution, "mean") else graphs.tf.argmax(distribution.inputs, 1)

    graphs.Categorical._build_sample_op = graphs.DiagGaussian._build_sample_op = mode
    _give_mode(eager.TorchCategorical, lambda self: self.dist.logits.argmax(1))
    _give_mode(eager.TorchDiagGaussian, lambda self: self.dist.mean)
    return inputs


def _give_mode(kind: Any, mode: Any) -> None:
    construct = kind.__init__

    def with_base(self: Any, inputs: Any, model: Any) -> None:
        super(kind, self).__init__(inputs, model)  # These classes skip this call, which the watcher hooks.
        construct(self, inputs, model)

    kind.__init__, kind.sample = with_base, mode
