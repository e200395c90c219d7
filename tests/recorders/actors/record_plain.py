"""This script records plain torch and Keras actors, trained by REINFORCE under Gymnasium 1's wrappers."""

import os

import numpy as np
import rig
import torch
from gymnasium import wrappers
from torch import nn
from torch.distributions import Categorical, Normal


def reinforce(env, parameters, distribution):
    optimizer = torch.optim.Adam(parameters, 0.02)
    obs, _ = env.reset()
    for _ in range(8):
        steps = []
        for _ in range(96):
            with torch.no_grad():
                action = distribution(torch.tensor(obs[None], dtype=torch.float32)).sample()[0].numpy()
            following, reward, done, _, _ = env.step(action)
            steps.append((obs, action, reward))
            obs = env.reset()[0] if done else following
        seen, taken, rewards = (torch.tensor(np.array(part)).float() for part in zip(*steps, strict=True))
        optimizer.zero_grad()
        likelihood = distribution(seen).log_prob(taken).reshape(len(steps), -1).sum(1)
        (-(rewards - rewards.mean()) * likelihood).mean().backward()
        optimizer.step()


def play(env, choose, tied=lambda _: False):
    rig.start_tape()
    obs, _ = env.reset()
    while not rig.full():
        row = obs[None].astype(np.float32)
        obs, _, done, _, _ = env.step(choose(row)[0])
        if tied(row):
            rig.TAPE.pop()
        obs = env.reset()[0] if done else obs


def stacked(name):
    torch.manual_seed(0)
    norm = wrappers.NormalizeObservation(wrappers.TimeLimit(rig.Rig(), 30))
    env = wrappers.FrameStackObservation(wrappers.TimeAwareObservation(norm, normalize_time=True), 3)
    env = wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
    net = nn.Sequential(nn.Flatten(), nn.Linear(21, 16), nn.GELU(), nn.Linear(16, 3))
    reinforce(env, net.parameters(), lambda obs: Normal(net(obs), 0.5))
    norm.update_running_mean = False
    play(env, lambda obs: net(torch.tensor(obs)).detach().numpy())
    rig.trace(name, net, net, {"obs": torch.zeros(1, 3, 7)}, ["mean"])
    rig.save(
        name,
        env.unwrapped,
        ["torch"],
        covers="a stack padded with the first frame; a step counter; RescaleAction, which does not clip",
        actor_from="torch.onnx.export",
        actions_from="the network in its wrapped environment, statistics frozen",
        wrappers=[
            {"class": "TimeLimit", "max_episode_steps": 30},
            rig.normalizer(norm.obs_rms, norm.epsilon),
            {"class": "TimeAwareObservation", "normalize_time": True},
            {"class": "FrameStackObservation", "stack_size": 3},
            {"class": "RescaleAction", "min_action": -1.0, "max_action": 1.0},
        ],
        returns="action",
    )
    return locals()


def keras_model(name):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    from keras import layers

    keras.utils.set_random_seed(1)
    env = wrappers.FlattenObservation(wrappers.FilterObservation(rig.Rig("dict"), ["wheel", "arm"]))
    env = wrappers.DiscretizeAction(env, (3, 2, 2))
    norm = layers.Normalization()
    norm.adapt(np.array([env.reset()[0] for _ in range(200)]))
    model = keras.Sequential([keras.Input((6,)), norm, layers.Dense(16, "relu"), layers.Dense(12, "softmax")])
    reinforce(env, [weight.value for weight in model.trainable_weights], lambda obs: Categorical(model(obs)))
    scores = model.predict_on_batch
    play(env, lambda obs: scores(obs).argmax(1), lambda obs: np.diff(np.sort(scores(obs)[0]))[-1] < 1e-3)
    model.export(str(rig.folder(name) / "actor.onnx"), format="onnx")
    rig.save(
        name,
        env.unwrapped,
        ["keras", "torch"],
        covers="Keras' Normalization layer; probabilities; filtered keys; a choice that becomes a continuous action",
        actor_from="keras.Model.export, on the torch backend",
        actions_from="the argmax of predict_on_batch in its wrapped environment",
        wrappers=[
            {"class": "FilterObservation", "filter_keys": ["wheel", "arm"]},
            {"class": "FlattenObservation"},
            {"class": "DiscretizeAction", "bins": [3, 2, 2]},
        ],
        returns="values",
    )
    return locals()


CASES = {"torch-stack-time-rescale": stacked, "keras-filter-discretize": keras_model}

if __name__ == "__main__":
    rig.main(CASES)
