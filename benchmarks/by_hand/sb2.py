"""This script converts a PPO2 checkpoint to a SavedModel and ONNX without sb2jvm, as a baseline to compare with.

Usage: python sb2.py CHECKPOINT OUTPUT_FOLDER     (in the sb2 environment)

It exports the bare network. Left to the user: VecNormalize statistics, frame stacking, clipping the
action to its bounds, carrying LSTM state (the batch size stays at the number of training environments),
other algorithms (each keeps its tensors elsewhere), a check of the result, and all of the Java side.
It also needs Python 3.7 with TensorFlow 1, and loading runs whatever code the checkpoint holds.
"""

import argparse
from pathlib import Path

import tensorflow as tf
import tf2onnx
from stable_baselines import PPO2

OPSET = 13


def export(checkpoint: Path, output: Path) -> None:
    model = PPO2.load(str(checkpoint))
    policy = model.act_model
    inputs = {"obs": policy.obs_ph}
    outputs = {"action": policy.deterministic_action}
    if policy.recurrent:
        inputs.update(state=policy.states_ph, episode_start=policy.dones_ph)
        outputs.update(next_state=policy.snew)

    with model.graph.as_default():
        tf.saved_model.simple_save(model.sess, str(output / "saved_model"), inputs, outputs)
    frozen = tf.graph_util.convert_variables_to_constants(
        model.sess, model.graph.as_graph_def(), [tensor.op.name for tensor in outputs.values()]
    )
    (output / "frozen.pb").write_bytes(frozen.SerializeToString())
    tf2onnx.convert.from_graph_def(
        frozen,
        input_names=[tensor.name for tensor in inputs.values()],
        output_names=[tensor.name for tensor in outputs.values()],
        opset=OPSET,
        output_path=str(output / "model.onnx"),
    )
    for role, tensor in {**inputs, **outputs}.items():
        print(role, tensor.name, tensor.shape, tensor.dtype.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Export a PPO2 checkpoint by hand.")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("output", type=Path, help="a folder that holds no earlier export")
    arguments = parser.parse_args()
    export(arguments.checkpoint, arguments.output)
