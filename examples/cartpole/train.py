"""Train the demo's policy with Stable-Baselines 2, and save it as model.pkl in the current folder.

Run it with the interpreter that `python tests/environments/build.py sb2` prints.
"""

from stable_baselines import PPO2
from stable_baselines.common import make_vec_env

env = make_vec_env("CartPole-v1", n_envs=8, seed=0)
model = PPO2(
    "MlpPolicy",
    env,
    n_steps=32,
    nminibatches=1,
    noptepochs=20,
    gamma=0.98,
    lam=0.8,
    ent_coef=0.0,
    learning_rate=lambda remaining: 1e-3 * remaining,
    seed=0,
    n_cpu_tf_sess=1,
)
model.learn(total_timesteps=100_000)

# Training turns the learning rate and the clip range into functions. They are saved as numbers, since a pickled
# function holds the path of its file.
model.learning_rate, model.cliprange = model.learning_rate(1), model.cliprange(1)
model.save("model.pkl")
