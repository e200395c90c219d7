"""An actor's ONNX file on the command line, and the files of other trainers that lead to `export_actor`."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.errors import Refusal, Undecided
from sb2jvm.graph.onnx_file import read_model
from sb2jvm.loading.source import Source
from sb2jvm.loading.torch import is_torch_file
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.policy.space_syntax import parse_space
from sb2jvm.trainers.actor.results import RETURNS_HELP
from sb2jvm.trainers.interface import UNSEEN_WRAPPER, Opened, Trainer

_TRUTH = {"true": "1", "false": "0"}
_IN_PYTHON = "call sb2jvm.export_actor(actor, env, out, returns=...). docs/actors.md shows the lines for each trainer"


@dataclass
class _OnnxActor(Opened):
    path: Path
    options: Options

    def stock_policy(self) -> Policy:
        options = self.options
        if not (options.observation_space and options.action_space and options.returns):
            raise self._missing_facts()
        if options.mask and options.mask_key:
            raise Refusal("The mask comes either from Java (--mask) or from the observation (--mask-key). Choose one.")
        # A plain export starts faster without these, and without the `onnx` package that they import.
        from sb2jvm.trainers.actor.describing import describe_actor
        from sb2jvm.trainers.actor.onnx_actor import Wiring, open_onnx
        from sb2jvm.wrappers.live import inspect_env

        observation_space = parse_space(options.observation_space, "--observation-space")
        action_space = parse_space(options.action_space, "--action-space", need_bounds=options.returns != "action")
        fixed = {
            name: [_TRUTH.get(word.lower(), word) for word in text.split(",")]
            for name, text in _pairs("--fixed", options.fixed).items()
        }
        wiring = Wiring(_pairs("--state", options.state), options.output_name or (), fixed, joins_dict=True)
        opener = functools.partial(open_onnx, self.path, wiring)
        wrapped = inspect_env((observation_space, action_space))
        return describe_actor(opener, wrapped, options.returns, options.mask_key or options.mask)

    def _missing_facts(self) -> Undecided:
        graph = read_model(self.path).graph
        weights = {tensor.name for tensor in graph.initializer}
        inputs = ", ".join(tensor.name for tensor in graph.input if tensor.name not in weights)
        outputs = ", ".join(tensor.name for tensor in graph.output)
        reasons = {
            "observation_space": "the space of the environment's observations, such as 'Box(-inf,inf,(4,))'",
            "action_space": "the space of its actions, such as 'Discrete(3)' or 'Box(-2,2,(1,))'",
            "returns": f"what the network's result is, in one of these words:{RETURNS_HELP}",
        }
        facts = {Options.listed({name}): text for name, text in reasons.items() if not getattr(self.options, name)}
        lines = "".join(f"\n  {option}: {reason}" for option, reason in facts.items())
        return Undecided(
            f"{self.path} holds a bare network, from {inputs:.200} to {outputs:.200}. To export it as an actor, state "
            f"what is missing:{lines}\nIf it played under wrappers such as NormalizeObservation, {_IN_PYTHON}.",
            facts,
        )


def _pairs(option: str, stated: Sequence[str] | None) -> dict[str, str]:
    pairs = {}
    for text in stated or ():
        name, equals, value = text.partition("=")
        if not equals or name in pairs:
            raise Refusal(f"{option} takes a name, `=` and a value, once for each name. It got {text!r:.100}.")
        pairs[name] = value
    return pairs


def other_trainers_file(source: Source) -> Refusal | None:
    """The refusal for weights that sb2jvm does not read, but that their owner can load and pass as an actor."""
    names = source.archive.names if source.kind == "zip" else []
    if "constants.pkl" in names:
        what = "is a TorchScript file, which holds code. Load it with torch.jit.load, and"
    elif is_torch_file(source):
        what = (
            "is a torch file, such as a state_dict, and no checkpoint of a trainer that sb2jvm reads. (From "
            "Stable-Baselines3, pass the whole zip.) Load it into your network in Python, and"
        )
    elif "model.weights.h5" in names or source.head.startswith(b"\x89HDF"):
        what = "holds a Keras model or its weights. Load it with Keras, and"
    elif "data" in names and re.search(rb'"__module__": "sbx\.', source.archive.read("data")):
        what = "is from SBX, whose networks are JAX code. Load it, convert its actor with jax2onnx, and"
    else:
        return None
    return Refusal(f"{source.path} {what} {_IN_PYTHON}.")


_OPTIONS = {"observation_space", "action_space", "returns", "state", "output_name", "fixed", "mask", "mask_key"}

ONNX_ACTOR = Trainer(
    "a bare ONNX network",
    frozenset(_OPTIONS),
    lambda source, _: source.kind == "onnx",
    lambda source, options: _OnnxActor(source.path, options),
    causes=(
        f"{UNSEEN_WRAPPER}, and was not in the environment that export_actor got.",
        "The trainer has a step outside the actor, such as a normaliser; or the word for its result is the wrong one.",
        "The rows hold sampled actions, or a normaliser was still learning during the recording.",
    ),
)
