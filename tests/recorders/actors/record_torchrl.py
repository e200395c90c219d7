"""This script records a recurrent PPO actor of TorchRL under ObservationNorm, with TorchRL's own ONNX export."""

import rig
import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torch import nn
from torchrl.envs import ExplorationType, GymWrapper, InitTracker, ObservationNorm, TransformedEnv, set_exploration_type
from torchrl.modules import GRUModule, ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.modules.utils.export import export_onnx_policy
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE


def ppo(name):
    torch.manual_seed(0)
    gym_env = rig.Rig()
    norm = ObservationNorm(in_keys=["observation"], standard_normal=True)
    gru = GRUModule(6, 12, in_keys=["observation", "memory", "is_init"], out_keys=["features", ("next", "memory")])
    env = TransformedEnv(GymWrapper(gym_env), norm)
    norm.init_stats(200)
    env.append_transform(InitTracker())
    env.append_transform(gru.make_tensordict_primer())
    head = TensorDictModule(nn.Sequential(nn.Linear(12, 6), NormalParamExtractor()), ["features"], ["loc", "scale"])
    policy = ProbabilisticActor(
        TensorDictSequential(gru, head),
        in_keys=["loc", "scale"],
        distribution_class=TanhNormal,
        distribution_kwargs={"low": torch.tensor(rig.LOW), "high": torch.tensor(rig.HIGH)},
        return_log_prob=True,
    )
    critic = ValueOperator(nn.Linear(6, 1), in_keys=["observation"])
    loss, advantage = ClipPPOLoss(policy, critic), GAE(gamma=0.5, lmbda=0.9, value_network=critic)
    optimizer = torch.optim.Adam(loss.parameters(), 0.02)
    for _ in range(6):
        with torch.no_grad(), set_exploration_type(ExplorationType.RANDOM):
            batch = advantage(env.rollout(96, policy, break_when_any_done=False))
        for _ in range(4):
            parts = loss(batch)
            optimizer.zero_grad()
            (parts["loss_objective"] + parts["loss_critic"]).backward()
            optimizer.step()

    rig.start_tape()
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        env.rollout(rig.ROWS, policy, break_when_any_done=False)
        export_onnx_policy(policy.eval(), rig.folder(name) / "actor.onnx", env.reset())
    rig.save(
        name,
        gym_env,
        ["torchrl", "tensordict", "torch"],
        covers="inputs with no batch dimension; a GRU; a boolean input for an episode's start; a normaliser outside",
        actor_from="torchrl.modules.utils.export.export_onnx_policy",
        actions_from="TransformedEnv.rollout under ExplorationType.DETERMINISTIC",
        wrappers=[{"class": "TransformObservation", "subtract": norm.loc.numpy(), "divide": norm.scale.numpy()}],
        returns="action",
        state={"memory": "next_memory"},
        fixed={"is_init": 0},
    )
    return locals()


CASES = {"torchrl-gru-tanh": ppo}

if __name__ == "__main__":
    rig.main(CASES)
