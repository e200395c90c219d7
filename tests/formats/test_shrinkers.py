"""Tests an application after R8 or ProGuard shrank it, with only a rule for its main class and the jars' own rules."""

import json
import zipfile

import numpy as np
import pytest

from cases import case
from java_programs import class_path, compile_main, library, literal, tool
from jvm_worker import LIBRARIES, ROOT
from sb2jvm.jvm.jdk import find_jdk

CASE = case("sb2/a2c-lnlstm-box")
SHRINKERS = ROOT / "build" / "shrinkers"
KEEP_MAIN = "-keep class Main { public static void main(java.lang.String[]); }"
QUICK_START = "-XX:TieredStopAtLevel=1"
COPY = """
    static Object copy(Object original) throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream out = new ObjectOutputStream(bytes)) { out.writeObject(original); }
        return new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject();
    }
"""


@pytest.fixture(scope="module")
def application_jars(tmp_path_factory):
    """Builds a test application's jars. It copies each agent after one step, and prints the copy's next action."""
    folder = tmp_path_factory.mktemp("shrinkers")
    generated = CASE.export(folder / "agent.jar", "--format", "jar", "--class-name", "a.Agent")
    jars = [generated, library("core"), library("onnxruntime")]
    first, second = map(literal, CASE.rows["obs"][:2])
    statements = f"""
        for (Engine engine : new Engine[] {{Engine.JAVA, Engine.ONNX_RUNTIME}}) {{
            PolicyRunner runner = PolicyRunner.load(Paths.get(args[0]), engine);
            runner.getAction({first});
            System.out.println(Arrays.toString(((PolicyRunner) copy(runner)).getAction({second})));
        }}
        a.Agent agent = new a.Agent();
        agent.getAction({first});
        System.out.println(Arrays.toString(((a.Agent) copy(agent)).getAction({second})));
        System.out.println(Policy.load(Paths.get(args[0]), Engine.JAVA).kernels() + " " + a.Agent.kernels());
    """
    compile_main(statements, folder, *jars, header="import org.sb2jvm.*;", members=COPY)
    with zipfile.ZipFile(folder / "main.jar", "w") as main:
        main.write(folder / "Main.class", "Main.class")
    return [folder / "main.jar", *jars]


def shrink_with_r8(jars, native, folder):
    """Shrinks the jars with R8, which finds the keep rules inside each jar by itself."""
    (folder / "app.pro").write_text(KEEP_MAIN)
    words = ["--release", "--classfile", "--lib", find_jdk().home, "--classpath", native, "--pg-conf", "app.pro"]
    program = ["-cp", SHRINKERS / "r8" / "*", "com.android.tools.r8.R8"]
    tool("java", QUICK_START, *program, *words, "--output", "shrunk.jar", *jars, folder=folder)


def shrink_with_proguard(jars, native, folder):
    """Shrinks the jars with ProGuard, configured as docs/platforms.md says, with only `java.base` of the JDK."""
    _, generated, core, _ = jars
    rules = [
        *(f"-injars '{jar}'(!META-INF/MANIFEST.MF,!META-INF/LICENSE*,!**module-info.class)" for jar in jars),
        "-outjars shrunk.jar",
        "-libraryjars <java.home>/jmods/java.base.jmod(!**.jar;!module-info.class)",
        f"-libraryjars '{native}'",
        f"-include 'jar:{core.as_uri()}!/META-INF/proguard/sb2jvm-core.pro'",
        f"-include 'jar:{generated.as_uri()}!/META-INF/proguard/a.Agent.pro'",
        KEEP_MAIN,
    ]
    (folder / "app.pro").write_text("\n".join(rules))
    tool("java", QUICK_START, "-cp", SHRINKERS / "proguard" / "*", "proguard.ProGuard", "@app.pro", folder=folder)


@pytest.mark.parametrize("shrink", [shrink_with_r8, shrink_with_proguard])
def test_a_shrunk_application_copies_its_agents_and_keeps_the_vector_loops(shrink, application_jars, tmp_path):
    native = next(LIBRARIES.glob("onnxruntime-*.jar"))
    shrink(application_jars, native, tmp_path)
    with zipfile.ZipFile(tmp_path / "shrunk.jar") as shrunk:
        assert "org/sb2jvm/Metadata.class" not in shrunk.namelist(), "The shrinker should have renamed it."
    model = CASE.export(tmp_path / "model.onnx")
    entries = class_path("shrunk.jar", native)
    printed = tool("java", "--add-modules=jdk.incubator.vector", "-cp", entries, "Main", model, folder=tmp_path)
    *actions, kernels = printed.splitlines()
    expected = CASE.rows["action"][[1, 1, 1]]
    np.testing.assert_allclose([json.loads(line) for line in actions], expected, rtol=1e-4, atol=1e-5)
    assert kernels == "VECTOR VECTOR"
