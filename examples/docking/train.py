"""Trains a pilot to stop a ship at its dock, under the wrappers that CleanRL's PPO uses, and exports it for Java.

Needs torch, gymnasium 1.0 or later, sb2jvm and a JDK. It writes Pilot.jar into the current folder in a few seconds:

    python examples/docking/train.py
    javac -cp Pilot.jar -d . examples/docking/Dock.java
    java -cp Pilot.jar:. Dock
"""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import sb2jvm

DOCK = 500.0
STEPS = 40


class Docking(gym.Env):
    """This environment observes a ship's position in metres and its speed, and takes its acceleration as the action.

    Dock.java is the same environment in Java.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Box(-2, 2, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed = DOCK + self.np_random.uniform(-50, 50), 0.0
        return np.float32([self.position, self.speed]), {}

    def step(self, action):
        self.speed = 0.7 * self.speed + float(action[0])
        self.position += self.speed
        return np.float32([self.position, self.speed]), -abs(self.position - DOCK) / 50, False, False, {}


def wrapped(env):
    env = gym.wrappers.TimeLimit(env, STEPS)
    env = gym.wrappers.ClipAction(env)
    env = gym.wrappers.NormalizeObservation(env)
    return gym.wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), env.observation_space)


def play(env, choose):
    """Plays one episode, and returns each observation, each action, and the discounted return that followed."""
    steps, obs = [], env.reset()[0]
    for _ in range(STEPS):
        obs = torch.tensor(obs, dtype=torch.float32)
        with torch.no_grad():
            action = choose(obs)
        following, reward, *_ = env.step(action.numpy())
        steps.append((obs, action, reward))
        obs = following
    observations, actions, rewards = zip(*steps)
    returns = [sum(reward * 0.8**delay for delay, reward in enumerate(rewards[step:])) for step in range(STEPS)]
    return torch.stack(observations), torch.stack(actions), torch.tensor(returns, dtype=torch.float32)


def train(env, actor):
    """Trains the actor with a PPO that is cut down to its clipped objective and a critic."""
    critic = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 0.01)

    def policy(obs):
        return torch.distributions.Normal(actor(obs), 1, validate_args=False)

    for _ in range(40):
        episodes = [play(env, lambda obs: policy(obs).sample()) for _ in range(10)]
        obs, actions, returns = map(torch.cat, zip(*episodes))
        before = policy(obs).log_prob(actions)[:, 0].detach()
        for _ in range(10):
            surprise = returns - critic(obs)[:, 0]
            advantage = ((surprise - surprise.mean()) / surprise.std()).detach()
            ratio = (policy(obs).log_prob(actions)[:, 0] - before).exp()
            gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
            optimizer.zero_grad()
            (surprise.square().mean() - gain.mean()).backward()
            optimizer.step()


if __name__ == "__main__":
    torch.manual_seed(0)
    env = wrapped(Docking())
    env.reset(seed=0)
    actor = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 1))
    train(env, actor)

    # The normaliser's statistics, its clip and the clip of the action all go inside the jar.
    print(sb2jvm.export_actor(actor, env, "Pilot.jar", returns="action", format="jar").summary)
