"""Draws random network weights under which the actions vary enough to expose a wrong export."""

import numpy as np
from scripted import spaces

CONSTANTS = ("low_action", "action_range", "target_entropy", "log_alpha")


def random_weights(weights, rng, torch_layout, image=None, recurrent=False, name=""):
    """Redraws every float array in a nest of weights. `image` is the uint8 input space, if any.

    Gates damp the signal, so recurrent networks get larger weights.
    """
    if isinstance(weights, dict):
        return type(weights)(
            (key, random_weights(value, rng, torch_layout, image, recurrent, key)) for key, value in weights.items()
        )
    if isinstance(weights, list):
        return [random_weights(value, rng, torch_layout, image, recurrent) for value in weights]
    if hasattr(weights, "new_tensor"):  # Ray 0.8.0's torch policies give tensors.
        return weights.new_tensor(random_weights(weights.numpy(), rng, torch_layout, image, recurrent, name))
    if name.endswith("_beta"):  # RLlib's torch Swish learns its slope.
        return np.array(rng.uniform(0.4, 2), np.float32)
    if not isinstance(weights, np.ndarray) or weights.dtype.kind != "f" or weights.ndim == 0:
        return weights
    if any(word in name for word in CONSTANTS):
        return weights
    values = rng.randn(*weights.shape)
    if weights.ndim == 1:
        # These are the scales of normalisation layers.
        values = 0.15 * values + name.endswith(("weight", "gamma", "variance"))
    else:
        fan_in = weights.size / weights.shape[0 if torch_layout else -1]
        values *= (1.9 if recurrent else 1.2) / np.sqrt(fan_in)
        if fan_in > 6:  # Weights are mostly centred, or the positive mean of relu features would drown the signal.
            inputs = range(1, weights.ndim) if torch_layout else range(weights.ndim - 1)
            values -= 0.98 * values.mean(tuple(inputs), keepdims=True)
    if image is not None and weights.ndim == 4 and weights.shape[1 if torch_layout else 2] == image.shape[-1]:
        values /= 75  # The first convolution reads pixels of up to 255.
    return values.astype(weights.dtype)


def image_of(space):
    return space if isinstance(space, spaces.Box) and space.dtype == np.uint8 else None
