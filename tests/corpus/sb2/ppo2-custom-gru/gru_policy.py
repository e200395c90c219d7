"""A recurrent policy with its own cell, after a convolution over the observation's rows."""

import tensorflow as tf
from stable_baselines.common.policies import LstmPolicy, RecurrentActorCriticPolicy
from stable_baselines.common.tf_layers import linear
from stable_baselines.common.tf_util import batch_to_seq, seq_to_batch


class GruPolicy(RecurrentActorCriticPolicy):
    def __init__(self, sess, ob_space, ac_space, n_env, n_steps, n_batch, reuse=False):
        super().__init__(sess, ob_space, ac_space, n_env, n_steps, n_batch, state_shape=(8,), reuse=reuse)
        with tf.variable_scope("model", reuse=reuse):
            rows = tf.layers.conv1d(self.processed_obs, 6, 2, activation=tf.nn.leaky_relu, name="rows")
            pooled = tf.reduce_sum(rows * tf.nn.softmax(tf.layers.dense(rows, 1, name="heed"), axis=1), axis=1)
            cell, state, memories = tf.nn.rnn_cell.GRUCell(8), self.states_ph, []
            for step, done in zip(*(batch_to_seq(each, n_env, n_steps) for each in (pooled, self.dones_ph))):
                memory, state = cell(step, state * (1 - done))
                memories.append(memory)
            self.snew, latent = state, tf.contrib.layers.layer_norm(seq_to_batch(memories), scope="norm")
            self._value_fn = linear(latent, "vf", 1)
            heads = self.pdtype.proba_distribution_from_latent(latent, latent)
        self._proba_distribution, self._policy, self.q_value = heads
        self._setup_init()

    step, proba_step, value = LstmPolicy.step, LstmPolicy.proba_step, LstmPolicy.value
