"""Records RLlib checkpoints of the Policy API: Ray 0.8 and 1.x, and the old stack of Ray 2.x.

Run it once in each pinned environment; it records the cases for the Ray that it finds.
"""

import copy
import runpy
import shutil

from offline_ray import RAY, ray

# isort: split
import lively
import numpy as np
import recording
import scripted
from policy_cases import CASES
from scripted import ROWS, Script, parse_space

FIRST_RAY = ray.__version__ == "0.8.0"


HEADS = {"DQN": "q", "R2D2": "q", "SimpleQ": "q", "SAC": "squashed", "DDPG": "deterministic", "TD3": "deterministic"}
NEEDS_REMOTE_WORKERS = ("A3C", "IMPALA", "APPO")  # These algorithms sample once but do not learn.


def trainer_class(algorithm):
    from ray.tune.registry import get_trainable_cls

    return get_trainable_cls(algorithm)


def user_config(case, agents):
    """Returns the config as a user would pass it to Tune, sized for one very short iteration."""
    config = {"env": scripted.ENV_NAME, "num_workers": 0, "num_gpus": 0, "train_batch_size": 32}
    config["sample_batch_size" if FIRST_RAY else "rollout_fragment_length"] = 32
    if case.algorithm == "PPO" and RAY >= (2, 40):
        config.update(minibatch_size=32, num_epochs=1)
    elif case.algorithm == "PPO":
        config.update(sgd_minibatch_size=32, num_sgd_iter=1)
    if RAY >= (2, 0):
        config.update(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
        if case.algorithm in HEADS:
            config["num_steps_sampled_before_learning_starts"] = 0
        if RAY < (2, 40):
            config["disable_env_checking"] = True
    else:
        config["min_time_s_per_reporting" if RAY >= (1, 13) else "min_iter_time_s"] = 0
        if RAY >= (1, 13):
            config["disable_env_checking"] = True
        if case.algorithm in HEADS:
            config.update(learning_starts=0, timesteps_per_iteration=32, buffer_size=100)
    cls = trainer_class(case.algorithm)
    if case.policies:
        policy = case.subclass and case.subclass(cls.get_default_policy_class(None, case.config))
        config["multiagent"] = {
            "policies": {name: (policy, *agents[name], case.overrides) for name in case.policies},
            "policy_mapping_fn": scripted.policy_of,
        }
    config.update(copy.deepcopy(case.config))
    if RAY >= (2, 0):
        full = cls.get_default_config()
        if RAY >= (2, 40):
            config["num_env_runners"] = config.pop("num_workers")
            full.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        return full.update_from_dict(config).to_dict()
    if case.layout == "results":
        return dict(copy.deepcopy(cls._default_config), **config)
    return config


def build(algorithm, config, logs):
    cls = trainer_class(algorithm)
    if RAY >= (2, 40):
        from ray.tune.trainable import trainable

        trainable.DEFAULT_STORAGE_PATH = str(logs)
        return cls(config=copy.deepcopy(config))
    return cls(config=copy.deepcopy(config), logger_creator=recording.quiet_logger(logs))


def local_worker(trainer):
    return trainer.env_runner if RAY >= (2, 40) else trainer.workers.local_worker()


def sample_modes():
    """Makes the action distributions return their mode, since Ray 0.8.0 has no explore=False."""
    from ray.rllib.models.tf import tf_action_dist as dists
    from ray.rllib.models.torch.torch_action_dist import TorchDiagGaussian

    def tagged(mode, distribution):
        mode.distribution_inputs = distribution.inputs  # The function `watch` finds the distribution's inputs here.
        return mode

    dists.Categorical._build_sample_op = lambda self: tagged(dists.tf.argmax(self.inputs, 1), self)
    dists.DiagGaussian._build_sample_op = lambda self: tagged(self.mean, self)
    TorchDiagGaussian.sample = lambda self: self.dist.mean


def watch(policy):
    """Turns exploration off, and returns a list that fills with the action distribution's inputs."""
    seen, forced = [], {"explore": False}
    if FIRST_RAY:
        forced = {}
        if hasattr(policy, "set_epsilon"):
            policy.set_epsilon(0.0)
        elif policy.config.get("use_pytorch"):
            policy.extra_action_out = lambda _, state, model: {"action_dist_inputs": model.last_output().numpy()}
        else:
            fetches = dict(policy.extra_compute_action_fetches())
            fetches["action_dist_inputs"] = policy._sampler.distribution_inputs
            policy.extra_compute_action_fetches = lambda: fetches
    by_dict = policy.config.get("_use_trajectory_view_api", RAY >= (1, 1))
    method = "compute_actions_from_input_dict" if by_dict else "compute_actions"
    compute = getattr(policy, method)

    def watched(*args, **kwargs):
        result = compute(*args, **dict(kwargs, **forced))
        seen.append(result[2].get("q_values", result[2].get("action_dist_inputs")))
        return result

    setattr(policy, method, watched)
    if hasattr(getattr(policy, "model", None), "forward_inference"):
        # Without exploration an RLModule gives no value estimates, so trajectory postprocessing must be skipped.
        policy.postprocess_trajectory = lambda batch, *args, **kwargs: batch
    return seen


def replay(trainer, script, agent, policy_id, head):
    """Plays the scripted episodes with a restored trainer, and returns the expected arrays."""
    policy = trainer.get_policy(policy_id)
    # Noisy layers add noise even without exploration, unless their noise scales are zero.
    if policy.config.get("noisy"):
        weights = policy.get_weights()
        policy.set_weights({name: 0 * value if "sigma" in name else value for name, value in weights.items()})
    outputs = watch(policy)
    script.play(local_worker(trainer).sample)
    assert len(outputs) >= ROWS, "the sampler went past the hook that turns exploration off"
    model = policy.config["model"]
    arrays = recording.expected_arrays(
        *script.agents[agent],
        script.obs[agent],
        [step[agent] for step in script.received[:ROWS]],
        outputs[:ROWS],
        head,
        script.start if policy.get_initial_state() or model.get("use_attention") else None,
    )
    flag = "lstm_use_prev_action_reward" if RAY < (1, 1) else "lstm_use_prev_reward"
    reads_reward = model[flag] or model.get("attention_use_n_prev_rewards")
    if reads_reward and ray.__version__ != "0.8.6":  # This Ray release ignores the flag.
        arrays["prev_reward"] = np.roll(script.reward, 1) * ~script.start
    return arrays


def record(case, folder, rng, origin):
    if FIRST_RAY:
        sample_modes()
    if case.code:
        runpy.run_path(str(folder / case.code), run_name=case.code[: -len(".py")])
    pair = parse_space(case.obs), parse_space(case.act)
    agents = dict.fromkeys(case.policies or ["default_policy"], pair)
    chosen = case.policies[1] if case.policies else "default_policy"
    narrow = "observation_filter" in case.config
    config = user_config(case, agents)
    trial = folder / f"{case.algorithm}_{scripted.ENV_NAME}_0"
    if case.layout in ("bare", "policy"):
        trial = folder
    else:
        recording.write_params(trial, config)

    with recording.scratch() as logs:
        Script(agents, rng, narrow)
        trainer = build(case.algorithm, config, logs)
        if case.algorithm in NEEDS_REMOTE_WORKERS:
            local_worker(trainer).sample()
        else:
            trainer.train()  # Training fills the filters and the optimiser's state.
        for name in agents:
            policy = trainer.get_policy(name)
            weights = lively.random_weights(
                policy.get_weights(),
                rng,
                torch_layout=case.config.get("framework") == "torch" or "use_pytorch" in case.config,
                image=lively.image_of(pair[0]),
                recurrent=bool(policy.get_initial_state()),
            )
            policy.set_weights(weights)
            if getattr(trainer, "learner_group", None):  # Restoring prefers the learner's copy of the weights.
                trainer.learner_group.set_weights({name: weights})
        if RAY < (2, 7):  # These Ray releases create the checkpoint's folder themselves.
            saved = checkpoint = trainer.save(str(trial))
        else:
            saved = checkpoint = (logs if case.layout == "policy" else trial) / "checkpoint_000000"
            trainer.save(str(saved))
            if case.layout == "policy":
                checkpoint = folder / chosen
                shutil.copytree(saved / "policies" / chosen, checkpoint)
        trainer.stop()

        script = Script(agents, rng, narrow, outliers=True)
        trainer = build(case.algorithm, config, logs)
        try:
            trainer.restore(str(saved))
            own = config.get("model", {}).get("custom_action_dist")
            head = "deterministic" if own else HEADS.get(case.algorithm, "policy")
            arrays = replay(trainer, script, chosen, chosen, head)
        finally:
            trainer.stop()

    options = list(case.options)
    if case.policies:
        options += ["--policy", chosen]
    elif RAY < (1, 6):
        options += ["--observation-space", case.obs, "--action-space", case.act]
    recording.write_case(
        folder, arrays, checkpoint, *pair, origin, case.code, case.traced,
        framework="rllib", version=case.ray, algorithm=case.algorithm, options=options,
        covers=case.covers,
    )  # fmt: skip


if __name__ == "__main__":
    recording.main(CASES, record)
