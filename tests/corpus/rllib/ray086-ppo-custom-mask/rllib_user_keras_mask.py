"""A user's own TensorFlow model for Ray 0.8: Keras layers over `sensors`, and the log of `action_mask`."""

import tensorflow as tf
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.tf_modelv2 import TFModelV2


class MaskedModel(TFModelV2):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        layers = tf.keras.layers
        sensors = layers.Input(obs_space.original_space["sensors"].shape)
        hidden = layers.Dense(12, activation="elu")(sensors)
        hidden = layers.LayerNormalization()(layers.Add()([hidden, layers.Dense(12, activation="tanh")(hidden)]))
        self.network = tf.keras.Model(sensors, [layers.Dense(num_outputs)(hidden), layers.Dense(1)(hidden)])
        self.register_variables(self.network.variables)

    def forward(self, input_dict, state, seq_lens):
        logits, self.value = self.network(input_dict["obs"]["sensors"])
        return logits + tf.maximum(tf.math.log(input_dict["obs"]["action_mask"]), tf.float32.min), state

    def value_function(self):
        return tf.reshape(self.value, [-1])


ModelCatalog.register_custom_model("masked", MaskedModel)
