"""A user's own recurrent torch model, whose memory does not start at zero."""

import torch
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.recurrent_net import RecurrentNetwork


class Remembering(RecurrentNetwork, torch.nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        torch.nn.Module.__init__(self)
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        self.gru = torch.nn.GRU(obs_space.shape[0], 8, batch_first=True)
        self.logits, self.value = torch.nn.Linear(8, num_outputs), torch.nn.Linear(8, 1)

    def forward_rnn(self, inputs, state, seq_lens):
        self.memory, last = self.gru(inputs, state[0].unsqueeze(0))
        return self.logits(self.memory), [last.squeeze(0)]

    def get_initial_state(self):
        return [torch.linspace(-0.8, 0.8, 8)]

    def value_function(self):
        return self.value(self.memory).reshape(-1)


ModelCatalog.register_custom_model("remembering", Remembering)
