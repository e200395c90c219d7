"""Lists the cases to record with Stable-Baselines3 1.6, for behaviour that later releases dropped."""

from definition import HWC, NORMALIZE, TORQUES, Case, pixels, vector
from gym.spaces import Discrete
from sb3_contrib import ARS
from stable_baselines3 import A2C, PPO

CASES = (
    Case("v1-ppo-all-shared", PPO, vector(3), TORQUES,
         "a plain net_arch list means shared layers: shared_net, and an empty policy_net"),
    Case("v1-a2c-partly-shared", A2C, vector(6), Discrete(3),
         "shared_net, then policy_net; the shapes also fit if shared_net is fed to the head directly",
         policy_kwargs={"net_arch": [12, {"pi": [12], "vf": [8]}]}),
    Case("v1-ppo-squash-without-gsde", PPO, vector(5), TORQUES, "squash_output alone rescales, with no tanh or clip",
         policy_kwargs={"squash_output": True}),
    Case("v1-ars-unsquashed", ARS, vector(5), TORQUES, "squash_output=False still passes tanh, and is then clipped",
         policy_kwargs={"squash_output": False}),
    Case("v1-ars-linear-squashed", ARS, vector(5), TORQUES, "a squashed linear policy with a bias", "LinearPolicy",
         {"squash_output": True, "with_bias": True}),
    Case("v1-ppo-normalize-image", PPO, pixels(6, 8, 3), TORQUES,
         "VecNormalize keeps the image's space, so HWC statistics come before transposing and dividing by 255",
         wrappers=NORMALIZE),
    Case("v1-ppo-transpose-stack", PPO, pixels(7, 7, 3), Discrete(4),
         "frames are transposed before they are stacked, into more channels than rows",
         wrappers=("transpose", "stack"), options=HWC),
)  # fmt: skip
