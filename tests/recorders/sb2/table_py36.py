"""Lists the cases to record in the sb2_py36 environment, which has no MPI."""

from case import PICKLE, TWO, Case, vector
from gym.spaces import Discrete
from user_code import SUBCLASSES, Own

# fmt: off
CASES = [
    Case("py36-subclass-relu", "PPO2", Own("Rectified"), vector(5), TWO,
         "a subclass pickled by value by Python 3.6 and cloudpickle 1.2", code=SUBCLASSES),
    Case("py36-subclass-net-arch", "A2C", Own("Narrow"), vector(6), Discrete(4),
         "the same with the two-argument super(), in the cloudpickle format", code=SUBCLASSES, **PICKLE),
]
# fmt: on
