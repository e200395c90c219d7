"""Tests the members of a jar's generated class, also for spaces and names that no recorded checkpoint has."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from cases import case
from java_programs import literal, run_statements, tool
from sb2jvm import Refusal
from sb2jvm.formats import jar
from sb2jvm.formats.jar.java_class import MAX_BUILDER_FIELDS
from sb2jvm.formats.jar.names import choose_class_name
from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.graph.model import Node
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead, ContinuousHead, MaskLocation
from sb2jvm.policy.layers import Normalize
from sb2jvm.policy.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flat_size

HOSTILE = (
    '*/ static { System.exit(3); } /* \\u002a\\u002f \\uZZ "\n\r\0 {@link X} @deprecated <script> {{ 7*7 }} \u202e'
)
METHODS = {
    "desired_goal": "desiredGoal",
    "HP": "hp",
    "class": "class_",
    "build": "build_",
    "hashCode": "hashCode_",
    "a b": "aB_5",
    "a-b": "aB_6",
    "": "item_7",
    "\U0001f600": "item_8",
    "2nd": "item2nd",
    "位置": "位置",
    "set_field": "setField",
    "x" * 70_000: "x" * 100,
    HOSTILE: "staticSystemExit3U002aU002fUZZLinkXDeprecatedScript77",
}


def identity_policy(space, **more):
    """Returns a policy whose action is its observation."""
    return Policy("Test", "echo", space, Box.from_shape((flat_size(space),)), [], [], [ContinuousHead([])], **more)


def write_jar(policy, folder, name="Echo", checkpoint="model.zip", nodes=()):
    lowered = lower_policy(policy)
    lowered.graph.nodes += nodes
    jar.write(
        lowered.graph,
        replace(Manifest.from_policy(policy, lowered, checkpoint), java_class=name),
        folder / "export.jar",
    )
    return folder / "export.jar"


def java_echo(builder):
    return f"System.out.println(Arrays.toString(new Echo().getAction(Echo.observation(){builder}.build())));"


def test_the_builder_is_typed_and_checks_its_fields(tmp_path):
    inner = Dict({"gear": Discrete(4), "lights": MultiBinary((2,)), "speed": Box.from_shape(())})
    export = write_jar(identity_policy(Tuple((Box.from_shape((2, 2)), inner, MultiDiscrete((5, 9))))), tmp_path)
    mistakes = (
        f"try {{ {java_echo(builder)} }} catch (RuntimeException e) {{ System.out.println(e.getMessage()); }}"
        for builder in (".item0(1, 2, 3)", ".item0(1, 2, 3, 4)")
    )
    right = java_echo(".item2(4, 8).item1Speed(0.5).item1Lights(true, false).item1Gear(3).item0(1.5, 2, 3, 4)")
    assert run_statements(right + "".join(mistakes), tmp_path, export) == [
        "[1.5, 2.0, 3.0, 4.0, 3.0, 1.0, 0.0, 0.5, 4.0, 8.0]",
        "The field 0 was given 3 numbers, expected 4",
        "The field 1.gear is not set",
    ]


def test_the_builder_keeps_the_digits_that_a_normaliser_needs(tmp_path):
    space = Dict({"millis": Box.from_shape((), dtype="int64"), "place": Box.from_shape((2,), dtype="float64")})
    steps = [Normalize(np.array([1.7e12, 5e6, 5e6]), np.ones(3))]
    export = write_jar(replace(identity_policy(space), steps=steps), tmp_path)
    statements = java_echo(".millis(1700000000003L).place(5000000.125, 5000001)")
    statements += java_echo(".millis(1.7e12).place(new float[] {5000001, 5000002})")
    found = [json.loads(line) for line in run_statements(statements, tmp_path, export)]
    np.testing.assert_allclose(found, [[3, 0.125, 1], [0, 1, 2]], atol=1e-5)


def test_any_text_gives_valid_java_and_stays_text(tmp_path):
    policy = identity_policy(Dict({key: Box.from_shape((1,)) for key in METHODS}), notes=[HOSTILE])
    export = write_jar(policy, tmp_path, checkpoint=HOSTILE)
    builder = "".join(f".{method}({index})" for index, method in enumerate(METHODS.values()))
    assert json.loads(run_statements(java_echo(builder), tmp_path, export)[0]) == list(range(len(METHODS)))
    with zipfile.ZipFile(export) as archive:
        source = archive.extract("Echo.java", tmp_path)
    tool("javac", "-Xlint:all", "-Xdoclint:all,-missing", "-Werror", "-cp", export, "-d", tmp_path / "out", source)
    tool("javadoc", "-quiet", "-docencoding", "UTF-8", "-cp", export, "-d", tmp_path / "docs", source)
    page = (tmp_path / "docs" / "Echo.html").read_text("utf-8")
    assert "&#60;script&#62;" in page
    assert "<td>0<td>desired_goal<td>box" in page


@pytest.mark.parametrize(("count", "has_builder"), [(MAX_BUILDER_FIELDS, "true"), (MAX_BUILDER_FIELDS + 1, "false")])
def test_a_huge_space_compiles_and_past_the_limit_has_no_builder(count, has_builder, tmp_path):
    export = write_jar(identity_policy(Tuple((Box.from_shape((1,)),) * count)), tmp_path)
    statements = f"""
        boolean found = Arrays.stream(Echo.class.getClasses()).anyMatch(c -> c.getSimpleName().equals("Observation"));
        System.out.println(new Echo().getAction(new float[{count}]).length + " " + found);
    """
    assert run_statements(statements, tmp_path, export) == [f"{count} {has_builder}"]


def test_a_masked_policy_takes_a_mask(tmp_path):
    policy = Policy(
        "Test",
        "best",
        Box.from_shape((3,)),
        Discrete(3),
        [],
        [],
        [CategoricalHead([], [3], mask=MaskLocation("optional"))],
    )
    statements = """
        Echo best = new Echo();
        float[] scores = {1, 3, 2};
        System.out.println(Echo.MASK_SIZE + " " + best.getDiscreteAction(scores));
        System.out.println(best.getDiscreteAction(scores, new boolean[] {true, false, true}));
    """
    assert run_statements(statements, tmp_path, write_jar(policy, tmp_path)) == ["3 1", "2"]


def test_no_method_must_always_throw(tmp_path):
    export = case("sb3/maskable-ppo-discrete").export(tmp_path / "masked.jar", "--format", "jar")
    members = tool("javap", "-cp", export, "Masked").splitlines()
    acting = [member for member in members if "Action" in member]
    assert len(acting) == 14
    assert all("boolean[]" in member and "sample" not in member for member in acting)


def test_agents_step_together(tmp_path):
    recurrent = case("rllib/ray18-ppo-lstm-prev")
    export, rows = recurrent.export(tmp_path / "bot.jar", "--format", "jar", "--sampling"), recurrent.rows
    first, second = map(literal, rows["obs"][:2])
    statements = f"""
        Bot ahead = new Bot(1), behind = new Bot(2);
        ahead.getAction({first});
        ahead.reward({rows["prev_reward"][1].item()!r});
        float[][] observations = {{{second}, {first}}}, actions = new float[2][Bot.ACTION_SIZE];
        try {{ Bot.getActions(Arrays.asList(ahead, ahead), observations); }}
        catch (IllegalArgumentException e) {{ System.out.println(e.getMessage()); }}
        Bot.getActionsInto(new LinkedList<>(Arrays.asList(ahead, behind)), observations, actions);
        System.out.println(Arrays.deepToString(actions));
        float[][] together = Bot.sampleActions(Arrays.asList(new Bot(3), new Bot(4)), observations);
        System.out.println(Arrays.toString(together[1]) + "\\n" + Arrays.toString(new Bot(4).sampleAction({first})));

        com.sun.management.ThreadMXBean threads =
            (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
        List<Bot> agents = Arrays.asList(ahead, behind);
        long least = Long.MAX_VALUE, thread = Thread.currentThread().getId();
        for (int tick = 0; tick < 100; tick++) {{
          ahead.reset();
          behind.reset();
          long before = threads.getThreadAllocatedBytes(thread);
          Bot.getActionsInto(agents, observations, actions);
          least = Math.min(least, threads.getThreadAllocatedBytes(thread) - before);
        }}
        System.out.println(least + " bytes on " + Bot.kernels());
    """
    refusal, actions, together, alone, footprint = run_statements(statements, tmp_path, export)
    assert "Row 1: The agent is in the list twice" in refusal
    np.testing.assert_allclose(json.loads(actions), rows["action"][[1, 0]], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(json.loads(together), json.loads(alone), rtol=1e-4, atol=1e-5)
    assert footprint == "0 bytes on PLAIN"


@pytest.mark.parametrize("name", ["String", "Override", "Field", "Engine", "POLICY", "RUNNERS", "runner", "agents"])
def test_the_class_may_have_a_name_that_its_source_uses(name, tmp_path):
    export = write_jar(identity_policy(Dict({"a": Box.from_shape((1,))})), tmp_path, name)
    assert jar.read_manifest(export).java_class == name


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("CartPole", "CartPole"),
        ("ppo2_best model.v1", "Ppo2BestModelV1"),
        ("class", "Class"),
        ("2048", "Policy2048"),
        ("---", "Policy"),
        ("observation", "PolicyObservation"),
        ("模型", "U6a21U578b"),
    ],
)
def test_a_file_name_gives_a_class_name(stem, name):
    assert choose_class_name(None, stem) == name


def test_an_operator_beyond_the_java_engine_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"Einsum.*--format onnx"):
        write_jar(identity_policy(Box.from_shape((1,))), tmp_path, nodes=[Node("Einsum", ["obs"], ["extra"])])
