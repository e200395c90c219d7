"""Files that a user might have trained with."""

import sys
import types
from typing import Any, Dict, NamedTuple


class UserCode(NamedTuple):
    """A user's Python file. Run as a script, its definitions are pickled by value, else by name."""

    module: str
    source: str
    as_script: bool


class Own(NamedTuple):
    """Stands for a definition in the case's user code."""

    name: str


SCHEDULE = UserCode("train", "def decay(remaining):\n    return 3e-4 * remaining\n", as_script=True)

SUBCLASSES = UserCode(
    "train",
    """\
import tensorflow as tf
from stable_baselines.common.policies import FeedForwardPolicy


class Narrow(FeedForwardPolicy):
    def __init__(self, *args, **kwargs):
        super(Narrow, self).__init__(
            *args, **kwargs, net_arch=[dict(pi=[20, 16, 12], vf=[18])], feature_extraction="mlp"
        )


class Rectified(FeedForwardPolicy):
    def __init__(self, *args, **kwargs):
        super().__init__(
            *args, net_arch=[24, dict(pi=[16], vf=[16])], act_fun=tf.nn.relu, feature_extraction="mlp", **kwargs
        )
""",
    as_script=True,
)

EXTRACTOR = UserCode(
    "extractor",
    '''\
"""A small image encoder, passed to CnnPolicy as cnn_extractor."""

import tensorflow as tf
from stable_baselines.common.tf_layers import conv, conv_to_fc, linear


def pooled_encoder(images, **kwargs):
    maps = tf.nn.elu(conv(images, "c1", n_filters=6, filter_size=3, stride=1, pad="SAME"))
    maps = tf.nn.max_pool(maps, ksize=2, strides=2, padding="VALID")
    maps = tf.nn.elu(conv(maps, "c2", n_filters=8, filter_size=3, stride=2))
    maps = tf.tanh(conv(maps, "c3", n_filters=8, filter_size=2, stride=1))
    return tf.tanh(linear(conv_to_fc(maps), "fc1", n_hidden=20))
''',
    as_script=False,
)

RESIDUAL = UserCode(
    "residual_policy",
    '''\
"""An actor-critic policy with a skip connection. Its variables are named like those of MlpPolicy."""

import tensorflow as tf
from stable_baselines.common.policies import ActorCriticPolicy
from stable_baselines.common.tf_layers import linear


class ResidualPolicy(ActorCriticPolicy):
    def __init__(self, sess, ob_space, ac_space, n_env, n_steps, n_batch, reuse=False):
        super().__init__(sess, ob_space, ac_space, n_env, n_steps, n_batch, reuse=reuse)
        with tf.variable_scope("model", reuse=reuse):
            actor = tf.tanh(linear(self.processed_obs, "pi_fc0", 16))
            critic = tf.tanh(linear(self.processed_obs, "vf_fc0", 16))
            actor += tf.nn.relu(linear(actor, "pi_fc1", 16))
            critic += tf.nn.relu(linear(critic, "vf_fc1", 16))
            self._value_fn = linear(critic, "vf", 1)
            heads = self.pdtype.proba_distribution_from_latent(actor, critic)
        self._proba_distribution, self._policy, self.q_value = heads
        self._setup_init()

    def _evaluate(self, tensors, obs):
        return self.sess.run(tensors, {self.obs_ph: obs})

    def step(self, obs, state=None, mask=None, deterministic=False):
        chosen = self.deterministic_action if deterministic else self.action
        action, value, neglogp = self._evaluate([chosen, self.value_flat, self.neglogp], obs)
        return action, value, None, neglogp

    def proba_step(self, obs, state=None, mask=None):
        return self._evaluate(self.policy_proba, obs)

    def value(self, obs, state=None, mask=None):
        return self._evaluate(self.value_flat, obs)
''',
    as_script=True,
)


DOCUMENTED = UserCode(
    "train",
    """\
import tensorflow as tf
from stable_baselines.common.policies import FeedForwardPolicy, LstmPolicy
from stable_baselines.ddpg.policies import FeedForwardPolicy as DdpgPolicy
from stable_baselines.deepq.policies import FeedForwardPolicy as DqnPolicy
from stable_baselines.sac.policies import FeedForwardPolicy as SacPolicy

LAYERS = [18, 12]
SQUEEZE = tf.nn.elu


class Memory(LstmPolicy):
    def __init__(self, sess, ob_space, ac_space, n_env, n_steps, n_batch, n_lstm=12, reuse=False, **_kwargs):
        super().__init__(sess, ob_space, ac_space, n_env, n_steps, n_batch, n_lstm, reuse,
                         net_arch=[8, "lstm", dict(vf=[5, 10], pi=[10])],
                         layer_norm=True, feature_extraction="mlp", **_kwargs)


class Parent(FeedForwardPolicy):
    def __init__(self, *args, act_fun=tf.nn.relu, **kwargs):
        FeedForwardPolicy.__init__(self, *args, act_fun=act_fun, feature_extraction="mlp", **kwargs)


class Child(Parent):
    def __init__(self, *args, **kwargs):
        net_arch = [16, {"pi": [16], "vf": [16, 16]}]
        super().__init__(*args, net_arch=net_arch, act_fun=tf.math.softplus, **kwargs)


class Values(DqnPolicy):
    def __init__(self, *args, **kwargs):
        super(Values, self).__init__(*args, **kwargs, layers=[16, 16], layer_norm=True, feature_extraction="mlp")


class Soft(SacPolicy):
    def __init__(self, *args, **kwargs):
        super(Soft, self).__init__(*args, **kwargs, layers=LAYERS, act_fun=SQUEEZE, feature_extraction="mlp")


class Deterministic(DdpgPolicy):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **dict(kwargs, layers=[16], act_fun=tf.tanh, feature_extraction="mlp"))
""",
    as_script=True,
)

BRANCHING = UserCode(
    "branching_policy",
    '''\
"""A stock policy whose activation depends on the action space."""

import tensorflow as tf
from stable_baselines.common.policies import FeedForwardPolicy


class Branching(FeedForwardPolicy):
    def __init__(self, sess, ob_space, ac_space, *args, **kwargs):
        act_fun = tf.nn.relu if ac_space.shape else tf.nn.elu
        super().__init__(
            sess, ob_space, ac_space, *args, layers=[16], act_fun=act_fun, feature_extraction="mlp", **kwargs
        )
''',
    as_script=True,
)


GRU = UserCode(
    "gru_policy",
    '''\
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
''',
    as_script=False,
)


def load_code(code: UserCode) -> Dict[str, Any]:
    module = types.ModuleType("__main__" if code.as_script else code.module)
    if not code.as_script:
        sys.modules[code.module] = module
    exec(compile(code.source, code.module + ".py", "exec"), vars(module))
    return vars(module)
