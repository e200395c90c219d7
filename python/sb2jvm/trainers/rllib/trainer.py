"""Opens an RLlib policy.

A traced network starts at the flattened and filtered observation, and ends at the inputs of the action distribution.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

from sb2jvm.checking.plan import ProbePlan
from sb2jvm.checking.probe_result import ProbeResult, TracedNetwork
from sb2jvm.errors import CustomNetwork, Message, Option, Refusal, naming_trainer_in_refusals
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.interface import WRAPPER_LEFT_TO_JAVA_MISMATCH_CAUSE, TraceablePolicy, Trainer
from sb2jvm.trainers.rllib import classes, layout, previous_step, releases, stock, tracing
from sb2jvm.trainers.rllib.actions import ActorNetwork, action_heads
from sb2jvm.trainers.rllib.context import PolicyContext, build_context, identify_algorithm
from sb2jvm.trainers.rllib.observations import InputPreprocessing, build_input_preprocessing
from sb2jvm.trainers.rllib.saved_policy import SavedPolicy

TRAINER_NAME = "RLlib"
ACCEPTED_OPTIONS = frozenset({"policy", "observation_space", "action_space", "activation", "no_connectors"})

_SAVED_POLICY_CACHE: WeakKeyDictionary[InputPath, SavedPolicy] = WeakKeyDictionary()


class RllibPolicy(TraceablePolicy):
    """Reads one policy from an RLlib checkpoint. The reader for MARLlib overrides some of the public methods."""

    def __init__(self, source: InputPath, options: Options) -> None:
        saved = load_saved_policy(source, options)
        if options.no_connectors and not saved.new_stack:
            raise Refusal(
                Message(
                    "{path} is no RLModule's folder, so {--no-connectors} has no meaning. Leave it out.",
                    path=source.path,
                )
            )
        self.options = options
        self.context = self.make_context(saved)

    def make_context(self, saved: SavedPolicy) -> PolicyContext:
        return build_context(saved, self.options, TRAINER_NAME, *identify_algorithm(saved))

    def build_builtin_network(self, inputs: InputPreprocessing) -> ActorNetwork:
        return stock.build_builtin_network(self.context, inputs)

    def reason_to_suspect_user_code(self) -> str | None:
        """Returns a reason to suspect that the policy ran the user's own code, or None if the files show none."""
        return (
            None
            if self.context.saved.new_stack
            else classes.reason_to_suspect_user_code(self.context.saved.policy_class)
        )

    def stock_policy(self) -> Policy:
        with naming_trainer_in_refusals(self.context.trainer, self.context.algorithm):
            policy, doubt = self.policy_assuming_no_user_code(), self.reason_to_suspect_user_code()
            if doubt is None:
                return policy
            stock.refuse_unconfirmed_user_code(doubt, self.options.activation)
        note = f"{doubt}. Takes it to act as the stock one ({Option('activation')})."
        return replace(policy, notes=[*policy.notes, note])

    def policy_assuming_no_user_code(self) -> Policy:
        """Describes the policy as if it ran only RLlib's code. The caller must rule out the user's code itself."""
        context = self.context
        inputs = build_input_preprocessing(context)
        stock.refuse_weightless_or_custom_dist(context)
        if self.options.code and context.saved.config is None:
            raise CustomNetwork(Message("{--code} defines the model"))
        network = self.build_builtin_network(inputs)
        stock.check_stated_activation(network, self.options.activation)
        return self._assemble_policy(inputs, network, [])

    def tracing_plan(self) -> ProbePlan:
        return tracing.make_tracing_plan(self.context, tracing.candidate_algorithms(self.context))

    def traced_policy(self, traced: TracedNetwork, recording: ProbeResult) -> Policy:
        return self.policy_from_trace(traced, recording.network_outputs_action, recording.report.get("windows", {}))

    def policy_from_trace(
        self, traced: TracedNetwork, decides: bool, windows: previous_step.HistoryWindowSizesAndDelays
    ) -> Policy:
        layers = traced.input_selection_and_network_layers(
            previous_step.traced_action_and_reward_layers(self.context, windows)
        )
        remarks = []
        if self.context.config.get("noisy"):
            remarks.append("Leaves out the noise of the noisy layers, which RLlib adds even with exploration off.")
        inputs = build_input_preprocessing(self.context, traced=True)
        return self._assemble_policy(inputs, ActorNetwork(layers, outputs_action=decides), remarks)

    def _assemble_policy(self, inputs: InputPreprocessing, network: ActorNetwork, remarks: list[str]) -> Policy:
        """Describes the whole policy: the observation's preprocessing, the given network, and the action heads."""
        context, saved = self.context, self.context.saved
        heads, action_notes = action_heads(context, network)
        notes = [_note_on_ray_release(saved.release), *saved.notes, *inputs.notes, *action_notes, *remarks]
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


def load_saved_policy(source: InputPath, options: Options) -> SavedPolicy:
    """Loads the checkpoint's policy. The result is cached, since MARLlib's reader loads it to recognise its files."""
    if source not in _SAVED_POLICY_CACHE:
        with naming_trainer_in_refusals(TRAINER_NAME):
            _SAVED_POLICY_CACHE[source] = layout.load_policy(source.path, options)
    return _SAVED_POLICY_CACHE[source]


def _note_on_ray_release(release: releases.RayReleaseRange) -> str:
    if not release.name:
        return "No file names the release of Ray. All that can have saved this layout give the same action."
    if release.earliest >= releases.FIRST_UNCHECKED_RELEASE:
        return f"{release} is newer than this sb2jvm, and is taken to act as earlier ones. Check with verify."
    return f"Acts as the sampler of {release} does with exploration off."


_MISMATCH_CAUSES = (
    WRAPPER_LEFT_TO_JAVA_MISMATCH_CAUSE,
    "The rows hold sampled actions: record with explore=False.",
    "The recording left out a connector, the observation filter or the rescaling of actions.",
    "The observation filter was still learning during the recording.",
)

RLLIB_TRAINER = Trainer(
    TRAINER_NAME, ACCEPTED_OPTIONS, lambda source, _: layout.is_checkpoint(source), RllibPolicy, _MISMATCH_CAUSES
)
