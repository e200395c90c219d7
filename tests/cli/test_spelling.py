"""These tests check that a refusal shows options as flags on the command line, and as arguments in Python."""

import ast
import copy
import re
import shutil
import string
from pathlib import Path

import pytest

import sb2jvm
from cases import case, refusal
from sb2jvm.checking.failures import refusal_for_known_failure
from sb2jvm.checking.probe.user_code import CODE, KnownFailure
from sb2jvm.cli import main
from sb2jvm.errors import Message, Option
from sb2jvm.options import refusals_in_python_spelling

PACKAGE = Path(sb2jvm.__file__).parent
FLAGS = {flag for command in main.commands.values() for each in command.params for flag in each.opts if flag[0] == "-"}


def flags_in(text):
    return FLAGS.intersection(re.findall(r"(?<![\w-])-[\w-]+", text))


def refusal_text_in_python(message):
    with pytest.raises(sb2jvm.Refusal) as raised, refusals_in_python_spelling():
        raise sb2jvm.Refusal(message)
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("sb3/ppo-image-hwc", {}, "image_layout"),
        ("sb3/ppo-custom-residual", {}, "python"),
        ("sb2/ppo2-subclass-branching", {}, "activation"),
        ("sb2/ppo2-normalize-then-stack", {"no_vec_normalize": True, "clip_obs": 3}, "vec_normalize"),
        ("sb2/ppo2-normalize-then-stack", {"no_connectors": True}, "no_connectors"),
        ("sb3/ppo-image-hwc", {"image_layout": "hwc", "class_name": "Pilot"}, "format"),
    ],
)
def test_one_refusal_has_flags_on_the_command_line_and_arguments_in_python(name, options, named, tmp_path):
    checkpoint, out = case(name).checkpoint, tmp_path / "out.onnx"
    words = [Option(key).flag + ("" if value is True else f"={value}") for key, value in options.items()]
    printed = refusal("export", checkpoint, "-o", out, *words)
    with pytest.raises(sb2jvm.Refusal, match=named) as raised:
        sb2jvm.export(checkpoint, out, **options)
    assert named in [option.name for option in raised.value.options]
    assert {option.flag for option in raised.value.options} == flags_in(printed)
    assert not flags_in(str(raised.value))


def test_the_reason_for_a_missing_fact_spells_its_options_as_arguments_too(tmp_path):
    with pytest.raises(sb2jvm.Refusal, match=r"`vec_normalize`: (?s:.*) or pass no_vec_normalize=True") as raised:
        sb2jvm.export(case("sb3/qrdqn-box").checkpoint, tmp_path / "out.onnx")
    assert raised.value.options == (Option("vec_normalize"), Option("no_vec_normalize"))


def test_the_summary_suggests_an_argument_to_a_caller_in_python(tmp_path):
    exported = sb2jvm.export(case("sb3/a2c-multibinary").checkpoint, tmp_path / "out.onnx")
    assert "export with sampling=True." in exported.summary


def test_evaluate_names_its_own_arguments(tmp_path):
    exported = sb2jvm.export(case("sb3/a2c-multibinary").checkpoint, tmp_path / "plain.onnx")
    with pytest.raises(sb2jvm.Refusal, match="Export it again with sampling=True"):
        sb2jvm.evaluate(exported, "CartPole-v1", sample=True)
    exported = sb2jvm.export(case("sb3/qrdqn-box").checkpoint, tmp_path / "values.onnx", no_vec_normalize=True)
    with pytest.raises(sb2jvm.Refusal, match="Leave sample=True out"):
        sb2jvm.evaluate(exported, "CartPole-v1", sample=True)


def test_a_path_that_looks_like_a_flag_or_a_template_stays_as_it_is(tmp_path):
    statistics = tmp_path / "run --force {--mask} {x}.pkl"
    shutil.copy(case("sb2/ppo2-normalize-then-stack").folder / "vecnormalize.pkl", statistics)
    with pytest.raises(sb2jvm.Refusal) as raised:
        sb2jvm.export(statistics, tmp_path / "out.onnx")
    assert str(raised.value).startswith(f"{statistics} holds VecNormalize statistics")
    assert str(raised.value).endswith("with `vec_normalize`.")
    assert raised.value.options == (Option("vec_normalize"),)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Pass {--no-vec-normalize}.", "Pass no_vec_normalize=True."),
        ("Pass {--vec-normalize FILE}, or {--frame-stack 4}.", "Pass vec_normalize=..., or frame_stack=4."),
        ("Add {--format jar}, or change {-o}.", 'Add format="jar", or change `out`.'),
    ],
)
def test_each_kind_of_option_has_both_spellings(template, expected):
    assert Message(template) == template.replace("{", "").replace("}", "")
    assert refusal_text_in_python(Message(template)) == expected


def test_a_message_keeps_its_options_when_it_is_composed_or_copied():
    force = Message("{--force}")
    composed = Message(", ").join(
        ["--force " + force, force + " --force", Message("{a} {b!r:.4}", a=force, b=str(force))]
    )
    assert refusal_text_in_python(copy.deepcopy(composed)) == "--force force=True, force=True --force, force=True '--f"
    assert sb2jvm.Refusal(composed).options == (Option("force"),)


def test_a_probes_flag_becomes_an_option():
    error = KnownFailure("The class --mask is missing. Pass ", CODE, ".")
    assert str(error) == "The class --mask is missing. Pass --code."
    assert (
        refusal_text_in_python(refusal_for_known_failure(error.message_pieces()).message)
        == "The class --mask is missing. Pass `code`."
    )


def is_call_to(node, *names):
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in names


def option_naming_faults(node):
    """Yields each place in a syntax tree where the code names an unknown option, or names one as plain text."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return  # A docstring may name any flag.
    if is_call_to(node, "Message"):
        yield from message_template_faults(node)
        children = node.keywords
    elif is_call_to(node, "Option", "CommandLineFlag") and isinstance(node.args[0], ast.Constant):
        text = node.args[0].value
        if (text if is_call_to(node, "CommandLineFlag") else Option(text).flag) not in FLAGS:
            yield f"line {node.lineno}: there is no option {text}"
        children = []
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and flags_in(node.value):
        yield f"line {node.lineno}: a flag is plain text"
    elif isinstance(node, ast.Raise):
        for field in ast.walk(node):
            if isinstance(field, ast.FormattedValue) and is_call_to(field.value, "Option", "Message"):
                yield f"line {node.lineno}: an f-string makes an option plain text"
    for child in children:
        yield from option_naming_faults(child)


def message_template_faults(call):
    if not isinstance(call.args[0], ast.Constant):
        yield f"line {call.lineno}: the template is no literal"
        return
    values = {keyword.arg for keyword in call.keywords}
    for text, field, _, _ in string.Formatter().parse(call.args[0].value):
        if flags_in(text):
            yield f"line {call.lineno}: a flag is plain text"
        if field is not None and field not in values and field.partition(" ")[0] not in FLAGS:
            yield f"line {call.lineno}: there is no option or value {field}"


def test_the_source_names_only_real_options_and_never_as_plain_text():
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE).as_posix()
        # The command line, errors.py and options.py define the flags, so they may write flags as plain text.
        if not name.startswith("cli/") and name not in ("errors.py", "options.py"):
            found += [f"{name}, {fault}" for fault in option_naming_faults(ast.parse(path.read_text("utf-8")))]
    assert found == []


@pytest.mark.parametrize(
    "code",
    [
        'Refusal("Pass --force.")',
        'Message("Pass --force or {-o}.")',
        'Message("Pass {--frames 4}.")',
        'Message("{path} is empty.")',
        'Message(f"{path} is empty.")',
        'Option("frames")',
        """raise Refusal(f"Pass {Option('force')}.")""",
    ],
)
def test_each_wrong_way_to_name_an_option_is_found(code):
    assert len(list(option_naming_faults(ast.parse(code)))) == 1
