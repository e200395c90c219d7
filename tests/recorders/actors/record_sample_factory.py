"""This script records Sample Factory's APPO with its default GRU, played by `enjoy`.

It needs Gymnasium 0.29 and NumPy 1.
"""

import os

import rig
import torch
from sample_factory import enjoy
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import run_rl

OPTIONS = """--env rig --experiment rig --train_dir . --device cpu --seed 0 --serial_mode True --async_rl False
--num_workers 1 --num_envs_per_worker 2 --worker_num_splits 1 --rollout 16 --recurrence 16 --batch_size 64
--train_for_env_steps 2048 --learning_rate 0.01 --gamma 0.5 --encoder_mlp_layers 16 --rnn_size 12
--decorrelate_envs_on_one_worker False --set_workers_cpu_affinity False"""


def configuration(*more):
    argv = [*OPTIONS.split(), *more]
    return parse_full_cfg(parse_sf_args(argv, evaluation=bool(more))[0], argv)


def make(*_, **__):
    return rig.Rig(action="tuple")


def appo(name):
    # Sample Factory 2.1.1 loads its checkpoint in a way that torch forbids by default. That is safe to allow, since
    # this script wrote the file.
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    register_env("rig", make)
    run_rl(configuration())

    models, create = [], enjoy.create_actor_critic
    enjoy.create_actor_critic = lambda *arguments: models.append(create(*arguments)) or models[0]
    rig.start_tape()
    enjoy.enjoy(configuration("--eval_deterministic", "True", "--no_render", "--max_num_frames", str(rig.ROWS)))
    (model,), env = models, make()

    def actor(obs, state):
        outputs = model(model.normalize_obs({"obs": obs}), state)
        return outputs["action_logits"], outputs["new_rnn_states"]

    rig.trace(name, model, actor, {"obs": torch.zeros(1, 6), "state": torch.zeros(1, 12)}, ["logits", "next_state"])
    rig.save(
        name,
        env,
        ["sample-factory", "torch", "numpy"],
        covers="a scripted normaliser that works in place; a GRU; two heads; tensors named like an export's own",
        actor_from="torch.onnx.export of normalize_obs and the actor-critic",
        actions_from="enjoy with --eval_deterministic True",
        returns="logits",
        state={"state": "next_state"},
    )
    return locals()


CASES = {"sample-factory-gru-tuple": appo}

if __name__ == "__main__":
    rig.main(CASES)
