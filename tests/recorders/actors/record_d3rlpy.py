"""This script records d3rlpy's offline TD3+BC, with both scalers and its `save_policy`. It needs Gymnasium 1.0.0."""

import functools
from unittest import mock

import d3rlpy
import numpy as np
import rig
import torch
from d3rlpy.preprocessing import MinMaxActionScaler, StandardObservationScaler


def td3_bc(name):
    d3rlpy.seed(0)
    env, steps = rig.Rig(), []
    env.action_space.seed(0)
    obs, _ = env.reset()
    while len(steps) < 500 or not steps[-1][3]:
        action = env.action_space.sample()
        following, reward, done, _, _ = env.step(action)
        steps.append((obs, action, reward, done))
        obs = env.reset()[0] if done else following
    encoder = d3rlpy.models.VectorEncoderFactory([16, 16], use_batch_norm=True)
    algorithm = d3rlpy.algos.TD3PlusBCConfig(
        actor_encoder_factory=encoder,
        critic_encoder_factory=encoder,
        observation_scaler=StandardObservationScaler(),
        action_scaler=MinMaxActionScaler(),
        actor_learning_rate=0.01,
        critic_learning_rate=0.01,
        batch_size=32,
    ).create()
    data = d3rlpy.dataset.MDPDataset(*map(np.array, zip(*steps, strict=True)))
    algorithm.fit(data, 100, 100, show_progress=False, logger_adapter=d3rlpy.logging.NoopAdapterFactory())

    rig.start_tape()
    d3rlpy.metrics.evaluate_qlearning_with_environment(algorithm, env, n_trials=30)
    # d3rlpy's save_policy passes torch a traced function, which only the older ONNX exporter accepts.
    with mock.patch("torch.onnx.export", functools.partial(torch.onnx.export, dynamo=False)):
        algorithm.save_policy(str(rig.folder(name) / "actor.onnx"))
    rig.save(
        name,
        env,
        ["d3rlpy", "torch"],
        covers="an actor that holds everything: both scalers and batch norm; opset 11",
        actor_from="save_policy, with torch's older exporter",
        actions_from="d3rlpy.metrics.evaluate_qlearning_with_environment",
        returns="action",
    )
    return locals()


CASES = {"d3rlpy-td3bc-scalers": td3_bc}

if __name__ == "__main__":
    rig.main(CASES)
