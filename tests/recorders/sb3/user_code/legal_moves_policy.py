"""A user's own DQN policy, which masks the Q-values with the first entries of the observation."""

from stable_baselines3.dqn.policies import DQNPolicy


class LegalMovesPolicy(DQNPolicy):
    def _predict(self, obs, deterministic=True):
        offers = obs[:, : self.action_space.n]
        return self.q_net(obs).masked_fill(offers < offers.mean(1, keepdim=True), -1e9).argmax(1)
