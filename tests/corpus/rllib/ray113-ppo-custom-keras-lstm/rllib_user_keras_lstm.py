"""A user's own recurrent TensorFlow model, around a Keras LSTM."""

import numpy as np
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.recurrent_net import RecurrentNetwork
from ray.rllib.utils.framework import try_import_tf

_, tf, _ = try_import_tf()
CELLS = 6


class Remembering(RecurrentNetwork):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        layers = tf.keras.layers
        steps, lengths = layers.Input((None, obs_space.shape[0])), layers.Input((), dtype=tf.int32)
        state = [layers.Input((CELLS,)), layers.Input((CELLS,))]
        hidden = layers.BatchNormalization()(layers.Dense(10, activation="relu")(steps))
        memory, *next_state = layers.LSTM(CELLS, return_sequences=True, return_state=True)(
            hidden, mask=tf.sequence_mask(lengths), initial_state=state
        )
        outputs = [layers.Dense(num_outputs)(memory), layers.Dense(1)(memory), *next_state]
        self.network = tf.keras.Model([steps, lengths, *state], outputs)

    def forward_rnn(self, inputs, state, seq_lens):
        logits, self.value, *next_state = self.network([inputs, seq_lens, *state])
        return logits, next_state

    def get_initial_state(self):
        return [np.zeros(CELLS, np.float32), np.zeros(CELLS, np.float32)]

    def value_function(self):
        return tf.reshape(self.value, [-1])


ModelCatalog.register_custom_model("remembering", Remembering)
