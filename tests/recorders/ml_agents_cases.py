"""Lists the ML-Agents configurations that are recorded as test cases."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Case:
    name: str
    sensors: tuple  # Each sensor's shape is (size,), (entities, size) or (channels, height, width).
    covers: str
    continuous: int = 0
    branches: tuple = ()
    network: dict = field(default_factory=dict)
    hyperparameters: dict = field(default_factory=dict)
    goal: int = -1  # This is the index of the sensor that is a goal signal.
    release: str = "1.1.0"
    onnx: bool = False
    expect: str = "parity"

    @property
    def trainer(self):
        return self.name.partition("-")[0]

    @property
    def recurrent(self):
        return "memory" in self.network


def as_onnx(case):
    covers = f"the exported ONNX alone: {case.covers}"
    return replace(case, name=f"{case.name}-onnx", onnx=True, covers=covers, expect="parity")


def encoder(name, image):
    """One copy of the encoder, shared with the critic, keeps the file small."""
    network, covers = {"vis_encode_type": name, "hidden_units": 8}, f"the {name} encoder, after a plain vector"
    return Case(f"ppo-{name.replace('_', '-')}", ((3,), image), covers, 2, (), network, SHARED_CRITIC)


def old(release, name, *arguments, **more):
    return Case(f"{name}-{release[:-2]}", *arguments, release=release, **more)


NORMALIZE = {"normalize": True}
MEMORY = {"normalize": True, "memory": {"memory_size": 12, "sequence_length": 8}}
SHARED_CRITIC = {"shared_critic": True}
IMAGE = (2, 20, 28)

ONLY_AS_CHECKPOINT = [
    Case("ppo-continuous", ((6,),), "the mean is clipped to 3, then divided by 3", 3),
    Case("ppo-discrete-branches", ((4,), (3,)), "three masked branches; two sensors, not normalised", 0, (3, 2, 4)),
    Case(
        "ppo-shared-critic",
        ((5,),),
        "shared_critic puts value heads among the policy's weights",
        0,
        (4,),
        {"num_layers": 1},
        SHARED_CRITIC,
    ),
    Case("sac-continuous", ((6,),), "SAC's deterministic output is the bare mean: no tanh, no clip", 3, (), NORMALIZE),
    Case("poca-hybrid", ((4,), (3,)), "POCA's actor is PPO's; its attention critic is unused", 2, (4,), NORMALIZE),
    encoder("nature_cnn", (2, 36, 44)),
    encoder("match3", (2, 5, 6)),
    encoder("fully_connected", (2, 3, 4)),
    old(
        "0.22.0", "ppo-visual", (IMAGE, (3,), (2,)), "vectors are joined and go before the image", 0, (3, 2), NORMALIZE
    ),
    old("0.24.1", "ppo-visual", ((3,), IMAGE, (2,)), "a processor for each sensor", 2, (3,), NORMALIZE),
    old("0.25.1", "poca-hybrid", ((4,), (3,)), "the observation encoder, and the old body", 2, (3,), MEMORY),
]
IN_BOTH_FORMS = [
    Case(
        "ppo-hybrid-normalize",
        ((4,), (2,), (5,)),
        "hybrid actions; three normalised sensors",
        2,
        (3, 2),
        {**NORMALIZE, "num_layers": 3},
    ),
    Case(
        "ppo-visual",
        ((3, 28, 36), (4,)),
        "simple visual encoder (CHW floats from 0 to 1) beside a normalised vector",
        0,
        (4,),
        NORMALIZE,
    ),
    Case("ppo-memory", ((5,),), "LSTM memory over three episodes", 2, (3,), MEMORY),
    Case("sac-hybrid", ((5,),), "SAC with hybrid actions", 2, (3, 3)),
    encoder("resnet", (2, 15, 23)),
    Case(
        "ppo-goal",
        ((4,), (2,)),
        "a goal signal and its hypernetwork",
        2,
        (3,),
        {"hidden_units": 8},
        goal=1,
        expect="refuse",
    ),
    old("0.20.0", "ppo-continuous", ((4,), (2,)), "actions are neither clipped nor scaled", 2, (), NORMALIZE),
    old("0.20.0", "ppo-memory", ((5,),), "probabilities are masked; no output for the memory", 0, (3, 2), MEMORY),
    old("0.20.0", "sac-continuous", ((5,),), "SAC's action without noise is the tanh of the mean", 2),
    old("0.22.0", "ppo-continuous", ((5,),), "the layout of 0.20, but actions are clipped and scaled", 2),
    old(
        "0.23.0", "ppo-hybrid", ((5,), IMAGE), "hybrid actions; the critic and its memory in Policy", 2, (3, 2), MEMORY
    ),
    old("0.24.1", "ppo-buffer", ((3,), (4, 5)), "a buffer sensor, as first exported", 2, expect="refuse"),
    old("0.27.0", "sac-continuous", ((5,),), "today's layout, but SAC has no deterministic action yet", 2),
]
ONLY_AS_ONNX = [
    Case("ppo-buffer", ((3,), (4, 5), (3, 2)), "two buffer sensors and their attention", 2, (3,), NORMALIZE),
    old("0.25.1", "ppo-buffer", ((3,), (4, 5)), "the graph shuffles the entities for Barracuda", 0, (3, 2), MEMORY),
    old("0.25.1", "ppo-camera", (IMAGE,), "no vector sensor", 0, (4,)),
]
CASES = ONLY_AS_CHECKPOINT + IN_BOTH_FORMS + [as_onnx(case) for case in IN_BOTH_FORMS + ONLY_AS_ONNX]
