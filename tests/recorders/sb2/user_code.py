"""Holds Python files that a user might have trained with."""

import sys
import types
from pathlib import Path
from typing import Any, Dict, NamedTuple


class UserCode(NamedTuple):
    """Holds a user's Python file. Its definitions are pickled by value if it runs as a script, and else by name."""

    module: str
    source: str
    as_script: bool


class Own(NamedTuple):
    """Refers by name to a class or function in a test case's user code."""

    name: str


def of_case(name: str, as_script: bool) -> UserCode:
    """Loads a user's Python file from its test case's folder, where it lies because the tests need it too."""
    path = Path(__file__).resolve().parents[2] / "corpus" / "sb2" / name
    return UserCode(path.stem, path.read_text(), as_script)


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

EXTRACTOR = of_case("ppo2-custom-extractor/extractor.py", as_script=False)

RESIDUAL = of_case("ppo2-custom-policy/residual_policy.py", as_script=True)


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

BRANCHING = of_case("ppo2-subclass-branching/branching_policy.py", as_script=True)


GRU = of_case("ppo2-custom-gru/gru_policy.py", as_script=False)


def load_code(code: UserCode) -> Dict[str, Any]:
    module = types.ModuleType("__main__" if code.as_script else code.module)
    if not code.as_script:
        sys.modules[code.module] = module
    exec(compile(code.source, code.module + ".py", "exec"), vars(module))
    return vars(module)
