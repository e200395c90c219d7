"""This script records SBX's SAC, trained in JAX under VecNormalize and converted by jax2onnx."""

import jax.numpy as jnp
import onnx
import rig
from sbx import SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


def sac(name):
    raw = rig.Rig()
    env = VecNormalize(DummyVecEnv([lambda: raw]))
    model = SAC(
        "MlpPolicy", env, learning_rate=0.01, gamma=0.5, batch_size=32, policy_kwargs={"net_arch": [16, 16]}, seed=0
    )
    model.learn(400)
    env.training = False
    rig.start_tape()
    obs = env.reset()
    while not rig.full():
        obs, *_ = env.step(model.predict(obs, deterministic=True)[0])

    import jax2onnx

    state = model.policy.actor_state

    def actor(obs):
        return jnp.tanh(state.apply_fn(state.params, obs).distribution.loc)

    onnx.save(
        jax2onnx.to_onnx(actor, [(1, 6)], input_names=["obs"], output_names=["squashed"]),
        rig.folder(name) / "actor.onnx",
    )
    rig.save(
        name,
        raw,
        ["sbx-rl", "stable-baselines3", "jax", "jax2onnx"],
        covers="a graph from JAX; VecNormalize outside; a squashed action that is rescaled outside",
        actor_from="jax2onnx.to_onnx of the tanh of the actor's mean",
        actions_from="SAC.predict with deterministic=True, under VecNormalize",
        wrappers=[rig.normalizer(env.obs_rms, env.epsilon), {"class": "TransformObservation", "clip": 10}],
        returns="unit",
    )
    return locals()


CASES = {"sbx-sac-vecnormalize": sac}

if __name__ == "__main__":
    rig.main(CASES)
