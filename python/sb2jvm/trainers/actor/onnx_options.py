"""This module builds a policy from an ONNX actor and the export options, or asks for all missing options at once."""

import functools
import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.graph.importer.foreign_model import declared_type
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.space_syntax import parse_space
from sb2jvm.trainers.actor.describing import describe_actor
from sb2jvm.trainers.actor.onnx_actor import open_onnx_actor_file
from sb2jvm.trainers.actor.onnx_inputs import unbatched_shape
from sb2jvm.trainers.actor.onnx_steps import PreprocessingFromOptions
from sb2jvm.trainers.actor.onnx_wiring import MissingOption, OnnxActorFile, TensorRoles
from sb2jvm.trainers.actor.questions import MissingActorOptions
from sb2jvm.trainers.actor.results import RETURNS_OPTION_HELP, ResultMeaning
from sb2jvm.wrappers.files.from_files import find_onnx_actor_wrappers
from sb2jvm.wrappers.live import inspect_env

_BOOLEANS_AS_NUMBERS = {"true": "1", "false": "0"}


def describe_onnx_actor(path: Path, options: Options) -> Policy:
    if options.mask and options.mask_key:
        raise Refusal(
            Message("The mask comes either from Java ({--mask}) or from the observation ({--mask-key}). Choose one.")
        )
    if options.mask_key and options.frame_stack not in (None, 1):
        raise Refusal(
            Message("{--frame-stack} would stack the mask of {--mask-key} too. Let Java pass the mask, with {--mask}.")
        )
    file = OnnxActorFile(path, _tensor_roles_from_options(options))
    observation_space = _infer_observation_space(file, options)
    shapes = [unbatched_shape(tensor) for tensor in file.observation_inputs.values()]
    input_size = None
    if len(shapes) == 1 and shapes[0]:
        input_size = math.prod(shapes[0])
    wrappers, missing = find_onnx_actor_wrappers(path, input_size, options)

    questions = [*_missing_space_options(file, observation_space, options), *file.missing_options]
    for option, reason in missing.items():
        placeholder = Options.declarations()[option.name].metavar
        questions.append(MissingOption(Option(option.name, placeholder), reason))
    if questions:
        raise _missing_options_refusal(file, questions, options)
    assert observation_space and options.action_space

    action_space = parse_space(options.action_space, Option("action_space"), need_bounds=options.returns != "action")
    steps = PreprocessingFromOptions(file, observation_space, wrappers, options)
    meaning = ResultMeaning(options.returns, options.mean_and_log_std, within_bounds=True)
    wrapped = inspect_env((steps.network_space, action_space))
    open_actor = functools.partial(open_onnx_actor_file, file)
    policy = describe_actor(open_actor, wrapped, meaning, options.mask_key or options.mask)
    return steps.prepend_to(policy)


def _tensor_roles_from_options(options: Options) -> TensorRoles:
    fixed = {}
    for name, text in _parse_name_value_pairs(Option("fixed"), options.fixed).items():
        fixed[name] = [_BOOLEANS_AS_NUMBERS.get(word.lower(), word) for word in text.split(",")]
    state = _parse_name_value_pairs(Option("state"), options.state)
    return TensorRoles(state, options.output_name or (), fixed, may_concatenate_dict=True)


def _parse_name_value_pairs(option: Option, stated: Sequence[str] | None) -> dict[str, str]:
    pairs = {}
    for text in stated or ():
        name, equals, value = text.partition("=")
        if not equals or name in pairs:
            problem = f" takes a name, `=` and a value, once for each name. It got {text!r:.100}."
            raise Refusal(Message.from_parts(option, problem))
        pairs[name] = value
    return pairs


def _infer_observation_space(file: OnnxActorFile, options: Options) -> spaces.Space | None:
    """Returns the observation space that the user stated, or else that of the file's only input, or else None."""
    if options.observation_space:
        return parse_space(options.observation_space, Option("observation_space"))
    tensor, *others = file.observation_inputs.values()
    shape = unbatched_shape(tensor)
    if others or shape is None or declared_type(tensor).kind not in "fu":
        # The space cannot be inferred: a second input may be recurrent state, and signed integers may index a table.
        return None
    may_hold_batch = len(shape) > 1 and len(shape) == len(tensor.type.tensor_type.shape.dim)
    may_be_image = len(shape) > 2 and not options.image_layout
    if may_hold_batch or may_be_image:
        return None
    dtype = declared_type(tensor)
    if dtype.name == "uint8":
        return spaces.Box.from_shape(shape, 0, 255, "uint8")
    return spaces.Box.from_shape(shape, dtype="float64" if dtype.name == "float64" else "float32")


def _missing_space_options(
    file: OnnxActorFile, observation_space: spaces.Space | None, options: Options
) -> list[MissingOption]:
    questions = []
    reason: str
    asks_for_state = any(question.option.name == "state" for question in file.missing_options)
    if observation_space is None:
        questions.append(MissingOption(Option("observation_space", "SPACE"), _observation_space_hint(file)))
    elif len(file.observation_inputs) > len(spaces.fields(observation_space)) and not asks_for_state:
        reason = Message(
            "the value of each constant input. The actor reads {observation_inputs:.1000}, which is more than the "
            "observation holds. Name an input that is memory with {--state IN=OUT} instead.",
            observation_inputs=", ".join(file.observation_inputs),
        )
        questions.append(MissingOption(Option("fixed", "NAME=VALUE"), reason))
    if not options.action_space:
        shape = file.output_shape(file.results[0]) if len(file.results) == 1 else None
        size = math.prod(shape) if shape else 3
        reason = f"the environment's actions, such as 'Discrete({max(size, 2)})' or 'Box(-1,1,({size},))'"
        questions.append(MissingOption(Option("action_space", "SPACE"), reason))
    if not options.returns:
        reason = Message(
            "what the actor's result is, in one of these words:{returns_help}\n    Add {--mean-and-log-std} if the "
            "means are followed by as many log deviations.",
            returns_help=RETURNS_OPTION_HELP,
        )
        questions.append(MissingOption(Option("returns", "WORD"), reason))
    return questions


def _observation_space_hint(file: OnnxActorFile) -> str:
    shapes = {name: unbatched_shape(tensor) or (4,) for name, tensor in file.observation_inputs.items()}
    boxes = {name: f"Box(-inf,inf,{shape})".replace(" ", "") for name, shape in shapes.items()}
    reason: str
    if len(boxes) > 1:
        fields = ",".join(f"{name}={box}" for name, box in boxes.items())
        reason = Message(
            "the environment's observations, such as 'Dict({fields:.1000})'. Leave out an input that is memory "
            "({--state IN=OUT}) or a constant ({--fixed NAME=VALUE}).",
            fields=fields,
        )
    else:
        reason = f"the environment's observations, such as '{next(iter(boxes.values()))}'."
    if any(len(shape) == 3 for shape in shapes.values()):
        reason += Message(
            " If the environment's images have their channels last and the network's first, add {--image-layout hwc}. "
            "If frames were stacked, state one frame and add {--frame-stack N}."
        )
    return reason


def _missing_options_refusal(
    file: OnnxActorFile, questions: Sequence[MissingOption], options: Options
) -> MissingActorOptions:
    facts = {Option(question.option.name): question.reason for question in questions}
    answers = options.options_set_by_user()
    # The user's --output-name is left out of the suggested command, since it may name a randomly sampled output.
    if Option("output_name") in facts:
        answers = [option for option in answers if option.name != "output_name"]
    words = ["sb2jvm", "export", str(file.path)]
    for option in [*answers, *(question.option for question in questions)]:
        words.append(option.flag)
        if option.value is not None:
            words.append(option.value)
    remarks = ["If the actor played under other wrappers, such as NormalizeObservation, call sb2jvm.export_actor."]
    if any(name.startswith(("state_in", "default_policy/")) for name in file.inputs):
        remarks.append("If RLlib wrote this file, export its checkpoint instead, which holds the spaces and filters.")
    return MissingActorOptions(file.path, file.describe_tensors(), facts, remarks, shlex.join(words))
