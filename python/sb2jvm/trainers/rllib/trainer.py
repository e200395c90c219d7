"""Opens an RLlib policy.

A traced network starts at the flattened and filtered observation, and ends at the inputs of the action distribution.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

from sb2jvm.checking.plan import Plan
from sb2jvm.checking.probe_result import ProbeResult, Traced
from sb2jvm.errors import CustomNetwork, Message, Option, Refusal, concerning
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.interface import WRAPPER_FOR_JAVA, Traceable, Trainer
from sb2jvm.trainers.rllib import classes, layout, previous_step, releases, stock, tracing
from sb2jvm.trainers.rllib.actions import ActingModel, action_heads
from sb2jvm.trainers.rllib.context import PolicyContext, identify, resolve
from sb2jvm.trainers.rllib.observations import Inputs, network_inputs
from sb2jvm.trainers.rllib.saved_policy import SavedPolicy

TRAINER = "RLlib"
OPTIONS = frozenset({"policy", "observation_space", "action_space", "activation", "no_connectors"})

_LOADED: WeakKeyDictionary[Source, SavedPolicy] = WeakKeyDictionary()


class RllibPolicy(Traceable):
    """A policy in an RLlib checkpoint. The reader for MARLlib overrides some of its public methods."""

    def __init__(self, source: Source, options: Options) -> None:
        saved = saved_policy(source, options)
        if options.no_connectors and not saved.new_stack:
            raise Refusal(
                Message(
                    "{path} is no RLModule's folder, so {--no-connectors} has no meaning. Leave it out.",
                    path=source.path,
                )
            )
        self.options = options
        self.context = self.context_of(saved)

    def context_of(self, saved: SavedPolicy) -> PolicyContext:
        return resolve(saved, self.options, TRAINER, *identify(saved))

    def stock_network(self, inputs: Inputs) -> ActingModel:
        return stock.stock_network(self.context, inputs)

    def doubt(self) -> str | None:
        """The reason to suspect that the policy ran the user's own code, or None if the files give no such reason."""
        return None if self.context.saved.new_stack else classes.doubt(self.context.saved.maker)

    def stock_policy(self) -> Policy:
        with concerning(self.context.trainer, self.context.algorithm):
            policy, doubt = self.undoubted_policy(), self.doubt()
            if doubt is None:
                return policy
            stock.require_confirmation(doubt, self.options.activation)
        note = f"{doubt}. Takes it to act as the stock one ({Option('activation')})."
        return replace(policy, notes=[*policy.notes, note])

    def undoubted_policy(self) -> Policy:
        """Describe the policy as RLlib's own, ignoring `doubt`. The caller must rule out the user's code itself."""
        context = self.context
        inputs = network_inputs(context)
        stock.require_stock_actions(context)
        if self.options.code and context.saved.config is None:
            raise CustomNetwork(Message("{--code} defines the model"))
        network = self.stock_network(inputs)
        stock.check_activation(network, self.options.activation)
        return self._policy(inputs, network, [])

    def plan(self) -> Plan:
        return tracing.plan(self.context, tracing.algorithms_for(self.context))

    def traced_policy(self, traced: Traced, recording: ProbeResult) -> Policy:
        return self.around_trace(traced, recording.decides, recording.report.get("windows", {}))

    def around_trace(self, traced: Traced, decides: bool, windows: previous_step.Windows) -> Policy:
        layers = traced.chain(previous_step.for_trace(self.context, windows))
        remarks = []
        if self.context.config.get("noisy"):
            remarks.append("Leaves out the noise of the noisy layers, which RLlib adds even with exploration off.")
        inputs = network_inputs(self.context, traced=True)
        return self._policy(inputs, ActingModel(layers, decides=decides), remarks)

    def _policy(self, inputs: Inputs, network: ActingModel, remarks: list[str]) -> Policy:
        """Describe the policy as this network between the observation's steps and the action's heads."""
        context, saved = self.context, self.context.saved
        heads, action_notes = action_heads(context, network)
        notes = [_release_note(saved.release), *saved.notes, *inputs.notes, *action_notes, *remarks]
        if saved.config is None:
            notes.append(
                f"Takes the settings for the defaults, with {self.options.activation} ({Option('activation')})."
            )
        return Policy(
            context.trainer,
            context.algorithm,
            context.observation_space,
            context.action_space,
            inputs.steps,
            network.layers,
            heads,
            list(dict.fromkeys(notes)),
            saved.side_files,
            training_return=saved.training_return,
        )


def saved_policy(source: Source, options: Options) -> SavedPolicy:
    """Load the checkpoint's policy. The result is cached, since MARLlib's reader loads it to recognise its files."""
    if source not in _LOADED:
        with concerning(TRAINER):
            _LOADED[source] = layout.load(source.path, options)
    return _LOADED[source]


def _release_note(release: releases.Release) -> str:
    if not release.name:
        return "No file names the release of Ray. All that can have saved this layout give the same action."
    if release.earliest >= releases.UNREAD:
        return f"{release} is newer than this sb2jvm, and is taken to act as earlier ones. Check with verify."
    return f"Acts as the sampler of {release} does with exploration off."


_CAUSES = (
    WRAPPER_FOR_JAVA,
    "The rows hold sampled actions: record with explore=False.",
    "The recording left out a connector, the observation filter or the rescaling of actions.",
    "The observation filter was still learning during the recording.",
)

RLLIB = Trainer(TRAINER, OPTIONS, lambda source, _: layout.is_checkpoint(source), RllibPolicy, _CAUSES)
