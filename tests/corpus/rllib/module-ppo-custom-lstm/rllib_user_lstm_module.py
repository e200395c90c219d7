"""A user's own RLModule with state, which returns its LSTM's memory in a dict."""

import numpy as np
import torch
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule


class UserModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.lstm = torch.nn.LSTM(self.observation_space.shape[0], 8, batch_first=True)
        self.head, self.value = torch.nn.Linear(8, 2 * self.action_space.shape[0]), torch.nn.Linear(8, 1)

    def get_initial_state(self):
        return {"h": np.zeros(8, np.float32), "c": np.full(8, 0.5, np.float32)}

    def remember(self, batch):
        state = batch["state_in"]
        memory, (h, c) = self.lstm(batch["obs"], (state["h"].unsqueeze(0), state["c"].unsqueeze(0)))
        return memory, {"h": h.squeeze(0), "c": c.squeeze(0)}

    def _forward(self, batch, **kwargs):
        memory, state = self.remember(batch)
        return {"action_dist_inputs": self.head(memory), "state_out": state}

    def compute_values(self, batch, embeddings=None):
        return self.value(self.remember(batch)[0]).squeeze(-1)
