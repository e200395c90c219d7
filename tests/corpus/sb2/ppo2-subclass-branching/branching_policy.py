"""A stock policy whose activation depends on the action space."""

import tensorflow as tf
from stable_baselines.common.policies import FeedForwardPolicy


class Branching(FeedForwardPolicy):
    def __init__(self, sess, ob_space, ac_space, *args, **kwargs):
        act_fun = tf.nn.relu if ac_space.shape else tf.nn.elu
        super().__init__(
            sess, ob_space, ac_space, *args, layers=[16], act_fun=act_fun, feature_extraction="mlp", **kwargs
        )
