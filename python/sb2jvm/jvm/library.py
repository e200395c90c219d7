"""Builds the Java library's three artifacts as Gradle does, with only a JDK."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.jvm.core import PACKAGE, CoreSources
from sb2jvm.jvm.jars import MANIFEST_PATH, pack_jar
from sb2jvm.jvm.jdk import FileContentsByPath, Jdk
from sb2jvm.jvm.sources import shipped_files, shipped_resources
from sb2jvm.progress import progress
from sb2jvm.version import __version__

OLDEST_JDK_FOR_BUILD = 17
"""An older JDK cannot compile the Vector API kernels, so it would build a different library of the same version."""

_JAR_MANIFEST_TEMPLATE = """Manifest-Version: 1.0\r
Multi-Release: true\r
Implementation-Title: {name}\r
Implementation-Version: {version}\r
\r
"""


@dataclass(frozen=True)
class Artifact:
    """Holds the files of one Maven artifact of the group `org.sb2jvm`."""

    name: str
    jar: bytes
    sources_jar: bytes
    pom: bytes


@dataclass(frozen=True)
class _NativeEngineProject:
    """Repeats the build.gradle of the ONNX Runtime or TensorFlow engine. `runtime` is its Maven dependency."""

    project: str
    description: str
    release: int
    runtime: str
    runtime_module: str


_CORE_DESCRIPTION = "Runs exported reinforcement-learning policies in plain Java, with no dependencies."
_NATIVE_ENGINES = (
    _NativeEngineProject(
        project="onnxruntime",
        description="The ONNX Runtime engine for sb2jvm.",
        release=8,
        runtime="com.microsoft.onnxruntime:onnxruntime:1.20.0",
        runtime_module="com.microsoft.onnxruntime",
    ),
    _NativeEngineProject(
        project="tensorflow",
        description="The TensorFlow engine for sb2jvm. Add tensorflow-core-native with your platform's classifier.",
        release=11,
        runtime="org.tensorflow:tensorflow-core-api:1.1.0",
        runtime_module="tensorflow",
    ),
)


def build_library(jdk: Jdk) -> list[Artifact]:
    """Builds and returns the Maven artifacts of the Java core, the ONNX Runtime engine and the TensorFlow engine."""
    core = CoreSources.from_shipped_files()
    classes = core.compiled_classes(jdk)
    with progress("Building the library"):
        descriptor = _compile_module_descriptor("core", PACKAGE, classes, {}, jdk)
        library = _package_artifact(
            "core",
            contents={**classes, **descriptor, **core.kernel_service_loader_file(jdk)},
            sources={**core.main, **core.optional_kernel_sources(jdk)},
            pom=_render_pom("core", _CORE_DESCRIPTION, {}),
        )
        with ThreadPoolExecutor() as pool:
            engines = pool.map(
                lambda engine: _build_engine_artifact(engine, classes, library.jar, jdk), _NATIVE_ENGINES
            )
            return [library, *engines]


def _build_engine_artifact(
    engine: _NativeEngineProject, core_classes: FileContentsByPath, core_jar: bytes, jdk: Jdk
) -> Artifact:
    sources = shipped_files(engine.project, "main/java")
    compiled = jdk.compile(
        {**sources, **_native_api_stubs(engine.project)},
        core_classes,
        "-g",
        "-XDstringConcat=inline",
        release=engine.release,
    )
    classes = {path: code for path, code in compiled.items() if path.startswith("org/sb2jvm/")}
    stubs = {path: code for path, code in compiled.items() if path not in classes}
    # Java treats a jar without a descriptor as a module named after its file, so the stubs get the module's name.
    required = {"core.jar": core_jar, f"{engine.runtime_module}.jar": pack_jar(stubs)}
    descriptor = _compile_module_descriptor(engine.project, f"{PACKAGE}.{engine.project}", classes, required, jdk)
    scopes = {f"{PACKAGE}:sb2jvm-core:{__version__}": "compile", engine.runtime: "runtime"}
    return _package_artifact(
        engine.project, {**classes, **descriptor}, sources, _render_pom(engine.project, engine.description, scopes)
    )


def _native_api_stubs(project: str) -> FileContentsByPath:
    """Returns stubs of a native library's API to compile against. One file holds them all, split at `package` lines."""
    text = shipped_files(project, "stubs", "api.stubs")["api.stubs"].decode()
    sources = {}
    for source in re.split(r"^(?=package )", text, flags=re.MULTILINE)[1:]:
        package, name = re.findall(r"^(?:package|public \w+) ([\w.]+)", source, re.MULTILINE)
        sources[f"{package.replace('.', '/')}/{name}.java"] = source.encode()
    return sources


def _compile_module_descriptor(
    project: str, module: str, classes: FileContentsByPath, required_jars: FileContentsByPath, jdk: Jdk
) -> FileContentsByPath:
    """Compiles `module-info.java` on its own, into the jar's folder for Java 9 and later, as Java 8 has no modules."""
    against = {f"classes/{path}": code for path, code in classes.items()}
    against |= {f"modules/{name}": jar for name, jar in required_jars.items()}
    options = ["--module-version", __version__, "-p", "lib/modules", "--patch-module", f"{module}=lib/classes"]
    compiled = jdk.compile(shipped_files(project, "module/java"), against, *options, release=9)
    return {"META-INF/versions/9/module-info.class": compiled["module-info.class"]}


def _package_artifact(project: str, contents: FileContentsByPath, sources: FileContentsByPath, pom: bytes) -> Artifact:
    resources = shipped_resources(project)
    name = f"sb2jvm-{project}"
    manifest = _JAR_MANIFEST_TEMPLATE.format(name=name, version=__version__).encode()
    return Artifact(
        name, pack_jar({MANIFEST_PATH: manifest, **contents, **resources}), pack_jar({**sources, **resources}), pom
    )


def _render_pom(project: str, description: str, scopes: dict[str, str]) -> bytes:
    """Returns an artifact's pom.xml. `scopes` maps each dependency's coordinates to its Maven scope."""
    import jinja2  # Jinja is slow to import, and only some commands need it.

    text = Path(__file__).with_name("pom.xml.jinja").read_text("utf-8")
    template = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True).from_string(text)
    return template.render(project=project, version=__version__, description=description, scopes=scopes).encode()
