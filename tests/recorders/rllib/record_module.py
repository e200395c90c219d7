"""Records RLlib checkpoints of the new API stack (RLModule and ConnectorV2)."""

import runpy
import shutil
from dataclasses import dataclass, field

from offline_ray import RAY

# isort: split
import lively
import numpy as np
import recording
import scripted
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors import env_to_module
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.core.rl_module import rl_module
from ray.tune.registry import get_trainable_cls
from ray.tune.trainable import trainable
from scripted import ROWS, Script, parse_space


@dataclass
class Case:
    name: str
    algorithm: str
    obs: str
    act: str
    covers: str
    model: dict
    config: dict = field(default_factory=dict)
    flatten: bool = False
    filter: dict = None  # These are the MeanStdFilter connector's arguments.
    previous: dict = None  # These are the PrevActionsPrevRewards connector's arguments.
    layout: str = "tune"  # The layout is "tune", "bare" (no params files) or "module" (one RLModule's folder).
    policies: tuple = ()  # Of these RLModule ids, the second is recorded.
    code: str = None  # This file in the case's folder defines UserModule.
    batch_first: bool = False  # If this is true, AddObservationsFromEpisodesToBatch comes before the other connectors.
    masking: bool = False  # If this is true, the module is Ray's ActionMaskingTorchRLModule.
    ray: str = "2.61.0"


OBS = "Box(-2,2,(5,))"
WIDE = "Box([-50,0,100,-8,0],[150,2,400,3,0.001])"  # The last entry's tiny range makes the filter's epsilon matter.
FAR = "Box([-1,0],[2,3])"

# fmt: off
CASES = [
    Case("module-ppo-filter", "PPO", WIDE, FAR,
         "the filter is a connector outside the module and clips at 10; free_log_std; rescaling",
         {"fcnet_hiddens": [16, 12], "free_log_std": True, "vf_share_layers": False}, filter={}),
    Case("module-ppo-lstm-folder", "PPO", OBS, "Discrete(4)",
         "one RLModule's folder alone, with an LSTM",
         {"fcnet_hiddens": [12], "use_lstm": True, "lstm_cell_size": 8}, layout="module"),
    Case("module-ppo-multi-agent-flatten", "PPO",
         "Dict(speed=Box(-2,2,(2,)),gear=Discrete(3),angle=Box(-2,2,(2,)))", "MultiDiscrete([3,2])",
         "FlattenObservations sorts the keys, which the saved space keeps unsorted; two modules",
         {"fcnet_hiddens": [12, 10], "fcnet_activation": "relu"}, flatten=True,
         policies=("red", "blue")),
    Case("module-ppo-flatten-boxes", "PPO", "Dict(speed=Box(-2,2,(2,)),angle=Box(-2,2,(3,)))", "Discrete(4)",
         "FlattenObservations only puts these fields in another order", {"fcnet_hiddens": [12]}, flatten=True,
         layout="bare"),
    Case("module-ppo-image", "PPO", "Box(-1,1,(11,11,3))", "Discrete(4)",
         "the convolutional encoder and a hidden layer in the head",
         {"conv_filters": [[4, 4, 2], [6, 3, 2, "valid"]], "head_fcnet_hiddens": [10]},
         layout="bare"),
    Case("module-dqn-dueling", "DQN", OBS, "Discrete(4)",
         "advantage head with a hidden layer; the target networks differ",
         {"fcnet_hiddens": [12, 10], "head_fcnet_hiddens": [9]}),
    Case("module-sac", "SAC", OBS, FAR,
         "in this release the deterministic SAC action is the mean with no tanh, then rescaled",
         {"fcnet_hiddens": [12, 10], "fcnet_activation": "relu", "fusionnet_hiddens": [8]}),
    Case("module-ppo-layer-norm", "PPO", OBS, f"Tuple(Discrete(3),{FAR})",
         "layer normalisation in encoder and head; Tuple actions, clipped in place of rescaled",
         {"fcnet_hiddens": [12, 10], "fcnet_use_layernorm": True, "head_fcnet_hiddens": [9],
              "head_fcnet_use_layernorm": True}, {"normalize_actions": False, "clip_actions": True}),
    Case("module-ppo-multi-agent-filter", "PPO", f"Dict(gear=Discrete(3),motion={WIDE})", "Discrete(4)",
         "each agent has its own filter, which follows the flattening",
         {"fcnet_hiddens": [12]}, flatten=True, filter={}, policies=("red", "blue")),
    Case("module-dqn-distributional", "DQN", OBS, "Discrete(4)",
         "Q-values are the means of distributions", {"fcnet_hiddens": [12, 10]}, {"num_atoms": 5}),
    Case("module-appo-lstm-previous", "APPO", WIDE, "Discrete(4)",
         "a connector appends the previous action, all zeros at first, and the reward; the filter covers both",
         {"fcnet_hiddens": [12], "use_lstm": True, "lstm_cell_size": 8}, flatten=True, filter={}, previous={},
         layout="bare"),
    Case("module-ppo-custom-mask", "PPO",
         f"Dict(action_mask=Box(0,1,(5,)),sensors={OBS})", "Discrete(5)",
         "a user's own RLModule with an action mask", {"width": 12},
         code="rllib_user_masked_module.py"),
    Case("module-ppo-custom-lstm", "PPO", WIDE, FAR,
         "a user's own RLModule with state that does not start at zero, behind a filter", {"max_seq_len": 8},
         filter={}, code="rllib_user_lstm_module.py"),
    Case("module-ppo-late-filter", "PPO", OBS, FAR,
         "a filter that is listed after the observation has gone into the batch changes no action",
         {"fcnet_hiddens": [12]}, filter={}, layout="bare", batch_first=True),
    Case("module-ppo-fractional-mask", "PPO", f"Dict(action_mask=Box(0,2,(5,)),observations={OBS})", "Discrete(5)",
         "Ray's masking module adds the logarithm of the mask, so a fraction lowers a choice's odds",
         {"fcnet_hiddens": [12]}, layout="bare", masking=True),
    Case("ray234-module-multi-agent", "PPO", f"Dict(gear=Discrete(3),motion={WIDE})", FAR,
         "connectors that are saved without order or arguments; clipping in place of rescaling",
         {"fcnet_hiddens": [12], "post_fcnet_hiddens": [9], "post_fcnet_activation": "tanh"},
         {"normalize_actions": False, "clip_actions": True}, flatten=True, filter={}, layout="bare",
         policies=("red", "blue"), ray="2.34.0"),
    Case("ray238-module-lstm", "PPO", WIDE, FAR,
         "a module that is saved with both its config object and keywords, and the head's new settings",
         {"fcnet_hiddens": [12], "head_fcnet_hiddens": [9], "head_fcnet_activation": "tanh", "use_lstm": True,
          "lstm_cell_size": 8}, filter={}, layout="bare", ray="2.38.0"),
]
# fmt: on

HEADS = {"DQN": "q", "SAC": "squashed"}
ASYNCHRONOUS = ("APPO", "IMPALA")  # These algorithms sample once but do not learn.


def make_config(case, folder):
    config = get_trainable_cls(case.algorithm).get_default_config()
    config.api_stack(enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)
    config.environment(scripted.ENV_NAME, **({"disable_env_checking": True} if RAY >= (2, 40) else {}))
    config.env_runners(num_env_runners=0, rollout_fragment_length=32)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
    config.training(train_batch_size_per_learner=32)
    if case.algorithm == "PPO" and RAY < (2, 38):
        config.training(train_batch_size=32, sgd_minibatch_size=32, num_sgd_iter=1)
    elif case.algorithm == "PPO":
        config.training(minibatch_size=32, num_epochs=1)
    if case.algorithm in ASYNCHRONOUS:
        config.learners(num_learners=0, num_aggregator_actors_per_learner=0)
    if case.algorithm in HEADS:
        config.training(num_steps_sampled_before_learning_starts=0)
    if case.policies:
        config.multi_agent(policies=set(case.policies), policy_mapping_fn=scripted.policy_of)
    if case.code:
        module = runpy.run_path(str(folder / case.code), run_name="__main__")["UserModule"]
        config.rl_module(rl_module_spec=rl_module.RLModuleSpec(module, model_config=case.model))
    elif case.masking:
        from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

        config.rl_module(rl_module_spec=rl_module.RLModuleSpec(ActionMaskingTorchRLModule, model_config=case.model))
    elif RAY < (2, 38):
        config.rl_module(model_config_dict={**case.model, "uses_new_env_runners": True})
    else:
        from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

        config.rl_module(model_config=DefaultModelConfig(**case.model))
    flatten, filter_args, previous, multi_agent = case.flatten, case.filter, case.previous, bool(case.policies)
    first = [env_to_module.AddObservationsFromEpisodesToBatch] if case.batch_first else []

    def connectors(env, spaces=None, device=None):
        pieces = [kind() for kind in first]
        if previous is not None:
            pieces.append(PrevActionsPrevRewards(multi_agent=multi_agent, **previous))
        if flatten:
            pieces.append(FlattenObservations(multi_agent=multi_agent))
        if filter_args is not None:
            pieces.append(MeanStdFilter(multi_agent=multi_agent, **filter_args))
        return pieces

    if flatten or filter_args is not None:
        config.env_runners(env_to_module_connector=connectors)
    return config.update_from_dict(case.config)


def randomise(algorithm, rng):
    module = algorithm.learner_group._learner.module
    for name in sorted(module.keys()):
        parameters = dict(module[name].named_parameters())
        weights = {key: value.detach().numpy() for key, value in parameters.items()}
        weights = lively.random_weights(weights, rng, True, recurrent=module[name].is_stateful())
        for key, value in weights.items():
            parameters[key].data.copy_(torch.from_numpy(value))
    algorithm.env_runner_group.sync_weights(from_worker_or_learner_group=algorithm.learner_group, inference_only=True)


def replay(case, algorithm, script, chosen):
    module, outputs = algorithm.get_module(chosen), {}
    forward, head = module.forward_inference, HEADS.get(case.algorithm, "policy")

    def watched(batch, **kwargs):
        result = forward(batch, **kwargs)
        values = module.compute_q_values(batch)["qf_preds"] if head == "q" else result["action_dist_inputs"]
        # The vector environment discards one action after each episode, so the last call wins.
        outputs[len(script.received)] = values.detach().numpy().ravel()
        return result

    module.forward_inference = watched
    script.play(lambda: algorithm.env_runner.sample(num_timesteps=ROWS, explore=False))
    arrays = recording.expected_arrays(
        *script.agents[chosen],
        script.obs[chosen],
        [step[chosen] for step in script.received[:ROWS]],
        [outputs[row] for row in range(ROWS)],
        head,
        script.start if module.is_stateful() or case.previous is not None else None,
    )
    if case.previous is not None and case.previous.get("n_prev_rewards", 1):
        arrays["prev_reward"] = np.roll(script.reward, 1) * ~script.start
    return arrays


def record(case, folder, rng, origin):
    pair = parse_space(case.obs), parse_space(case.act)
    agents = dict.fromkeys(case.policies or ["default_policy"], pair)
    chosen = case.policies[1] if case.policies else "default_policy"
    narrow = case.filter is not None and not case.batch_first
    config = make_config(case, folder)
    with recording.scratch() as logs:
        trainable.DEFAULT_STORAGE_PATH = str(logs)
        trial = {"tune": folder / f"{case.algorithm}_{scripted.ENV_NAME}_0", "bare": folder}.get(case.layout, logs)
        if case.layout == "tune":
            recording.write_params(trial, config.to_dict())
        Script(agents, rng, narrow)
        algorithm = config.build_algo() if RAY >= (2, 44) else config.build()
        if case.algorithm in ASYNCHRONOUS:
            algorithm.env_runner.sample(num_timesteps=32)
        else:
            algorithm.train()  # Training fills the filters and the optimiser's state.
        randomise(algorithm, rng)
        saved = checkpoint = trial / "checkpoint_000000"
        algorithm.save_to_path(saved)
        algorithm.stop()
        if case.layout == "module":
            checkpoint = folder / chosen
            shutil.copytree(saved / "learner_group" / "learner" / "rl_module" / chosen, checkpoint)

        script = Script(agents, rng, narrow, outliers=True)
        algorithm = Algorithm.from_checkpoint(str(saved))
        try:
            arrays = replay(case, algorithm, script, chosen)
        finally:
            algorithm.stop()
    recording.write_case(
        folder, arrays, checkpoint, *pair, origin, case.code,
        framework="rllib", version=case.ray, algorithm=case.algorithm,
        options=(["--policy", chosen] if case.policies else [])
        + (["--no-connectors"] if case.layout == "module" else []),
        covers=case.covers,
    )  # fmt: skip


if __name__ == "__main__":
    recording.main(CASES, record)
