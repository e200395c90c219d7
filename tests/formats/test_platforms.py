"""Tests the library and exported jars on the module path, in a jlink image, and on Java 8."""

import json
import zipfile

import numpy as np
import pytest

from cases import case
from java_programs import class_path, compile_main, library, literal, pinned_jdk, run_main, tool
from jvm_worker import LIBRARIES

BOX, RECURRENT = case("sb2/sac-box"), case("sb2/a2c-lnlstm-box")
VECTOR = "--add-modules=jdk.incubator.vector"
JAVA_8 = 52


def java_that_prints_first_action(runner, source=BOX):
    return f"System.out.println(java.util.Arrays.toString({runner}.getAction({literal(source.rows['obs'][0])})));"


def assert_first_actions(lines, *sources):
    for line, source in zip(lines, sources, strict=True):
        np.testing.assert_allclose(json.loads(line), source.rows["action"][0], rtol=1e-4, atol=1e-5)


def java_that_loads_policy(file, engine="JAVA"):
    return f'org.sb2jvm.Policy.load(java.nio.file.Paths.get("{file}"), org.sb2jvm.Engine.{engine})'


def compile_module(folder, requires, statements, modules, *flags):
    """Compiles the statements into the main class `app.Main` of a Java module, and returns the module path."""
    (folder / "module-info.java").write_text(f"module app {{ {''.join(f'requires {each};' for each in requires)} }}")
    main = f"package app; public class Main {{ public static void main(String[] args) {{ {statements} }} }}"
    (folder / "Main.java").write_text(main)
    tool("javac", *flags, "-p", class_path(*modules), "-d", "app", "module-info.java", "Main.java", folder=folder)
    return class_path("app", *modules)


def test_jlink_takes_the_core_and_the_image_keeps_its_speed(tmp_path):
    BOX.export(tmp_path / "model.onnx")
    policy = java_that_loads_policy("model.onnx")
    statements = f"System.out.println({policy}.kernels());" + java_that_prints_first_action(f"{policy}.newRunner()")
    modules = compile_module(tmp_path, ["org.sb2jvm"], statements, [library("core")], "-Xlint:all", "-Werror")
    tool("jlink", "-p", modules, "--add-modules", "app,jdk.incubator.vector", "--output", "image", folder=tmp_path)
    kernels, *actions = tool(
        "java", VECTOR, "-m", "app/app.Main", folder=tmp_path, home=tmp_path / "image"
    ).splitlines()
    assert_first_actions(actions, BOX)
    assert kernels == tool("java", VECTOR, "-cp", modules, "app.Main", folder=tmp_path).splitlines()[0]


def test_the_native_engines_run_on_the_module_path(tmp_path):
    BOX.export(tmp_path / "model.onnx")
    BOX.export(tmp_path / "saved", "--format", "savedmodel")
    policies = [java_that_loads_policy("model.onnx", "ONNX_RUNTIME"), java_that_loads_policy("saved", "TENSORFLOW")]
    statements = "".join(java_that_prints_first_action(f"{policy}.newRunner()") for policy in policies)
    modules = compile_module(tmp_path, ["org.sb2jvm"], statements, [LIBRARIES])
    assert_first_actions(tool("java", "-p", modules, "-m", "app/app.Main", folder=tmp_path).splitlines(), BOX, BOX)


def test_two_generated_jars_and_the_library_share_a_module_path(tmp_path):
    walker = BOX.export(tmp_path / "walker.jar", "--format", "jar", "--class-name", "a.walker.Agent")
    runner = RECURRENT.export(tmp_path / "runner.jar", "--format", "jar", "--class-name", "a.runner.Agent")
    statements = java_that_prints_first_action("new a.walker.Agent()") + java_that_prints_first_action(
        "new a.runner.Agent()", RECURRENT
    )
    statements += "System.out.println(a.walker.Agent.kernels());"
    modules = compile_module(
        tmp_path, ["walker", "runner", "org.sb2jvm"], statements, [walker, runner, library("core")]
    )
    *actions, kernels = tool("java", VECTOR, "-p", modules, "-m", "app/app.Main", folder=tmp_path).splitlines()
    assert_first_actions(actions, BOX, RECURRENT)
    assert kernels == tool("java", VECTOR, "-cp", modules, "app.Main", folder=tmp_path).splitlines()[-1]


@pytest.mark.parametrize("kind", ["library", "generated"])
def test_a_jar_has_java_8s_classes_the_licence_and_a_listing_of_the_optional_kernels(kind, tmp_path):
    jar = library("core") if kind == "library" else BOX.export(tmp_path / "model.jar", "--format", "jar")
    with zipfile.ZipFile(jar) as archive:
        names = archive.namelist()
        classes = [name for name in names if name.endswith(".class") and not name.startswith("META-INF/versions/")]
        assert {archive.read(name)[7] for name in classes} == {JAVA_8}
        assert archive.read("META-INF/LICENSE-sb2jvm").startswith(b"MIT License")
        (listing,) = (name for name in names if name.startswith("META-INF/services/org"))
        listed = [listing.rpartition("/")[2], *archive.read(listing).decode().split()]
    assert {name.replace(".", "/") + ".class" for name in listed} <= set(classes)
    assert any(name.endswith(".VectorKernels") for name in listed)


@pytest.mark.trainers
@pytest.mark.parametrize("release", [8, 11])
def test_the_library_runs_on_old_jvms(release, tmp_path):
    home = pinned_jdk(release)
    RECURRENT.export(tmp_path / "model.onnx", "--sampling")
    rows = RECURRENT.rows
    steps = "".join(
        f"{'runner.reset();' if start else ''} System.out.println(Arrays.toString(runner.getAction({literal(row)})));"
        for row, start in zip(rows["obs"], rows["episode_start"], strict=True)
    )
    statements = f"""
        System.out.println(System.getProperty("java.specification.version"));
        for (Engine engine : new Engine[] {{Engine.JAVA, Engine.ONNX_RUNTIME}}) {{
            try (Policy policy = Policy.load(Paths.get("model.onnx"), engine)) {{
                PolicyRunner runner = policy.newRunner();
                runner.sampleAction(new float[6]);
                runner.restoreState(runner.saveState());
                {steps}
            }}
        }}
        ObservationCheck check = Policy.load(Paths.get("model.onnx")).newObservationCheck();
        check.add(new float[] {{0, 0, Float.NaN, 0, 0, 0}});
        System.out.println(check.findings().get(0).index());
    """
    jars = [library("core"), library("onnxruntime"), *LIBRARIES.glob("onnxruntime-*.jar")]
    compile_main(statements, tmp_path, *jars, home=home, header="import org.sb2jvm.*;")
    version, *lines, finding = run_main(tmp_path, *jars, home=home)
    assert (version.removeprefix("1."), finding) == (str(release), "2")
    for actions in np.split(np.array([json.loads(line) for line in lines]), 2):
        RECURRENT.assert_actions(actions)
