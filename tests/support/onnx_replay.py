"""Runs recorded observations through an exported ONNX file with ONNX Runtime, as a caller in any language would."""

import numpy as np
import onnxruntime


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def input_widths(runner):
    return {tensor.name: tensor.shape[1] for tensor in [*runner.get_inputs(), *runner.get_overridable_initializers()]}


def with_float32_rounding_errors(rows):
    return {**rows, "obs_low": rows["obs"].astype(np.float64) - rows["obs"].astype(np.float32)}


def replay(model, rows):
    """Runs the observations one by one, with the recurrent state carried and no noise, and returns every output."""
    runner = session(model)
    return replay_on_session(runner, input_widths(runner), [tensor.name for tensor in runner.get_outputs()], rows)


def replay_on_session(runner, widths, names, rows):
    results, state, rows = [], None, with_float32_rounding_errors(rows)
    for index in range(len(rows["obs"])):
        feed = {name: np.full(width, name == "mask") for name, width in widths.items()}
        feed.update({name: rows[name][index] for name in widths if name in rows})
        if state is not None and not rows["episode_start"][index]:
            feed["state"] = state
        feed = {name: np.asarray(value, np.float32).reshape(1, -1) for name, value in feed.items()}
        results.append({name: value[0] for name, value in zip(names, runner.run(names, feed), strict=True)})
        state = results[-1].get("next_state")
    return {name: np.array([result[name] for result in results]) for name in names}


def assert_parity(case, model):
    case.assert_actions(replay(model, case.rows)["action"])
