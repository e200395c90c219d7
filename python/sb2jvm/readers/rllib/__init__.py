"""RLlib from Ray 0.8 on, and MARLlib.

`layout` loads any generation of files as a `Saved`, and `setup` adds what the user states. `observations` and
`actions` describe what surrounds any network, and `stock` builds the networks that need no code.
"""

from sb2jvm.errors import Refusal, concerning
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.readers.rllib import layout, releases
from sb2jvm.readers.rllib.actions import Network, action_heads
from sb2jvm.readers.rllib.observations import Inputs, network_inputs
from sb2jvm.readers.rllib.setup import Setup, resolve
from sb2jvm.readers.rllib.stock import class_notes, stock_network

TRAINER = "RLlib"
OPTIONS = frozenset({"policy", "observation_space", "action_space", "activation", "no_connectors"})


def read(source: Source, options: Options) -> Policy:
    return describe(set_up(source, options), options)


def set_up(source: Source, options: Options) -> Setup:
    saved = layout.load(source.path, options)
    if options.no_connectors and not saved.new_stack:
        raise Refusal(f"{source.path} is no RLModule's folder, so --no-connectors has no meaning. Leave it out.")
    return resolve(saved, options)


def describe(setup: Setup, options: Options) -> Policy:
    with concerning(setup.trainer, setup.algorithm):
        inputs = network_inputs(setup)
        network = stock_network(setup, inputs, options.activation)
    stated = f"Takes the network for the stock one with {options.activation} and default settings (--activation)."
    return assemble(setup, inputs, network, *([stated] if setup.saved.config is None else []))


def assemble(setup: Setup, inputs: Inputs, network: Network, *remarks: str) -> Policy:
    """A stock or a traced network, between the observation's steps and the action's heads."""
    saved = setup.saved
    heads, action_notes = action_heads(setup, network)
    notes = [*_release_notes(setup), *saved.notes, *class_notes(setup), *inputs.notes, *action_notes, *remarks]
    return Policy(
        setup.trainer,
        setup.algorithm,
        setup.observation_space,
        setup.action_space,
        inputs.steps,
        network.layers,
        heads,
        list(dict.fromkeys(notes)),
        saved.side_files,
    )


def _release_notes(setup: Setup) -> list[str]:
    if not setup.release.name:
        return ["No file names the release of Ray. All that can have saved this layout give the same action."]
    if setup.release.earliest >= releases.UNREAD:
        return [f"{setup.release} is newer than this sb2jvm, and is taken to act as earlier ones. Check with verify."]
    return [f"Acts as the sampler of {setup.release} does with exploration off."]
