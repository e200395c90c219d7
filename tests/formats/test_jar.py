"""Tests jars from `--format jar`, by compiling and running programs against them with plain `javac` and `java`."""

import dataclasses
import json
import shutil
import zipfile

import numpy as np
import pytest

from cases import case, refusal, run
from java_programs import compile_main, literal, run_main, run_statements, tool
from jvm_worker import LIBRARIES
from sb2jvm.jvm.core import CoreSources

DISCRETE, BOX, RECURRENT = case("sb2/acer-softsign"), case("sb2/sac-box"), case("sb2/a2c-lnlstm-box")
JAR = ("--format", "jar")


def println(*expressions):
    return "".join(f"System.out.println(Arrays.deepToString(new Object[] {{{each}}}));" for each in expressions)


def parse_printed_values(lines):
    return [json.loads(line)[0] for line in lines]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_discrete_policy_has_sizes_an_int_method_and_probabilities(tmp_path):
    jar, rows = DISCRETE.export(tmp_path / "cart-pole.jar", *JAR, "--sampling"), DISCRETE.rows
    first = literal(rows["obs"][0])
    setup = f"CartPole agent = new CartPole(); int choice = agent.getDiscreteAction({first});"
    expressions = println(
        "new int[] {CartPole.OBSERVATION_SIZE, CartPole.ACTION_SIZE}",
        "choice",
        f"agent.getAction({literal(rows['obs'][1], 'double')})",
        f"agent.getActions(new float[][] {{{', '.join(map(literal, rows['obs']))}}})",
        f"agent.probabilities({first})",
        f"new Random(0).longs(200).mapToInt(seed -> new CartPole(seed).sampleDiscreteAction({first})).toArray()",
    )
    sizes, choice, action, batch, probabilities, drawn = parse_printed_values(
        run_statements(setup + expressions, tmp_path, jar)
    )
    assert sizes == [rows["obs"].shape[1], 1]
    assert [[choice], action] == rows["action"][:2].tolist()
    assert batch == rows["action"].tolist()
    assert_close(probabilities, rows["probs"][0])
    np.testing.assert_allclose(np.bincount(drawn, minlength=5) / 200, rows["probs"][0], atol=0.12)


def test_a_recurrent_agent_resets_samples_and_is_copied_with_its_state(tmp_path):
    jar, rows = RECURRENT.export(tmp_path / "x.jar", *JAR, "--sampling", "--class-name", "a.b.Agent"), RECURRENT.rows
    first, second = map(literal, rows["obs"][:2])
    statements = f"""
        a.b.Agent agent = new a.b.Agent(), restored = new a.b.Agent();
        float[] action = new float[a.b.Agent.ACTION_SIZE];
        {println(f"agent.mean({first})", f"agent.standardDeviation({first})")}
        agent.getActionInto({first}, action);
        restored.restoreState(agent.saveState());
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {{ out.writeObject(agent); }}
        a.b.Agent copy = (a.b.Agent) new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject();
        {println("action", *(f"{name}.getAction({second})" for name in ("agent", "restored", "copy")))}
        agent.reset();
        {println(f"agent.getAction({first})", *(f"new a.b.Agent({seed}).sampleAction({first})" for seed in (1, 1, 2)))}
    """
    mean, deviation, *actions, sample, same_seed, other_seed = parse_printed_values(
        run_statements(statements, tmp_path, jar)
    )
    assert_close([mean, deviation], [rows["mean"][0], rows["std"][0]])
    assert_close(actions, rows["action"][[0, 1, 1, 1, 0]])
    assert sample == same_seed != other_seed


def simulate_another_version(monkeypatch):
    """Makes later exports embed a modified Java core, with another error message, as another version would."""
    core = CoreSources.from_shipped_files()
    main = {name: text.replace(b"The observation has", b"The next version got") for name, text in core.main.items()}
    monkeypatch.setattr(CoreSources, "from_shipped_files", lambda: dataclasses.replace(core, main=main))


def test_jars_of_two_versions_and_the_library_share_a_class_path(tmp_path, monkeypatch):
    jars = [DISCRETE.export(tmp_path / "old.jar", *JAR), BOX.export(tmp_path / "policy.jar", *JAR), LIBRARIES / "*"]
    BOX.export(tmp_path / "Old.onnx")
    simulate_another_version(monkeypatch)
    jars.append(RECURRENT.export(tmp_path / "new.jar", *JAR))
    agents = {
        "new Old()": DISCRETE,
        "new Policy()": BOX,
        'org.sb2jvm.PolicyRunner.load(Path.of("Old.onnx"))': BOX,
        "new New()": RECURRENT,
    }
    statements = "".join(
        println(f"{agent}.getAction({literal(each.rows['obs'][0])})")
        + f"try {{ {agent}.getAction(new float[0]); }} catch (RuntimeException e) {{ System.out.println(e); }}"
        for agent, each in agents.items()
    )
    lines = run_statements(statements, tmp_path, *jars)
    for action, each in zip(parse_printed_values(lines[::2]), agents.values(), strict=True):
        assert_close(action, each.rows["action"][0])
    assert ["next version" in message for message in lines[1::2]] == [False, False, False, True]


def test_compiled_code_survives_an_export_by_another_version(tmp_path, monkeypatch):
    goal = case("sb2/her-sac")
    jar = goal.export(tmp_path / "goal.jar", *JAR, "--sampling")
    assert "sb2jvm" not in tool("javap", "-protected", "-cp", jar, "Goal", "Goal$Observation")
    achieved, desired, rest = map(literal, np.split(goal.rows["obs"][0], [3, 6]))
    built = f"Goal.observation().observation({rest}).desiredGoal({desired}).achievedGoal({achieved}).build()"
    compile_main(println(f"new Goal().getAction({built})"), tmp_path, jar)
    simulate_another_version(monkeypatch)
    goal.export(jar, *JAR)
    assert_close(parse_printed_values(run_main(tmp_path, jar))[0], goal.rows["action"][0])


def test_the_same_input_gives_the_same_bytes_with_or_without_the_cache(tmp_path, monkeypatch):
    jar = BOX.export(tmp_path / "model.jar", *JAR)
    first = jar.read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert BOX.export(jar, *JAR).read_bytes() == first
    with zipfile.ZipFile(jar) as archive:
        (model,) = (archive.read(name) for name in archive.namelist() if name.endswith(".onnx"))
    assert model == BOX.export(tmp_path / "model.onnx").read_bytes()


def test_the_summary_and_inspect_name_the_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Model runner = new Model();" in run("export", BOX.checkpoint, *JAR).stdout
    report = json.loads(run("inspect", "model.jar", "--json").stdout)
    assert (report["algorithm"], report["java_class"]) == ("SAC", "Model")


def test_a_class_says_which_export_it_holds_and_the_jar_has_only_classes_that_it_reaches(tmp_path):
    jar = BOX.export(tmp_path / "model.jar", *JAR)
    checksum = BOX.export(tmp_path / "model.onnx").read_bytes()[-8:].decode()
    lines = run_statements("System.out.println(Model.checksum() + '\\n' + Model.provenance());", tmp_path, jar)
    assert lines[0] == checksum
    assert lines[1].endswith(f"SAC from model.zip ({checksum})")
    with zipfile.ZipFile(jar) as archive:
        assert not [name for name in archive.namelist() if "/env/" in name or name.endswith("/Version.class")]


def test_javac_takes_the_compiled_class_and_leaves_the_jar_alone(tmp_path):
    """The jar also holds its class's source, which javac must not recompile and write back into the jar."""
    jar = BOX.export(tmp_path / "Agent.jar", *JAR)
    before = jar.read_bytes()
    compile_main("new Agent();", tmp_path, jar.name)
    assert jar.read_bytes() == before
    with zipfile.ZipFile(jar) as archive:
        assert archive.getinfo("Agent.java").date_time < archive.getinfo("Agent.class").date_time


def test_only_an_exported_jar_is_replaced(tmp_path):
    jar = BOX.export(tmp_path / "model.jar", *JAR)
    shutil.unpack_archive(jar, tmp_path / "classes", "zip")
    tool("jar", "--create", "--file", tmp_path / "application.jar", "-C", tmp_path / "classes", ".")
    assert "--force" in refusal("export", BOX.checkpoint, *JAR, "-o", tmp_path / "application.jar")
    assert "ACER" in run("inspect", DISCRETE.export(jar, *JAR)).stdout


@pytest.mark.parametrize("name", ["", "a..B", "a.class.B", "1st", "A B", "A{}", "../A", "Modèle", "var", "java.util.A"])
def test_a_bad_class_name_is_refused(name, tmp_path):
    assert "--class-name" in refusal("export", BOX.checkpoint, *JAR, "--class-name", name, "-o", tmp_path / "a.jar")
    assert not any(tmp_path.iterdir())


def test_a_class_name_needs_a_jar(tmp_path):
    assert "--format jar" in refusal("export", BOX.checkpoint, "--class-name", "A", "-o", tmp_path / "a.onnx")
