"""The cases that record_policy.py records."""

from dataclasses import dataclass, field
from pathlib import Path

import subclasses

HERE = Path(__file__).resolve().parent


@dataclass
class Case:
    name: str
    ray: str
    algorithm: str
    obs: str
    act: str
    covers: str
    config: dict = field(default_factory=dict)
    # "tune": a trial folder. "results": trainer.save() with a full config. "bare": no params
    # files. "policy": one policy's folder from a Ray 2 checkpoint.
    layout: str = "tune"
    policies: tuple = ()  # policy ids; the second is recorded
    code: Path = None
    options: tuple = ()
    subclass: object = None  # makes the policies' class from the stock one


def net(*hiddens, **model):
    return {"model": dict(model, fcnet_hiddens=list(hiddens))}


OBS = "Box(-2,2,(5,))"
WIDE = "Box([-50,0,100,-8,0],[150,2,400,3,0.001])"  # the last one exposes the filter's epsilon
ACT = "Box([-1,-0.6],[2,0.9])"
FAR = "Box([-1,0],[2,3])"
FILTER = {"observation_filter": "MeanStdFilter"}
TORCH = {"framework": "torch"}
CONV = [[4, [4, 4], 2], [6, [3, 3], 2], [12, [3, 3], 1]]
UNSORTED = "Dict(position=Box(-2,2,(2,)),goal=Box(-2,2,(2,)))"
HIDDEN = {"fcnet_hiddens": [12, 10]}
ACTOR = {"actor_hiddens": [12, 10], "critic_hiddens": [12, 10]}

# fmt: off
CASES = [
    Case("ray080-ppo-default", "0.8.0", "PPO", OBS, ACT,
         "trainer.save() with the default config; the mean is clipped, not rescaled",
         layout="results"),
    Case("ray080-ppo-lstm-filter", "0.8.0", "PPO", WIDE, "Discrete(4)",
         "TF1 LSTMCell (gates i, g, f, o; forget bias added at run time) after MeanStdFilter",
         dict(net(12, 10, use_lstm=True, lstm_cell_size=8), vf_share_layers=True, **FILTER)),
    Case("ray080-dqn-dueling", "0.8.0", "DQN", OBS, "Discrete(4)",
         "dueling head on a trunk that ends in an extra layer; the target network differs",
         dict(net(12, 10), hiddens=[9])),
    Case("ray080-pg-discrete-obs", "0.8.0", "PG", "Discrete(9)", "Discrete(3)",
         "a Discrete observation becomes one-hot", net(12)),
    Case("ray086-ppo-filter-free-log-std", "0.8.6", "PPO",
         "Dict(heading=Box(-4,4,(1,)),lane=Discrete(3),lights=MultiDiscrete([3,2]),"
         "ranges=Box(0,90,(2,2)))", ACT,
         "unclipped MeanStdFilter over a flat Dict, MultiDiscrete not one-hot, free_log_std",
         dict(net(16, 12, free_log_std=True), **FILTER)),
    Case("ray086-ppo-lstm-ignored-flag", "0.8.6", "PPO", OBS, ACT,
         "TF1 Keras LSTM with hard-sigmoid gates; lstm_use_prev_action_reward is set but ignored",
         dict(net(12, use_lstm=True, lstm_cell_size=8, lstm_use_prev_action_reward=True),
              vf_share_layers=True)),
    Case("ray086-a2c-bare-relu", "0.8.6", "A2C", OBS, "Discrete(4)",
         "no params file, so nothing on disk names the activation",
         net(12, 12, fcnet_activation="relu"), layout="bare", options=("--activation", "relu")),
    Case("ray086-dqn-plain", "0.8.6", "DQN", OBS, "Discrete(5)",
         "DQN without dueling; the head uses relu whatever the trunk uses",
         dict(net(12, 10), hiddens=[9], dueling=False)),
    Case("ray086-ppo-multi-agent", "0.8.6", "PPO", WIDE, "MultiDiscrete([2,3])",
         "three policies of one shape, each with its own filter; spaces only in the params files",
         dict(net(12), **FILTER), policies=("car", "truck", "bus")),
    Case("ray086-td3", "0.8.6", "TD3", OBS, FAR,
         "actor squashed into the bounds with sigmoid(2x); twin critics and targets are decoys",
         ACTOR),
    Case("ray086-sac", "0.8.6", "SAC", OBS, FAR,
         "tanh of the mean is clipped to the real bounds first, then rescaled into them",
         {"policy_model": HIDDEN, "Q_model": HIDDEN}),
    Case("ray086-ppo-conv", "0.8.6", "PPO", "Box(-1,1,(11,11,2))", "Discrete(4)",
         "Keras convolutions: same padding, then a valid one, then a 1x1 head",
         {"model": {"conv_filters": CONV}}),
    Case("ray086-pg-128-inputs", "0.8.6", "PG", "Box(0,255,(128,))", "Discrete(4)",
         "any Box of shape (128,) is taken for Atari RAM and becomes (x - 128) / 128", net(8)),
    Case("ray18-ppo-unsquash-swish", "1.8.0", "PPO", WIDE, FAR,
         "normalize_actions is on by default and absent from params; swish with a learned slope",
         dict(net(16, 12, fcnet_activation="swish", free_log_std=True), **FILTER, **TORCH)),
    Case("ray18-ppo-tuples-clip", "1.8.0", "PPO",
         "Tuple(Discrete(3),Box(-2,2,(3,)),MultiDiscrete([2,3]))", f"Tuple(Discrete(3),{ACT})",
         "Tuple spaces, one-hot MultiDiscrete, shared value layers, clipping in place of rescaling",
         dict(net(16, 12, vf_share_layers=True), normalize_actions=False, clip_actions=True,
              **TORCH)),
    Case("ray18-ppo-lstm-prev", "1.8.0", "PPO", OBS, FAR,
         "torch LSTM fed the previous action before rescaling, then the previous reward",
         dict(net(12, use_lstm=True, lstm_cell_size=8, lstm_use_prev_action=True,
                  lstm_use_prev_reward=True), **TORCH)),
    Case("ray18-impala-multidiscrete", "1.8.0", "IMPALA", OBS, "MultiDiscrete([3,2,4])",
         "one argmax for each slice of the logits",
         dict(net(12, 12, fcnet_activation="relu"), **TORCH)),
    Case("ray18-dqn-dueling", "1.8.0", "DQN", OBS, "Discrete(4)",
         "torch dueling head", dict(net(12, 10), hiddens=[9], **TORCH)),
    Case("ray18-ddpg", "1.8.0", "DDPG", OBS, FAR,
         "the actor scales to the bounds and the sampler then rescales the result again",
         dict(ACTOR, **TORCH)),
    Case("ray18-a3c-image", "1.8.0", "A3C", "Image(11,11,3)", "Discrete(4)",
         "uint8 pixels are not divided by 255; torch imitates same padding",
         dict(model={"conv_filters": CONV}, sample_async=False, **TORCH)),
    Case("ray18-ppo-custom-mask", "1.8.0", "PPO",
         f"Dict(action_mask=Box(0,1,(5,)),sensors={OBS})", "Discrete(5)",
         "a custom model whose weights look like the stock network's",
         dict(net(12, 10, custom_model="masked_policy"), **TORCH),
         code=HERE / "rllib_user_masked_model.py"),
    Case("ray29-ppo-connector-filter", "2.9.3", "PPO",
         f"Dict(gear=Discrete(3),motion={WIDE})", FAR,
         "an algorithm checkpoint whose filter is saved as a connector",
         dict(net(16, 12), **FILTER, **TORCH)),
    Case("ray29-ppo-tf2", "2.9.3", "PPO", OBS, "Discrete(4)",
         "eager TF saves a list with no names, policy and value layers interleaved",
         dict(net(10, 10), framework="tf2"), layout="bare"),
    Case("ray29-appo-tf-multi-agent", "2.9.3", "APPO", OBS, ACT,
         "graph TF names, one folder for each policy",
         dict(net(12, 10, fcnet_activation="relu"), framework="tf"), policies=("red", "blue")),
    Case("ray29-sac-policy-folder", "2.9.3", "SAC", OBS, FAR,
         "one policy's folder alone; tanh of the mean, then rescaled",
         dict(policy_model_config={"fcnet_hiddens": [12, 10], "fcnet_activation": "relu"},
              q_model_config={"fcnet_hiddens": [12, 10]}, **TORCH), layout="policy"),
    Case("ray29-ppo-lstm-prev-discrete", "2.9.3", "PPO", OBS, "Discrete(4)",
         "TF2 Keras LSTM fed the previous action one-hot, which is choice 0 when an episode starts",
         dict(net(12, use_lstm=True, lstm_cell_size=8, lstm_use_prev_action=True), framework="tf")),
    Case("ray261-ppo-old-stack", "2.61.0", "PPO", WIDE, "Discrete(4)",
         "policy_state.pkl from a late Ray, with a filter and an LSTM",
         dict(net(12, use_lstm=True, lstm_cell_size=8), **FILTER, **TORCH)),
    Case("ray080-ddpg", "0.8.0", "DDPG", OBS, FAR,
         "the first DDPG numbers its actor's layers inside a variable scope", ACTOR),
    Case("ray080-pg-torch", "0.8.0", "PG", OBS, ACT,
         "the first torch policies pickle tensors, not arrays", dict(net(12, 10), use_pytorch=True)),
    Case("ray10-ppo-tf-filter", "1.0.1", "PPO",
         f"Dict(lights=MultiDiscrete([3,2]),motion={WIDE})", ACT,
         "the filter's old epsilon, MultiDiscrete still raw, clipping by default",
         dict(net(16, 12), **FILTER)),
    Case("ray10-ppo-tf-lstm-prev", "1.0.1", "PPO", OBS, "Discrete(4)",
         "TF2 Keras gates; one flag feeds the previous action as a plain number, and the reward",
         net(12, use_lstm=True, lstm_cell_size=8, lstm_use_prev_action_reward=True)),
    Case("ray10-ppo-torch-conv-lstm", "1.0.1", "PPO", "Box(-1,1,(11,11,2))", ACT,
         "convolutions before an LSTM",
         dict(model={"conv_filters": CONV, "use_lstm": True, "lstm_cell_size": 8}, **TORCH)),
    Case("ray10-dqn-tf", "1.0.1", "DQN", OBS, "Discrete(4)",
         "the head's layers have lost their scope, and Keras numbers them",
         dict(net(12, 10), hiddens=[9, 7])),
    Case("ray10-sac-torch", "1.0.1", "SAC", OBS, FAR,
         "a wrapper rescales the action, after the sampler has clipped it to the real bounds",
         dict(policy_model=HIDDEN, Q_model=HIDDEN, **TORCH)),
    Case("ray10-td3-torch", "1.0.1", "TD3", OBS, FAR,
         "the bounds are saved among the weights", dict(ACTOR, **TORCH)),
    Case("ray10-ppo-tf2", "1.0.1", "PPO", OBS, ACT,
         "an unnamed list of weights, in which free_log_std shifts the value layers",
         dict(net(10, 10, free_log_std=True), framework="tf2")),
    Case("ray113-ppo-tf-filter", "1.13.0", "PPO", WIDE,
         "Tuple(Box([-1,0],[2,3]),Box([-0.5],[inf]))",
         "the filter's new epsilon; a Box without an upper bound is neither rescaled nor clipped",
         dict(net(16, post_fcnet_hiddens=[12], fcnet_activation="swish"), **FILTER)),
    Case("ray113-ppo-torch-lstm-prev", "1.13.0", "PPO", "Discrete(9)", "MultiDiscrete([3,2])",
         "the previous action is one-hot for each entry, and clip_rewards leaves the previous reward alone",
         dict(net(12, use_lstm=True, lstm_cell_size=8, lstm_use_prev_action=True,
                  lstm_use_prev_reward=True), clip_rewards=0.5, **TORCH)),
    Case("ray113-ppo-tf-image-and-vector", "1.13.0", "PPO",
         "Tuple(Box(-2,2,(3,)),Box(-1,1,(11,11,2)),Box(-2,2,(2,)))", "Discrete(4)",
         "ComplexInputNetwork: one branch for each part, then shared layers",
         net(8, conv_filters=CONV, post_fcnet_hiddens=[10])),
    Case("ray113-ppo-torch-conv-dense", "1.13.0", "PPO", "Box(-1,1,(11,11,2))", "Discrete(4)",
         "post_fcnet_hiddens after convolutions; the last of them has no activation",
         dict(model={"conv_filters": CONV, "post_fcnet_hiddens": [10, 8]}, **TORCH)),
    Case("ray113-dqn-tf-multi-agent", "1.13.0", "DQN", OBS, "Discrete(4)",
         "distributional dueling heads for two policies",
         dict(net(12, 10), hiddens=[9], num_atoms=5, v_min=-2.0, v_max=3.0), policies=("red", "blue")),
    Case("ray113-sac-tf", "1.13.0", "SAC", f"Dict(gear=Discrete(3),motion={OBS})", FAR,
         "the actor is a stock network with its own settings, among critics of the same names",
         {"policy_model": dict(HIDDEN, fcnet_activation="tanh"), "Q_model": HIDDEN}),
    Case("ray113-td3-tf", "1.13.0", "TD3", OBS, FAR, "the action is rescaled twice", ACTOR),
    Case("ray113-ppo-subclass", "1.13.0", "PPO", OBS, "Discrete(4)",
         "a policy subclass, saved by value, that changes only post-processing", dict(net(12), **TORCH),
         policies=("red", "blue"), subclass=subclasses.with_own_methods),
    Case("ray113-pg-template", "1.13.0", "PG", OBS, "Discrete(4)",
         "a policy class from with_updates, with a mixin and the user's function", dict(net(12), **TORCH),
         policies=("red", "blue"), subclass=subclasses.from_template),
    Case("ray22-ppo-tf-filter", "2.2.0", "PPO", WIDE, FAR,
         "connectors are off, so the filter is in algorithm_state.pkl", dict(net(16, 12), **FILTER)),
    Case("ray22-ppo-torch-lstm-connectors", "2.2.0", "PPO", WIDE, FAR,
         "connectors turned on by hand: filter, previous action and sign of the previous reward",
         dict(net(12, use_lstm=True, lstm_cell_size=8, lstm_use_prev_action=True,
                  lstm_use_prev_reward=True), enable_connectors=True, clip_rewards=True,
              **FILTER, **TORCH)),
    Case("ray22-pg-torch-dict", "2.2.0", "PG", f"Dict(gear=Discrete(3),motion={OBS})", "Discrete(4)",
         "PG turns preprocessors off, so each part has a branch of ComplexInputNetwork",
         dict(net(10), **TORCH)),
    Case("ray22-ppo-unsorted-keys", "2.2.0", "PPO", UNSORTED, "Discrete(4)",
         "an OrderedDict keeps its order where a plain dict would be sorted, and no file says which it was",
         dict(net(12), **TORCH), options=("--observation-space", UNSORTED)),
    Case("ray22-ppo-torch-matrix", "2.2.0", "PPO", "Box(-2,2,(2,3))", "Discrete(4)",
         "a Box of two dimensions goes to ComplexInputNetwork", dict(net(12, 10), **TORCH)),
    Case("ray22-dqn-tf-conv", "2.2.0", "DQN", "Box(-1,1,(11,11,2))", "Discrete(4)",
         "a convolutional trunk under the Q head", dict(net(10, conv_filters=CONV), hiddens=[9])),
    Case("ray22-dqn-torch-no-head", "2.2.0", "DQN", OBS, "Discrete(4)",
         "without hiddens the trunk's last layer gives the Q-values",
         dict(net(12, 10), hiddens=[], dueling=False, **TORCH)),
    Case("ray22-dqn-tf2", "2.2.0", "DQN", OBS, "Discrete(4)",
         "an unnamed list with a Q head", dict(net(10, 10), hiddens=[10], framework="tf2")),
    Case("ray22-sac-torch-discrete", "2.2.0", "SAC", OBS, "Discrete(4)", "SAC with choices",
         dict(policy_model_config=HIDDEN, q_model_config=HIDDEN, **TORCH)),
    Case("ray22-sac-tf2", "2.2.0", "SAC", OBS, FAR, "an unnamed list that starts with the actor",
         {"policy_model_config": HIDDEN, "q_model_config": HIDDEN, "framework": "tf2"}),
    Case("ray22-td3-tf2", "2.2.0", "TD3", OBS, FAR, "an unnamed list; rescaling turned off",
         dict(ACTOR, framework="tf2", normalize_actions=False)),
    Case("ray22-ppo-tf2-lstm", "2.2.0", "PPO", OBS, "Discrete(4)", "an unnamed list with an LSTM",
         dict(net(10, 10, use_lstm=True, lstm_cell_size=8), framework="tf2")),
    Case("ray22-ppo-tf-conv-dense", "2.2.0", "PPO", "Box(-1,1,(11,11,2))", "Discrete(4)",
         "post_fcnet_hiddens after Keras convolutions start with a 1x1 convolution",
         {"model": {"conv_filters": CONV, "post_fcnet_hiddens": [10, 8]}}),
    Case("ray22-ppo-tf2-conv", "2.2.0", "PPO", "Box(-1,1,(11,11,2))", "Discrete(4)",
         "an unnamed list in which the value convolutions come first",
         {"model": {"conv_filters": CONV}, "framework": "tf2"}),
    Case("ray29-ppo-torch-image-and-vector", "2.9.3", "PPO",
         "Dict(camera=Box(-1,1,(11,11,2)),motion=Box(-2,2,(3,)))", f"Dict(pedals={FAR},gear=Discrete(3))",
         "ComplexInputNetwork's branches have two names each; Dict actions go by sorted keys",
         dict(net(8, conv_filters=CONV, post_fcnet_hiddens=[10]), **TORCH)),
    Case("ray29-ppo-module-in-policy", "2.9.3", "PPO", f"Dict(gear=Discrete(3),motion={WIDE})", FAR,
         "an RLModule inside a Policy, which is PPO's default from Ray 2.6 to 2.8",
         dict(net(12, 10, post_fcnet_hiddens=[8]), _enable_new_api_stack=True, **FILTER, **TORCH)),
    Case("ray29-dqn-torch-distributional", "2.9.3", "DQN", OBS, "Discrete(4)",
         "the value branch changes the best action once Q-values are distributions",
         dict(net(12, 10), hiddens=[9], num_atoms=5, **TORCH)),
]
# fmt: on
